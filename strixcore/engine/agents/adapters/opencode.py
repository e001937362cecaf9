"""OpenCode. It sends no reports, so all comes from our plugin, `opencode.js`."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path

from strixcore.formats import stored
from strixcore.formats.shapes import JsonObject
from strixcore.keys import ENTER, bracket_paste, encode_text
from strixcore.results.reading import Screen
from strixcore.results.sessions import ProgramStatus

from ..adapter import (
    ADDITION,
    DECISIONS,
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
    user_folder,
)
from ..arguments import Options
from ..dialogs import by_keys, digit, question_shown, questions, tick

_PLUGIN = f"{ADDITION}.js"
_CONFIG = "OPENCODE_CONFIG_CONTENT"
# As the kitty protocol spells it. Two plain ones that are read together count as Alt-Esc.
_ESCAPE = b"\x1b[27u"
_SIDE, _CORNER = "\u2503", "\u2579"
_PLACEHOLDER = "Ask anything"
_SIGNED_OUT = "No provider selected"
_OPTIONS = Options(
    flags="--print-logs --pure --mdns --auto --mini --no-replay",
    valued="--log-level --port --hostname --mdns-domain -m --model --agent --replay-limit",
    listed="--cors",
    only_at_first="-c --continue --fork -s --session --prompt",
)


class OpenCode(Adapter):
    name, title = "opencode", "OpenCode"
    install = "npm install -g opencode-ai"
    home_variables = ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "OPENCODE_CONFIG_DIR")
    options = _OPTIONS
    interrupt_keys = (_ESCAPE, _ESCAPE)

    @classmethod
    def files(cls) -> dict[str, str]:
        return {_PLUGIN: resources.files(__package__).joinpath("opencode.js").read_text()}

    @classmethod
    def additions(cls, env: Mapping[str, str]) -> dict[Path, str]:
        plugins = user_folder(env, "XDG_CONFIG_HOME", ".config") / "opencode/plugins"
        return {plugins / name: text for name, text in cls.files().items()}

    @classmethod
    def command(cls, folder: Path, args: list[str], env: Mapping[str, str]) -> Command:
        try:
            config = dict(json.loads(env.get(_CONFIG) or "{}"))
            config["plugin"] = [*config.get("plugin", ()), (folder / _PLUGIN).as_uri()]
        except (ValueError, TypeError):
            note = f"{_CONFIG} is not plain JSON, so exact turns need `strix register` there"
            return Command(args, {}, note)
        return Command(args, {_CONFIG: json.dumps(config)})

    @classmethod
    def resume(cls, args: list[str], conversation: str) -> list[str]:
        return [*cls.options.lasting(args), "--session", conversation]

    def hear(self, payload: JsonObject) -> Sequence[Fact]:
        event = payload["event"]
        if event == "began":
            return [Conversation(payload["session"]), Began(payload["automatic"])]
        if event == "waiting":
            # Its interface shows permissions before questions.
            requests = sorted(payload["requests"], key=lambda each: "questions" in each)
            return [Resumed(), *(asked for each in requests for asked in _asked(each))]
        if event == "ended":
            return [Ended(payload["outcome"], payload["text"])]
        return [Ready()] if event == "ready" else []

    def request(
        self, report: ProgramStatus | None, asked: list[Asked], screen: Screen
    ) -> Asked | None:
        if report is None:
            signs = _SIGNED_OUT, "Connect a provider"
            is_signed_out = any(sign in line for line in screen.lines for sign in signs)
            return Asked("auth", "OpenCode has no provider to use") if is_signed_out else None
        if self.draft(screen) is not None:
            return None
        if len(asked) > 1 and asked[0].kind == "question":
            return question_shown(asked, screen.lines[_run(screen, screen.rows - 2).start :])
        return asked[0] if asked else None

    def draft(self, screen: Screen) -> str | None:
        lines, rows = screen.lines, _run(screen, screen.cursor.row)
        # The box has a blank row, the text, a blank row and the model's name.
        if len(rows) < 4 or _SIGNED_OUT in lines[rows[-1]]:
            return None
        below = "\n".join(lines[rows.stop : rows.stop + 2])
        edge = re.search(f"{_CORNER}\u2580*", below)
        if not (edge or "commands" in below):
            return None
        # A sidebar may stand to its right.
        left, right = lines[rows[0]].index(_SIDE) + 3, edge.end() if edge else None
        text = "\n".join(lines[row][left:right] for row in rows[1:-2])
        if lines[rows[-1]][left:].startswith("Shell"):
            return f"!{text}"
        return "" if text.startswith(_PLACEHOLDER) and screen.cursor.col == left else text

    def paste(self, prompt: str) -> bytes:
        # Enter would take a suggestion for a last word such as `@name`.
        return bracket_paste(encode_text(prompt + " " * prompt.split()[-1].startswith("@")))

    async def answer(self, keyboard: Keyboard, asked: Asked, reply: Reply) -> None:
        if reply.decision and (file := asked.detail.get("file")):
            # Enter takes whichever choice a key or the mouse was last on. The plugin goes by id.
            stored.write_file(Path(file), reply.decision.encode(), sync=False)
        elif reply.decision == "deny":
            await keyboard.press(_ESCAPE)
        elif "last" not in asked.detail or not await keyboard.shows(r"select +enter \w+"):
            raise by_keys("it shows no question")
        else:
            other = digit(len(asked.options)) if reply.text else b""
            if asked.takes_several:
                await tick(keyboard, asked, reply.choices)
            elif reply.choices:
                await keyboard.press(digit(reply.choices[0]))
            if reply.text:
                await keyboard.press(other)
                if not await keyboard.shows(r"Type your own answer.*\n.*Type your own"):
                    raise by_keys("it has opened no field for a text")
                await keyboard.press(bracket_paste(encode_text(reply.text)))
                await keyboard.press(ENTER)
            if asked.takes_several:
                await keyboard.press(b"\t")
            if asked.detail["last"] and await keyboard.shows(rf"{_SIDE} +Review\b"):
                await keyboard.press(ENTER)


def _asked(request: JsonObject) -> list[Asked]:
    if "questions" in request:
        parts = questions(request["questions"], "multiple", id=request["id"])
        # A review follows a lone question too, if that takes several choices.
        parts[-1].detail["last"] |= parts[-1].takes_several
        return parts
    about = request.get("metadata") or {}
    subject = about.get("command") or about.get("filepath") or " ".join(request["patterns"])
    detail = {"id": request["id"], "file": request["replyFile"]}
    return [Asked("permission", f"{request['permission']}: {subject}", DECISIONS, detail)]


def _run(screen: Screen, row: int) -> range:
    """The rows around this one that have a bar at their left, as the box and dialogs do."""
    barred = [line.lstrip().startswith(_SIDE) for line in screen.lines]
    top = bottom = row
    while bottom < len(barred) and barred[bottom]:
        bottom += 1
    while top and barred[top] and barred[top - 1]:
        top -= 1
    return range(top, bottom)
