"""An adoption through restarts and dropped links."""

import pytest

import strixcore
from strixcore.engine import tasks
from strixcore.engine.caller import SOCKET, Caller
from strixcore.engine.sessions.adoption import Adoption
from strixcore.limits import ADOPTER_RETURN_SECONDS
from tests.support.conditions import eventually
from tests.support.fleet import Fleet


class Clock:
    """Stands in for the loop's timers."""

    def __init__(self, monkeypatch):
        self._due = {}
        monkeypatch.setattr(tasks, "call_later", self._plan)

    def _plan(self, seconds, callback):
        self._due = {callback: seconds}
        return self

    def cancel(self):
        self._due = {}

    def pass_by(self, seconds):
        for callback, after in self._due.items():
            if after <= seconds:
                callback()


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def by_link():
    return Caller("me", SOCKET, client="c", hub_id="h", link_closed=tasks.Latch())


def test_the_next_daemon_keeps_a_session_only_for_an_adopter_that_comes_back(clock):
    notes, me = {}, Caller("me", SOCKET, client="c")
    with Adoption(notes.update).held(me):
        noted = dict(notes)
    assert notes == {"writer": None}
    adoption = Adoption(notes.update)
    adoption.restore(noted)
    with adoption.held(me) as hold:
        clock.pass_by(3600)
        assert hold.resumed
        assert adoption.writer
    adoption.restore(noted)
    clock.pass_by(ADOPTER_RETURN_SECONDS - 1)
    assert adoption.writer
    clock.pass_by(ADOPTER_RETURN_SECONDS)
    assert not adoption.writer


def test_a_node_counts_the_time_only_while_the_adopters_hub_is_linked(clock):
    adoption, first, second = Adoption({}.update), by_link(), by_link()
    with adoption.held(first):
        first.link_closed.fire()
    clock.pass_by(3600)
    adoption.note_link(second)
    second.link_closed.fire()
    clock.pass_by(3600)
    adoption.note_link(Caller("another", SOCKET, hub_id="other"))
    clock.pass_by(3600)
    assert adoption.writer
    adoption.note_link(by_link())
    clock.pass_by(ADOPTER_RETURN_SECONDS)
    assert not adoption.writer


def test_a_tab_has_time_to_reload_unless_it_is_locked(clock):
    adoption, tab = Adoption({}.update), Caller("tab", SOCKET, client="c")
    with adoption.held(tab) as hold:
        hold.linger = 10
    assert adoption.writer
    clock.pass_by(10)
    assert not adoption.writer
    with adoption.held(tab) as hold:
        assert not hold.resumed
        hold.linger = 10
        tab.revoked.fire()
    assert not adoption.writer


def test_a_scripts_adoption_has_no_gap_at_any_restart(tmp_path):
    with Fleet(tmp_path) as fleet, fleet.hub.library() as script, fleet.hub.library() as agent:
        web = fleet.add_node("web")
        here, there = script.spawn("cat", cwd=tmp_path), script.spawn("cat", node="web")

        def answer_to_agent(session):
            try:
                agent.call("sessions_send_input", uuid=session.uuid, text="agent")
            except strixcore.Forbidden:
                return "refused"
            except strixcore.Unavailable:
                return None
            return "typed"

        def stop():
            fleet.hub.strix("hub", "stop")

        with here.adopt(), there.adopt():
            for restart in (fleet.hub.kill, stop, web.drop_link, web.kill_strixd):
                restart()
                for session in (here, there):
                    assert eventually(lambda s=session: answer_to_agent(s)) == "refused"
            assert there.send("mine").sent == here.send("mine").sent == 4
        assert answer_to_agent(here) == answer_to_agent(there) == "typed"
