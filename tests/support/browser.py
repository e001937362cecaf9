"""The system's Chromium, and tabs of the page in it."""

import contextlib
import json
import shutil

from playwright.sync_api import expect, sync_playwright

from tests.support.conditions import eventually, need

expect.set_options(timeout=30_000)

# Headless Chromium calls every tab visible, so the tests say when one is not.
_SET_HIDDEN = """hidden => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""


def chromium_program():
    """The build that has no windows takes a fifth of the time to open a tab."""
    return shutil.which("chromium-headless-shell") or need("chromium")


@contextlib.contextmanager
def chromium(program=None):
    flags = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program or chromium_program(), args=flags
        )
        with contextlib.closing(browser):
            yield browser


class Tab:
    """A tab in a profile of its own. Leaving the block fails if a script or the policy did."""

    def __init__(self, browser, url, **options):
        self.context = browser.new_context(
            **{"viewport": {"width": 1280, "height": 800}, **options}
        )
        self.context.grant_permissions(["clipboard-read", "clipboard-write"])
        self.page = page = self.context.new_page()
        self.faults, self.sent, self.received = [], [], []
        page.on("pageerror", lambda error: self.faults.append(error.stack or error.message))
        page.on("console", self._note)
        page.on("websocket", self._record)
        page.goto(url)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.context.close()
        assert not self.faults, self.faults

    def tile(self, name):
        return self.page.locator(".tile").filter(has=self.page.get_by_text(name, exact=True))

    def enter(self, name):
        """Click a session's tile, and wait for its terminal."""
        self.tile(name).click()
        self.page.locator(".rows .row").first.wait_for(state="attached")

    def shows(self, text):
        expect(self.page.locator(".rows")).to_contain_text(text)

    def type_line(self, line):
        self.page.keyboard.type(line + "\n")

    def click(self, label, role="button"):
        within = self.page.locator("dialog[open]")
        (within if within.count() else self.page).get_by_role(role, name=label).first.click()

    def fill(self, **values):
        for name, value in values.items():
            self.page.locator(f"input[name={name}]").fill(value)

    def until(self, condition):
        """As `eventually`. Playwright takes in events only during a call, so it makes one."""
        return eventually(lambda: self.page.evaluate("true") and condition())

    def set_hidden(self, hidden):
        self.page.evaluate(_SET_HIDDEN, hidden)

    def _note(self, message):
        if message.type == "error" and "WebSocket connection" not in message.text:
            self.faults.append(message.text)

    def _record(self, socket):
        socket.on("framesent", lambda text: self.sent.append(json.loads(text)))
        socket.on("framereceived", lambda text: self.received.append(json.loads(text)))
