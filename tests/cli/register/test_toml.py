import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strix_frontends.cli.register import toml

PATH = ("mcp_servers", "strix")

TOP = [
    'model = "o3"  # [mcp_servers.strix]\n',
    "# a comment with an ' and a [\n",
    "\n",
    'notes = """\n[mcp_servers.strix]\nx = \\""" ""\n"""""\n',
    'quoted = """\n[x]\n" = """\n',
    "raw = '''\n[mcp_servers.strix]\n''''\n",
    'grid = [\n  [1], # ]\n  ["]"],\n]\n',
    "\"a = b\".'c#' = { d = [], e = {} }\n",
    'mcp_servers_old.strix.command = "x"\n',
]
TABLES = [
    '[mcp_servers.other]\ncommand = "x"\nenv = {}\n',
    "  [ mcp_servers . 'strix two' ]  # note\n",
    "[mcp_servers]\nthird = { url = 'u' }\n\n\n",
    "[[hooks]]\nrun = 'a'\n[[hooks]]\n# last words\n",
    '[projects."/a/[b]"]\nstrix = 1979-05-27\n',
]
OURS = [
    '[mcp_servers.strix]\ncommand = "old"\nargs = [\n"mcp",\n]\n',
    '["mcp_servers"."strix".env]\nA = "b"\n',
]

words = st.text(st.characters(codec="utf-8"), max_size=5)
scalars = words | st.booleans() | st.integers(-9, 9) | st.floats(allow_nan=False) | st.dates()
entries = st.dictionaries(
    words,
    scalars | st.lists(scalars, max_size=2) | st.dictionaries(words, scalars, max_size=2),
    max_size=3,
)


@st.composite
def files(draw, tables=TABLES):
    parts = [draw(st.lists(st.sampled_from(kind), unique=True)) for kind in (TOP, tables)]
    text = "".join(parts[0] + parts[1])
    if draw(st.booleans()):
        text = text.removesuffix("\n")
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


def with_entry(text, entry):
    value = tomllib.loads(text)
    return {**value, "mcp_servers": {**value.get("mcp_servers", {}), "strix": entry}}


@settings(max_examples=200)
@given(files(), entries, entries)
def test_adding_changes_one_table_and_removing_restores_every_character(text, first, second):
    added = toml.put(text, PATH, first)
    assert tomllib.loads(added) == with_entry(text, first)
    if "\r\n" in text:
        assert added.count("\n") == added.count("\r\n")
    replaced = toml.put(added, PATH, second)
    assert tomllib.loads(replaced) == with_entry(text, second)
    assert toml.remove(replaced, PATH) == text


@given(files(TABLES + OURS), entries)
def test_an_entry_in_pieces_anywhere_is_replaced_and_every_comment_stays(text, entry):
    replaced = toml.put(text, PATH, entry)
    assert tomllib.loads(replaced) == with_entry(text, entry)
    for comment in "# last words", "# note", "# a comment":
        assert toml.remove(replaced, PATH).count(comment) == text.count(comment)


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers.strix.command = "old"\nmodel = "m"\n',
        '[mcp_servers]\nstrix = { command = "old" }\nother = { command = "x" }\n',
        '[mcp_servers]\nstrix.command = "old"\nother.command = "x"',
    ],
)
def test_an_entry_written_as_keys_becomes_a_table(text):
    assert tomllib.loads(toml.put(text, PATH, {"url": "u"})) == with_entry(text, {"url": "u"})


def test_an_inline_list_of_servers_is_refused_with_the_way_out():
    with pytest.raises(ValueError, match=r"write it as \[mcp_servers.NAME\]"):
        toml.put("mcp_servers = { a = { command = 'x' } }", PATH, {})
