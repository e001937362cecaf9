"""Claude Code. It reports its state, and a plugin's hooks give the answer and what is asked."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from strixcore.errors import BadRequest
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

_PLUGINS = "CLAUDE_CODE_PLUGIN_DIRS"
_EVENTS = ("SessionStart", "UserPromptSubmit", "PermissionRequest", "Stop", "StopFailure")
# A `claude -p` that the agent runs as a tool has the same session, and must not answer for it.
_UNLESS_HEADLESS = 'case "$CLAUDE_CODE_ENTRYPOINT" in sdk*) exit 0;; esac; exec '
_POINTER = "\u276f"
_RULE = "\u2500" * 3
# In a dialog, the rows that have a bar at their left and a dashed rule below.
_COMMAND = re.compile(r"(?m)(^ *\u2502.*\n)+(?=\u254c)")
_UP, _DOWN = b"\x1b[A", b"\x1b[B"
# A paste of more reaches the model marked as pasted content, and not as the user's own words.
_PIECE = re.compile(r"[^\n]{1,400}\n?|\n")
_IN_PIECES_CHARS = 9_000
_MOST_OTHERS = 100
_SUBJECTS = ("command", "file_path", "notebook_path", "url", "query", "plan")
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
            return Asked("trust", f"Trust this folder? {_trusted_folder(screen)}", DECISIONS)
        if report.kind == "question":
            shown = _squeezed("".join(screen.lines[_dialog_top(screen) :]))
            questions = (each for each in reversed(asked) if each.kind == "question")
            return next((each for each in questions if _squeezed(each.message) in shown), None)
        if not said.startswith("approve "):
            return _quoted(asked, screen)
        # Several may wait at once, and the report names the one in front, cut short.
        tool, _, subject = said.removeprefix("approve ").partition(": ")
        start = _squeezed(subject).rstrip("\u2026")
        fitting = {
            each.message: each
            for each in asked
            if each.detail.get("tool") == tool and start in _squeezed(each.message)
        }
        whole = [each for text, each in fitting.items() if _squeezed(text).endswith(f":{start}")]
        found = whole or list(fitting.values())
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
        elif asked.detail.get("menu") and reply.choice is not None:
            await _pick(keyboard, asked.options[reply.choice])
        elif reply.decision:
            # The other digits that say yes widen the agent's permissions.
            if not await keyboard.shows(r"\b1\. Yes(, (proceed|and manually approve edits))? *$"):
                raise _by_keys("its first choice is not a plain yes")
            await keyboard.press(b"1")
        elif not asked.options or asked.detail.get("several") or asked.detail.get("menu"):
            raise _by_keys("this is no list of which one is chosen")
        else:
            index = len(asked.options) if reply.choice is None else reply.choice
            await keyboard.press(str(index + 1).encode())
            if reply.text:
                await keyboard.press(bracket_paste(encode_text(reply.text)))
                await keyboard.press(ENTER)
            if asked.detail.get("last") and await keyboard.shows(r"1\. Submit answers"):
                await keyboard.press(b"1")


def _asked(tool: str, given: JsonObject) -> list[Asked]:
    if tool != "AskUserQuestion":
        subject = next((given[key] for key in _SUBJECTS if key in given), None)
        message = f"{tool}: {subject or json.dumps(given, ensure_ascii=False)}"
        return [Asked("permission", message, DECISIONS, {"tool": tool})]
    questions = given["questions"]
    return [
        Asked(
            "question",
            each["question"],
            [option["label"] for option in each["options"]],
            {"several": each.get("multiSelect"), "last": 0 < number == len(questions) - 1},
        )
        for number, each in enumerate(questions)
    ]


def _quoted(asked: list[Asked], screen: Screen) -> Asked | None:
    """The report does not name a long command, but the dialog quotes it, or its end."""
    quote = _COMMAND.search("\n".join(screen.lines[_dialog_top(screen) :]))
    shown = _squeezed(quote[0]) if quote else ""
    found = {each.message: each for each in asked if _squeezed(each.message).endswith(shown)}
    return found.popitem()[1] if shown and len(found) == 1 else None


def _dialog_top(screen: Screen) -> int:
    above = range(screen.cursor.row)
    return max((row for row in above if screen.lines[row].startswith(_RULE)), default=0)


def _trusted_folder(screen: Screen) -> str:
    return next((line.strip() for line in screen.lines if line.lstrip().startswith("/")), "")


def _squeezed(text: str) -> str:
    """The screen wraps a text, and a report has it on one line."""
    return re.sub(r"[\s\u2502]+", "", text)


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
    above = (line.strip() for line in screen.lines[_dialog_top(screen) + 1 : min(choices)])
    return Asked("question", "\n".join(filter(None, above)), [*choices.values()], {"menu": True})


async def _pick(keyboard: Keyboard, start: str) -> None:
    choices, chosen = _choices(await keyboard.screen())
    rows = list(choices)
    if (wanted := next((row for row in rows if choices[row].startswith(start)), None)) is None:
        raise _by_keys(f"it does not offer {start!r}")
    steps = rows.index(wanted) - rows.index(chosen)
    for _ in range(abs(steps)):
        await keyboard.press(_DOWN if steps > 0 else _UP)
    if await keyboard.shows(rf"{_POINTER} (\d+\. )?{re.escape(start)}"):
        await keyboard.press(ENTER)


def _by_keys(cause: str) -> BadRequest:
    return BadRequest(
        "unknown_dialog", f"{cause}; attach, or see sessions_screen and press keys yourself"
    )
