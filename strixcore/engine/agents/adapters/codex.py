"""Codex. It reports its state, and its transcript gives the answer and what is asked.

It gets no hooks: they need the user's trust, and under its shared daemon they cannot tell one
terminal from another. Instead two variables make its interface keep a log in the session's folder.
That has an id for each prompt, and the transcript in which the id turns up is this terminal's.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from strixcore.formats import jsontext
from strixcore.formats.shapes import JsonObject
from strixcore.keys import ENTER, bracket_paste, encode_text
from strixcore.results.reading import Screen
from strixcore.results.sessions import ProgramStatus

from ...sessions.status import Status
from ..adapter import (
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
    Reply,
    Said,
    typed_text,
    user_folder,
)
from ..arguments import Options
from ..dialogs import allow_once, by_keys, numbered, pick, plan_approval, point_at, squeezed

_HOME, _LOG = "CODEX_HOME", "codex.jsonl"
_HELP_S = 20
# A prompt is in its transcript by then, unless Codex has gone on to another conversation.
_WRITTEN_S = 1.0
# Files' times are coarser than the clock.
_SLACK_S = 2.0
_TURN_START = b'"type":"task_started"'
_WANTED = re.compile(rb'"type":"(task_(started|complete)|turn_aborted|function_call\w*|Plan)"')

_POINTER, _RULE = "\u203a", "\u2500" * 3
_MENU_ROWS = 12
_DIALOG_KEYS = re.compile(
    r"\b(enter (to )?(select|confirm|submit|continue)|esc (to )?(back|cancel|close|interrupt))"
)
_HEADING = re.compile(
    r"  (Would you like to (run|make) the following \w+\?|Would you like to grant these"
    r"|Do you want to approve network|(Field|Question) \d+/\d+)"
)
_CUT = re.compile(r"\[\u2026 \d+ lines?\].*")
# Its other ways to say yes last for the session, or for good.
_ONCE = (
    r"(Yes, (proceed|just this once|grant these permissions for this turn|implement this plan)"
    r"|Allow)( \(\S+\))?"
)
_OPTIONS = Options(
    flags="""
        --approve-for-me --dangerously-bypass-approvals-and-sandbox --dangerously-bypass-hook-trust
        --full-auto --no-alt-screen --no-daemon --oss --search --strict-config --yolo
    """,
    valued="""
        -a --ask-for-approval -c --config -C --cd -m --model -p --profile -s --sandbox --add-dir
        --disable --enable --env --local-provider --remote --remote-auth-token-env
    """,
    only_at_first="--image --last --all --worktree --include-non-interactive",
)


class Codex(Adapter):
    name, title = "codex", "Codex"
    install = "npm install -g @openai/codex"
    apps = ("codex",)
    home_variables = (_HOME,)
    options = _OPTIONS
    file_variables = (("CODEX_TUI_SESSION_LOG_PATH", _LOG),)
    takes_enter_with_paste = True
    reads_files = True

    @classmethod
    def variables(cls, folder: Path, env: Mapping[str, str]) -> dict[str, str]:
        return {"CODEX_TUI_RECORD_SESSION": "1"}

    @classmethod
    def command(cls, folder: Path, args: list[str], env: Mapping[str, str]) -> Command:
        """In the shared daemon, a turn would outlive a kill and miss the session's variables."""
        if any(each.partition("=")[0] in ("--no-daemon", "--remote", "--cloud") for each in args):
            return Command(args, {})
        asking = [shutil.which(cls.name, path=env.get("PATH")) or cls.name, "--help"]
        try:
            usage = subprocess.run(
                asking, env=env, input=b"", capture_output=True, timeout=_HELP_S, check=False
            ).stdout
        except (OSError, subprocess.TimeoutExpired):
            usage = b""
        return Command(["--no-daemon"] * (b"--no-daemon" in usage) + args, {})

    @classmethod
    def resume(cls, args: list[str], conversation: str) -> list[str]:
        return ["resume", *cls.options.lasting(args), conversation]

    def read(self, status: Status) -> Sequence[Fact]:
        memo = self.memo
        facts = self._read_log()
        if "path" in memo:
            facts += self._read_transcript()
        if "sought" in memo and (found := self._find_transcript()):
            facts += [found, *self._read_transcript()]
        return facts

    def _read_log(self) -> list[Fact]:
        memo, path = self.memo, self.place.folder / _LOG
        try:
            with path.open("rb") as file:
                start = file.readline().decode(errors="replace")
        except FileNotFoundError:
            return []
        facts: list[Fact] = []
        # Each start of Codex empties the log.
        if start.endswith("\n") and start != memo.get("start"):
            env = _variables_in(self.place.pid)
            if not env and self.place.homes is not None:
                env = self.place.homes
            if env is None:
                # This one runs elsewhere, as through ssh, and the log is an earlier one's.
                return []
            memo.clear()
            homes = {_HOME: env[_HOME]} if env.get(_HOME) else {}
            memo.update(start=start, logged=0, homes=homes)
            memo["home"] = str(user_folder(env, _HOME, ".codex"))
        for line in _new_lines(path, memo, "logged") if "start" in memo else ():
            with contextlib.suppress(ValueError, LookupError, TypeError):
                if b'"kind":"new_session"' in line:
                    facts.append(Conversation(None))
                elif b'"payload":{"UserTurn"' in line:
                    entry = jsontext.parse(line)
                    # It counts as delivered even if the transcript is never found.
                    facts += [Began()] * ("path" not in memo and "sought" not in memo)
                    mark = entry["payload"]["UserTurn"]["client_user_message_id"]
                    sent = datetime.fromisoformat(entry["ts"]).timestamp()
                    memo["sought"] = [*memo.get("sought", []), [mark, sent]][-2:]
        return facts

    def _find_transcript(self) -> Conversation | None:
        memo = self.memo
        age = time.time() - memo["sought"][-1][1]
        with contextlib.suppress(KeyError, OSError):
            is_written = os.stat(memo["path"]).st_mtime >= memo["sought"][-1][1]
            if is_written and 0 <= age < _WRITTEN_S:
                return None
        for mark, sent in memo["sought"]:
            for path in Path(memo["home"]).glob("sessions/*/*/*/rollout-*.jsonl"):
                with contextlib.suppress(OSError, ValueError):
                    is_recent = path.stat().st_mtime >= sent - _SLACK_S
                    if not is_recent or (offset := _turn_with(path, mark)) is None:
                        continue
                    if str(path) != memo.get("path"):
                        memo.update(path=str(path), offset=offset, calls={})
                    self._cross_off(mark.encode())
                    return self._conversation()
        return None

    def _cross_off(self, text: bytes) -> bool:
        """Whether the text has the id of a prompt that was sought."""
        sought = self.memo.get("sought", [])
        found = [number for number, (mark, _) in enumerate(sought) if mark.encode() in text]
        if found:
            del sought[: found[-1] + 1]
            if not sought:
                del self.memo["sought"]
        return bool(found)

    def _conversation(self) -> Conversation:
        return Conversation(Path(self.memo["path"]).stem[-36:], self.memo["homes"])

    def _read_transcript(self) -> list[Fact]:
        facts: list[Fact] = []
        for line in _new_lines(Path(self.memo["path"]), self.memo, "offset"):
            if self._cross_off(line):
                facts.append(self._conversation())
            if _WANTED.search(line):
                with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                    facts += self._facts_of(jsontext.parse(line)["payload"])
        return facts

    def _facts_of(self, entry: JsonObject) -> list[Fact]:
        kind, calls = entry["type"], self.memo["calls"]
        if kind == "task_started":
            calls.clear()
            self.memo.pop("plan", None)
            trigger = (entry.get("turn_attribution") or {}).get("turn_trigger")
            return [Began(automatic=trigger not in (None, "user"))]
        if kind == "turn_aborted":
            return [Ended("interrupted")]
        if kind == "task_complete":
            if error := entry.get("error"):
                return [Ended("error", _error_text(error["message"]))]
            answer = entry.get("last_agent_message")
            if plan := self.memo.get("plan"):
                # It has cut the plan out of the message, and now asks whether to carry it out.
                return [Said(f"{answer.rstrip()}\n\n{plan}" if answer else plan, final=False)]
            return [Ended("done", answer)]
        if kind == "item_completed" and entry["item"]["type"] == "Plan":
            self.memo["plan"] = entry["item"]["text"]
        elif kind == "function_call_output":
            calls.pop(entry["call_id"], None)
        elif kind == "function_call" and entry["name"] in ("exec_command", "request_user_input"):
            given = jsontext.parse(entry["arguments"].encode(errors="replace"))
            if "cmd" in given:
                calls[entry["call_id"]] = [str(given["cmd"])]
            else:
                asked = given["questions"]
                labels = (each["label"] for one in asked for each in one.get("options") or ())
                calls[entry["call_id"]] = [*map(str, [*(a["question"] for a in asked), *labels])]
        return []

    def request(
        self, report: ProgramStatus | None, asked: list[Asked], screen: Screen
    ) -> Asked | None:
        """The screen says which is in front, and the transcript has the words that it cuts."""
        menu = numbered(screen.lines)
        if self.draft(screen) is not None or not menu:
            return None
        lines, first, labels = screen.lines, menu.top, menu.labels
        if labels[0].startswith("Yes, implement this plan"):
            return plan_approval(self.memo.get("plan", ""))
        headings = [row for row in range(first) if _HEADING.match(lines[row])]
        top = headings[0] if headings else max(first - _MENU_ROWS, 0)
        if report and report.kind == "question" and headings:
            question = self._as_written(" ".join(map(str.strip, lines[headings[-1] + 1 : first])))
            options = [self._as_written(each) for each in labels if each != "None of the above"]
            return Asked("question", question, options, {"title": lines[headings[-1]].strip()})
        shown = "\n".join(filter(None, (line.strip() for line in lines[top:first])))
        if labels[0].startswith("Sign in with"):
            return Asked("auth", "Codex is not signed in; attach, or run `codex login` there")
        if labels[0].startswith("Trust and continue"):
            return Asked("trust", shown, DECISIONS)
        if report and report.kind == "permission":
            about, sign, command = shown.partition("\n$ ")
            message = about + sign + self._as_written(command) if sign else shown
            return Asked("permission", message, DECISIONS)
        return Asked("question", shown, labels, {"menu": True})

    def _as_written(self, shown: str) -> str:
        start = squeezed(_CUT.split(shown)[0]).rstrip("\u2026")
        texts = {text for call in self.memo.get("calls", {}).values() for text in call}
        is_cut = start != squeezed(shown)
        fitting = [
            each for each in texts if squeezed(each)[: len(start) if is_cut else None] == start
        ]
        return fitting[0] if len(fitting) == 1 else shown.strip()

    def draft(self, screen: Screen) -> str | None:
        """The box is ruled or only shaded, by what Codex knows of the terminal's colours."""
        lines, end = screen.lines, screen.cursor.row
        filled = [row for row, line in enumerate(lines) if line.strip()]
        top = max((row for row in filled if lines[row].startswith((_POINTER, "!"))), default=None)
        if top is None or any(_DIALOG_KEYS.search(lines[row]) for row in filled[-2:] if row > top):
            return None
        side = (each for each in screen.highlights if each.row == top and each.text == "\u2502")
        if any(each.col < screen.cursor.col for each in side):
            return None  # The keys go to a pane beside it, as that of `/diff`.
        mode = "!" * lines[top].startswith("!")
        if lines[top][2:].strip() and not typed_text(screen, top, 2):
            return mode
        while end + 1 in filled and not lines[end + 1].startswith(_RULE):
            end += 1
        if end < top or any(line[:2].strip() for line in lines[top + 1 : end + 1]):
            return None
        return mode + "\n".join(typed_text(screen, row, 2) for row in range(top, end + 1))

    def paste(self, prompt: str) -> bytes:
        # After @file or $skill, Enter picks from a list. Codex drops the space again.
        return bracket_paste(encode_text(prompt + " " * prompt.split()[-1].startswith(("@", "$"))))

    async def answer(self, keyboard: Keyboard, asked: Asked, reply: Reply) -> None:
        menu = numbered((await keyboard.screen()).lines)
        if reply.decision == "deny":
            # Esc would only leave the folder for a list of all conversations.
            await keyboard.press(b"\x03" if asked.kind == "trust" else ESCAPE)
        elif asked.kind == "trust":
            await pick(keyboard, 0)
        elif reply.decision:
            await allow_once(keyboard, _ONCE)
        elif reply.choices:
            await pick(keyboard, reply.choices[0])
        elif not (menu and "title" in asked.detail and len(menu.labels) > len(asked.options)):
            raise by_keys("it takes no text")
        else:
            await point_at(keyboard, len(menu.labels) - 1)
            await keyboard.press(b"\t")
            if not await keyboard.shows("to clear notes"):
                raise by_keys("it has opened no field for a text")
            await keyboard.press(self.paste(reply.text or "") + ENTER)


def _new_lines(path: Path, memo: JsonObject, place: str) -> Iterator[bytes]:
    """The whole lines after the offset in `memo[place]`, which follows them."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        file.seek(memo[place])
        for line in file:
            if not line.endswith(b"\n"):
                return
            memo[place] += len(line)
            yield line


def _turn_with(path: Path, mark: str) -> int | None:
    """Where the turn starts that has the prompt with this id."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        if (found := data.rfind(f'"client_id":"{mark}"'.encode())) < 0:
            return None
        return data.rfind(b"\n", 0, max(data.rfind(_TURN_START, 0, found), 0)) + 1


def _variables_in(pid: int | None) -> Mapping[str, str] | None:
    """Those of the Codex that runs below this process, or None if none does."""
    if not os.path.exists(f"/proc/self/task/{os.getpid()}/children"):
        return {}
    waiting: list[tuple[str, Mapping[str, str]]] = [(str(pid), {})]
    for number, inherited in waiting:
        env, folder = inherited, Path("/proc", number)
        with contextlib.suppress(OSError):
            pairs = os.fsdecode((folder / "environ").read_bytes()).split("\0")
            env = dict(pair.partition("=")[::2] for pair in pairs)
        with contextlib.suppress(OSError):
            if (folder / "comm").read_bytes().startswith(b"codex"):
                return env
            for children in folder.glob("task/*/children"):
                waiting += [(child, env) for child in children.read_text().split()]
    return None


def _error_text(message: str) -> str:
    """It may be the body of an HTTP response."""
    with contextlib.suppress(ValueError, LookupError, TypeError):
        return str(jsontext.parse(message.encode(errors="replace"))["error"]["message"])
    return message
