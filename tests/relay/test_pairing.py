"""Pair codes, through a real relay."""

import dataclasses

from strix_frontends.daemon.relaying import pairing
from strixcore.engine import tasks
from tests.support.relay import on_loop, refused


def mistyped(code):
    return dataclasses.replace(code, secret=code.secret[:-1] + "01"[code.secret[-1] == "0"])


async def waiting(hub):
    offer = await pairing.offer(hub)
    return offer.code, tasks.Task(offer.paired(), watched=True)


@on_loop
async def test_a_code_pairs_once_and_each_side_learns_the_others_id(relay, tmp_path):
    hub, node, late = await relay.devices(tmp_path, 3)
    code, outcome = await waiting(hub)
    at_node, at_hub = await pairing.redeem(node, code), await outcome
    assert (at_node.peer_id, at_hub.peer_id) == (hub.identity.id, node.identity.id)
    at_hub.channel.send({"name": "web"})
    assert await at_node.channel.receive() == {"name": "web"}
    at_node.channel.send({"stored": True})
    at_node.channel.stream.close()
    assert await at_hub.channel.receive() == {"stored": True}
    with refused("unknown_pair_code"):
        await pairing.redeem(late, code)


@on_loop
async def test_two_slips_are_forgiven(relay, tmp_path):
    hub, node = await relay.devices(tmp_path, 2)
    code, outcome = await waiting(hub)
    for _ in range(2):
        with refused("wrong_pair_code"):
            await pairing.redeem(node, mistyped(code))
    await pairing.redeem(node, code)
    assert (await outcome).peer_id == node.identity.id


@on_loop
async def test_a_third_wrong_try_ends_the_offer(relay, tmp_path):
    hub, node = await relay.devices(tmp_path, 2)
    code, outcome = await waiting(hub)
    for _ in range(3):
        with refused("wrong_pair_code"):
            await pairing.redeem(node, mistyped(code))
    with refused("too_many_tries"):
        await outcome
    with refused("unknown_pair_code"):
        await pairing.redeem(node, code)


@on_loop
async def test_an_offer_expires(relay, tmp_path, monkeypatch):
    hub, node = await relay.devices(tmp_path, 2)
    monkeypatch.setattr("strixcore.trust.pairing.PAIR_CODE_SECONDS", 0.01)
    code, outcome = await waiting(hub)
    with refused("pair_code_expired"):
        await outcome
    with refused("unknown_pair_code"):
        await pairing.redeem(node, code)


@on_loop
async def test_of_two_nodes_that_race_for_a_code_one_gets_it(relay, tmp_path):
    hub, *nodes = await relay.devices(tmp_path, 3)
    code, outcome = await waiting(hub)
    tries = [tasks.Task(pairing.redeem(node, code), watched=True) for node in nodes]
    winner = [node.identity.id for node in nodes].index((await outcome).peer_id)
    assert (await tries.pop(winner)).peer_id == hub.identity.id
    with refused("pair_code_used", "pairing_cut", "unknown_pair_code", "peer_offline"):
        await tries[0]


@on_loop
async def test_pairing_across_accounts_needs_team(relay, tmp_path):
    (hub,), (node,) = await relay.devices(tmp_path, 1), await relay.devices(tmp_path, 1)
    code, outcome = await waiting(hub)
    with refused("team_required"):
        await pairing.redeem(node, code)
    relay.accounts("set-plan", hub.settings().email, "team")
    await pairing.redeem(node, code)
    assert (await outcome).peer_id == node.identity.id


@on_loop
async def test_a_locator_in_use_is_not_taken_over(relay, tmp_path, monkeypatch):
    hub, rival, node = await relay.devices(tmp_path, 3)
    code, outcome = await waiting(hub)
    draws = iter([code, pairing.PairCode.parse("ZZZZ-0000-0000")])
    monkeypatch.setattr(pairing.PairCode, "generate", lambda: next(draws))
    assert (await pairing.offer(rival)).code.locator == "ZZZZ"
    assert (await pairing.redeem(node, code)).peer_id == hub.identity.id
    await outcome
