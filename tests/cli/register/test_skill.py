import json
import re
import shlex

import pytest

from strix_frontends.cli.register.skill import packaged_skill
from strix_frontends.cli.strix import build_parser
from strix_frontends.mcp_http.tools import is_tool
from strixcore.engine import ops

SKILL = packaged_skill().decode()


def examples(language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", SKILL, re.MULTILINE | re.DOTALL)
    return "".join(blocks).splitlines()


def test_it_has_the_front_matter_that_agents_need_and_stays_short():
    _, front, body = SKILL.split("---\n", 2)
    assert front.startswith("name: strix\ndescription: ")
    assert len(front) < 1024
    assert len(body) < 6000
    assert [line.split()[0] for line in examples("strix")[:2]] == ["sessions_run", "sessions_wait"]
    assert set(re.findall(r"^```(\w+)", SKILL, re.MULTILINE)) == {"strix", "sh"}


@pytest.mark.parametrize("example", examples("strix"))
def test_each_call_fits_its_tools_schema(example):
    name, arguments = example.split(" ", 1)
    shape = ops.table()[name]
    assert is_tool(shape)
    shape.parse(json.loads(arguments))


def test_every_tool_that_it_names_exists():
    named = set(re.findall(r"\b(?:sessions|nodes|tunnels|files|hub)_[a-z_]+", SKILL))
    assert named <= {name for name, shape in ops.table().items() if is_tool(shape)}


@pytest.mark.parametrize("line", examples("sh") + re.findall(r"`(strix [^`]+)`", SKILL))
def test_each_command_line_parses(line):
    assert build_parser().parse_args(shlex.split(line)[1:]).run
