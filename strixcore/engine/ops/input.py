"""Typing into a session."""

from __future__ import annotations

import dataclasses
import shlex
from typing import Literal, Self

from strixcore import codec, keys
from strixcore.errors import BadRequest
from strixcore.limits import TEXT_CHARS
from strixcore.results.sessions import Encoded, ScriptSent, Sent, SentAndWaited

from .. import tasks
from ..dispatch import Access, Call, OnHub, OnSession, Origin, arg, operation
from ..sessions.keystrokes import type_into
from ..sessions.running import at_prompt
from ..sessions.scripts import in_pasted_pieces, write_script
from ..sessions.session import Session
from ..sessions.waiting import Awaited, Wait
from ..terminal.expressions import compile_pattern
from ..terminal.mouse import MouseEvent, encode_mouse

_KEYS = "Such as ctrl-c, enter, up, esc, tab, f5, shift-tab."
# The wait starts once the input is in, and a full-screen program's Enter is held back.
_TYPING_MS = 3000
_MOST_MOUSE_EVENTS = 1000


@operation("sessions_send_input", access=Access.WRITE)
class SendInput(OnSession[Sent]):
    """Type into a session. With waitMs it goes on as sessions_wait, and gives the answer too."""

    text: str | None = arg("Give one of text, keys and dataBase64.", default=None, private=True)
    keys: list[str] | None = arg(_KEYS, default=None, private=True)
    data_base64: str | None = arg("Raw bytes, base64url-nopad.", default=None, private=True)
    submit: bool = arg("Press Enter afterwards.", default=False)
    paste: bool | None = arg("A bracketed paste, or keys. Default: as suits.", default=None)
    wait_ms: int | None = arg("", default=None, low=0)
    pattern: str | None = arg("As in sessions_wait.", default=None)
    idle_ms: int | None = arg("As in sessions_wait.", default=None, low=0)
    screen: bool = arg("As in sessions_wait.", default=False)
    max_chars: int = arg("", default=TEXT_CHARS, low=0, tool=False)
    mouse: list[MouseEvent] | None = arg(
        "In place of keys, if the program has asked for the mouse.",
        default=None,
        private=True,
        tool=False,
        since="0.2.0",
    )

    async def run(self, call: Call, session: Session) -> Sent:
        given = [each for each in (self.text, self.keys, self.data_base64, self.mouse) if each]
        if len(given) > 1 or not (given or self.submit):
            raise BadRequest("bad_input", "give one of text, keys and dataBase64, or submit alone")
        if self.pattern:
            compile_pattern(self.pattern)
        raw = self.data_base64
        data = codec.decode(raw) if raw else keys.encode_text(self.text or "")
        if self.mouse:
            data = await _mouse_reports(session, self.mouse)
            if not data:
                return Sent(sent=0, cursor=session.end)
        timeout_ms = self._timeout_ms
        typing = type_into(
            session,
            call.caller,
            data,
            self.keys,
            is_text=bool(self.text),
            submit=self.submit,
            paste=self.paste,
        )
        if timeout_ms is None or session.keeper is None:
            sent = await typing
        else:
            sent = await session.keeper.unless_stalled(typing, timeout_ms / 1000)
        if timeout_ms is None:
            return sent
        awaited = Awaited(
            pattern=self.pattern,
            idle_ms=self.idle_ms,
            screen=self.screen,
            timeout_ms=timeout_ms,
            max_chars=self.max_chars,
        )
        waited = await Wait(session, awaited).result()
        return SentAndWaited(**vars(sent), **vars(waited))

    @property
    def _timeout_ms(self) -> int | None:
        """Saying what to wait for is asking to wait."""
        if self.wait_ms:
            return self.wait_ms
        return 30_000 if self.pattern or self.idle_ms or self.screen else None

    def result_shape(self) -> type[Sent]:
        return Sent if self._timeout_ms is None else SentAndWaited

    def cut_to(self, most_ms: int) -> Self:
        most_ms -= _TYPING_MS
        return dataclasses.replace(self, wait_ms=most_ms) if (self.wait_ms or 0) > most_ms else self

    def received(self, result: Sent, origin: Origin) -> Sent:
        result = origin.vouch(result)
        if isinstance(result, SentAndWaited):
            return dataclasses.replace(result, cursors={result.uuid: result.next_cursor})
        return result


async def _mouse_reports(session: Session, events: list[MouseEvent]) -> bytes:
    if len(events) > _MOST_MOUSE_EVENTS:
        raise BadRequest("bad_input", f"send at most {_MOST_MOUSE_EVENTS} mouse events at once")
    await session.scanned()
    return await encode_mouse(events, session.terminal.modes, session.size)


@operation("sessions_encode_input", access=Access.READ)
class EncodeInput(OnHub[Encoded]):
    """Build dataBase64 from text, then keys. It touches no session."""

    text: str = arg("", default="", private=True)
    keys: list[str] | None = arg(_KEYS, default=None, private=True)
    submit: bool = arg("Add Enter.", default=False)
    paste: bool = arg("Wrap as a bracketed paste.", default=False)

    async def run(self, call: Call) -> Encoded:
        data = keys.encode_input(self.text, self.keys or (), submit=self.submit, paste=self.paste)
        return Encoded(data_base64=codec.encode(data), byte_len=len(data))


@operation("sessions_send_script", access=Access.WRITE)
class SendScript(OnSession[ScriptSent]):
    """Run a long bash script in a session: from a file locally, pasted in pieces on a node."""

    text: str = arg("The script.", private=True)
    submit: bool = arg("", default=True)
    method: Literal["temp_file", "chunked_paste"] | None = arg("", default=None)

    async def run(self, call: Call, session: Session) -> ScriptSent:
        session.input.check_live()
        method = self.method or ("chunked_paste" if call.caller.front_end.is_link else "temp_file")
        script, path = keys.encode_text(self.text), None
        if method == "temp_file":
            session.record.has_scripts = True
            session.save_record()
            path = str(await tasks.offload(lambda: write_script(session, script)))
            data = keys.encode_text(f"bash {shlex.quote(path)}")
        else:
            await at_prompt(session)
            # A program that has not asked for paste markers would take them for text.
            data = in_pasted_pieces(script) if session.terminal.modes.bracketed_paste else script
        sent = await type_into(
            session, call.caller, data, None, is_text=True, submit=self.submit, paste=None
        )
        return ScriptSent(sent=len(script), cursor=sent.cursor, method=method, path=path)
