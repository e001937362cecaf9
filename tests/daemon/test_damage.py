"""A full disk and damaged files."""

import contextlib
import subprocess

import pytest

from strixcore import Unavailable
from tests.support.conditions import missing
from tests.support.machine import Gate
from tests.support.sandbox import Sandbox


@pytest.fixture
def small_disk(tmp_path):
    """A sandbox whose Strix home holds 1 MB."""
    (disk := tmp_path / "home/.strix").mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m,mode=700", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        missing("the right to mount a tmpfs")
    try:
        with Sandbox(tmp_path / "home") as box:
            yield box
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_on_a_full_disk_a_session_goes_on_and_its_gap_is_counted(small_disk):
    filler, gates = small_disk.strix_home / "filler", [Gate(small_disk.home, n) for n in "ab"]
    with small_disk.library() as hub:
        script = f"{gates[0].waits}; seq 50000; {gates[1].waits}; echo after; exit 3"
        job, other = hub.spawn(script, cwd="/"), hub.spawn(cwd="/")
        other.wait()
        with contextlib.suppress(OSError):
            filler.write_bytes(bytes(2 << 20))
        gates[0].open()
        with pytest.raises(Unavailable, match="No space left"):
            hub.spawn(cwd="/")
        other.send("echo $((6 * 7))", submit=True)
        assert other.wait("42").reason == "matched"
        job.wait(idle=0.2)
        filler.unlink()
        gates[1].open()
        chunks = list(job.follow())
        assert sum(chunk.dropped_before for chunk in chunks) > 0
        assert sum(len(c.data) + c.dropped_before for c in chunks) == job.view().end_cursor
        assert chunks[-1].data.count(b"after\r\n") == 1
        assert job.view().exit_code == 3
        assert hub.run("echo again").text == "again\n"


def test_a_hub_restarts_on_a_full_disk(small_disk):
    with small_disk.library() as hub:
        uuid = hub.run("echo kept").uuid
        with contextlib.suppress(OSError):
            (small_disk.strix_home / "filler").write_bytes(bytes(2 << 20))
        small_disk.kill()
        assert hub.session(uuid).text() == "kept\n"
        assert hub.prune().removed == 1


@pytest.mark.parametrize("damage", [b"", b"{half", b"[]", b'{"version": 99}', b"\xff" * 300])
def test_damaged_files_cost_only_what_they_held(sandbox, damage):
    sessions = sandbox.strix_home / "hub/sessions"
    with sandbox.library() as hub:
        nameless, unreadable, whole = (hub.run(f"echo {n}", name=n).uuid for n in "abc")
        hub.stop()
        (sessions / nameless / "session.json").write_bytes(damage)
        (sessions / unreadable / "ring").write_bytes(damage)
        assert len(hub.sessions()) == 3
        assert (hub.session(nameless).text(), hub.session(whole).text()) == ("a\n", "c\n")
        with pytest.raises(Unavailable, match=r"damaged_output.*prune"):
            hub.session("b").read()
        assert (sessions / nameless / "session.json").read_bytes() == damage
        assert nameless in sandbox.strix("hub", "logs").stdout


def test_bad_settings_stop_new_sessions_and_nothing_else(sandbox):
    with sandbox.library() as hub:
        shell = hub.spawn(cwd="/")
        (sandbox.strix_home / "settings.toml").write_text("retained_bytes = lots")
        with pytest.raises(Unavailable, match=r"settings\.toml.*mend it"):
            hub.run("true")
        assert shell.run("echo fine").text == "fine\n"
        (sandbox.strix_home / "settings.toml").write_text("retained_bytes = 4096")
        small = hub.session(hub.run("head -c 10000 /dev/zero").uuid)
        assert small.read().frames[0].dropped_before == 10000 - 4096
