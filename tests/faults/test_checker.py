"""The fault run's checker excuses what Strix owns up to, and nothing else."""

import pytest

from tests.faults.checker import Checker, Usage
from tests.faults.inside.counter import LINE_BYTES, line
from tests.faults.schedule import ROUNDS, measured, plan

A, B, C = map(line, range(3))
BATCHES = [(100, 1), (200, 2), (300, 3)]
GAP = [(0, A, 0), (2 * LINE_BYTES, C, LINE_BYTES)]


@pytest.fixture
def checker():
    return Checker()


def assert_found(checker, problem):
    assert [problem in each for each in checker.problems] == [True] * bool(problem)


@pytest.mark.parametrize(
    ("chunks", "full", "problem"),
    [
        ([(0, A + B[:5], 0), (LINE_BYTES + 5, B[5:] + C, 0)], [], ""),
        ([(0, A + C, 0)], [], "not what was printed"),
        ([(0, A + B + C + C, 0)], [], "not what was printed"),
        ([(0, A + B, 0), (LINE_BYTES, B + C, 0)], [], "goes from byte 64 to 32"),
        ([(0, A, 0), (2 * LINE_BYTES, C, 0)], [(195, 205)], "goes from byte 32 to 64"),
        ([(0, A + B, 0)], [(295, 305)], "ends at byte 64 of 96"),
        (GAP, [], "room to spare"),
        (GAP, [(150, 199), (290, 310)], "room to spare"),
        ([(0, A, 0), (3 * LINE_BYTES, b"", 2 * LINE_BYTES)], [(195, 205)], "room to spare"),
    ],
)
def test_output_must_be_whole(checker, chunks, full, problem):
    checker.output("web", chunks, BATCHES, full)
    assert_found(checker, problem)


def test_a_counted_gap_on_a_full_disk_is_excused_and_counted(checker):
    checker.output("web", GAP, BATCHES, [(195, 205)])
    assert not checker.problems
    assert checker.tally == {"output bytes": 64, "excused: output bytes in counted gaps": 32}


@pytest.mark.parametrize(
    ("told", "arrived", "problem"),
    [
        ("done outcome_unknown node_offline done", "0 3", ""),
        ("done outcome_unknown node_offline done", "0 3 1", ""),
        ("done done", "0", "1 arrived 0 times"),
        ("done done", "0 1 1", "1 arrived 2 times"),
        ("outcome_unknown", "0 0", "0 arrived 2 times"),
        ("node_offline", "0", "0 arrived 1 times"),
        ("done done", "1 0", "1 overtook 0"),
        ("done", "0 00", "never sent"),
    ],
)
def test_a_change_runs_as_often_as_its_answer_says(checker, told, arrived, problem):
    checker.changes("web", "input", told.split(), arrived.split())
    assert_found(checker, problem)
    assert checker.tally["excused: inputs with outcome_unknown"] == told.count("unknown")


@pytest.mark.parametrize(
    ("received", "clean", "problem"),
    [
        (b"abc", True, ""),
        (b"ab", False, ""),
        (b"ab", True, "ended cleanly at byte 2 of 3"),
        (b"ac", False, "not sent"),
    ],
)
def test_a_tunnel_is_whole_or_reset(checker, received, clean, problem):
    checker.stream("web", b"abc", received, clean=clean)
    assert_found(checker, problem)


@pytest.mark.parametrize(
    ("found", "done", "problem"),
    [
        ({"f": b"new"}, True, ""),
        ({"f": b"old", ".strix-0.part": b"ne"}, False, ""),
        ({"f": b"ne"}, False, "f is wrong during"),
        ({}, False, "f is wrong during"),
        ({"f": b"old"}, True, "f is wrong after"),
        ({"f": b"new", ".strix-0.part": b""}, True, "part is wrong after"),
    ],
)
def test_a_copied_file_is_the_old_one_or_the_new_one(checker, found, done, problem):
    checker.copy("web", {"f": b"new"}, {"f": b"old"}, found, done=done)
    assert_found(checker, problem)


@pytest.mark.parametrize(
    ("last", "problem"),
    [
        (Usage(1, 10, 21_000), ""),
        (Usage(1, 13, 20_000), "descriptors grew from 10 to 13"),
        (Usage(1, 10, 24_000), "memory grew"),
        (Usage(2, 10, 20_000), "did not live long enough"),
    ],
)
def test_a_warm_process_must_stay_flat(checker, last, problem):
    checker.usage("hub", [Usage(1, 5, 9_000), *[Usage(1, 10, 20_000)] * 2, last])
    assert_found(checker, problem)


def test_a_seed_fixes_the_faults_and_leaves_some_processes_to_measure():
    nodes = ["web", "db"]
    rounds = plan(1, 500, nodes)
    assert rounds == plan(1, 500, nodes) != plan(2, 500, nodes)
    assert sum(map(len, rounds)) == 500
    killed = [{fault.machine for fault in each if fault.kind == "kill"} for each in rounds]
    assert set.union(*killed[: ROUNDS // 2]) == {"hub", "relay", *nodes}
    assert set.union(*killed[ROUNDS // 2 :]).isdisjoint(measured(nodes))


@pytest.mark.parametrize(
    ("live", "late", "full", "passes"),
    [
        ("n1 n2", "n1 n2", [], True),
        ("n1", "n1", [(199, 201)], True),
        ("n1", "n1", [], False),
        ("n1 n1 n2", "n1 n1 n2", [], False),
        ("n2 n1", "n2 n1", [], False),
        ("n1 n2", "n1", [], False),
    ],
)
def test_each_event_must_come_once_to_each_client(live, late, full, passes):
    checker = Checker()
    heard = [["started", *each.split(), "done", "exited"] for each in (live, late)]
    checker.events("web", *heard, [100, 200], full)
    assert (not checker.problems) == passes
