"""Text from output that stays on its line: colours, returns, backspaces and erasing."""

from __future__ import annotations

import re
import unicodedata

from .escapes import OSC_BODY, STRING_BODY

_UNSEEN = re.compile(
    (
        rb"\x1b(?:\[(?!\d{0,9}[CDGJK])[ -?]*+[@-~]?|\]" + OSC_BODY + rb"\x07?"
        rb"|[PX^_]" + STRING_BODY + rb"|(?!\[)[ -/]*+[0-~]?)"
    ).decode()
)
_CONTROLS = bytes([*range(8), 11, 12, *range(14, 27), *range(28, 32), 127])
_CONTROL = re.compile(f"[{re.escape(_CONTROLS.decode())}\x80-\x9f]")
_MOVE = re.compile(r"(\r|\x08|\x1b\[\d*[CDGJK])")
# All but Latin, Greek, Cyrillic, and the boxes, blocks and dots that progress bars are made of.
_MAYBE_NOT_NARROW = re.compile(r"([^ -\u02ff\u0370-\u0482\u2500-\u25fc\u2800-\u28ff\ufffd]+)")
_ERASE = "\x1b[K"
_TAB_STOP = 8

# A cell holds its character, or one of these.
_FILLER = ""
"""The rest of a wide character or a tab."""
EARLIER = "\U0010fffd"
"""Whatever stood there before the text began: a private-use character, one cell wide."""


class Row:
    """The terminal row that the cursor is in. Only that can change; the rest is given out."""

    __slots__ = ("_cells", "_cols", "_edited", "_padding", "col")

    def __init__(self, cols: int, col: int = 0) -> None:
        self.col = col
        """Equal to the width when the next character will wrap."""
        self._cols = cols
        self._cells = [EARLIER] * col
        self._edited = False
        self._padding = " " * max(_TAB_STOP, cols - 3)

    def copy(self) -> Row:
        twin = Row(self._cols)
        twin.col, twin._cells, twin._edited = self.col, self._cells[:], self._edited
        return twin

    def resize(self, cols: int) -> bool:
        """False, and no change, if the row does not fit."""
        if max(self.col, len(self._cells)) > cols:
            return False
        self._cols, self._padding = cols, " " * max(_TAB_STOP, cols - 3)
        return True

    def text(self) -> str:
        if not self._edited:
            return _joined(self._cells)
        # Spaces past the cursor were written to rub something out.
        return _joined(self._cells[: self.col]) + _joined(self._cells[self.col :]).rstrip(" ")

    def redraw(self) -> str:
        """What puts this row and its cursor on a real terminal."""
        # Only a character takes the cursor on from a row that has wrapped.
        cells = "".join(self._cells) or " \r" + _ERASE
        return cells if self.col >= self._cols else f"{cells}\x1b[{self.col + 1}G"

    def write(self, output: bytes) -> str:
        """Take whole sequences and characters. Returns the text that has left the row."""
        text = output.decode(errors="replace")
        if "\x1b" in text:
            text = _UNSEEN.sub("", text)
        if not output.isascii() or len(output.translate(None, _CONTROLS)) < len(output):
            text = _CONTROL.sub("", text.replace("\v", "\n").replace("\f", "\n"))
        first, *others = text.replace("\r\n", "\n").split("\n", 1)
        done = self._edit(first)
        if not others:
            return done
        middle, newline, last = others[0].rpartition("\n")
        done += self._end_line()
        if _moves(middle):
            lines = middle.split("\n")
            done += "".join(map(self._whole_line, lines))
        else:
            done += middle + newline
        return done + self._edit(last)

    def _whole_line(self, line: str) -> str:
        # gcc and grep erase after every colour, where there is nothing to erase.
        plain = line.replace(_ERASE, "")
        return self._edit(line) + self._end_line() if _moves(plain) else plain + "\n"

    def _end_line(self) -> str:
        line = _joined(self._cells)
        line = line.rstrip(" ") if self._edited else line
        self._cells, self.col, self._edited = [], 0, False
        return line + "\n"

    def _edit(self, line: str) -> str:
        if not _moves(line):
            return self._print(line)
        done = []
        parts = _MOVE.split(line)
        for text, move in zip(parts[::2], parts[1::2], strict=False):
            if move == "\r" and text.endswith(self._padding):
                done.append(self._pad(text))
            elif text:
                done.append(self._print(text))
            self._move(move)
        return "".join(done) + self._print(parts[-1])

    def _pad(self, text: str) -> str:
        """zsh and fish leave an unended line by printing a row's worth of spaces, then a return."""
        words = text.rstrip(" ")
        done = self._print(words)
        if self.col + len(text) - len(words) > self._cols:
            return done + self._end_line()
        return done + self._print(text[len(words) :])

    def _move(self, move: str) -> None:
        col, last = min(self.col, self._cols - 1), self._cols - 1
        number, kind = int(move[2:-1] or 0), move[-1]
        if kind == "\r":
            self.col = 0
        elif kind in "\bD":
            self.col = max(0, col - (number or 1))
        elif kind == "C":
            self.col = min(last, col + (number or 1))
        elif kind == "G":
            self.col = min(last, (number or 1) - 1)
        elif number == 0:
            # On a full row, terminals differ; a person was meant to read its last character.
            self._split_at(self.col)
            del self._cells[self.col :]
        elif number == 1:
            self._split_at(col + 1)
            self._cells[: col + 1] = " " * (col + 1)
        elif kind == "K":
            self._cells.clear()

    def _print(self, text: str) -> str:
        if text.isascii() and "\t" not in text:
            return self._print_narrow(text)
        parts = _MAYBE_NOT_NARROW.split(text)
        done = [self._print_narrow(parts[0])]
        for others, narrow in zip(parts[1::2], parts[2::2], strict=True):
            done += map(self._print_character, others)
            done.append(self._print_narrow(narrow))
        return "".join(done)

    def _print_narrow(self, text: str) -> str:
        room = self._cols - self.col
        self._put(text[:room])
        if len(text) <= room:
            return ""
        rest = len(text) - ((len(text) - room - 1) % self._cols + 1)
        done = self._wrap() + text[room:rest]
        self._put(text[rest:])
        return done

    def _print_character(self, character: str) -> str:
        if character == "\t":
            width = min(_TAB_STOP - self.col % _TAB_STOP, self._cols - 1 - self.col)
            if self.col < len(self._cells):
                self.col += max(0, width)
                return ""
        elif unicodedata.category(character) in ("Mn", "Me", "Cf"):
            width = 0
        else:
            width = 2 if unicodedata.east_asian_width(character) in "WF" else 1
        if width <= 0:
            return self._attach(character)
        done = self._wrap() if self.col + width > self._cols else ""
        self._put([character, *[_FILLER] * (width - 1)])
        self.col = min(self.col, self._cols)
        return done

    def _attach(self, character: str) -> str:
        """Add a character that takes no room to the cell before the cursor."""
        if not 0 < self.col <= len(self._cells):
            return character if not self._cells else ""
        self._cells[self.col - 1] += character
        if len(self._cells[self.col - 1]) < self._cols:
            return ""
        # A row must stay bounded, whatever is heaped on one cell.
        done, self._cells = _joined(self._cells), [EARLIER] * self.col
        return done

    def _put(self, cells: str | list[str]) -> None:
        if cells:
            missing = self.col - len(self._cells)
            if missing > 0:
                self._cells += " " * missing
            elif missing:
                self._edited = True
                self._split_at(self.col)
                self._split_at(self.col + len(cells))
            self._cells[self.col : self.col + len(cells)] = cells
            self.col += len(cells)

    def _split_at(self, col: int) -> None:
        """A wide character or a tab that is cut here turns into spaces."""
        cells, first, stop = self._cells, col, col
        if col >= len(cells) or cells[col]:
            return
        while stop < len(cells) and cells[stop] == _FILLER:
            stop += 1
        while first and cells[first] == _FILLER:
            first -= 1
        cells[first:stop] = " " * (stop - first)

    def _wrap(self) -> str:
        done = _joined(self._cells)
        self._cells, self.col, self._edited = [], 0, False
        return done


def _moves(text: str) -> bool:
    return "\r" in text or "\x1b" in text or "\b" in text


def _joined(cells: list[str]) -> str:
    return "".join(cells).replace(EARLIER, "")
