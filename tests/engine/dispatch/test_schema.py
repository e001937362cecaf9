import json
import re
from dataclasses import dataclass
from typing import Literal

import pytest

from docs import make_tools
from strix_frontends.mcp_http.tools import is_tool
from strixcore.engine import ops
from strixcore.engine.dispatch import Access, arg
from strixcore.engine.dispatch.schema import describe_tool, type_schema
from strixcore.formats import jsontext

TOOLS = [describe_tool(shape) for shape in ops.table().values() if is_tool(shape)]


def test_a_schema_says_defaults_and_ranges_in_words():
    @dataclass(kw_only=True)
    class Arguments:
        size: int = arg("How big.", default=3, low=1, high=9)
        mode: Literal["a", "b"] | None = arg("", default=None)
        env: dict[str, str] | None = arg("", default=None)
        hidden: bool = arg("", default=False, tool=False)
        from_: list[str] = arg("Sources.")

    assert type_schema(Arguments) == {
        "type": "object",
        "properties": {
            "from": {"type": "array", "items": {"type": "string"}, "description": "Sources."},
            "size": {"type": "integer", "description": "How big. 1 to 9. Default 3."},
            "mode": {"type": "string", "enum": ["a", "b"]},
            "env": {"type": "object", "additionalProperties": {"type": "string"}},
        },
        "required": ["from"],
    }


def test_the_tool_list_stays_under_21000_characters():
    assert len(jsontext.dump({"tools": TOOLS}).decode()) < 21_000


@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool["name"])
def test_every_tool_is_described_in_a_form_that_all_clients_take(tool):
    assert re.fullmatch(r"[a-z]+(_[a-z]+)+", tool["name"])
    assert 10 < len(tool["description"]) < 4096
    assert not re.search(r'"(\$ref|oneOf|anyOf|allOf)"|"type": \[', json.dumps(tool))
    spec = ops.table()[tool["name"]].spec
    assert tool["annotations"]["readOnlyHint"] == (spec.access is Access.READ and not spec.changes)


def test_the_tool_reference_is_fresh():
    assert make_tools.PAGE.read_text() == make_tools.render(), "run `python docs/make_tools.py`"
