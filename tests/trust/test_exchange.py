"""The pairing exchange, with its two ends joined by hand."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strixcore.errors import Forbidden
from strixcore.trust.codes import PairCode
from strixcore.trust.pairing import HubSide, NodeSide, Offer
from tests.support.relay import refused

CODE, WRONG = PairCode.parse("AAAA-BBBB-CCCC"), PairCode.parse("AAAA-BBBB-CCCD")


def attempt(offer, code=CODE, now=0, hub_id="hub", node_id="node"):
    hub, node = HubSide(offer, "node"), NodeSide(code, hub_id, node_id)
    node.check(hub.judge(node.answer(hub.opening), now))


def test_a_code_works_once():
    attempt(offer := Offer(CODE, "hub", 0), now=59.9)
    with refused("pair_code_used"):
        attempt(offer)


def test_a_code_lasts_a_minute():
    with refused("pair_code_expired"):
        attempt(Offer(CODE, "hub", 0), now=60)


def test_attempts_that_begin_together_still_get_three_guesses_in_all():
    offer = Offer(CODE, "hub", 0)
    sides = [HubSide(offer, "node") for _ in range(4)]
    for hub, code in zip(sides, [WRONG, WRONG, WRONG, CODE], strict=True):
        with refused("wrong_pair_code" if code is WRONG else "too_many_tries"):
            hub.judge(NodeSide(code, "hub", "node").answer(hub.opening), 0)


@pytest.mark.parametrize("swapped", ["hub_id", "node_id"])
def test_someone_in_between_with_a_key_of_their_own_is_found_out(swapped):
    with refused("wrong_pair_code"):
        attempt(Offer(CODE, "hub", 0), **{swapped: "relay"})


def test_a_false_hub_cannot_hand_the_node_its_own_words_back():
    node = NodeSide(CODE, "hub", "node")
    with refused("wrong_hub"):
        node.check(b"")
    answer = node.answer(HubSide(Offer(WRONG, "hub", 0), "node").opening)
    with refused("wrong_hub"):
        node.check(answer[-32:])


def test_a_recorded_answer_is_no_good_again():
    offer = Offer(CODE, "hub", 0)
    recorded = NodeSide(CODE, "hub", "node").answer(HubSide(offer, "node").opening)
    with refused("wrong_pair_code"):
        HubSide(offer, "node").judge(recorded, 0)


@settings(max_examples=40)
@given(st.integers(0, 2), st.data())
def test_any_message_that_is_cut_altered_or_out_of_turn_ends_in_a_refusal(spoilt, data):
    hub, node = HubSide(Offer(CODE, "hub", 0), "node"), NodeSide(CODE, "hub", "node")
    sent = []

    def carry(message):
        sent.append(message)
        if len(sent) - 1 != spoilt:
            return message
        at = data.draw(st.integers(0, len(message) - 1))
        flipped = message[:at] + bytes([message[at] ^ 1]) + message[at + 1 :]
        others = [message[:at], message + b"\0", flipped, message[:1] + bytes(32), *sent[:-1]]
        return data.draw(st.sampled_from(others) | st.binary(max_size=70))

    with pytest.raises(Forbidden):
        node.check(carry(hub.judge(carry(node.answer(carry(hub.opening))), 0)))
