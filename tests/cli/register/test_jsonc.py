import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strix_frontends.cli.register import jsonc

PATH = ("servers", "strix")
ENTRY = {"command": "/a b/é/strix", "args": ["mcp", '"// /* ,}']}

words = st.text('ab"\\/*,}]: é\n', max_size=5)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=4,
)
objects = st.dictionaries(words, values, max_size=3)
GAPS = ["", "", " ", "\n", "\n  ", " \n\n\t", ' // a "note", }\n', '/* "strix": {\n */']


@st.composite
def files(draw):
    """A value, and a text of it with comments, blanks and trailing commas anywhere."""

    def gap():
        return draw(st.sampled_from(GAPS))

    def spell(value):
        if isinstance(value, dict):
            parts, ends = [f"{spell(k)}:{spell(v)}" for k, v in value.items()], "{}"
        elif isinstance(value, list):
            parts, ends = [spell(item) for item in value], "[]"
        else:
            return gap() + json.dumps(value, ensure_ascii=False) + gap()
        trailing = "," * (bool(parts) and draw(st.booleans()))
        return f"{gap()}{ends[0]}{','.join(parts)}{trailing}{gap()}{ends[1]}{gap()}"

    value = {**draw(objects), **draw(st.just({}) | st.builds(dict, servers=objects))}
    value = dict(draw(st.permutations(list(value.items()))))
    return value, spell(value).replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


@settings(max_examples=200)
@given(files())
def test_adding_changes_one_member_and_removing_restores_every_character(file):
    value, text = file
    assert jsonc.parse(text) == value
    added = jsonc.put(text, PATH, ENTRY)
    assert jsonc.parse(added) == {**value, "servers": {**value.get("servers", {}), "strix": ENTRY}}
    assert jsonc.put(added, PATH, ENTRY).count("strix") == added.count("strix")
    if "\r\n" in text:
        assert added.count("\n") == added.count("\r\n")
    replaced = jsonc.put(added, PATH, {"url": "x"})
    assert jsonc.parse(replaced)["servers"]["strix"] == {"url": "x"}
    assert jsonc.remove(replaced, PATH if "servers" in value else PATH[:1]) == text


@given(files(), st.data())
def test_any_member_can_be_removed_and_the_comments_around_it_stay(file, data):
    value, text = file
    text, value = jsonc.put(text, ["last"], 1), {**value, "last": 1}
    key = data.draw(st.sampled_from(sorted(value)))
    left = jsonc.remove(f"// top\n{text}// end", [key])
    assert jsonc.parse(left) == {k: v for k, v in value.items() if k != key}
    assert left.startswith("// top\n")
    assert left.endswith("// end")


@given(st.text('{}[]",:/*\\ \n1a', max_size=20))
def test_any_text_parses_or_is_a_value_error(text):
    try:
        value = jsonc.parse(text)
    except ValueError:
        return
    if isinstance(value, dict):
        assert jsonc.parse(jsonc.put(text, ["k"], 1)) == {**value, "k": 1}


def test_the_entry_takes_the_files_own_indentation():
    text = '{\n\t"servers": {\n\t\t"a": 1 // one\n\t}\n}'
    assert jsonc.put(text, PATH, {"b": 2}) == (
        '{\n\t"servers": {\n\t\t"a": 1, // one\n\t\t"strix": {\n\t\t\t"b": 2\n\t\t}\n\t}\n}'
    )


def test_plain_json_stays_plain_json():
    text = json.dumps({"servers": {"a": 1, "strix": 2, "z": 3}}, indent=2)
    for key in "a", "strix", "z":
        left = {k: v for k, v in json.loads(text)["servers"].items() if k != key}
        assert jsonc.remove(text, ["servers", key]) == json.dumps({"servers": left}, indent=2)


@pytest.mark.parametrize("text", ["{,}", '{"a": [1,,]}', '{"a": 1 /* open', '{"a": "open}'])
def test_what_no_agent_reads_is_refused(text):
    with pytest.raises(ValueError, match="line 1"):
        jsonc.parse(text)
