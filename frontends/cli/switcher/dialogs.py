"""What takes the keyboard for a while: a line to edit, a form, a question, a long text."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import urwid

from .layout import Hint
from .lines import BOLD, FAINT, PLAIN, SELECTED, URGENT, Line, fit, harmless, rule

Drawn = list[Line | urwid.Edit]
"""Rows from the top. An `Edit` has the cursor."""

_ANY_WIDTH = (1000,)


class Dialog:
    """It is drawn just above the keys, over whatever was there. Esc closes every one."""

    hints: Sequence[Hint] = ()
    is_closed = False

    def draw(self, cols: int, rows: int) -> Drawn:
        """At most `rows` rows."""
        raise NotImplementedError

    def press(self, key: str) -> None:
        raise NotImplementedError

    def paste(self, text: str) -> None:
        """Pasted text is never taken for keys."""

    def cancel(self) -> None:
        self.is_closed = True


def _edit(caption: str, text: str = "") -> urwid.Edit:
    return urwid.Edit((BOLD, harmless(caption)), harmless(text), wrap="clip")


def _type(edit: urwid.Edit, key: str) -> None:
    if key == "ctrl u":
        edit.set_edit_text("")
    else:
        edit.keypress(_ANY_WIDTH, key)


class Prompt(Dialog):
    hints: Sequence[Hint] = (Hint("enter", "save"), Hint("esc", "cancel"))

    def __init__(self, caption: str, text: str, done: Callable[[str], None]) -> None:
        self.edit, self._done = _edit(f" {caption} ", text), done

    def draw(self, cols: int, rows: int) -> Drawn:
        return [rule(cols), self.edit]

    def press(self, key: str) -> None:
        if key == "enter":
            self.is_closed = True
            self._done(self.edit.edit_text.strip())
        else:
            _type(self.edit, key)

    def paste(self, text: str) -> None:
        self.edit.insert_text(harmless(" ".join(text.splitlines())))


class Question(Dialog):
    def __init__(self, text: str, verb: str, done: Callable[[], None]) -> None:
        self.hints = (Hint("y", verb), Hint("n", "keep it"))
        self._text, self._done = text, done

    def draw(self, cols: int, rows: int) -> Drawn:
        return [rule(cols), [(URGENT, fit(f" {self._text}", cols))]]

    def press(self, key: str) -> None:
        self.is_closed = True
        if key == "y":
            self._done()


@dataclass
class Field:
    name: str
    placeholder: Callable[[], str] = str
    """What is meant if it is left empty."""
    choices: Sequence[str] = ()
    chosen: int = 0

    def __post_init__(self) -> None:
        self.edit = _edit(f" {self.name:<10}")

    @property
    def value(self) -> str:
        return self.choices[self.chosen] if self.choices else self.edit.edit_text.strip()


class Form(Dialog):
    """Enter submits it from any field."""

    def __init__(self, title: str, fields: Sequence[Field], done: Callable[[], None]) -> None:
        self._title, self._fields, self._done = title, fields, done
        self._at = 0

    @property
    def hints(self) -> Sequence[Hint]:  # type: ignore[override]
        choose = [Hint("←→", "choose")] if self._fields[self._at].choices else []
        return [Hint("enter", "start"), Hint("tab", "next field"), *choose, Hint("esc", "cancel")]

    def draw(self, cols: int, rows: int) -> Drawn:
        fields = [self._draw(field, at == self._at, cols) for at, field in enumerate(self._fields)]
        return [rule(cols, [(BOLD, self._title)]), *fields][: max(rows, self._at + 2)][-rows:]

    def _draw(self, field: Field, has_focus: bool, cols: int) -> Line | urwid.Edit:
        line = [(BOLD if has_focus else FAINT, f" {field.name:<10}")]
        if field.choices:
            is_roomy = sum(len(choice) + 2 for choice in field.choices) < cols - 12
            for at, choice in enumerate(field.choices):
                if at == field.chosen:
                    line += [(SELECTED if has_focus else BOLD, harmless(choice)), (PLAIN, "  ")]
                elif is_roomy:
                    line.append((FAINT, f"{harmless(choice)}  "))
            return line
        placeholder = harmless(field.placeholder())
        if has_focus:
            field.edit.placeholder = (FAINT, placeholder)
            return field.edit
        return [*line, (PLAIN, field.value) if field.value else (FAINT, placeholder)]

    def press(self, key: str) -> None:
        field = self._fields[self._at]
        if key == "enter":
            self.is_closed = True
            self._done()
        elif step := {"tab": 1, "down": 1, "shift tab": -1, "up": -1}.get(key):
            self._at = (self._at + step) % len(self._fields)
        elif not field.choices:
            _type(field.edit, key)
        elif step := {"right": 1, " ": 1, "←→": 1, "left": -1}.get(key):
            field.chosen = (field.chosen + step) % len(field.choices)

    def paste(self, text: str) -> None:
        self._fields[self._at].edit.insert_text(harmless(" ".join(text.splitlines())))


class Pager(Dialog):
    """It takes the whole screen."""

    hints: Sequence[Hint] = (Hint("↑↓", "scroll"), Hint("space", "page"), Hint("q", "back"))

    def __init__(self, title: str, lay_out: Callable[[int], list[Line]], *, at_end: bool = False):
        """`lay_out` gives the lines for a width."""
        self.has_shown_end = False
        self._title, self._lay_out, self._at_end = title, lay_out, at_end
        self._lines: list[Line] = []
        self._cols = self._rows = self._top = 0

    def draw(self, cols: int, rows: int) -> Drawn:
        if cols != self._cols:
            self._cols, self._lines = cols, self._lay_out(cols)
        self._rows, total = max(rows - 1, 1), len(self._lines)
        self._top = max(0, min(total if self._at_end else self._top, total - self._rows))
        self._at_end, end = False, self._top + self._rows
        self.has_shown_end |= end >= total
        place = f"{self._top + 1}-{min(end, total)} of {total}" if total > self._rows else ""
        shown = self._lines[self._top : end] + [[]] * self._rows
        return [rule(cols, [(BOLD, self._title), (FAINT, place)]), *shown[: self._rows]]

    def press(self, key: str) -> None:
        self.is_closed = key == "q"
        self._top = max(0, self._top + step_of(key, self._rows, len(self._lines)))


def step_of(key: str, page: int, total: int) -> int:
    """How many rows a key moves by, in a list or a text."""
    steps = {
        ("down", "j", "ctrl n"): 1,
        ("up", "k", "ctrl p"): -1,
        ("page down", "ctrl f", "space", " "): page,
        ("page up", "ctrl b", "b"): -page,
        ("end", "G"): total,
        ("home", "g"): -total,
    }
    return next((step for keys, step in steps.items() if key in keys), 0)
