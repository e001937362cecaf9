import json

from hypothesis import given, settings
from hypothesis import strategies as st

from strix_frontends.mcp_http.truncate import truncate
from strixcore.engine import ops
from strixcore.formats import jsontext
from strixcore.limits import MCP_RESULT_CHARS
from tests.support.mcp import McpClient

LISTING = ops.table()["sessions_list"]()
RUN = ops.table()["sessions_run"](command="x")


def size(result):
    return len(jsontext.dump(result).decode())


def page(count, command="c" * 90):
    return {"sessions": [{"uuid": f"u{n}", "execCmd": command} for n in range(count)], "next": None}


def test_a_long_text_keeps_its_ends_and_costs_the_list_nothing():
    fitted = truncate(page(30, "start" + "x" * 50_000 + "end"), LISTING)
    assert 0.9 * MCP_RESULT_CHARS < size(fitted) < MCP_RESULT_CHARS
    assert (len(fitted["sessions"]), fitted["next"]) == (30, None)
    command = fitted["sessions"][29]["execCmd"]
    assert command.startswith("startx")
    assert command.endswith("xend")
    assert "sessions[0].execCmd lacks its middle" in fitted["cut"]
    assert "`strix call sessions_list JSON`" in fitted["cut"]


def test_a_cut_page_goes_on_where_it_now_ends():
    fitted = truncate(page(1000), LISTING)
    assert f"sessions has the first {len(fitted['sessions'])} of 1000" in fitted["cut"]
    assert fitted["next"] == fitted["sessions"][-1]["uuid"]


def test_a_fleet_keeps_every_node_before_any_keeps_all_its_sessions():
    fitted = truncate({"nodes": [page(40)] * 50}, LISTING)
    assert [len(node["sessions"]) for node in fitted["nodes"]] == [4] * 50


def test_a_cut_change_is_not_offered_for_repeating():
    note = truncate({"results": [{"text": "x" * 40_000}]}, RUN)["cut"]
    assert "took effect" in note
    assert "strix call" not in note


@settings(max_examples=25)
@given(st.integers(1, 400), st.integers(0, 50), st.integers(0, 40_000), st.sampled_from('x"\x01é'))
def test_any_result_fits(outer, inner, length, character):
    entry = {"text": character * length, "lines": [character * (length // 100)] * inner}
    assert size(truncate({"results": [entry] * outer}, RUN)) < MCP_RESULT_CHARS


def test_text_that_doubles_as_json_fits_unless_more_is_asked_for(shared):
    client, quotes = McpClient(shared), """head -c 15900 /dev/zero | tr '\\0' '"'"""
    result = client.attempt("sessions_run", command=quotes)
    text = result["content"][0]["text"]
    assert len(text) < MCP_RESULT_CHARS
    assert json.loads(text) == result["structuredContent"]
    assert "sessions_read_output" in result["structuredContent"]["cut"]
    whole = client.call("sessions_run", command=quotes, maxChars=50_000)
    assert whole["results"][0]["text"] == '"' * 15_900


def test_encoded_input_is_never_cut(shared):
    encoded = McpClient(shared).call("sessions_encode_input", text="x" * 60_000)
    assert encoded == {"dataBase64": "eHh4" * 20_000, "byteLen": 60_000}
