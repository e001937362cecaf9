"""Floods taking turns: the rule in virtual time, and real ones through a hub."""

from hypothesis import given
from hypothesis import strategies as st

from strix_frontends.daemon.keeper.turns import Turns
from strixcore import tasks
from tests.support.virtual import run_virtually


class Flood:
    def __init__(self):
        self.paused_at, self.longest_pause, self.ebbed = None, 0.0, False

    def has_ebbed(self):
        return self.ebbed

    def pause(self):
        assert self.paused_at is None
        self.paused_at = tasks.now()

    def resume(self):
        self.longest_pause = max(self.longest_pause, tasks.now() - self.paused_at)
        self.paused_at = None


@given(st.integers(1, 3), st.lists(st.tuples(st.integers(0, 7), st.booleans()), max_size=80))
def test_no_flood_is_paused_for_long_or_left_paused(at_once, steps):
    async def scenario():
        turns, floods = Turns(at_once), [Flood() for _ in range(8)]
        for number, claims in steps:
            (turns.claim if claims else turns.excuse)(floods[number])
            assert claims or floods[number].paused_at is None
            await tasks.sleep(0.002)
        for flood in floods:
            flood.ebbed = True
        await tasks.sleep(1)
        assert all(flood.paused_at is None and flood.longest_pause < 0.25 for flood in floods)

    run_virtually(scenario())


@given(st.integers(1, 3), st.integers(1, 8))
def test_only_so_many_go_at_once_and_each_gets_its_share(at_once, count):
    async def scenario():
        turns, floods = Turns(at_once), [Flood() for _ in range(count)]
        reads = dict.fromkeys(floods, 0)
        for _ in range(1000):
            for flood in floods:
                if flood.paused_at is None:
                    turns.claim(flood)
            going = [flood for flood in floods if flood.paused_at is None]
            assert len(going) == min(at_once, count)
            reads.update({flood: reads[flood] + 1 for flood in going})
            await tasks.sleep(0.002)
        assert min(reads.values()) > 0.7 * max(reads.values())

    run_virtually(scenario())


def test_a_burst_that_is_over_gives_its_turn_back():
    async def scenario():
        turns, burst, flood = Turns(1), Flood(), Flood()
        turns.claim(burst)
        turns.claim(flood)
        assert flood.paused_at is not None
        burst.ebbed = True
        await tasks.sleep(0.006)
        assert flood.paused_at is burst.paused_at is None

    run_virtually(scenario())


def test_floods_side_by_side_lose_nothing_and_can_be_interrupted(sandbox):
    numbers = "".join(f"{number}\n" for number in range(1, 200_001))
    with sandbox.library() as hub:
        endless = [hub.spawn("yes", cwd="/") for _ in range(2)]
        counting = [hub.spawn("seq 200000", cwd="/") for _ in range(3)]
        for session in counting:
            assert session.wait().exit_code == 0
            assert session.wait(cursor=0, max_chars=2 * len(numbers)).text == numbers
        for session in endless:
            session.send(keys=["ctrl-c"])
            assert session.wait(max_chars=0).exit_code == 130
