import pytest

from strix_frontends.cli.attach.leftovers import Leftovers


@pytest.mark.parametrize(
    ("output", "undone"),
    [
        ("[?1000;1006h", "[?1000l [?1006l"),
        ("[?2004h [?2004l [?25l [?25h", ""),
        ("[?7l [?6h", "[?6l [?7h"),
        ("[?47h [?1049l", ""),
        ("[>1u [>3u [?1049h [>1u", "[<1u [?1049l [<2u"),
        ("[>1u [<u", ""),
        ("[=5;1u", "[=0u"),
        ("[>4;2m = [4h", "> [4l [>4m"),
        ("[2;9r (0", "(B 7 [r 8"),
        ("]11;red\a", "]111\a"),
        ("[?1003h c", ""),
    ],
)
def test_only_what_is_still_on_is_undone(output, undone):
    def escaped(words):
        return "".join(f"\x1b{word}" for word in words.split()).encode()

    leftovers = Leftovers()
    leftovers.watch(escaped(output))
    assert leftovers.undo() == escaped(f"{undone} [m")
    assert leftovers.undo() == b""


def test_plain_output_needs_nothing_undone():
    leftovers = Leftovers()
    leftovers.watch(b"hello\r\n")
    assert leftovers.undo() == b""
