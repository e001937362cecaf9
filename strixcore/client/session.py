"""One terminal, as a script sees it. Times are in seconds."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from .. import codec
from ..formats.shapes import from_json
from ..limits import KIB, UNLIMITED
from ..results.reading import Matches, Screen
from ..results.sessions import Killed, Output, RunResult, ScriptSent, Sent, SessionView, Waited
from ..results.text import Text
from ..ring import Chunk
from .adopting import adopted
from .calls import Calls, milliseconds
from .commands import checked, run_to_end
from .exporting import TextReader, receive_export
from .following import follow_output, wait_through_restarts


class Session:
    """A handle on a session. As a context manager it kills the session at the end."""

    def __init__(self, hub: Calls, view: SessionView) -> None:
        self.hub = hub
        self.uuid = view.uuid
        self.name = view.name
        self.node_id = view.node_id
        self._waited_to: int | None = None
        self._seen: str | None = None

    def __repr__(self) -> str:
        return f"<Session {self.name or self.uuid}>"

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()

    def view(self) -> SessionView:
        """Its state, size and exit code, as they are now."""
        return self.hub.typed(SessionView, "sessions_get", uuid=self.uuid)

    def send(
        self,
        text: str | bytes = "",
        *,
        keys: Sequence[str] | None = None,
        submit: bool = False,
        paste: bool | None = None,
    ) -> Sent:
        """Type text, raw bytes or named keys. The next `wait` reads from here."""
        sent = self.hub.typed(
            Sent,
            "sessions_send_input",
            uuid=self.uuid,
            text=text if isinstance(text, str) else None,
            dataBase64=None if isinstance(text, str) else codec.encode(text),
            keys=keys,
            submit=submit,
            paste=paste,
        )
        self._waited_to = None
        return sent

    def send_script(
        self,
        text: str,
        *,
        submit: bool = True,
        method: Literal["temp_file", "chunked_paste"] | None = None,
    ) -> ScriptSent:
        """Run a long bash script in it."""
        self._waited_to = None
        how = {"submit": submit, "method": method}
        return self.hub.typed(ScriptSent, "sessions_send_script", uuid=self.uuid, text=text, **how)

    def wait(
        self,
        pattern: str | None = None,
        *,
        idle: float | None = None,
        screen: bool = False,
        cursor: int | None = None,
        timeout: float | None = None,
        max_chars: int = UNLIMITED,
    ) -> Waited:
        """Wait for a pattern, a prompt, a question, quiet or the end; `reason` says which.

        It reads on from the last `send` or `wait`.
        """
        awaited = {
            "uuid": self.uuid,
            "cursor": self._waited_to if cursor is None else cursor,
            "seen": self._seen,
            "pattern": pattern,
            "idleMs": None if idle is None else milliseconds(idle),
            "screen": screen,
            "timeoutMs": milliseconds(timeout),
            "maxChars": max_chars,
        }
        waited = from_json(Waited, wait_through_restarts(self.hub.call, awaited))
        # After a timeout, the start of a match may be in what was read.
        if waited.reason not in ("timeout", "unreachable"):
            self._waited_to, self._seen = waited.next_cursor, waited.event
        return waited

    def run(
        self,
        command: str,
        *,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        check: bool = False,
        max_chars: int = UNLIMITED,
    ) -> RunResult:
        """As `Hub.run`, but in this shell, so `cd` and variables last."""
        self._waited_to = None
        asked = {
            "uuid": self.uuid,
            "command": command,
            "cwd": cwd and os.fspath(cwd),
            "env": env and dict(env),
            "timeoutMs": milliseconds(timeout),
            "maxChars": max_chars,
        }
        return checked(run_to_end(self.hub.call, asked)[0], check)

    def text(self, cursor: int = 0, *, max_chars: int = UNLIMITED) -> Text:
        """Its output so far, as a person would have read it: a `str` with `dropped_before`."""
        reader = self.text_reader(cursor)
        if max_chars >= UNLIMITED:
            text = Text("".join(reader.read()))
            text.dropped_before = reader.dropped_before
        else:
            waited = from_json(Waited, reader.wait(max_chars))
            text = Text(waited.text)
            text.dropped_before = waited.dropped_before
        return text

    def text_reader(self, cursor: int = 0) -> TextReader:
        """For more text than memory should hold: its `read()` gives the text in pieces."""
        return TextReader(self.hub.call, self.hub.open_connection, self.uuid, cursor)

    def read(self, cursor: int = 0, *, max_bytes: int = 16 * KIB, wait: float = 0) -> Output:
        """One page of raw output. Its `data` is the bytes."""
        asked = {"cursor": cursor, "maxBytes": max_bytes, "waitMs": milliseconds(wait)}
        return self.hub.typed(Output, "sessions_read_output", uuid=self.uuid, **asked)

    def follow(self, cursor: int = 0) -> Iterator[Chunk]:
        """Raw output as it comes, until the session ends."""
        return follow_output(self.hub.call, self.uuid, cursor)

    def screen(self, scrollback: int = 0) -> Screen:
        """What a person would see now, with so many earlier lines as `history`."""
        return self.hub.typed(Screen, "sessions_screen", uuid=self.uuid, scrollback=scrollback)

    def search(
        self, pattern: str, *, cursor: int = 0, context: int = 0, max_matches: int | None = None
    ) -> Matches:
        """The lines of its retained output that a regular expression matches."""
        asked = {"cursor": cursor, "context": context, "maxMatches": max_matches}
        return self.hub.typed(Matches, "sessions_search", uuid=self.uuid, pattern=pattern, **asked)

    def export(self, format: Literal["cast", "text", "raw"] = "cast") -> bytes:
        """Its retained output as a file: an asciicast v2 recording, text, or the exact bytes."""
        file = io.BytesIO()
        with contextlib.closing(self.hub.open_connection()) as connection:
            receive_export(connection, {"uuid": self.uuid, "format": format}, file.write)
        return file.getvalue()

    def adopt(self) -> contextlib.AbstractContextManager[None]:
        """Keep other clients from typing during the block, unless someone releases it."""
        return adopted(self.hub, self.uuid)

    def release(self) -> SessionView:
        """Let everyone type again, whoever had adopted it."""
        return self.hub.typed(SessionView, "sessions_release", uuid=self.uuid)

    def dismiss(self) -> SessionView:
        """Say that whatever it wanted attention for has been seen."""
        return self.hub.typed(SessionView, "sessions_dismiss", uuid=self.uuid)

    def rename(self, name: str) -> SessionView:
        view = self.hub.typed(SessionView, "sessions_rename", uuid=self.uuid, name=name)
        self.name = view.name
        return view

    def resize(self, cols: int, rows: int) -> SessionView:
        return self.hub.typed(SessionView, "sessions_resize", uuid=self.uuid, cols=cols, rows=rows)

    def kill(self, signal: str | None = None) -> None:
        """End it and all its processes, or only send a signal to the program in front."""
        self.hub.typed(Killed, "sessions_kill", uuid=self.uuid, signal=signal)
