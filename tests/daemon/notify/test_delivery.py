"""Notifications from a real hub, to a mock ntfy server, to commands and to a desktop's program."""

import base64
import http.server
import json
import shlex
import shutil
import stat
import threading
from pathlib import Path

import pytest

from strixcore import BadRequest
from tests.support.conditions import eventually, is_running, need
from tests.support.fleet import Fleet
from tests.support.machine import Gate

# The wait of 3 s becomes 0.06 s, and a node's two minutes 2.4 s.
QUICK = {"STRIX_NOTIFY_TIME_SCALE": "0.02"}
AWKWARD = "Run <b>$(touch injected)</b> & `id` @everyone [a](b)?"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("notify"), env=QUICK) as fleet:
        yield fleet


@pytest.fixture
def hub(fleet):
    with fleet.hub.library() as hub:
        yield hub
        for target in hub.notify_targets():
            hub.remove_notify_target(target.name)
        for view in hub.sessions():
            if not view.exited:
                hub.call("sessions_kill", uuid=view.uuid, signal="KILL")


class Service(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def service():
    """It takes JSON as ntfy does."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.posts, server.status = [], 200
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


class Recorder:
    """A command that keeps what it is told."""

    def __init__(self, folder):
        self._path = folder / "told.jsonl"
        self._path.touch()
        self.command = f"cat >> {shlex.quote(str(self._path))}"

    def held_once_by(self, gate):
        """The command, with a first run that lasts until the gate opens."""
        first = f"mkdir {shlex.quote(str(self._path))}.ran 2>/dev/null"
        return f"{self.command}; if {first}; then {gate.waits}; fi"

    def calls(self):
        return [json.loads(line) for line in self._path.read_text().split("\n")[:-1]]

    def told(self):
        return [(e["kind"], e["name"] or e["node"]) for c in self.calls() for e in c["events"]]

    def awaits(self, *expected):
        eventually(lambda: len(self.told()) >= len(expected))
        assert self.told() == list(expected)


@pytest.fixture
def recorder(tmp_path):
    return Recorder(tmp_path)


def report(state, message=""):
    encoded = base64.b64encode(message.encode()).decode()
    return rf"printf '\033]7501;state={state}:kind=permission:msg={encoded}\a'"


def block(hub, name, message="", **options):
    """A program that asks for an approval, and rings as agents do."""
    return hub.spawn(
        rf"{report('blocked', message)}; printf '\a'; cat", name=name, shell="/bin/sh", **options
    )


def settled(hub, name):
    """The target, once it has nothing left to send."""
    return eventually(
        lambda: [t for t in hub.notify_targets() if t.name == name and not t.pending]
    )[0]


def test_one_approval_is_one_notification_and_idle_programs_raise_none(fleet, hub, service):
    box, url = fleet.hub, f"ntfy://user:hunter2@{service.address}/hunter-topic"
    assert box.strix("notify", "add", "-", input=f"{url}\r\n").stdout == "ntfy\n"
    idle = [f"{report('idle')}; stty raw; cat", need("top"), f"{need('vim')} -u NONE"]
    sessions = [hub.spawn(command, shell="/bin/sh") for command in idle]
    for session in sessions:
        assert session.wait(timeout=60).reason == "needs_input"
    block(hub, "deploy", "Run the private command?")
    eventually(lambda: service.posts)
    assert settled(hub, "ntfy").last_sent_at
    assert service.posts == [
        {
            "topic": "hunter-topic",
            "title": "Strix: blocked",
            "message": "deploy on local is blocked",
        }
    ]

    service.status = 403
    said = [
        box.strix("notify", "test", status=1),
        box.strix("notify", "list"),
        box.strix("notify", "remove", url, status=1),
    ]
    assert all("HTTP 403" in done.stdout for done in said[:2])
    assert "hunter" not in str([(done.stdout, done.stderr) for done in said])
    files = [path for path in box.strix_home.rglob("*") if path.is_file()]
    (holder,) = [path for path in files if b"hunter" in path.read_bytes()]
    assert (holder.name, stat.S_IMODE(holder.stat().st_mode)) == ("notify.json", 0o600)


def test_text_from_a_session_stays_text_in_every_target(fleet, hub, service, recorder, tmp_path):
    (desktop := tmp_path / "notify-send").write_text('#!/bin/sh\necho "$4" > "$0.shown"\n')
    desktop.chmod(0o755)
    hub.call("notify_add", desktop=True, withMessage=True, path=str(tmp_path))
    hub.call("notify_add", command=recorder.command, cwd=str(tmp_path))
    hub.add_notify_target(f"ntfy://{service.address}/topic", with_text=True)
    hub.add_notify_target(f"mmost://{service.address}/token", with_text=True)
    block(hub, "awkward", AWKWARD)
    recorder.awaits(("blocked", "awkward"))
    eventually(lambda: len(service.posts) == 2 and settled(hub, "desktop").last_sent_at)
    assert recorder.calls()[0]["message"] == AWKWARD
    chat, ntfy = sorted(service.posts, key=lambda post: "topic" in post)
    assert ntfy["message"] == f"awkward on local is blocked: {AWKWARD}"
    assert "@\u200beveryone [a]\u200b(b)" in chat["text"]
    shown = (tmp_path / "notify-send.shown").read_text()
    assert "&lt;b&gt;$(touch injected)&lt;/b&gt; &amp;" in shown
    assert not [*tmp_path.glob("injected"), *fleet.hub.home.glob("injected")]


def test_a_slow_or_failing_target_holds_up_nothing_and_is_retried(fleet, hub, recorder, tmp_path):
    pid, mended = tmp_path / "pid", tmp_path / "mended"
    hub.add_notify_target(command=f"echo $$ > {pid}; exec sleep 600", name="slow")
    hub.add_notify_target(command=f"ls {mended}", name="broken")
    hub.add_notify_target(command=recorder.command)
    block(hub, "first")
    recorder.awaits(("blocked", "first"))
    eventually(lambda: "No such file" in (hub.notify_targets()[1].last_error or ""))
    checks = fleet.hub.json("doctor", status=1)["checks"]
    assert [c["status"] for c in checks if c["name"] == "notify"] == ["ok", "fail", "ok"]
    block(hub, "second")
    recorder.awaits(("blocked", "first"), ("blocked", "second"))
    mended.touch()
    eventually(lambda: hub.notify_targets()[1].last_sent_at)
    assert hub.notify_targets()[1].last_error is None
    hub.remove_notify_target("slow")
    eventually(lambda: not is_running(int(pid.read_text())))


def test_what_was_answered_meanwhile_is_not_sent_and_the_rest_goes_as_one(hub, recorder, tmp_path):
    gate = Gate(tmp_path)
    hub.add_notify_target(command=recorder.held_once_by(gate))
    block(hub, "holds")
    recorder.awaits(("blocked", "holds"))
    for name in ("one", "answered", "two"):
        block(hub, name).wait(timeout=60)
    hub.call("sessions_dismiss", uuid="answered")
    gate.open()
    recorder.awaits(("blocked", "holds"), ("blocked", "one"), ("blocked", "two"))
    assert len(recorder.calls()) == 2


def test_a_hubs_death_neither_loses_nor_repeats_one(fleet, hub, recorder, tmp_path):
    sending, asking = Gate(tmp_path, "sending"), Gate(tmp_path, "asking")
    hub.add_notify_target(command=recorder.held_once_by(sending))
    hub.spawn(f"{asking.waits}; {report('blocked')}; cat", name="while-down", shell="/bin/sh")
    block(hub, "in-flight")
    recorder.awaits(("blocked", "in-flight"))
    fleet.hub.kill()
    asking.open()
    fleet.hub.call("hub_status")
    sending.open()
    recorder.awaits(("blocked", "in-flight"), ("blocked", "while-down"))
    settled(hub, "command")
    assert len(recorder.told()) == 2


def test_a_node_is_told_of_when_it_is_offline_with_live_sessions(fleet, hub, recorder):
    hub.add_notify_target(command=recorder.command)
    web = fleet.add_node("web")
    with web.unreachable():
        eventually(lambda: hub.notify_targets()[0].pending)
        assert settled(hub, "command").last_sent_at is None
    fleet.await_online(web)
    block(hub, "remote", node="web")
    recorder.awaits(("blocked", "remote"))
    with web.unreachable():
        fleet.await_online(web, False)
        fleet.hub.kill()
        fleet.hub.call("hub_status")
        recorder.awaits(("blocked", "remote"), ("node_offline", "web"))
        hub.call("nodes_remove", nodeId="web")


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"url": "hunter2"}, "give one Apprise URL"),
        ({"url": "nosuch://hunter2"}, "Apprise cannot use that URL"),
        ({"url": "a://b", "command": "c"}, "give one of"),
        ({"command": " "}, "1 to"),
        ({"command": "true", "name": "../x"}, "letters, digits"),
        ({"command": "true", "on": ["nonsense"]}, "kinds"),
        ({"command": "cat"}, "told twice"),
        ({"command": "true", "name": "command"}, "remove it first"),
    ],
)
def test_a_bad_target_is_refused_with_the_cause(hub, asked, cause):
    hub.add_notify_target(command="cat")
    with pytest.raises(BadRequest, match=cause) as raised:
        hub.add_notify_target(**asked)
    assert "hunter2" not in raised.value.message
    assert len(hub.notify_targets()) == 1


def test_a_damaged_file_is_left_alone_and_a_stored_one_opens(sandbox):
    (path := sandbox.strix_home / "hub" / "notify.json").parent.mkdir(parents=True)
    path.write_text("{ damaged")
    assert "notify.json" in sandbox.strix("notify", "add", "--command", "true", status=1).stderr
    assert path.read_text() == "{ damaged"
    shutil.copy(Path(__file__).parents[2] / "fixtures" / "notify-1" / "notify.json", path)
    assert [(t["name"], t["detail"]) for t in sandbox.call("notify_list")["targets"]] == [
        ("ntfy", "ntfy://..."),
        ("command", "cat"),
        ("desktop", None),
    ]
