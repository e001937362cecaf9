"""The page over 50 busy sessions: typing, what a hidden tab costs, and a stalled browser."""

from __future__ import annotations

import contextlib
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tests.support.browser import Tab, chromium
from tests.support.page_socket import PageSocket
from tests.support.sandbox import Sandbox

from .rows import Row, milliseconds

BUSY = 50
SECONDS = 5
KEYS = 100

# Twenty coloured lines a second, from a program that costs next to nothing itself.
_CHATTER = (
    r"""exec perl -e '$| = 1; for (;;) { print "\e[32mok\e[m case ", $n++, " ", "." x 60, "\n";"""
    r""" select undef, undef, undef, 0.05 }'"""
)
_TIME_ECHOES = """() => {
    window.echoes = [];
    let pressed = null;
    addEventListener("keydown", () => (pressed = performance.now()), true);
    new MutationObserver(() => {
        if (pressed !== null) echoes.push(performance.now() - pressed);
        pressed = null;
    }).observe(document.querySelector(".rows"), { childList: true, subtree: true });
}"""


def run() -> list[Row]:
    with contextlib.ExitStack() as stack:
        box = stack.enter_context(Sandbox(stack.enter_context(tempfile.TemporaryDirectory())))
        browser = stack.enter_context(chromium())
        hub = stack.enter_context(box.library())

        def open_tab(width: int, height: int) -> Tab:
            return Tab(browser, hub.page_link().url, viewport={"width": width, "height": height})

        hub.spawn("cat", cwd="/", name="typing")
        busy = [hub.spawn(_CHATTER, cwd="/", shell="/bin/sh") for _ in range(BUSY)]
        for session in busy:
            assert session.wait(pattern="case 50", timeout=60).reason == "matched"
        unwatched = _hub_cpu(box, time.sleep)
        status_alone = statistics.median(milliseconds(hub.status, 500))

        with open_tab(3000, 2200) as grid:
            previews = grid.page.locator(".preview", has_text="case")
            grid.until(lambda: previews.count() == BUSY)
            before = previews.all_inner_texts()
            with open_tab(1280, 800) as typist:
                echoes = _echoes(typist)
            assert not set(before) & set(previews.all_inner_texts()), "a tile stood still"
            shown = _hub_cpu(box, lambda seconds: grid.page.wait_for_timeout(seconds * 1000))
            grid.set_hidden(True)
            grid.page.wait_for_timeout(1000)
            hidden = _hub_cpu(box, lambda seconds: grid.page.wait_for_timeout(seconds * 1000))

        with PageSocket.enter(box) as stalled:
            stalled.start("sessions_watch_list")
            for session in busy:
                stalled.start("sessions_watch_screen", uuid=session.uuid)
            served = set()
            while len(served) <= BUSY:
                served.add(stalled.receive()["id"])
            status_stalled = statistics.median(milliseconds(hub.status, 500))

    echo, slow_echo = statistics.median(echoes), statistics.quantiles(echoes, n=20)[-1]
    beside = f"beside a grid of {BUSY} busy sessions"
    return [
        Row(f"Page: key to echo, p50, {beside}", echo, None, "ms", "under 30 ms", echo < 30),
        Row("Page: the same, p95", slow_echo, None, "ms", "under 100 ms", slow_echo < 100),
        Row(
            "Page: hub CPU with that grid shown; peer: no page",
            *(shown, unwatched, "%", "within 35 points", shown < unwatched + 35),
        ),
        Row(
            "Page: hub CPU with that grid hidden; peer: no page",
            *(hidden, unwatched, "%", "within 2 points", hidden < unwatched + 2),
        ),
        Row(
            "Page: `hub_status`, p50, beside a stalled browser; peer: no page",
            *(
                status_stalled,
                status_alone,
                "ms",
                "within 1.5x",
                status_stalled < 1.5 * status_alone,
            ),
        ),
    ]


def _echoes(tab: Tab) -> list[float]:
    tab.enter("typing")
    tab.page.evaluate(_TIME_ECHOES)
    for count in range(1, KEYS + 1):
        tab.page.keyboard.press("x")
        tab.shows("x" * count)
        tab.page.wait_for_timeout(60)
    echoes: list[float] = tab.page.evaluate("echoes")
    assert len(echoes) == KEYS
    return echoes


def _hub_cpu(box: Sandbox, wait: Callable[[float], object]) -> float:
    """The share of one core, in percent."""
    used = Path(f"/proc/{box.pid('hub.lock')}/schedstat")
    began, before = time.monotonic(), int(used.read_text().split()[0])
    wait(SECONDS)
    return (int(used.read_text().split()[0]) - before) / 1e7 / (time.monotonic() - began)
