"""The page's terminal in a person's hands: the mouse, a finger, copying, finding and outages."""

import shlex

import pytest
from playwright.sync_api import expect

import strixcore
from tests.support.browser import Tab
from tests.support.conditions import need
from tests.support.firefox import Firefox, firefox
from tests.support.machine import Machine

PHONE = {"viewport": {"width": 390, "height": 750}, "is_mobile": True, "has_touch": True}
NARROW = {"viewport": {"width": 780, "height": 600}}
QUESTION = (
    "Do you really want to overwrite every file under /srv/www with what is in the "
    "staging folder now? [y/N] "
)
# The box around some text, in the last row that has it.
BOX_OF = """text => {
    const row = [...document.querySelectorAll(".row")].findLast(r => r.textContent.includes(text));
    const walker = document.createTreeWalker(row, NodeFilter.SHOW_TEXT), range = new Range();
    let start = row.textContent.indexOf(text), end = start + text.length;
    for (let node; (node = walker.nextNode()); start -= node.length, end -= node.length) {
        if (0 <= start && start < node.length) range.setStart(node, start);
        if (0 < end && end <= node.length) range.setEnd(node, end);
    }
    return range.getBoundingClientRect().toJSON();
}"""
CURRENT_MATCH = """() => {
    const [range] = CSS.highlights.get("current-match") ?? [];
    const view = document.querySelector(".scroller").getBoundingClientRect();
    const box = range?.getBoundingClientRect();
    if (!box || box.top < view.top || box.bottom > view.bottom) return null;
    return range.startContainer.parentElement.closest(".row")?.textContent;
}"""


@pytest.fixture(scope="module")
def second_browser(tmp_path_factory):
    with firefox(tmp_path_factory.mktemp("firefox")) as launched:
        yield launched


@pytest.fixture(params=["browser", "second_browser"], ids=["chromium", "firefox"])
def any_browser(request):
    """For the tests that need no more of a tab than `Firefox` has."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def remote(shared_fleet, tmp_path):
    with Machine(shared_fleet.hub, tmp_path, shared_fleet.nodes["web"]) as place:
        yield place


def visit(browser, hub, session, **options):
    url = hub.call("page_link")["url"]
    tab = browser.open(url) if isinstance(browser, Firefox) else Tab(browser, url, **options)
    go_to(tab, session)
    return tab


def texts(tab, selector):
    """Of the elements that are shown."""
    shown = "[...document.querySelectorAll(selector)].filter(each => each.checkVisibility())"
    return tab.page.evaluate(f"selector => {shown}.map(each => each.textContent)", selector)


def says(tab, selector, text):
    tab.until(lambda: text in "".join(texts(tab, selector)))


def go_to(tab, session):
    place = f"#/sessions/{session.node_id or 'local'}/{session.uuid}"
    tab.page.evaluate("place => { location.hash = place; }", place)


def printing(machine, text, then="cat", **options):
    return machine.spawn(f"printf %s {shlex.quote(text)}; {then}", **options)


def recording(machine, text, **options):
    """A session that prints this, and a function that gives the bytes that it has been sent."""
    (typed := machine.folder / "typed").write_bytes(b"")
    command = f"stty raw -echo; printf %s {shlex.quote(text)}; cat >> typed"
    return machine.spawn(command, **options), typed.read_bytes


def box_of(tab, text):
    return tab.page.evaluate(BOX_OF, text)


def start_of(tab, text):
    box = box_of(tab, text)
    return box["left"] + 2, box["top"] + box["height"] / 2


def in_sight(tab, text):
    box, view = box_of(tab, text), tab.page.locator(".scroller").bounding_box()
    across = view["x"] <= box["left"] and box["right"] <= view["x"] + view["width"]
    return across and view["y"] - 1 <= box["top"] < box["bottom"] <= view["y"] + view["height"] + 1


def drag(tab, start, end):
    mouse = tab.page.mouse
    mouse.move(*start)
    mouse.down()
    mouse.move(*end)
    mouse.up()


def copied(tab):
    """What Ctrl-C puts on the clipboard, as a paste into a field gives it."""
    page = tab.page
    page.keyboard.press("Control+c")
    page.evaluate("() => document.body.appendChild(document.createElement('textarea')).focus()")
    page.keyboard.press("Control+v")
    text = tab.until(lambda: page.evaluate("() => document.activeElement.value"))
    page.evaluate("() => document.activeElement.remove()")
    page.evaluate("() => document.querySelector('.typing').focus()")
    return text


def swipe(tab, pixels):
    touch = tab.context.new_cdp_session(tab.page)
    for kind, share in ("Start", 0), ("Move", 0.3), ("Move", 0.6), ("Move", 1), ("End", None):
        points = [] if share is None else [{"x": 60, "y": 350 + pixels * share}]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})


def test_ctrl_c_copies_a_selection_once_and_only_then_interrupts(local, any_browser):
    text = "a line that wraps at hello world\r\nsee (src/\033[1mmy-app\033[m/main.py:12).\r\n"
    session, typed = recording(local, text, cols=27, rows=6)
    with visit(any_browser, local.hub, session) as tab:
        page = tab.page
        says(tab, ".rows", "main.py")
        below = page.evaluate("() => innerHeight - 10")
        drag(tab, start_of(tab, "hello"), (700, below))
        says(tab, ".held", "Paused while text is selected")
        assert copied(tab).rstrip() == "hello world\nsee (src/my-app/main.py:12)."
        tab.until(lambda: not texts(tab, ".held"))
        page.mouse.click(*start_of(tab, "app"), click_count=2)
        assert copied(tab) == "src/my-app/main.py:12"
        page.mouse.click(*start_of(tab, "world"), click_count=3)
        assert copied(tab) == "a line that wraps at hello world"

        page.mouse.click(*start_of(tab, "see"), click_count=2)
        page.keyboard.press("Control+c")
        page.keyboard.press("Control+c")
        page.keyboard.type("é\n")
        tab.until(lambda: typed().endswith(b"\r"))
        assert typed() == "\x03é\r".encode()


def test_the_mouse_goes_to_a_program_that_asks_and_shift_selects(remote, any_browser):
    session, typed = recording(remote, "\033[?1002h\033[?1006h\033[>1u\r\none two three")
    with visit(any_browser, remote.hub, session) as tab:
        page = tab.page
        says(tab, ".rows", "three")
        drag(tab, start_of(tab, "two"), start_of(tab, "wo"))
        page.mouse.wheel(0, 100)
        tab.until(lambda: b"<65" in typed())
        page.keyboard.down("Shift")
        drag(tab, start_of(tab, "one"), start_of(tab, "three"))
        page.keyboard.up("Shift")
        assert copied(tab) == "one two"
        page.keyboard.press("Shift+Enter")
        tab.until(lambda: typed().endswith(b"u"))
        assert typed() == b"\033[<0;5;2M\033[<32;6;2M\033[<0;6;2m\033[<65;6;2M\033[13;2u"


def test_all_retained_output_is_read_back_and_searched(remote, any_browser):
    command = "echo a Needle; seq 3000; echo needle b; clear; seq 3001 6000; echo needle c; cat"
    with visit(any_browser, remote.hub, remote.spawn(command)) as tab:
        page = tab.page
        says(tab, ".rows", "needle c")
        page.mouse.move(*start_of(tab, "needle c"))
        page.mouse.wheel(0, -100)
        says(tab, ".held", "Paused while you read back")
        page.evaluate("() => document.querySelector('.scroller').scrollTo(0, 0)")
        tab.until(lambda: len(texts(tab, ".history .row")) == 600)
        numbers = texts(tab, ".row")[:-2]
        assert numbers == [str(n) for n in range(6001 - len(numbers), 6001)]
        oldest = page.evaluate(
            "() => document.querySelector('.held button').getClientRects()[0].toJSON()"
        )
        page.mouse.click(oldest["x"] + 20, oldest["y"] + 10)
        tab.until(lambda: texts(tab, ".row") == ["a Needle", *map(str, range(1, 300))])

        page.keyboard.press("Control+Shift+F")
        page.keyboard.type("needle")
        for line, key in (
            ("needle c", "Enter"),
            ("needle b", "Enter"),
            ("a Needle", "Shift+Enter"),
            ("needle b", "Shift+Enter"),
            ("needle c", "Shift+Enter"),
        ):
            tab.until(lambda line=line: page.evaluate(CURRENT_MATCH) == line)
            page.keyboard.press(key)
        says(tab, ".find", "No later match")
        page.keyboard.type("s")
        says(tab, ".find", "No match")
        page.keyboard.press("Escape")
        page.keyboard.type("live\n")
        says(tab, ".rows", "livelive")


def test_web_links_open_and_emoji_are_whole(local, browser):
    address = local.call("page_link")["url"].partition("#")[0] + "page/owl.svg?long=" + "x" * 30
    emoji = ["👩‍👩‍👧", "👍🏽", "🇳🇴", "🇸🇪", "❤️", "👨🏿‍💻"]
    links = "".join(
        f"\033]8;;{target}\033\\{label}\033]8;;\033\\ "
        for target, label in [("javascript:x()", "a"), ("file:///etc", "b"), (address, "docs")]
    )
    session = printing(local, f"(see {address}).\n{links}\n{''.join(emoji)}|\n", cols=50)
    with visit(browser, local.hub, session) as tab:
        tab.shows("|")
        anchors = tab.page.locator(".rows a")
        assert anchors.evaluate_all("all => all.map(a => a.href)") == [address] * 3
        with tab.context.expect_page() as opened:
            anchors.get_by_text("docs").click()
        expect(opened.value).to_have_url(address)
        assert opened.value.evaluate("opener") is None
        assert tab.page.locator(".rows .glyph").all_text_contents() == emoji


def test_an_outage_leaves_no_hole_in_a_command_and_no_gap_in_an_adoption(sandbox, browser):
    with sandbox.library() as agent:
        session = agent.spawn("cat", cwd="~")
        with visit(browser, sandbox, session) as tab:
            page = tab.page

            def refused():
                with pytest.raises(strixcore.Forbidden, match="not_writer"):
                    session.send("agent")

            def is_held_again():
                messages = [each.get("message", {}) for each in tab.received]
                return any(each.get("resumed") for each in messages)

            tab.click("Adopt")
            expect(page.locator(".banner")).to_contain_text("You have adopted")
            page.keyboard.type("rm -rf proj/")
            tab.shows("proj/")
            sandbox.kill()
            page.keyboard.type("build")
            expect(page.locator(".lost")).to_be_visible()
            refused()
            tab.until(is_held_again)
            page.keyboard.press("Enter")

            address = page.url
            page.goto("about:blank")
            refused()
            tab.received.clear()
            page.goto(address)
            tab.until(is_held_again)
            expect(page.locator(".banner")).to_contain_text("Others can watch, but not type")
            page.keyboard.press("Enter")
            tab.click("Resume typing")
            tab.type_line("dist")
            tab.shows("distrm")
            assert session.text() == "rm -rf proj/dist\n" * 2

            page.goto("about:blank")
            session.release()
            page.goto(address)
            expect(page.locator(".banner")).to_contain_text("Others could type while")
            tab.click("Release")
            expect(page.locator(".banner")).to_be_empty()
            assert session.send("agent").sent


@pytest.mark.parametrize("window", [PHONE, NARROW], ids=["phone", "narrow"])
def test_a_small_window_shows_a_question_and_a_menu_and_answers_them(local, browser, window):
    asker = local.spawn(f"seq 60; read -p {shlex.quote(QUESTION)} x; echo answered $x; cat")
    menu = "\033[?25l" + "filler\r\n" * 50 + f"{QUESTION}\r\n❯ Yes\r\n  No"  # noqa: RUF001
    chooser, typed = recording(local, menu)
    with visit(browser, local.hub, asker, **window) as tab:
        page = tab.page
        tab.shows("[y/N]")
        tab.until(lambda: in_sight(tab, QUESTION.strip()))
        cursor, asked = page.locator(".cursor").bounding_box(), box_of(tab, "[y/N]")
        assert (cursor["x"], cursor["y"]) == pytest.approx((asked["right"] + 7, asked["y"]), abs=2)
        for control in page.locator(".session button:visible").all():
            expect(control).to_be_in_viewport(ratio=0.99)
        tab.click("enter")
        tab.shows("answered")

        go_to(tab, chooser)
        tab.shows("Yes")
        tab.until(lambda: all(in_sight(tab, each) for each in (QUESTION.strip(), "Yes", "No")))
        tab.click("down")
        tab.click("enter")
        tab.until(lambda: typed() == b"\033[B\r")
        tab.click("Details")
        expect(page.locator("dt:text-is('uuid') + dd")).to_have_text(chooser.uuid)
        assert asker.view().cols == chooser.view().cols == 120


def test_a_finger_scrolls_history_and_a_pager_and_taps_reach_vim(local, browser):
    (local.folder / "lines").write_text("".join(f"line {n}\n" for n in range(1, 200)))
    vim = f"{need('vim')} -N -u NONE -i NONE -c 'set mouse=a ttymouse=sgr' lines"
    session = local.spawn(f"cat lines; read; {need('less')} lines; {vim}", cols=40, rows=20)
    with visit(browser, local.hub, session, **PHONE) as tab:
        page, top = tab.page, tab.page.locator(".rows .row").first
        tab.shows("line 199")
        swipe(tab, 150)
        expect(page.locator(".history .row").last).to_be_in_viewport()
        tab.click("enter")
        expect(top).to_have_text("line 1")
        swipe(tab, -100)
        expect(top).to_have_text("line 5")
        session.send("q")
        tab.shows('"lines" 199L')
        page.touchscreen.tap(*start_of(tab, "e 7"))
        tab.until(lambda: session.screen().cursor.row == 6)
        assert session.screen().cursor.col == 3
        swipe(tab, -100)
        expect(top).not_to_have_text("line 1")


def test_a_node_of_the_first_release_is_read_back_searched_and_adopted(old_node, browser):
    session = old_node.spawn("echo a needle; seq 200; echo last; cat")
    with visit(browser, old_node.hub, session) as tab:
        tab.shows("last")
        tab.click("Find")
        tab.page.keyboard.insert_text("needle")
        tab.until(lambda: tab.page.evaluate(CURRENT_MATCH) == "a needle")
        tab.click("Adopt")
        expect(tab.page.locator(".banner")).to_contain_text("You have adopted")
        tab.type_line("mine")
        tab.shows("minemine")
        tab.click("Release")
        expect(tab.page.locator(".banner")).to_be_empty()
