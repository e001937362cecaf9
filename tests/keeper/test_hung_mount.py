"""A FUSE mount that stops answering holds up only the programs that use it."""

import contextlib
import ctypes
import importlib
import os
import select
import signal
import stat
import struct
import threading
from pathlib import Path

import pytest

from strix_frontends.runtime import loop
from strixcore import Unavailable
from tests.support.conditions import eventually, missing

LOOKUP, GETATTR, OPEN, READ, INIT, ACCESS = 1, 3, 14, 15, 26, 34
ENOSYS, MNT_DETACH = 38, 2


class HungMount:
    """Every name in it is a program. No read is answered, and nothing that a keeper asks."""

    def __init__(self, path):
        self.path, self.unanswered = path, 0
        self._libc = ctypes.CDLL(None)
        path.mkdir()
        try:
            self._fd = os.open("/dev/fuse", os.O_RDWR)
        except OSError:
            missing("/dev/fuse")
        options = f"fd={self._fd},rootmode=40000,user_id=0,group_id=0".encode()
        if self._libc.mount(b"hung", bytes(path), b"fuse", ctypes.c_ulong(0), options):
            os.close(self._fd)
            missing("the right to mount")
        self._aborted = threading.Event()
        self._server = threading.Thread(target=self._serve)
        self._server.start()

    def abort(self):
        """Whoever waits gets an error."""
        if not self._aborted.is_set():
            self._aborted.set()
            self._server.join()
            os.close(self._fd)
            self._libc.umount2(bytes(self.path), MNT_DETACH)

    def _serve(self):
        while not self._aborted.is_set():
            if select.select([self._fd], [], [], 0.05)[0]:
                with contextlib.suppress(OSError):
                    self._answer(*struct.unpack_from("<4xIQQ8xI", os.read(self._fd, 1 << 20)))

    def _answer(self, operation, number, node, pid):
        asker = Path(f"/proc/{pid}/cmdline").read_bytes() if pid else b""
        if operation == READ or b".keeper\0" in asker:
            self.unanswered += 1
            return
        body = {
            INIT: struct.pack("<IIIIHHI", 7, 22, 0, 0, 0, 0, 4096),
            LOOKUP: struct.pack("<Q32x", 2) + attributes(2),
            GETATTR: bytes(16) + attributes(node),
            OPEN: bytes(16),
            ACCESS: b"",
        }.get(operation)
        error, body = (-ENOSYS, b"") if body is None else (0, body)
        os.write(self._fd, struct.pack("<IiQ", 16 + len(body), error, number) + body)


def attributes(node):
    kind = stat.S_IFDIR if node == 1 else stat.S_IFREG
    return struct.pack("<QQ44xII20x", node, 4096, kind | 0o755, 1)


@pytest.fixture
def mount(sandbox, tmp_path):
    mount = HungMount(tmp_path / "mount")
    yield mount
    mount.abort()


def test_a_program_that_reads_a_hung_file_can_be_looked_at(sandbox, mount):
    with sandbox.library() as hub:
        stuck = hub.spawn(f"exec dd if={mount.path}/file", cwd="/")
        eventually(lambda: mount.unanswered)
        assert stuck.wait(timeout=0.2).reason == "timeout"
        view = stuck.view()
        assert (view.state, view.foreground) == ("running", "dd")
        assert hub.run("echo fine").text == "fine\n"


def test_a_spawn_in_a_hung_folder_holds_up_no_other(sandbox, mount):
    with sandbox.library() as hub, contextlib.closing(sandbox.connect()) as spawning:
        spawning.request("sessions_spawn", {"cwd": str(mount.path)})
        eventually(lambda: mount.unanswered)
        assert hub.run("echo fine").text == "fine\n"
        mount.abort()
        with pytest.raises(Unavailable, match="cannot_spawn"):
            spawning.receive()
        assert [view for view in hub.sessions() if not view.exited] == []


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_program_that_cannot_be_read_is_given_up_on(mount, monkeypatch):
    spawning = importlib.import_module("strix_frontends.keeper.spawning")
    monkeypatch.setattr(spawning, "SPAWN_SECONDS", 0.2)
    unused = {"uuid": "", "folder": "", "capacity": 1, "notes": {}, "env": {}, "cwd": "/"}
    request = spawning.Spawn(argv=[f"{mount.path}/sh"], cols=9, rows=9, file_limit=64, **unused)
    child = spawning.fork(request, 4096)
    with pytest.raises(Unavailable, match="a mount that hangs"):
        loop.run(spawning.started(child, request))
    mount.abort()
    assert os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1]) == -signal.SIGKILL
    os.close(child.master)
