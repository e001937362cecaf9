"""Searching output, against a search of its whole text."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strixcore.engine.terminal.expressions import compile_pattern
from strixcore.engine.terminal.search import Search
from strixcore.limits import SEARCH_LINE_CHARS
from tests.support.tape import Tape


def matches(tape, pattern, context=0):
    async def every():
        how = {"size": tape.size, "context": context}
        search, found = Search(compile_pattern(pattern), "u", tape.ring, (0, tape.end), **how), []
        while not search.done:
            found.append(await search.advance())
        return list(filter(None, found))

    return tape.loop.run(every())


LINES = [
    "",
    "hit",
    "a \x1b[31mh\x1b[mit, hit",
    "hit\rmiss",
    "é hit",
    "\r\n".join(["filler"] * 2500),
]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(LINES), max_size=14), st.integers(0, 3), st.booleans())
def test_each_matching_line_is_found_once_with_its_neighbours(lines, context, finished):
    with Tape("\r\n".join(lines) + "\r\n" * finished) as tape:
        text = tape.text().text.splitlines()
        found = matches(tape, "hit", context)
        assert [(each.before, each.line, each.after) for each in found] == [
            (text[max(0, at - context) : at], line, text[at + 1 : at + 1 + context])
            for at, line in enumerate(text)
            if "hit" in line
        ]
        for each in found:
            assert tape.text(each.cursor, min(tape.end, each.cursor + 99)).text.startswith(
                each.line
            )


@pytest.mark.parametrize("pattern", ["^", "$", r"^\d", r"\d$", r"\d\n", r"7\n\d*8$"])
def test_anchors_hold_across_batches(pattern):
    with Tape("".join(f"{n:060}\r\n" for n in range(1500))) as tape:
        text = tape.text().text
        wanted = [
            hit for hit in re.finditer(pattern, text, re.MULTILINE) if hit.start() < len(text)
        ]
        assert [int(each.line) for each in matches(tape, pattern)] == [
            hit.start() // 61 for hit in wanted
        ]


def test_a_very_long_line_gives_the_part_around_each_match():
    with Tape(("x" * 200_000 + "needle") * 2 + "x" * 9_000) as tape:
        found = matches(tape, "needle")
        assert [len(each.line) for each in found] == [SEARCH_LINE_CHARS] * 2
        for each in found:
            assert "needle" in each.line
            assert tape.text(each.cursor, each.cursor + SEARCH_LINE_CHARS).text == each.line


def test_redrawn_output_is_searched_as_it_ended_up():
    with Tape("a 1%\r\nb 1%\r\n\x1b[2Aa done\r\nb done\r\n") as tape:
        assert [each.line for each in matches(tape, "%|done")] == ["a done", "b done"]
