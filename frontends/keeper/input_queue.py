"""Input on its way into one terminal."""

from __future__ import annotations

import os
import termios

from strixcore.errors import Unavailable
from strixcore.limits import MIB, QUEUED_INPUT_BYTES

from ..runtime import loop
from .system import system

_PIECES_PER_TURN = 16


class InputQueue:
    __slots__ = ("_held", "_line_length", "_master", "_piece", "_waiting")

    def __init__(self, master: int) -> None:
        self._master = master
        self._held = bytearray()
        self._waiting = bytearray()
        self._piece = b""
        self._line_length = 0

    @property
    def held(self) -> int:
        return len(self._held)

    @property
    def unwritten(self) -> int:
        return len(self._waiting) + len(self._piece)

    def add(self, data: bytes, *, hold: bool = False) -> None:
        if self.held + self.unwritten + len(data) > QUEUED_INPUT_BYTES:
            raise Unavailable(
                "input_full",
                f"the program is not reading, and at most {QUEUED_INPUT_BYTES // MIB} MiB may "
                "wait for it; none of this was sent, so wait or kill the session",
            )
        if hold:
            self._held += data
        elif self.unwritten and self._interrupts(data):
            self._interrupt(data)
        else:
            self._waiting += data
            self._write()

    def release(self) -> None:
        if self._held:
            self._waiting += self._held
            self._held.clear()
            self._write()

    def _interrupts(self, data: bytes) -> bool:
        _, _, _, local, _, _, characters = termios.tcgetattr(self._master)
        return bool(local & termios.ISIG) and data == characters[termios.VINTR]

    def _interrupt(self, character: bytes) -> None:
        """Ctrl-C discards pending input, as on any terminal, and must not queue behind it."""
        self._waiting[:], self._piece, self._line_length = character, b"", 0
        system.discard_input(self._master)
        self._write()

    def _write(self) -> None:
        try:
            for _ in range(_PIECES_PER_TURN):
                if not (self._piece or self._waiting):
                    break
                self._piece = self._piece or self._next_piece()
                self._piece = self._piece[os.write(self._master, self._piece) :]
        except BlockingIOError:
            pass
        except (OSError, termios.error):
            self._waiting[:], self._piece = b"", b""
        loop.current().on_writable(self._master, self._write if self.unwritten else None)

    def _next_piece(self) -> bytes:
        _, _, _, local, _, _, characters = termios.tcgetattr(self._master)
        end_of_file: bytes = characters[termios.VEOF]
        canonical = local & termios.ICANON
        if not canonical:
            self._line_length = 0
        ends = (b"\r", b"\n", end_of_file, characters[termios.VINTR], characters[termios.VKILL])
        if self._line_length == system.longest_line and self._waiting[:1] not in ends:
            # In mid-line, the EOF character hands over what has been typed and adds nothing.
            self._line_length = 0
            return end_of_file
        size = max(1, system.longest_line - self._line_length)
        piece = bytes(self._waiting[:size])
        del self._waiting[:size]
        if canonical:
            last_end = max(map(piece.rfind, ends))
            self._line_length = len(piece) + (self._line_length if last_end < 0 else -last_end - 1)
        return piece
