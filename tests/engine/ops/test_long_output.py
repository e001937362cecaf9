"""Output that is lost, larger than a reply, or costly to draw; and text after an editor."""

import json
import subprocess

import pytest

from strixcore.limits import MIB, RETAINED_BYTES
from tests.support.conditions import need
from tests.support.fleet import Fleet

LINE = "0123456789" * 10


def flood(megabytes):
    return f"echo FIRST; yes {LINE} | head -n {megabytes * 10_000}; echo LAST"


def test_a_saved_cursor_loses_no_line(machine):
    ran = machine.run("echo one; echo two; tput sc; printf 10%%; tput rc; echo done")
    assert ran["text"] == "one\ntwo\ndone\n"


def test_after_an_editor_the_text_has_only_what_followed(machine):
    need("git")
    need("vim")
    # Told to name a long path, vim would wait for Enter.
    editor = 'vim -u NONE --cmd "set shortmess+=F"'
    git = f"git -c user.name=a -c user.email=a@example.com -c core.editor='{editor}'"
    commits = f"for n in 1 2; do {git} commit -q --allow-empty -m $n; done"
    session = machine.spawn(f"git init -qb main; {commits}; {git} rebase -i HEAD~")
    assert session.wait("^pick", screen=True, timeout=30).reason == "matched"
    session.send(b"\x0c:wq\r")
    waited = session.wait(idle=30, timeout=30)
    assert waited.text == "Successfully rebased and updated refs/heads/main.\n"


def test_every_reader_names_lost_output(machine):
    ran = machine.run(flood(9) + "; read x; echo $x")
    uuid, strix = ran["uuid"], machine.hub.strix
    session = machine.library.session(uuid)
    lost = session.view().end_cursor - RETAINED_BYTES
    assert ran["droppedBefore"] == lost > 0
    assert session.wait(cursor=0, timeout=0, max_chars=100).dropped_before == lost
    assert session.text(max_chars=100).dropped_before == lost
    assert session.text(-100).dropped_before == 0
    text = session.text()
    assert (text.dropped_before, text[-5:]) == (lost, "LAST\n")
    found = session.search("FIRST")
    assert (found.matches, found.dropped_before) == ([], lost)
    assert "no longer kept" in strix("sessions", "search", "FIRST", uuid, status=1).stderr
    sent = machine.call(
        "sessions_send_input", uuid=uuid, text="x", submit=True, waitMs=30_000, idleMs=30_000
    )
    assert sent["droppedBefore"] == 0
    assert "no longer kept" in strix("sessions", "wait", uuid, "--cursor", 0).stderr


def printed_lines(box, *arguments):
    """The first line, the number of lines and the last, without holding them."""
    with box.popen("strix", "sessions", "read", *arguments, stdout=subprocess.PIPE) as reading:
        first = last = reading.stdout.readline()
        count = 1
        for line in reading.stdout:
            count, last = count + 1, line
    assert reading.returncode == 0
    return first, count, last


@pytest.mark.parametrize("old", [False, True], ids=["node", "old node"])
def test_a_ring_that_no_reply_could_hold_is_streamed(request, tmp_path, old):
    with Fleet(tmp_path) as fleet:
        node = request.getfixturevalue("released").add_node(fleet) if old else fleet.add_node()
        (node.strix_home / "settings.toml").write_text(f"retained_bytes = {80 * MIB}")
        ran = fleet.hub.call(
            "sessions_run", command=flood(67), nodeId=node.node_id, maxChars=0, timeoutMs=120_000
        )
        uuid, whole = ran["results"][0]["uuid"], (b"FIRST\n", 670_002, b"LAST\n")
        assert printed_lines(fleet.hub, uuid, "--follow") == whole
        if not old:
            with fleet.hub.library() as hub:
                text = hub.session(uuid).text(len("FIRST\r\n"))
            assert (len(text), text.dropped_before) == (670_000 * 101 + 5, 0)


def test_streamed_text_is_one_json_object(local):
    ran = local.run(f"printf '\"é\\n'; {flood(2)}")
    shown = json.loads(local.hub.strix("sessions", "read", ran["uuid"], "--json").stdout)
    assert shown["text"] == '"é\nFIRST\n' + f"{LINE}\n" * 20_000 + "LAST\n"
    assert (shown["nextCursor"], shown["exitCode"]) == (ran["nextCursor"], 0)
    assert (shown["omitted"], shown["droppedBefore"]) == (None, 0)


def test_a_repeat_gives_no_more_than_the_widest_row(machine):
    session = machine.spawn(r"printf 'x\e[65535b%.0s' $(seq 300); printf '\ndone\n'")
    assert session.wait("^done", timeout=60, max_chars=0).reason == "matched"
    assert len(session.text()) < 300 * 1_200
    assert "done" in session.screen().lines
