"""The system's Firefox, driven by Marionette, with a few of the methods of a Playwright page.

Playwright can start it by WebDriver BiDi, but opens no tab without a command that Firefox lacks.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess

from tests.support.conditions import eventually, need

_PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "dom.ipc.processPrelaunch.enabled": False,
    "general.smoothScroll": False,
    # With no screen it would say that it has no mouse.
    "ui.primaryPointerCapabilities": 6,
    "ui.allPointerCapabilities": 6,
}
_KEYS = {"Control": "\ue009", "Shift": "\ue008", "Enter": "\ue006", "Escape": "\ue00c"}
_WATCH_FAULTS = """() => {
    window.faults = [];
    addEventListener("error", (event) => faults.push(event.message));
    addEventListener("unhandledrejection", (event) => faults.push(`${event.reason}`));
}"""


@contextlib.contextmanager
def firefox(home):
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in _PREFERENCES.items())
    (home / "user.js").write_text("".join(lines))
    flags = ["--headless", "--marionette", "--no-remote", "--profile", home]
    with subprocess.Popen(
        [need("firefox-esr"), *flags],
        env={"HOME": str(home), "PATH": os.defpath},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        try:
            noted = home / "MarionetteActivePort"
            port = int(eventually(lambda: noted.exists() and noted.read_text(), 120))
            with socket.create_connection(("127.0.0.1", port), timeout=120) as connection:
                yield Firefox(connection)
        finally:
            os.killpg(process.pid, signal.SIGKILL)


class Firefox:
    """Its one tab. Leaving the block of `open` fails if a script did."""

    def __init__(self, connection):
        self.page, self.mouse, self.keyboard = self, _Mouse(self), _Keyboard(self)
        self._connection = connection
        self._receive()
        self._ask("NewSession")
        self._ask("SetWindowRect", width=1280, height=880)

    def open(self, url):
        self._ask("Navigate", url="about:blank")
        self._ask("Navigate", url=url)
        self.evaluate(_WATCH_FAULTS)
        return self

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._ask("ReleaseActions")
        assert not self.evaluate("() => faults")

    def evaluate(self, function, argument=None):
        script = f"return ({function})(arguments[0]);"
        return self._ask("ExecuteScript", script=script, args=[argument])["value"]

    def until(self, condition):
        return eventually(condition)

    def act(self, device, *actions):
        self._ask("PerformActions", actions=[{"type": device, "id": device, "actions": actions}])

    def _ask(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._connection.sendall(b"%d:%b" % (len(message), message))
        _, _, error, result = self._receive()
        assert not error, error
        return result

    def _receive(self):
        length, body = b"", b""
        while (byte := self._read(1)) != b":":
            length += byte
        while len(body) < int(length):
            body += self._read(int(length) - len(body))
        return json.loads(body)

    def _read(self, most):
        data = self._connection.recv(most)
        assert data, "Firefox has gone"
        return data


class _Mouse:
    def __init__(self, browser):
        self._act, self._at = browser.act, {}

    def move(self, x, y):
        self._at = {"x": round(x), "y": round(y)}
        self._act("pointer", {"type": "pointerMove", **self._at})

    def down(self):
        self._act("pointer", {"type": "pointerDown", "button": 0})

    def up(self):
        self._act("pointer", {"type": "pointerUp", "button": 0})

    def click(self, x, y, click_count=1):
        self.move(x, y)
        press = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._act("pointer", *press * click_count)

    def wheel(self, across, down):
        self._act("wheel", {"type": "scroll", **self._at, "deltaX": across, "deltaY": down})


class _Keyboard:
    def __init__(self, browser):
        self._act = browser.act

    def down(self, key):
        self._act("key", {"type": "keyDown", "value": _KEYS.get(key, key)})

    def up(self, key):
        self._act("key", {"type": "keyUp", "value": _KEYS.get(key, key)})

    def press(self, chord):
        for key in (keys := chord.split("+")):
            self.down(key)
        for key in reversed(keys):
            self.up(key)

    def type(self, text):
        for character in text:
            self.press("Enter" if character == "\n" else character)
