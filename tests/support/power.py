"""A power cut, as far as killing processes can stand in for one."""

import contextlib
import json
import os
import signal

from tests.support.conditions import eventually, is_running


def cut_power(*boxes):
    """Daemons and keepers go first, so that none sees another process end."""
    for box in boxes:
        daemons = [box.pid(lock.name) for lock in box.strix_home.glob("*.lock") if _serves(lock)]
        keepers = [*box.keepers("hub").values(), *box.keepers("node").values()]
        pids = list(filter(is_running, [*daemons, *keepers]))
        for number in signal.SIGSTOP, signal.SIGKILL:
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
    for box in boxes:
        eventually(lambda box=box: not box._kill_all())


def shut_down(box):
    """As systemd does: while all are stopped, each is told to end. The keepers wake last."""
    keepers = {*box.keepers("hub").values(), *box.keepers("node").values()}
    pids = sorted(box.processes(), key=lambda pid: pid in keepers)
    for number in signal.SIGSTOP, signal.SIGTERM, signal.SIGHUP, signal.SIGCONT:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
    eventually(lambda: not any(map(is_running, keepers)))
    eventually(lambda: not box._kill_all())


def last_probe(box, uuid):
    """What the keeper has noted while no daemon ran, or nothing."""
    path = session_folder(box, uuid) / "last-probe.json"
    return json.loads(path.read_text()) if path.exists() else {}


def _serves(lock):
    return lock.name in ("hub.lock", "daemon.lock")


def session_folder(box, uuid):
    [folder] = box.strix_home.glob(f"*/sessions/{uuid}")
    return folder


def launch_record(box, uuid):
    """What has been synced, or nothing."""
    path = session_folder(box, uuid) / "launch.json"
    return json.loads(path.read_text()) if path.exists() else {}
