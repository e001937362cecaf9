"""Claude Code. It reports its state, and a plugin's hooks give the answer and what is asked."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from strixcore.formats.shapes import JsonObject
from strixcore.keys import ENTER, bracket_paste, encode_text
from strixcore.results.reading import Screen
from strixcore.results.sessions import ProgramStatus

from ..adapter import (
    DECISIONS,
    ESCAPE,
    Adapter,
    Asked,
    Began,
    Conversation,
    Ended,
    Fact,
    Keyboard,
    Reply,
    Said,
    hook_command,
    typed_text,
)
from ..arguments import Options
from ..dialogs import (
    allow_once,
    by_keys,
    digit,
    move,
    plan_approval,
    point_at,
    question_shown,
    questions,
    squeezed,
    tick,
)

_PLUGINS = "CLAUDE_CODE_PLUGIN_DIRS"
_EVENTS = ("SessionStart", "UserPromptSubmit", "PermissionRequest", "Stop", "StopFailure")
# A `claude -p` that the agent runs as a tool has the same session, and must not answer for it.
_UNLESS_HEADLESS = 'case "$CLAUDE_CODE_ENTRYPOINT" in sdk*) exit 0;; esac; exec '
_POINTER = "\u276f"
_RULE = "\u2500" * 3
# In a dialog, the rows that have a bar at their left and a dashed rule below.
_COMMAND = re.compile(r"(?m)(^ *\u2502.*\n)+(?=\u254c)")
# A paste of more reaches the model marked as pasted content, and not as the user's own words.
_PIECE = re.compile(r"[^\n]{1,400}\n?|\n")
_IN_PIECES_CHARS = 9_000
_MOST_OTHERS = 100
_SUBJECTS = ("command", "file_path", "notebook_path", "url", "query")
# What its reports call the tools that they do not call by name.
_REPORTED = {"Edit": "Update", "WebFetch": "Fetch", "WebSearch": "Web Search"}
_ONCE = r"Yes(, (proceed|(and )?manually approve edits|and switch to default \(ask each time\).*))?"
_OPTIONS = Options(
    flags="""
        --allow-account-switch --allow-dangerously-skip-permissions --ax-screen-reader --bare
        --brief --chrome --dangerously-skip-permissions --disable-slash-commands --ide --no-chrome
        --exclude-dynamic-system-prompt-sections --restricted --safe-mode --strict-mcp-config
        --verbose -d --debug --remote-control
    """,
    valued="""
        --agent --agents --append-system-prompt --append-system-prompt-file --autocompact
        --debug-file --effort --fallback-model --model -n --name --permission-mode --plugin-dir
        --plugin-url --remote-control-session-name-prefix --setting-sources --settings
        --system-prompt --system-prompt-file --system-prompt-snapshot --teammate-mode
    """,
    listed="""
        --add-dir --allowedTools --allowed-tools --betas --channels --disallowedTools
        --disallowed-tools --mcp-config --tools
    """,
    only_at_first="""
        -c --continue -r --resume --fork-session --session-id --from-pr --teleport -w --worktree
        --tmux -p --print --bg --background --cloud
    """,
)


class Claude(Adapter):
    name, title = "claude", "Claude Code"
    install = "npm install -g @anthropic-ai/claude-code"
    apps = ("claude-code", "claude")
    home_variables = ("CLAUDE_CONFIG_DIR",)
    options = _OPTIONS
    takes_enter_with_paste = True
    deaf_seconds = 0.2

    @classmethod
    def files(cls) -> dict[str, str]:
        hook = {"type": "command", "command": _UNLESS_HEADLESS + hook_command(cls.name)}
        about = {"name": "strix", "description": "Tells Strix what is asked and answered"}
        return {
            ".claude-plugin/plugin.json": json.dumps(about),
            "hooks/hooks.json": json.dumps({"hooks": {e: [{"hooks": [hook]}] for e in _EVENTS}}),
        }

    @classmethod
    def variables(cls, folder: Path, env: Mapping[str, str]) -> dict[str, str]:
        # A caller in another daemon's session brings that daemon's copy of the plugin.
        ours = os.path.join(*folder.parts[-2:])
        theirs = [each for each in env.get(_PLUGINS, "").split(":") if not each.endswith(ours)]
        return {_PLUGINS: ":".join([*filter(None, theirs), str(folder)])}

    @classmethod
    def resume(cls, args: list[str], conversation: str) -> list[str]:
        return [*cls.options.lasting(args), "--resume", conversation]

    def hear(self, payload: JsonObject) -> Sequence[Fact]:
        event, conversation = payload["hook_event_name"], Conversation(payload["session_id"])
        memo = self.memo
        if event == "SessionStart" and payload.get("source") == "startup" and "old" in memo:
            # This one has had a prompt, so that is another, which it has started.
            memo["others"] = [*memo.get("others", []), conversation.id][-_MOST_OTHERS:]
        if conversation.id in memo.get("others", ()):
            return []
        if event == "SessionStart" and payload.get("source") in ("resume", "clear"):
            # An id that has had no prompt cannot be resumed.
            return [conversation if payload["source"] == "resume" else Conversation(None)]
        if event == "UserPromptSubmit":
            automatic = payload["prompt"].lstrip().startswith("<task-notification>")
            if not automatic:
                memo["old"] = memo.get("tasks", [])
            return [conversation, Began(automatic)]
        if event == "PermissionRequest":
            return _asked(payload["tool_name"], payload["tool_input"])
        if event == "Stop":
            answer = payload.get("last_assistant_message")
            memo["tasks"] = [each.get("id") for each in payload.get("background_tasks") or ()]
            # A server that an earlier turn has left running does not hold this one up.
            final = set(memo["tasks"]) <= set(memo.get("old", ()))
            return [Said(answer, final)] if isinstance(answer, str) else []
        if event == "StopFailure":
            return [Ended("error", payload.get("last_assistant_message") or payload.get("error"))]
        return []

    def request(
        self, report: ProgramStatus | None, asked: list[Asked], screen: Screen
    ) -> Asked | None:
        # The report comes up to half a second before the dialog.
        if self.draft(screen) is not None:
            return None
        if report is None or report.kind is None:
            return _menu(screen)
        said = report.message or ""
        if said.startswith("trust "):
            return _trust(screen)
        if report.kind == "question":
            return question_shown(asked, screen.lines[_dialog_top(screen) :]) or _menu(screen)
        if said == "approve plan":
            return next((each for each in asked[::-1] if each.detail.get("tool") == "plan"), None)
        if not said.startswith("approve "):
            return _quoted(asked, screen)
        # Several may wait at once, and the report names the one in front, cut short.
        tool, _, subject = said.removeprefix("approve ").partition(": ")
        start = squeezed(subject).rstrip("\u2026")
        fitting = {
            each.message: (each, text)
            for each in asked
            if each.detail.get("tool") == tool
            and start in (text := squeezed(each.detail.get("shown", each.message)))
        }
        whole = [each for each, text in fitting.values() if text.endswith(f":{start}")]
        found = whole or [each for each, _ in fitting.values()]
        return found[0] if len(found) == 1 else None

    def draft(self, screen: Screen) -> str | None:
        lines = screen.lines
        rules = [row for row, line in enumerate(lines) if line.startswith(_RULE)]
        top = max((row for row in rules if row < screen.cursor.row), default=None)
        bottom = min((row for row in rules if row > screen.cursor.row), default=None)
        if top is None or bottom is None or not lines[top + 1].startswith((_POINTER, "!")):
            return None
        mode = "!" * lines[top + 1].startswith("!")
        return mode + "\n".join(typed_text(screen, row, 2) for row in range(top + 1, bottom))

    def paste(self, prompt: str) -> bytes:
        # After a backslash, Enter starts a new line.
        prompt += " " * prompt.endswith("\\")
        pieces = _PIECE.findall(prompt) if len(prompt) <= _IN_PIECES_CHARS else [prompt]
        return b"".join(bracket_paste(encode_text(piece)) for piece in pieces)

    async def answer(self, keyboard: Keyboard, asked: Asked, reply: Reply) -> None:
        if reply.decision == "deny":
            await keyboard.press(ESCAPE)
        elif asked.kind == "trust":
            await _pick(keyboard, "Yes")
        elif asked.detail.get("menu") and reply.choices:
            await _pick(keyboard, asked.options[reply.choices[0]])
        elif reply.decision:
            await keyboard.shows(rf"\d\. {_ONCE} *$")
            await allow_once(keyboard, _ONCE)
        elif not asked.options or asked.detail.get("menu"):
            raise by_keys("it takes no text")
        else:
            await (_tick if asked.takes_several else _choose)(keyboard, asked, reply)
            if asked.detail.get("last") and await keyboard.shows(r"1\. Submit answers"):
                await keyboard.press(b"1")


async def _choose(keyboard: Keyboard, asked: Asked, reply: Reply) -> None:
    await keyboard.press(digit(reply.choices[0] if reply.choices else len(asked.options)))
    if reply.text:
        await keyboard.press(bracket_paste(encode_text(reply.text)))
        await keyboard.press(ENTER)


async def _tick(keyboard: Keyboard, asked: Asked, reply: Reply) -> None:
    """Below the options come a field for other words, and then the button."""
    await point_at(keyboard, 0)
    await tick(keyboard, asked, reply.choices)
    await point_at(keyboard, len(asked.options))
    if reply.text:
        await keyboard.press(bracket_paste(encode_text(reply.text)))
        await keyboard.shows(rf"{_POINTER} \d\. \[\S\]")
    await move(keyboard, 1)
    if not await keyboard.shows(rf"{_POINTER} +(Submit|Next) *$"):
        raise by_keys("its pointer did not get to the button")
    await keyboard.press(ENTER)


def _asked(tool: str, given: JsonObject) -> list[Asked]:
    if tool == "AskUserQuestion":
        return questions(given["questions"], "multiSelect")
    if tool == "ExitPlanMode":
        return [plan_approval(given.get("plan") or "", tool="plan")]
    whole = json.dumps(given, ensure_ascii=False)
    if mcp := re.fullmatch("mcp__(.+?)__(.+)", tool):
        # Any argument may matter, such as the machine on which a command is to run.
        shown = "".join(f":{each}" for each in given.values())
        detail = {"tool": f"{mcp[1]} - {mcp[2]} (MCP)", "shown": shown}
        return [Asked("permission", f"{mcp[1]}: {mcp[2]} {whole}", DECISIONS, detail)]
    subject = next((given[key] for key in _SUBJECTS if key in given), None)
    detail = {"tool": _REPORTED.get(tool, tool)}
    return [Asked("permission", f"{tool}: {subject or whole}", DECISIONS, detail)]


def _quoted(asked: list[Asked], screen: Screen) -> Asked | None:
    """The report does not name a long command, but the dialog quotes it, or its end."""
    quote = _COMMAND.search("\n".join(screen.lines[_dialog_top(screen) :]))
    shown = squeezed(quote[0]) if quote else ""
    found = {each.message: each for each in asked if squeezed(each.message).endswith(shown)}
    return found.popitem()[1] if shown and len(found) == 1 else None


def _dialog_top(screen: Screen) -> int:
    above = range(screen.cursor.row)
    return max((row for row in above if screen.lines[row].startswith(_RULE)), default=0)


def _trust(screen: Screen) -> Asked:
    folder = next((line.strip() for line in screen.lines if line.lstrip().startswith("/")), "")
    return Asked("trust", f"Trust this folder? {folder}", DECISIONS)


def _choices(screen: Screen) -> tuple[dict[int, str], int]:
    """Those of the menu that has the cursor, by their rows; and the row that is chosen."""
    lines, chosen = screen.lines, screen.cursor.row
    indent, pointer, _ = lines[chosen].partition(f"{_POINTER} ")
    if not pointer or indent.strip():
        return {}, chosen
    rows, col = [chosen], len(indent) + 2
    for step in -1, 1:
        row = chosen + step
        while 0 <= row < len(lines) and lines[row][col:] and not lines[row][:col].strip():
            rows += [row] * (lines[row][col] != " ")
            row += step
    return {row: re.sub(r"^\d+\. ", "", lines[row][col:]).strip() for row in sorted(rows)}, chosen


def _menu(screen: Screen) -> Asked | None:
    """One that no hook tells of, as at a first start."""
    if not (choices := _choices(screen)[0]):
        return None
    if any(each.startswith("Yes, I trust this") for each in choices.values()):
        return _trust(screen)
    above = (line.strip() for line in screen.lines[_dialog_top(screen) + 1 : min(choices)])
    return Asked("question", "\n".join(filter(None, above)), [*choices.values()], {"menu": True})


async def _pick(keyboard: Keyboard, start: str) -> None:
    choices, chosen = _choices(await keyboard.screen())
    rows = list(choices)
    if (wanted := next((row for row in rows if choices[row].startswith(start)), None)) is None:
        raise by_keys(f"it does not offer {start!r}")
    await move(keyboard, rows.index(wanted) - rows.index(chosen))
    if await keyboard.shows(rf"{_POINTER} (\d+\. )?{re.escape(start)}"):
        await keyboard.press(ENTER)
