"""A quick share of the seeded schedules, and proof that their checks can fail."""

import pytest

from strixcore.engine.link.ledger import Ledger, Ledgers
from strixcore.engine.link.multiplexer import Multiplexer
from tests.support.link_simulation import simulate


def test_under_faults_no_byte_is_lost_and_no_change_runs_twice():
    tally = simulate(range(250))
    for event in ("done", "outcome_unknown", "node_offline", "stream resumed", "hub restart"):
        assert tally[event], f"no schedule led to {event}"


def test_the_simulation_catches_a_node_that_forgets_what_it_ran(monkeypatch):
    def forgetful(self, hub_boot):
        ledger = Ledger()
        ledger.boot = "always the same"
        return ledger

    monkeypatch.setattr(Ledgers, "for_boot", forgetful)
    with pytest.raises(AssertionError, match=r"change \d+: .*, [2-9] runs"):
        simulate(range(50))


def test_the_simulation_catches_a_cut_stream_that_ends_cleanly(monkeypatch):
    cut = Multiplexer.cut

    def cut_as_if_ended(self):
        for state in self.states.values():
            state.ended = True
        cut(self)

    monkeypatch.setattr(Multiplexer, "cut", cut_as_if_ended)
    with pytest.raises(AssertionError, match="as if it were whole"):
        simulate(range(50))
