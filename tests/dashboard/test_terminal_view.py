"""One session's terminal, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.conditions import eventually, need
from tests.support.machine import Machine
from tests.support.mcp import McpClient

KEYS = {
    "a": "a",
    "Shift+Z": "Z",
    "ArrowUp": "\x1bOA",
    "Control+ArrowLeft": "\x1b[1;5D",
    "Tab": "\t",
    "Shift+Tab": "\x1b[Z",
    "Control+c": "\x03",
    "Control+Space": "\0",
    "Alt+b": "\x1bb",
    "Backspace": "\x7f",
    "Delete": "\x1b[3~",
    "F2": "\x1bOQ",
    "Shift+Enter": "\r",
}
PHONE = {"viewport": {"width": 390, "height": 750}, "is_mobile": True, "has_touch": True}


@pytest.fixture
def remote(shared_fleet, tmp_path):
    with Machine(shared_fleet.hub, tmp_path, shared_fleet.nodes["web"]) as place:
        yield place


def paste(tab, text):
    tab.page.evaluate("text => navigator.clipboard.writeText(text)", text)
    tab.page.keyboard.press("Control+v")


def recording(machine, name, set_up=""):
    """A session that writes the bytes that it is sent to a file. Gives a way to await them."""
    session = machine.spawn(f"{set_up} stty raw -echo; echo ready; cat > typed", name=name)
    session.wait(pattern="ready", timeout=60)
    typed = machine.folder / "typed"

    def received(tab, wanted):
        tab.until(lambda: len(typed.read_bytes()) >= len(wanted))
        assert typed.read_bytes() == wanted

    return received


def test_a_file_is_edited_in_vim_on_a_node(remote, open_tab):
    (notes := remote.folder / "notes.txt").write_text("one\ntwo\n")
    tab = open_tab(remote.hub)
    keyboard = tab.page.keyboard
    tab.click("New session on web")
    command = f"{need('vim')} -N -u NONE -i NONE -c 'set ai' notes.txt; exit"
    tab.fill(command=command, cwd=str(remote.folder), name="edit")
    tab.click("Start")
    tab.shows("two")
    keyboard.press("ArrowDown")
    keyboard.type("A привет ")
    ime = tab.context.new_cdp_session(tab.page)
    ime.send("Input.imeSetComposition", {"text": "にほん", "selectionStart": 3, "selectionEnd": 3})
    expect(tab.page.locator(".composing")).to_have_value("にほん")
    ime.send("Input.insertText", {"text": "日本"})
    keyboard.press("Enter")
    # Unless it comes as a paste, vim would indent the second line again.
    paste(tab, "  a\n  b")
    tab.shows("  b")
    keyboard.press("Escape")
    tab.type_line(":wq")
    expect(tab.page.locator(".session .badge")).to_have_text("Exited 0")
    assert notes.read_text() == "one\ntwo привет 日本\n  a\n  b\n"


def test_keys_follow_the_programs_modes_and_keep_their_order(remote, open_tab):
    received = recording(remote, "keys", r"printf '\033[?1h';")
    tab = open_tab(remote.hub)
    tab.enter("keys")
    for key in KEYS:
        tab.page.keyboard.press(key)
    paste(tab, "x\r\ny")
    received(tab, "".join(KEYS.values()).encode() + b"x\ry")


def test_a_session_is_taken_from_an_agent_and_given_back(remote, open_tab):
    session, agent = remote.spawn("cat", name="agents"), McpClient(remote.hub)
    tab = open_tab(remote.hub)
    tab.enter("agents")

    def refused():
        return agent.attempt("sessions_send_input", uuid=session.uuid, text=".").get("isError")

    tab.click("Adopt")
    expect(tab.page.locator(".banner")).to_contain_text("You have adopted")
    assert "not_writer" in agent.failure("sessions_send_input", uuid=session.uuid, text="x")
    tab.type_line("mine now")
    tab.shows("mine now")
    tab.click("Release")
    expect(tab.page.locator(".banner")).to_be_empty()
    assert not refused()

    tab.click("Adopt")
    other = open_tab(remote.hub)
    other.enter("agents")
    expect(other.page.locator(".banner")).to_contain_text("so only they can type")
    other.page.keyboard.type("x")
    expect(other.page.locator(".toast")).to_contain_text("has adopted this session")
    other.click("Take over")
    expect(other.page.locator(".banner")).to_contain_text("You have adopted")
    expect(tab.page.get_by_role("button", name="Take over")).to_be_visible()
    assert refused()
    other.page.close()
    eventually(lambda: not refused())


def test_colours_wide_characters_and_the_cursor_keep_to_the_grid(local, open_tab):
    lines = r"日本😀e\314\201שבת⏺\033[38;5;196m|\033[m\n12345678901\033[7m|\033[m"
    local.spawn(f"printf '{lines}'; cat", name="cells")
    tab = open_tab(local.hub)
    tab.enter("cells")
    bars = tab.page.locator(".rows").get_by_text("|", exact=True)
    expect(bars).to_have_count(2)
    expect(bars.first).to_have_css("color", "rgb(255, 0, 0)")
    expect(bars.last).to_have_css("background-color", "rgb(220, 222, 232)")
    upper, lower = (bar.bounding_box() for bar in bars.all())
    cursor = tab.page.locator(".cursor").bounding_box()
    assert upper["x"] == pytest.approx(lower["x"], abs=0.5)
    beside = (lower["x"] + lower["width"], lower["y"])
    assert (cursor["x"], cursor["y"]) == pytest.approx(beside, abs=0.5)


def test_the_screen_holds_still_for_scrollback_and_selection(local, open_tab):
    long_line = "w" * 50 + "日本"
    command = f"seq -f 'line %g' 200; echo {long_line}; echo last; cat"
    session = local.spawn(command, name="long", cols=40, rows=10)
    tab = open_tab(local.hub)
    page, rows = tab.page, tab.page.locator(".rows .row")
    tab.enter("long")
    tab.shows("last")

    start, end = rows.nth(5).bounding_box(), rows.nth(8).bounding_box()
    page.mouse.move(start["x"] + 1, start["y"] + 5)
    page.mouse.down()
    page.mouse.move(end["x"] + end["width"] - 2, end["y"] + 5)
    page.mouse.up()
    pictures = len(tab.received)
    session.send("meanwhile", submit=True)
    tab.until(lambda: "meanwhile" in str(tab.received[pictures:]))
    page.keyboard.press("Control+c")
    assert page.evaluate("navigator.clipboard.readText()") == f"line 200\n{long_line}\nlast"
    page.keyboard.type("typed")
    tab.shows("meanwhiletyped")

    page.mouse.wheel(0, -300)
    history = page.locator(".history .row")
    expect(history.first).to_have_text("line 1")
    expect(history.last).to_be_in_viewport()
    page.mouse.wheel(0, 1000)
    expect(history).to_have_count(0)
    page.keyboard.press("Shift+PageUp")
    tab.click("Back to live")
    expect(history).to_have_count(0)


def test_looking_leaves_the_size_alone_and_fit_follows_the_window(local, open_tab):
    session = local.spawn("cat", name="sized")
    tab = open_tab(local.hub)
    tab.enter("sized")
    rows = tab.page.locator(".rows .row")
    expect(rows).to_have_count(40)
    tab.page.set_viewport_size({"width": 900, "height": 500})
    tab.type_line("still")
    tab.shows("still")
    assert session.screen().cols == 120
    tab.click("Fit")
    expect(rows).not_to_have_count(40)
    small = session.screen()
    expect(rows.last).to_be_in_viewport(ratio=0.99)
    tab.page.set_viewport_size({"width": 1400, "height": 900})
    expect(rows).not_to_have_count(small.rows)
    assert small.cols < 120 < session.screen().cols

    tab.click("Kill")
    tab.click("Kill")
    expect(tab.page.locator(".banner")).to_contain_text("This session ended")
    assert local.call("sessions_get", uuid=session.uuid)["exited"]


def test_a_phone_has_the_keys_that_its_keyboard_lacks_and_no_view_overflows(local, open_tab):
    received = recording(local, "phone-" + "x" * 50)
    tab = open_tab(local.hub, **PHONE)
    fits = "[document.body, document.querySelector('main')].every(e => e.scrollWidth <= 390)"
    for place in ("Worker nodes", "Tunnels", "Audit log", "Account", "Sessions"):
        tab.click(place, "link")
        expect(tab.page.locator("main :is(.card, .empty, .tile):visible").first).to_be_visible()
        assert tab.page.evaluate(fits), place
    tab.enter("phone-" + "x" * 50)
    assert tab.page.evaluate(fits)
    for key in ("esc", "up", "Ctrl, for the next key"):
        tab.page.get_by_role("button", name=key).tap()
    tab.page.keyboard.insert_text("w")
    tab.page.keyboard.insert_text("w")
    # A phone's keyboard holds a word back until it ends, and Enter must not overtake it.
    word = {"text": "ord", "selectionStart": 3, "selectionEnd": 3}
    tab.context.new_cdp_session(tab.page).send("Input.imeSetComposition", word)
    tab.page.get_by_role("button", name="enter").tap()
    received(tab, b"\x1b\x1b[A\x17word\r")
