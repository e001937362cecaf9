import hashlib
import os
import stat
import subprocess

import pytest

from strixcore import BadRequest, Unavailable
from strixcore.limits import MIB
from tests.support.conditions import eventually


def started(machine, command):
    """A session whose command has said `ready`."""
    session = machine.spawn(command)
    assert session.wait("ready", timeout=60).reason == "matched"
    return session


def test_text_keys_and_bytes_arrive_as_given(machine):
    session = started(machine, "stty raw -echo; echo ready; head -c 9 > got")
    before = session.view().end_cursor
    first = session.send("é")
    assert (first.sent, first.cursor) == (2, before)
    session.send(keys=["up", "ctrl-c"])
    session.send(b"\xff\x00")
    session.send(submit=True)
    assert session.wait().exit_code == 0
    assert (machine.folder / "got").read_bytes() == b"\xc3\xa9\x1b[A\x03\xff\x00\r"


def test_encoding_touches_no_session(local):
    encoded = local.call("sessions_encode_input", keys=["ctrl-c"])
    assert encoded == {"dataBase64": "Aw", "byteLen": 1}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "give one of"),
        ({"text": "a", "dataBase64": "Aw"}, "give one of"),
        ({"dataBase64": "Aw=="}, "invalid_base64"),
        ({"keys": ["a", "warp"]}, "unknown_key"),
        ({"text": "a", "pattern": "("}, "pattern"),
    ],
)
def test_bad_input_sends_nothing(machine, arguments, cause):
    session = started(machine, 'echo ready; read -r line; echo "got [$line]"')
    with pytest.raises(BadRequest, match=cause):
        machine.call("sessions_send_input", uuid=session.uuid, **arguments)
    session.send(submit=True)
    assert "got []" in session.wait().text


def test_input_to_an_ended_session_mentions_keep_open(machine):
    with pytest.raises(BadRequest, match="keepOpen"):
        machine.call("sessions_send_input", uuid=machine.run("true")["uuid"], text="x")


@pytest.mark.parametrize("length", [3999, 4000, 4001, 4095, 5000, 8000, 100_000])
def test_a_long_line_is_never_cut(machine, length):
    session = started(machine, "stty -echo; echo ready; wc -c")
    session.send("x" * length, submit=True)
    session.send(keys=["ctrl-d"])
    assert session.wait().text.split() == [str(length + 1)]


def test_a_megabyte_reaches_cat_whole(machine):
    text = "".join(f"{n:07d} {'ü' * 20}\n" for n in range(21_000))
    session = started(machine, "echo ready; cat > got")
    session.send(text)
    session.send(keys=["ctrl-d"])
    assert session.wait("never").exit_code == 0
    assert (machine.folder / "got").read_text() == text


def test_a_program_that_does_not_read_stalls_nothing_and_its_queue_is_bounded(machine):
    stuck = started(machine, "stty raw; echo ready; sleep 99")
    for _ in range(2):
        stuck.send("x" * 7 * MIB)
    with pytest.raises(Unavailable, match="none of this was sent"):
        stuck.send("x" * 7 * MIB)
    assert machine.run("echo fine")["text"] == "fine\n"


def test_ctrl_c_passes_input_that_is_not_being_read(machine):
    session = started(machine, "stty -echo; echo ready; sleep 99")
    session.send("line\n" * 100_000)
    session.send(keys=["ctrl-c"])
    assert session.wait("never", timeout=60).exit_code == 130


def test_a_script_runs_from_a_private_file_that_goes_with_its_session(machine):
    subprocess.run(["git", "init", "-q"], cwd=machine.folder, check=True)
    shell = machine.shell()
    sent = shell.send_script("# é\n" * 3000 + "echo $((6 * 7))", method="temp_file")
    assert "42" in shell.wait().text
    assert sent.path.startswith(f"{machine.folder}/.strix/prompts/")
    assert stat.S_IMODE(os.stat(sent.path).st_mode) == 0o600
    assert shell.run("git status --porcelain -uall .strix").text == ""
    shell.kill()
    eventually(lambda: not os.path.exists(sent.path))


def test_a_pasted_script_arrives_whole(machine):
    body = "".join(f"{n} €😀 !x\t'\"\n" for n in range(700))
    shell = machine.shell()
    shell.send_script(f"sha256sum <<'END'\n{body}END", method="chunked_paste")
    assert hashlib.sha256(body.encode()).hexdigest() in shell.wait(timeout=60).text


def test_a_script_is_a_file_here_and_a_paste_on_a_node(machine):
    method = machine.shell().send_script("true").method
    assert method == ("chunked_paste" if machine.node else "temp_file")
