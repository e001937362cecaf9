"""Gemini CLI. It sends no reports, so an extension's hooks, its title and its transcript stand in.

- A hook says that a turn begins, and what a dialog asks. The title says that the dialog shows.
- The title says that the turn is over. A denial or Esc fires no hook.
- The transcript says how it ended, and has the answer. The hook's copy is followed by the
  pieces in which it was streamed.

Hooks and transcript are merged by their times, since a daemon may find several turns waiting.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from strixcore.errors import BadRequest, StrixError
from strixcore.formats import stored
from strixcore.formats.shapes import JsonObject
from strixcore.keys import ENTER, bracket_paste, encode_text
from strixcore.limits import ANSWER_CHARS
from strixcore.results.reading import Screen
from strixcore.results.sessions import ProgramStatus

from ... import tasks
from ...sessions.status import Status
from ..adapter import (
    ADDITION,
    DECISIONS,
    ESCAPE,
    Adapter,
    Asked,
    Began,
    Command,
    Conversation,
    Ended,
    Fact,
    Keyboard,
    Ready,
    Reply,
    Resumed,
    hook_command,
    user_folder,
)
from ..arguments import Options
from ..dialogs import (
    allow_once,
    best_shown,
    by_keys,
    digit,
    numbered,
    plan_approval,
    questions,
    tick,
)

_EVENTS = ("SessionStart", "BeforeAgent", "Notification", "AfterTool", "AfterAgent")
_TITLES = {"\u25c7": "ready", "\u2726": "working", "\u23f2": "working", "\u270b": "blocked"}
# A title that has said `ready` for so long is not between two steps of a turn.
_READY_S = 2.0
# The transcript leaves these out of an answer.
_DROPPED = re.compile("(<!--.*?-->|[\u200b-\u200f\ufeff])", re.DOTALL)
_PLACEHOLDER = re.compile(r" +(Type your message|Press '(Esc|i)' for)")
# When it starts slowly, it takes the end of the terminal's reply to its own query for typing.
_LATE_REPLY = re.compile(r"[\d;uR]*\d;\d+c")
_UNKNOWN = "Gemini CLI waits for keys, in a dialog or in a command that it runs"
_ONCE = "Allow once|Yes, manually accept edits"
_PLAN_TITLE = "Ready to start implementation?"
_OPTIONS = Options(
    flags="""
        -d --debug --skip-trust -s --sandbox -y --yolo --screen-reader --raw-output
        --accept-raw-output-risk
    """,
    # Its lists take one word each time.
    valued="""
        -m --model --approval-mode --policy --admin-policy --allowed-mcp-server-names
        --allowed-tools -e --extensions --include-directories
    """,
    only_at_first="""
        -r --resume -i --prompt-interactive -p --prompt --session-id --session-file -w --worktree
    """,
)


class Gemini(Adapter):
    """Its `memo` has `hooks` yet to be merged, the transcript's `offset`, and the open `turn`."""

    name, title = "gemini", "Gemini CLI"
    install = "npm install -g @google/gemini-cli"
    home_variables = ("GEMINI_CLI_HOME",)
    options = _OPTIONS
    reads_files = True
    _ready_since: float | None = None
    _stray_chars = 0

    @classmethod
    def additions(cls, env: Mapping[str, str]) -> dict[Path, str]:
        folder = user_folder(env, "GEMINI_CLI_HOME") / ".gemini/extensions" / ADDITION
        ours = [{"type": "command", "name": "strix", "command": hook_command(cls.name)}]
        hooks: JsonObject = {event: [{"hooks": ours}] for event in _EVENTS}
        hooks["BeforeTool"] = [{"hooks": ours, "matcher": "^(ask_user|exit_plan_mode)$"}]
        about = {"name": ADDITION, "version": "1", "description": "Tells Strix what is asked"}
        return {
            folder / "hooks/hooks.json": json.dumps({"hooks": hooks}),
            folder / "gemini-extension.json": json.dumps(about),
        }

    @classmethod
    def command(cls, folder: Path, args: list[str], env: Mapping[str, str]) -> Command:
        """It takes no hooks for one launch."""
        note = None
        try:
            for path, text in cls.additions(env).items():
                if not path.exists() or path.read_bytes() != text.encode():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    stored.write_file(path, text.encode(), sync=False)
                    note = (
                        f"added the extension {path.parent}, which does nothing outside Strix; "
                        "`strix register --uninstall` removes it"
                    )
        except (OSError, StrixError) as error:
            note = f"answers will come from its screen, as no extension could be added: {error}"
        # With this option it loads only the extensions that are named.
        chooses = any(word.partition("=")[0] in ("-e", "--extensions") for word in args)
        return Command([*args, "-e", ADDITION] if chooses else args, {}, note)

    @classmethod
    def resume(cls, args: list[str], conversation: str) -> list[str]:
        return [*cls.options.lasting(args), "--resume", conversation]

    def hear(self, payload: JsonObject) -> Sequence[Fact]:
        event = payload["hook_event_name"]
        hook = {key: payload[key] for key in ("timestamp", "session_id", "transcript_path")}
        if event == "SessionStart":
            hook["resumed"] = payload.get("source") == "resume"
        elif event == "BeforeTool":
            hook["input"] = payload["tool_input"]
        elif event == "Notification":
            hook |= _dialog(payload["details"])
        elif event == "AfterAgent" and _DROPPED.search(payload["prompt_response"]):
            hook["copy"] = payload["prompt_response"]
        self.memo.setdefault("hooks", []).append(hook | {"event": event})
        return [Ready()] if event == "SessionStart" else []

    def read(self, status: Status) -> Sequence[Fact]:
        facts: list[Fact] = []
        for hook in self.memo.pop("hooks", ()):
            self._read_transcript(until=hook["timestamp"])
            facts += self._take_hook(hook)
        self._read_transcript(until=None)
        return [*facts, *self._go_by(_TITLES.get((status.title or "")[:1]))]

    def _take_hook(self, hook: JsonObject) -> Iterator[Fact]:
        event, turn = hook["event"], self.memo.get("turn")
        is_elsewhere = hook["transcript_path"] != self.memo.get("path")
        if (
            turn
            and is_elsewhere
            and hook["session_id"] != turn["session"]
            and not _is_settled(turn)
        ):
            return  # One of its tools runs another Gemini.
        if event == "BeforeAgent" and turn and turn.pop("again", None):
            turn["finished"] = False
        elif event in ("SessionStart", "BeforeAgent"):
            if turn:
                yield self._end()
            # An id that has had no prompt cannot be resumed.
            yield Conversation(_conversation(hook) if hook.get("resumed", True) else None)
            if event == "BeforeAgent":
                yield Began()
                self._begin(hook)
        elif turn is None:
            return
        elif event == "BeforeTool":
            turn |= {
                key: hook.get("input", hook).get(key) for key in ("questions", "plan_filename")
            }
        elif event == "Notification":
            if hook.get("shown") == _PLAN_TITLE:
                hook["message"] = plan_approval(_plan(hook, turn.get("plan_filename"))).message
            # Several may wait at once. Or the title still stands for one that has been answered.
            turn["dialogs"].append(hook | {"early": bool(turn["told"])})
        elif event == "AfterAgent":
            turn.update(finished=True, dialogs=[], copy=hook.get("copy"))
        elif event == "AfterTool":
            turn["dialogs"] = []

    def _begin(self, hook: JsonObject) -> None:
        self.memo["turn"] = {"session": hook["session_id"], "since": hook["timestamp"]}
        self.memo["turn"] |= {"dialogs": [], "told": []}
        self._ready_since = None
        if self.memo.get("path") != hook["transcript_path"]:
            self.memo.update(path=hook["transcript_path"], offset=0)

    def _read_transcript(self, until: str | None) -> None:
        memo, turn = self.memo, self.memo.get("turn")
        if turn is None:
            return
        with contextlib.suppress(OSError, ValueError), open(memo["path"], "rb") as file:
            if memo["offset"] > os.fstat(file.fileno()).st_size:
                memo["offset"] = 0
            file.seek(memo["offset"])
            for line in file:
                record = _record(line)
                at = record.get("timestamp", "")
                if not line.endswith(b"\n") or (until and at > until):
                    return
                memo["offset"] += len(line)
                if at >= turn["since"] and isinstance(record.get("content"), str):
                    _take_record(turn, record)

    def _go_by(self, title: str | None) -> Iterator[Fact]:
        """`title` is None if the user has turned titles off."""
        if (turn := self.memo.get("turn")) is None:
            return
        now, is_ready = time.monotonic(), title == "ready" or (not title and _is_settled(turn))
        self._ready_since = (self._ready_since or now) if is_ready else None
        # With no title, only time shows that none of the user's hooks sends it back to work.
        signs = ("text", "error", "cancelled") if title else ("error", "cancelled")
        is_clear = _is_settled(turn) and any(map(turn.get, signs))
        # On a busy machine the title may lag a prompt by seconds.
        patience = _READY_S * (1 if _is_settled(turn) or turn.get("error") else 10)
        has_rested = now - (self._ready_since or now) >= patience and not self.in_dialog
        if self._ready_since and (is_clear or has_rested):
            yield self._end()
            return
        dialogs, told = turn["dialogs"], turn["told"]
        is_blocked = title == "blocked" if title else bool(dialogs)
        turn["told"] = ["blocked", *(each["timestamp"] for each in dialogs)] if is_blocked else []
        if turn["told"] != told:
            yield Resumed()
            if is_blocked:
                yield from _asked(turn) or [Asked("question", _UNKNOWN)]
            else:
                turn["dialogs"] = [each for each in dialogs if each.pop("early", None)]

    def _end(self) -> Ended:
        turn = self.memo.pop("turn")
        if turn.get("error"):
            return Ended("error", turn["error"])
        if turn.get("cancelled") or not turn.get("finished"):
            return Ended("interrupted")
        text, copy = turn.get("text"), turn.get("copy")
        return Ended("done", _with_dropped(text, copy) if text and copy else text)

    def request(
        self, report: ProgramStatus | None, asked: list[Asked], screen: Screen
    ) -> Asked | None:
        dialog = _last_dialog(screen)
        if report:
            shown = best_shown(asked, dialog)
            return (_menu(dialog) or shown) if shown and shown.message == _UNKNOWN else shown
        text = "\n".join(dialog)
        if "is restarting" in text:
            return None
        if trust := re.search(r"1\. Trust folder \((.*)\)", text):
            return Asked("trust", f"Trust this folder? {trust[1]}", DECISIONS)
        if re.search("How would you like to authenticate|Enter Gemini API Key", text):
            return Asked("auth", "Gemini CLI is not signed in")
        return _menu(dialog)

    def draft(self, screen: Screen) -> str | None:
        rows = [line.replace("\u2502", " ") for line in screen.lines]
        top = bottom = screen.cursor.row
        while top and not rows[top][:3].strip():
            top -= 1
        while bottom + 1 < len(rows) and not rows[bottom + 1][:3].strip():
            bottom += 1
        prefix = re.match(r" {1,2}([>*!])( |$)", rows[top])
        if prefix is None or screen.cursor.col < prefix.end():
            return None
        text = "\n".join(row[prefix.end() :] for row in rows[top : bottom + 1])
        if prefix[1] == "!":
            return f"!{text}"
        self._stray_chars = len(text.strip()) if _LATE_REPLY.fullmatch(text.strip()) else 0
        return "" if self._stray_chars or _PLACEHOLDER.match(text) else text

    def paste(self, prompt: str) -> bytes:
        # Enter would start a new line after a backslash, and take a suggestion after `@name`.
        # On a command's line it may take one that is out of date, and run `/clear` for `/about`.
        prompt += "\n" if prompt.lstrip().startswith("/") else " "
        return b"\x7f" * self._stray_chars + bracket_paste(encode_text(prompt))

    async def answer(self, keyboard: Keyboard, asked: Asked, reply: Reply) -> None:
        """By digits, since it may drop an Enter that closely follows an arrow."""
        if asked.kind == "trust":
            # Its own no is saved in the user's settings. Esc only quits.
            await keyboard.press(b"1" if reply.decision == "allow" else ESCAPE)
        elif reply.decision == "deny":
            # Esc leaves the dialog about a quota open.
            is_quota = asked.detail.get("menu") and "Stop" in asked.options
            await keyboard.press(digit(asked.options.index("Stop")) if is_quota else ESCAPE)
        elif reply.decision:
            await keyboard.shows(rf"\d\. +({_ONCE})")
            # Of several calls, one that was slower to ask may have come to the front.
            dialog = _last_dialog(await keyboard.screen())
            waiting = _asked(self.memo.get("turn") or {"dialogs": []})
            if asked not in (best_shown(waiting, dialog), _menu(dialog)):
                raise BadRequest("stale_request", "another is showing, and nothing was typed")
            await allow_once(keyboard, _ONCE)
        elif asked.detail.get("menu") and reply.choices:
            await keyboard.press(digit(reply.choices[0]))
        elif "last" not in asked.detail or not await keyboard.shows("Enter to s"):
            raise by_keys("it takes no text")
        else:
            await _answer_question(keyboard, asked, reply)


async def _answer_question(keyboard: Keyboard, asked: Asked, reply: Reply) -> None:
    if any("Review your answers" in line for line in _last_dialog(await keyboard.screen())):
        raise by_keys("someone has answered it, and has yet to submit that")
    # Below the options come "All of the above", the field for other words, and "Done".
    field = len(asked.options) + (asked.takes_several and len(asked.options) > 1)
    if asked.takes_several:
        await tick(keyboard, asked, reply.choices)
    if reply.text:
        if asked.options:
            await keyboard.press(digit(field))
        if not await keyboard.shows("Enter to submit"):
            raise by_keys("it has opened no field for a text")
        await keyboard.press(bracket_paste(encode_text(reply.text)))
        await keyboard.shows(re.escape(reply.text.split()[-1][-8:]) + r" *\u2502")
        await _submit(keyboard)
    elif asked.takes_several:
        await keyboard.press(digit(field + 1))
    else:
        await keyboard.press(digit(reply.choices[0]))
    if asked.detail["last"] and await keyboard.shows("Review your answers"):
        await _submit(keyboard)


async def _submit(keyboard: Keyboard) -> None:
    """Call it once the last key's effect shows. Within 30 ms of a text, Enter starts a new line."""
    await tasks.sleep(0.05)
    await keyboard.press(ENTER)


def _record(line: bytes) -> JsonObject:
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError):
        return {}


def _conversation(hook: JsonObject) -> str:
    """Once it has fallen back on another model, its hooks have an id that cannot be resumed."""
    with (
        contextlib.suppress(OSError, ValueError, KeyError),
        open(hook["transcript_path"], "rb") as file,
    ):
        return str(_record(file.readline())["sessionId"])
    return str(hook["session_id"])


def _take_record(turn: JsonObject, record: JsonObject) -> None:
    kind, text = record.get("type"), record["content"]
    if kind == "gemini":
        turn.update(text=None if record.get("toolCalls") else text, error=None)
    elif kind == "error" and (text.startswith("[API Error") or not turn.get("text")):
        turn["error"] = text
    elif kind == "info" and text.startswith("Request cancelled"):
        turn["cancelled"] = True
    elif kind == "info" and text.startswith("A potential loop was detected"):
        turn["error"] = text
    elif kind == "info" and text.startswith("Loop detection has been disabled"):
        turn["again"] = True
    elif kind == "warning" and text.startswith("Agent execution blocked") and turn.get("finished"):
        # One of the user's hooks has sent it back to work.
        turn["again"] = True


def _is_settled(turn: JsonObject) -> bool:
    return bool(turn.get("cancelled") or (turn.get("finished") and not turn.get("again")))


def _with_dropped(text: str, copy: str) -> str:
    """The part of the hook's copy that became `text`."""
    pieces = _DROPPED.split(copy)
    start = "".join(pieces[::2]).find(text)
    if start < 0:
        return text
    end, at = start + len(text), 0
    whole: list[str] = []
    for kept, dropped in zip(pieces[::2], [*pieces[1::2], ""], strict=True):
        before, after = kept[: max(start - at, 0)], kept[max(end - at, 0) :]
        if before.strip():
            whole.clear()
        whole.append(kept[len(before.rstrip()) : max(end - at, 0) if after.strip() else None])
        if after.strip():
            break
        whole.append(dropped)
        at += len(kept)
    return "".join(whole).strip()


def _dialog(details: JsonObject) -> JsonObject:
    """What a request is to say, and the words by which to know its dialog."""
    kind = details["type"]
    if kind == "ask_user":
        return {}
    if kind == "exit_plan_mode":
        return {"shown": _PLAN_TITLE}
    if kind == "mcp":
        tool = details["toolName"]
        return {"message": f"{details['serverName']}: {tool}", "shown": tool}
    named = details.get("command") or details.get("filePath") or details.get("prompt")
    named = named or details["title"]
    return {"message": f"{kind}: {named}", "shown": details.get("fileName") or named}


def _plan(hook: JsonObject, name: str | None) -> str:
    """No hook has its text, or says where it is. Unless a setting moves it, it is here."""
    folder = Path(Path(hook["transcript_path"]).parent.parent, _conversation(hook), "plans")
    with contextlib.suppress(OSError, ValueError):
        if (path := folder / Path(name or "").name).is_file():
            with path.open(errors="replace") as file:
                return file.read(ANSWER_CHARS)
    return f"{name or 'It'} is on its screen."


def _asked(turn: JsonObject) -> list[Asked]:
    asked = []
    for dialog in turn["dialogs"]:
        if "message" in dialog:
            detail = {"at": dialog["timestamp"], "shown": dialog["shown"]}
            asked.append(Asked("permission", dialog["message"], DECISIONS, detail))
        else:
            asked += questions(turn.get("questions") or [], "multiSelect", at=dialog["timestamp"])
    return asked


def _menu(dialog: list[str]) -> Asked | None:
    """One that no hook tells of, as about a quota or a loop."""
    if not (menu := numbered(dialog)):
        return None
    rows = (line.strip(" \u2502").removeprefix("?  ") for line in dialog[1 : menu.top])
    message = "\n".join(filter(None, rows))
    if re.fullmatch(_ONCE, menu.labels[0]):
        return Asked("permission", message, DECISIONS, {"menu": True})
    return Asked("question", message, menu.labels, {"menu": True})


def _last_dialog(screen: Screen) -> list[str]:
    tops = (row for row, line in enumerate(screen.lines) if line[:2].strip().startswith("\u256d"))
    return screen.lines[max(tops, default=0) :]
