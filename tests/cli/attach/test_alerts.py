"""While attached to one session, a person hears that another wants them."""

from strix_frontends.cli.attach.alerts import SETTLE_SECONDS, Attention
from strix_frontends.cli.attach.console import Console
from strixcore.results.sessions import SessionView
from tests.support.conditions import eventually
from tests.support.machine import Gate
from tests.support.window import Window

LATER = SETTLE_SECONDS


def view(name, attention, liveness="live"):
    return SessionView(uuid=name, name=name, attention=attention, liveness=liveness)


def test_each_new_call_for_a_person_rings_once_if_it_lasts():
    attention, old = Attention("own"), [view("asks", "question"), view("old", "done")]
    assert attention.look(old, 0) == ("asks needs you", "")
    now = [*old[1:], view("own", "blocked"), view("build", "failed"), view("run", "done")]
    assert attention.look(now, 10) == ("", "")
    assert attention.due == 10 + LATER
    assert attention.look(now[:-1], 10 + LATER) == ("build has failed", "build has failed")
    assert attention.due is None
    # A node that drops out and comes back has nothing new to say.
    assert attention.look([view("build", "failed", "unreachable")], 20) == ("", "")
    assert attention.look([view("build", "failed")], 30) == ("build has failed", "")
    both = [view("asks", "question"), view("build", "failed")]
    attention.look(both, 40)
    assert attention.look(both, 40 + LATER) == ("asks and 1 more need you", "asks needs you")


def title_of(window):
    assert window.lines
    return window.emulator.title


def test_the_bell_and_title_tell_and_the_screen_stays_as_it_is(machine, tmp_path):
    first, second = Gate(tmp_path, "first"), Gate(tmp_path, "second")
    early = machine.spawn("read -p 'Early? '; sleep 1000", name="early")
    early.wait(timeout=30)
    late = machine.spawn(f"{first.waits}; read -p 'Late? '; sleep 1000", name="late")
    own = machine.spawn(rf"printf mine; {second.waits}; printf '\e]2;own\a!'; cat")
    with Window(machine.hub, "strix", "sessions", "attach", own.uuid) as window:
        window.shows("mine")
        second.open()
        window.shows("mine!")
        eventually(lambda: title_of(window) == "● early needs you")
        before, rung = (window.lines, window.emulator.cursor), len(window.output)
        early.kill()
        first.open()
        eventually(lambda: title_of(window) == "● late needs you" and b"]9;" in window.output)
        assert window.output[rung:].count(b"\x1b]9;Strix: late needs you\x1b\\\a") == 1
        assert (window.lines, window.emulator.cursor) == before
        late.kill()
        eventually(lambda: title_of(window) != "● late needs you")
        assert window.output.endswith(b"\x1b[23;0t")
        window.type("\x1d")
        assert window.status() == 0
        assert window.output.count(b"\x1b[22;0t") == window.output.count(b"\x1b[23;0t")


def test_an_alert_waits_for_the_end_of_an_image(capfdbinary):
    console = Console()
    console.show(b"\x1b_Gfirst")
    console.alert("a\x1b needs you", "a\x1b needs you")
    console.show(b"middle")
    console.show(b"last\x1b\\")
    alert = "\x1b[22;0t\x1b]2;● a\\x1b needs you\x1b\\\x1b]9;Strix: a\\x1b needs you\x1b\\\a"
    assert capfdbinary.readouterr().out == b"\x1b_Gfirstmiddlelast\x1b\\" + alert.encode()
