"""The pace of ssh logins, in virtual time."""

from strix_frontends.daemon.fleet.ssh_logins import Dials, LoginRefused, Refusals
from strixcore.engine import tasks
from strixcore.engine.link.timing import Timing
from strixcore.errors import Unavailable
from tests.support.virtual import run_virtually


def refuse(refusals, now, *keys):
    refusal = LoginRefused("ssh_failed")
    refusal.agent_keys = frozenset(keys)
    refusals.note_refusal(refusal, now)


def test_endless_requests_never_make_five_failures_in_ten_minutes_but_a_new_key_is_tried():
    refusals, times = Refusals(Timing()), [0]
    for _ in range(20):
        refuse(refusals, times[-1], b"old")
        assert refusals.next_try() is None
        refusals.note_request()
        times.append(refusals.next_try())
    assert times[:5] == [0, 2, 17, 77, 600]
    assert min(fifth - first for first, fifth in zip(times, times[4:], strict=False)) >= 600
    refusals.note_keys(frozenset({b"old", b"new"}))
    assert refusals.next_try() == times[-2] + 15


def test_a_key_that_goes_is_no_reason_to_try_and_one_that_comes_back_is():
    refuse(refusals := Refusals(Timing()), 0, b"one", b"two")
    refusals.note_keys(frozenset({b"one"}))
    assert refusals.next_try() is None
    refusals.note_keys(frozenset({b"one", b"two"}))
    assert refusals.next_try() == 2


def test_no_more_than_eight_dial_and_the_oldest_four_may_take_their_time():
    dials, dialling, most = Dials(Timing()), set(), []

    async def dial(number):
        try:
            async with dials.place():
                dialling.add(number)
                most.append(len(dialling))
                await tasks.sleep(25 if number < 12 else 1)
                return round(tasks.now())
        except Unavailable:
            return None
        finally:
            dialling.remove(number)

    ends = run_virtually(tasks.gather(map(dial, range(13))))
    assert max(most) == 8
    assert (ends[:5], ends[12]) == ([25, 25, 25, 25, None], 11)
