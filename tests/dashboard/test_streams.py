"""The streams behind the page, on the hub's machine and on a node."""

import pytest

from strix_frontends.dashboard import calls
from strixcore.engine.ops.watch import WatchList
from strixcore.errors import Unavailable
from strixcore.formats import jsontext
from tests.support.page_socket import PageSocket

FLOOD = "while :; do seq 1000; sleep 0.01; done"


@pytest.fixture
def page(machine):
    with PageSocket.enter(machine.hub) as socket:
        yield socket


def result(page):
    return page.receive()["message"]["result"]


def seen_as(page, session, **wanted):
    """Read the list's changes until they show the session so."""
    while True:
        for view in result(page)["sessions"]:
            if view["uuid"] == session.uuid and wanted.items() <= view.items():
                return


def text_of(row):
    return "".join(run[0] for run in row if run)


def printed(machine, output, **options):
    """A session that has printed this, and then shows what it is sent."""
    session = machine.spawn(f"printf '{output}\\033]0;ready\\a'; cat", **options)
    assert session.wait(timeout=60).reason == "needs_input"
    return session


def test_the_list_follows_a_session_from_start_to_pruning(machine, page):
    page.start("sessions_watch_list", nodeId=machine.node)
    result(page)
    # The question comes with no output, so only sampling can find it.
    session = machine.spawn("until [ -e go ]; do sleep 0.05; done; read answer; exit 3")
    seen_as(page, session, state="running")
    (machine.folder / "go").touch()
    seen_as(page, session, state="needs_input")
    session.resize(50, 10)
    seen_as(page, session, cols=50)
    session.send("", submit=True)
    seen_as(page, session, exitCode=3)
    machine.here("sessions_prune")
    while session.uuid not in result(page)["gone"]:
        pass


def test_a_picture_has_styles_widths_and_then_only_the_rows_that_changed(machine, page):
    output = r"a\033[1;31mb日e\314\201\033[m\n\033[48;2;1;2;3m\033[K\033[m\n0123456789x\n"
    session = printed(machine, output, cols=10, rows=6)
    number = page.start("sessions_watch_screen", uuid=session.uuid)
    first = result(page)
    assert first["changed"] == {
        "0": [["a", 1], ["b", 1, 1, None, 1], ["日", 2, 1, None, 1], ["e\u0301", 1, 1, None, 1]],
        "1": [[" " * 10, 10, None, "#010203", 0]],
        "2": [["0123456789", 10], []],
        "3": [["x", 1]],
        "4": [],
        "5": [],
    }
    assert (first["cursor"], first["title"], first["hasHistory"]) == ([4, 0], "ready", False)
    page.send({"id": number, "send": {}})
    session.send("y")
    assert result(page)["changed"] == {"4": [["y", 1]]}


def test_history_keeps_its_colours_and_a_preview_shows_the_end(machine, page):
    session = printed(machine, "".join(rf"\033[32m{n}\033[m\n" for n in range(50)), rows=20)
    number = page.start("sessions_watch_screen", uuid=session.uuid)
    assert result(page)["history"] is None
    page.send({"id": number, "send": {"history": True}})
    assert result(page)["history"] == [[[f"{n}", len(f"{n}"), 2, None, 0]] for n in range(31)]
    page.start("sessions_watch_screen", uuid=session.uuid, previewRows=3)
    assert list(map(text_of, result(page)["changed"].values())) == ["48", "49", ""]


def test_a_viewer_that_asks_for_no_picture_is_sent_none(machine, page):
    session = machine.spawn("seq 5; read go; seq 100000; echo done; cat")
    session.wait(timeout=60)
    number = page.start("sessions_watch_screen", uuid=session.uuid)
    result(page)
    session.send("", submit=True)
    assert session.wait(pattern="^done$", timeout=60).reason == "matched"
    assert page.call("hub_status")["result"]["running"]
    page.send({"id": number, "send": {}})
    assert "done" in map(text_of, result(page)["changed"].values())


def test_a_browser_that_reads_nothing_holds_nobody_up(machine, page):
    flood = machine.spawn(FLOOD)
    page.start("sessions_watch_list", nodeId=machine.node)
    page.start("sessions_watch_screen", uuid=flood.uuid)
    big = machine.run("head -c 3000000 /dev/zero | tr '\\0' x")
    # These replies are far more than the socket's buffers take.
    for _ in range(5):
        page.start("sessions_read_output", uuid=big["uuid"], maxBytes=3_000_000)
    with PageSocket.enter(machine.hub) as other:
        other.start("sessions_watch_screen", uuid=flood.uuid)
        assert result(other)["changed"]
    assert machine.run("echo free")["text"] == "free\n"
    cursor = machine.call("sessions_get", uuid=flood.uuid)["endCursor"]
    assert flood.wait(pattern="^1000$", cursor=cursor, timeout=60).reason == "matched"


def test_a_nodes_message_of_the_wrong_shape_does_not_reach_the_page():
    views = [{"uuid": "x", "liveness": "live", "name": {"href": "elsewhere"}}]
    with pytest.raises(Unavailable, match="name must be a string"):
        calls._checked(WatchList(), jsontext.dump({"result": {"sessions": views, "gone": []}}))
