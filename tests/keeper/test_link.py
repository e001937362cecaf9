"""The daemon's end of the protocol, in virtual time, with a keeper that answers when told to."""

import pytest

from strixcore.engine import tasks
from strixcore.engine.sessions.keeper_link import KeeperLink, KeeperStalled
from strixcore.formats.keeper_protocol import Done, Probe, Probed, Resize, decode
from strixcore.limits import KEEPER_ANSWER_SECONDS
from tests.support.virtual import run_virtually


class SilentKeeper:
    def __init__(self):
        self.requests, self.stream = [], self
        self._answered, self._to_answer, self._woken = 0, 0, tasks.Signal()

    def send(self, request):
        self.requests.append(request)

    def answer_all(self):
        self._to_answer = len(self.requests)
        self._woken.fire()

    async def receive(self):
        while self._answered == self._to_answer:
            await tasks.wait(self._woken)
        self._answered += 1
        return {"id": self.requests[self._answered - 1]["id"], "result": {}}

    def close(self):
        pass


def test_callers_in_a_queue_give_up_together_and_a_keeper_may_come_back():
    async def scenario():
        keeper, began = SilentKeeper(), tasks.now()
        link = KeeperLink(keeper, print, outdated=False)
        for _ in range(3):
            with pytest.raises(KeeperStalled):
                await link.ask(Resize("a", 1, 1))
        assert tasks.now() - began == pytest.approx(KEEPER_ANSWER_SECONDS)
        assert len(keeper.requests) == 1
        keeper.answer_all()
        await tasks.sleep(1)
        tasks.call_later(1, keeper.answer_all)
        assert await link.ask(Resize("a", 1, 1)) == Done()

    run_virtually(scenario())


def test_work_outlasts_its_deadline_while_the_keeper_answers():
    async def scenario():
        keeper = SilentKeeper()
        link = KeeperLink(keeper, print, outdated=False)

        async def work():
            for _ in range(10):
                tasks.call_later(0.5, keeper.answer_all)
                await link.ask(Resize("a", 1, 1))
            return "done"

        assert await link.unless_stalled(work(), 0) == "done"
        began = tasks.now()
        with pytest.raises(KeeperStalled):
            await link.unless_stalled(link.ask(Resize("a", 1, 1)), 3)
        assert tasks.now() - began == pytest.approx(3)

    run_virtually(scenario())


def test_a_keeper_of_another_version_may_tell_of_less_or_of_more():
    told = {"probe": {"foreground": "cat", "new": 1}, "end": 7, "grew": False, "unwritten": 0}
    assert decode(Probed, {**told, "newer": 2}) == Probed(Probe("cat"), 7, False, 0)
