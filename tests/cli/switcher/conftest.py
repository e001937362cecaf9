import pytest

from tests.support.conditions import eventually
from tests.support.window import Window


class SwitcherWindow(Window):
    def __init__(self, box, **options):
        super().__init__(box, "strix", **options)

    @property
    def selected(self):
        """The text of the list's row that is in reverse video."""
        rows = range(2, len(self.lines) // 2 + 2)
        for at, runs in zip(rows, self.emulator.styled_rows(rows), strict=True):
            if runs and runs[0].style.reverse:
                return self.emulator.lines(at, at + 1)[0]
        return ""

    def selects(self, *words):
        eventually(lambda: set(words) <= set(self.selected.split()))

    def lacks(self, text):
        eventually(lambda: text not in "\n".join(self.lines))

    def escape(self, closes):
        """A key that followed at once would be taken for Alt and that key."""
        self.type("\x1b")
        self.lacks(closes)

    def click(self, text, times=1):
        row, line = next((at, line) for at, line in enumerate(self.lines, 1) if text in line)
        place = f"\x1b[<0;{line.index(text) + 1};{row}"
        self.type(f"{place}M{place}m" * times)

    def is_restored(self):
        ends = {mode: self.output.rpartition(b"\x1b[?%d" % mode)[2][:1] for mode in MODES}
        return self.modes == self.modes_before and ends == MODES


MODES = {1049: b"l", 1000: b"l", 1006: b"l", 2004: b"l", 25: b"h"}


@pytest.fixture
def switcher():
    return SwitcherWindow
