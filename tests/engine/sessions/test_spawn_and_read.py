"""The drive loop's first half: starting, finding, reading and listing sessions."""

import pytest

from strixcore import BadRequest, NotFound, codec
from tests.support.machine import Gate, raw_output


def test_the_loop_reads_every_byte_and_ends_with_the_status(machine):
    view = machine.here("sessions_spawn", kind="term", cwd="/tmp", execCmd="seq 3000; exit 7")
    assert (view["cols"], view["rows"], view["nodeId"]) == (120, 40, machine.node)
    assert view["shellPid"] > 1
    output, page = b"", {"exited": False, "nextCursor": 0}
    while not page["exited"]:
        asked = {"cursor": page["nextCursor"], "maxBytes": 1000, "waitMs": 30_000}
        page = machine.call("sessions_read_output", uuid=view["uuid"], mode="raw", **asked)
        for frame in page["frames"]:
            assert (frame["cursor"], frame["droppedBefore"]) == (len(output), 0)
            output += codec.decode(frame["dataBase64"])
    assert b"".join(b"%d\r\n" % n for n in range(1, 3001)) in output
    assert b"seq 3000" not in output
    assert (page["exitCode"], page["liveness"], page["processAlive"]) == (7, "exited", False)


def test_no_output_is_lost_at_exit(local):
    expected = b"".join(b"%d\r\n" % n for n in range(1, 20001))
    for _ in range(100):
        uuid = local.run("exec seq 20000", maxChars=0)["uuid"]
        assert raw_output(local.library.session(uuid)) == expected


def test_reading_consumes_nothing_and_a_cursor_may_count_back(machine):
    session = machine.library.session(machine.run("printf abcdef")["uuid"])
    assert session.read().data == session.read().data == b"abcdef"
    assert session.read(-2).data == b"ef"
    assert not session.read(max_bytes=5).exited
    assert session.read(6).frames == []
    with pytest.raises(BadRequest, match="cursor_past_end"):
        session.read(7)


def test_a_read_that_waits_returns_with_the_first_output(machine):
    gate = Gate(machine.folder)
    session = machine.library.session(machine.run(f"{gate.waits}; echo x", timeoutMs=0)["uuid"])
    assert session.read(wait=0.01).frames == []
    gate.open()
    assert session.read(wait=600).data.startswith(b"x")


def test_an_idle_shell_tells_a_poller_to_stop(machine):
    shell = machine.shell()
    shell.run("(exit 3)")
    page = shell.read(shell.view().end_cursor)
    assert (page.state, page.last_exit_code) == ("prompt", 3)
    assert "send input" in page.hint


@pytest.mark.parametrize("cwd", [None, "", "relative", "/no/such/folder", "/etc/passwd", "/a\0"])
def test_a_local_cwd_must_be_an_existing_absolute_folder(local, cwd):
    with pytest.raises(BadRequest) as refusal:
        local.call("sessions_spawn", cwd=cwd)
    assert str(refusal.value).startswith('BadRequest("cwd is required: ')


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"cols": 1001}, "cols must be at most 1000"),
        ({"rows": 0}, "rows must be at least 1"),
        ({"kind": "gui"}, "kind must be term"),
        ({"execCmd": 5}, "execCmd must be a string"),
        ({"execCmd": "a\0b"}, "NUL"),
        ({"execcmd": "x"}, "did you mean execCmd"),
        ({"env": {"A=B": "c"}}, "invalid_env"),
        ({"name": "a\x1b[2J"}, "invalid_name"),
        ({"shell": "/no/such"}, "shell_not_found"),
    ],
)
def test_a_bad_spawn_names_its_cause_and_starts_nothing(machine, arguments, cause):
    before = len(machine.library.sessions(machine.node, all=True))
    with pytest.raises(BadRequest, match=cause):
        machine.here("sessions_spawn", cwd="/tmp", **arguments)
    assert len(machine.library.sessions(machine.node, all=True)) == before


def test_only_raw_is_a_mode(local):
    with pytest.raises(BadRequest, match="mode must be raw"):
        local.call("sessions_read_output", uuid=local.run("true")["uuid"], mode="text")


def test_a_name_means_the_live_session_and_then_the_last_that_ended(machine):
    name, hub = machine.folder.name, machine.library
    first = machine.spawn("sleep 300", name=name)
    with pytest.raises(BadRequest, match="name_taken"):
        machine.spawn(name=name)
    first.kill()
    assert hub.session(name).uuid == hub.session(first.uuid[:8]).uuid == first.uuid
    second = machine.spawn("sleep 300", name=name)
    assert hub.session(name).uuid == second.uuid
    with pytest.raises(NotFound):
        hub.session("nobody")


def test_a_name_that_has_gone_is_not_taken_for_the_start_of_a_uuid(machine):
    uuid = machine.run("true")["uuid"]
    assert machine.here("sessions_get", uuid=uuid[:6])["uuid"] == uuid
    for call in (machine.here, machine.hub.call):
        with pytest.raises(NotFound):
            call("sessions_get", uuid=uuid[:3])


def test_a_list_has_the_live_and_the_last_twenty_in_pages(sandbox):
    with sandbox.library() as hub:
        live = hub.spawn("sleep 300", cwd="/").uuid
        ended = [hub.run("true").uuid for _ in range(23)]
        listed, after = [], None
        while True:
            page = hub.call("sessions_list", limit=8, after=after)
            listed += [view["uuid"] for view in page["sessions"]]
            if not (after := page["next"]):
                break
        assert listed == [*reversed(ended[3:]), live]
        assert len(hub.sessions(all=True)) == 24
        [here] = hub.sessions_everywhere()
        assert (here.node_id, here.node_online, len(here.sessions)) == (None, True, 21)
        assert hub.prune().removed == 23
        assert [path.name for path in (sandbox.strix_home / "hub/sessions").iterdir()] == [live]


def test_a_program_is_told_of_a_resize(machine):
    shell = machine.shell(cols=90, rows=20)
    assert shell.run("stty size").text == "20 90\n"
    assert shell.resize(200, 50).cols == 200
    assert shell.run("stty size").text == "50 200\n"
