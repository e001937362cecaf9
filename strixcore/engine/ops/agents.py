"""Starting a coding agent, asking it, waiting for it and answering it, wherever it runs.

Each call is a short change, and then reads that may be repeated. The change has a key, so that
the agent's machine makes it once, however often a hub or a client has to send it.
"""

from __future__ import annotations

import dataclasses
import os
from typing import TypeVar

from strixcore.errors import BadRequest, StrixError, outcome_unknown
from strixcore.limits import LIVE_SESSIONS, TEXT_CHARS
from strixcore.results.agents import AgentName, Decision, Turn

from .. import tasks
from ..agents.adapter import Reply
from ..agents.delivery import checked_text
from ..agents.reading import Awaited, await_turn, parse_places, place
from ..agents.table import Agents
from ..dispatch import Access, Call, OnHub, OnMachine, OnSession, Origin, arg, operation
from ..dispatch.definition import Operation
from ..dispatch.locating import SessionFinder
from ..dispatch.nodes import Node, NodeOffline
from ..dispatch.retry import GLANCE_SECONDS, retry_while_offline
from ..sessions.session import Session
from ..sessions.starting import Wanted
from ..sessions.status import Dismissed
from ..worktrees.sending import note_start, send_repo
from ..worktrees.starting import Where, workplace, worktree_of
from .sessions import Get

R = TypeVar("R")

_SINCE = "0.2.0"
_TIMEOUT_MS = 600_000
_NEWS = ("blocked", "done", "interrupted", "error", "exited")
# A link that has dropped under a change is back by then, as a rule. A longer call waits longer.
_RESEND_SECONDS = 20.0
_RESENT = "A hub died under an earlier try with this key, which may have been carried out."


@operation("agents_launch", access=Access.WRITE, tool=False, since=_SINCE)
class Launch(OnMachine[Turn]):
    """Start an agent, and hold its first prompt."""

    agent: str = arg("")
    where: Where = arg("")
    prompt: str | None = arg("", default=None, private=True)
    name: str | None = arg("", default=None)
    args: list[str] | None = arg("", default=None, private=True)
    env: dict[str, str] | None = arg("", default=None, private=True)

    async def run(self, call: Call) -> Turn:
        return await tasks.shield(self._launch(call, call.service(Agents)))

    async def _launch(self, call: Call, agents: Agents) -> Turn:
        note, key = None, self.where.key
        async with agents.starting(key) as session:
            if session is None:
                async with workplace(call, self.where, self.agent, self.name) as space:
                    wanted = Wanted(cwd=space.cwd, name=self.name, env=self.env)
                    session, note = await agents.start(
                        call.caller, wanted, self.agent, self.args or [], key
                    )
                    space.session = session
        if self.prompt:
            await agents.ask(session, call.caller, key, self.prompt, first=True)
        return Turn(uuid=session.uuid, agent=self.agent, state="working", hint=note)

    def received(self, result: Turn, origin: Origin) -> Turn:
        origin.owns(result.uuid, self.name)
        return origin.vouch(result)


@operation("agents_send", access=Access.WRITE, tool=False, since=_SINCE)
class Send(OnSession[Turn]):
    """Give an agent a prompt, an interruption or both."""

    key: str = arg("")
    prompt: str | None = arg("", default=None, private=True)
    interrupt: bool = arg("", default=False)

    async def run(self, call: Call, session: Session) -> Turn:
        agents, caller = call.service(Agents), call.caller
        await tasks.shield(
            agents.ask(session, caller, self.key, self.prompt, interrupt=self.interrupt)
        )
        return Turn(uuid=session.uuid, state="working")


@operation("agents_reply", access=Access.WRITE, tool=False, since=_SINCE)
class SendReply(OnSession[Turn]):
    """Answer the request that an agent shows."""

    key: str = arg("")
    request_id: str = arg("")
    decision: Decision | None = arg("", default=None)
    choice: str | None = arg("", default=None)
    text: str | None = arg("", default=None, private=True)

    async def run(self, call: Call, session: Session) -> Turn:
        return await tasks.shield(self._reply(call.service(Agents), session))

    async def _reply(self, agents: Agents, session: Session) -> Turn:
        reply = Reply(self.decision, text=self.text and checked_text(self.text))
        async with agents.typing_into(session) as delivery:
            await delivery.answer(self.key, self.request_id, reply, self.choice)
        return Turn(uuid=session.uuid, state="working")


@operation("agents_await", access=Access.READ, tool=False, since=_SINCE)
class Await(OnSession[Turn]):
    """One agent's share of a wait."""

    awaited: Awaited = arg("")
    dismiss: bool = arg("The caller began this turn, so its result needs nobody.", default=False)

    async def run(self, call: Call, session: Session) -> Turn:
        turn = await await_turn(call.service(Agents).find(session), self.awaited)
        if self.dismiss and not call.caller.grant.read_only and turn.state in _NEWS[1:]:
            session.observer.observe(Dismissed(only_result=True))
        if worktree := worktree_of(call, session.uuid):
            return dataclasses.replace(turn, worktree=worktree.path, branch=worktree.branch)
        return turn


@operation("agents_get", access=Access.READ, tool=False)
class GetTurn(OnHub[Turn]):
    """An agent's turn as it stands: its request if it is blocked, or its last answer at rest."""

    uuid: str = arg("Session uuid, uuid prefix or name.")
    node_id: str | None = arg("Only look on this node.", default=None)
    max_chars: int = arg("", default=TEXT_CHARS, low=0)

    async def run(self, call: Call) -> Turn:
        node, uuid = await _locate(call, SessionFinder(call), self.uuid, self.node_id)
        return await _await(call, node, uuid, Awaited(max_chars=self.max_chars), tasks.now())


@operation("agents_start", access=Access.WRITE, omit_nulls=True)
class Start(OnHub[Turn]):
    """Start a coding agent in a session. With a prompt, go on as agents_ask."""

    agent: AgentName = arg("")
    cwd: str | None = arg("Required, unless repo is given.", default=None)
    prompt: str | None = arg("", default=None, private=True)
    name: str | None = arg("", default=None)
    node_id: str | None = arg("Node id or name.", default=None)
    args: list[str] | None = arg("", default=None, private=True)
    env: dict[str, str] | None = arg("", default=None, private=True)
    worktree: str | None = arg("Branch for a new git worktree.", default=None)
    base: str | None = arg("Its start. Default: HEAD.", default=None)
    repo: str | None = arg("Repository on the hub to send to the node.", default=None)
    timeout_ms: int | None = arg("", default=None, low=0)
    node: str | None = arg("", default=None, tool=False)
    until_delivered: bool = arg("Do not wait for the turn's end.", default=False, tool=False)
    max_chars: int = arg("", default=TEXT_CHARS, low=0, tool=False)
    key: str | None = arg("Makes the call safe to repeat.", default=None, tool=False)
    resent: bool = arg(_RESENT, default=False, tool=False)

    async def run(self, call: Call) -> Turn:
        deadline, key = _deadline(call, self.timeout_ms), self.key or _new_key()
        prompt = self.prompt and checked_text(self.prompt)
        node = call.machine(self.node_id or self.node)
        where = Where(key=key, cwd=self.cwd, worktree=self.worktree, base=self.base, repo=self.repo)
        launch = Launch(
            node_id=node.node_id if node else None,
            agent=self.agent,
            where=await send_repo(call, node, where, self.agent, self.name),
            prompt=prompt,
            name=self.name,
            args=self.args,
            env=self.env,
        )
        node, begun = await _change(call, launch, deadline, resent=self.resent)
        await note_start(call, where, begun.uuid)
        # Making a worktree may have used up the time, and the node is not late for that.
        deadline = max(deadline, tasks.now())
        awaited = Awaited(key=key, until_delivered=self.until_delivered, max_chars=self.max_chars)
        if not self.prompt:
            awaited = Awaited(after=0, until_idle=True, max_chars=self.max_chars)
        turn = await _await(
            call, node, begun.uuid, awaited, deadline, dismiss=not self.until_delivered
        )
        hint = "; ".join(filter(None, [begun.hint, turn.hint])) or None
        return dataclasses.replace(turn, agent=self.agent, hint=hint)


@operation("agents_ask", access=Access.WRITE, omit_nulls=True)
class Ask(OnHub[Turn]):
    """Give an agent a prompt, once, and wait for its exact answer.

    state is done, blocked (see request), working (time ran out: agents_wait), interrupted, error,
    exited, idle or unreachable.
    """

    uuid: str = arg("Or its name.")
    prompt: str | None = arg("", default=None, private=True)
    interrupt: bool = arg("Stop its turn first.", default=False)
    timeout_ms: int | None = arg("", default=None, low=0)
    max_chars: int = arg("", default=TEXT_CHARS, low=0)
    node_id: str | None = arg("Only look on this node.", default=None, tool=False)
    key: str | None = arg("Makes the call safe to repeat.", default=None, tool=False)
    resent: bool = arg(_RESENT, default=False, tool=False)

    async def run(self, call: Call) -> Turn:
        if not (self.prompt or self.interrupt):
            raise BadRequest("bad_argument", "give a prompt, or interrupt; agents_wait only waits")
        deadline, key = _deadline(call, self.timeout_ms), self.key or _new_key()
        send = Send(
            uuid=self.uuid,
            node_id=self.node_id,
            key=key,
            prompt=self.prompt and checked_text(self.prompt),
            interrupt=self.interrupt,
        )
        node, sent = await _change(call, send, deadline, resent=self.resent)
        awaited = Awaited(key=self.prompt and key, until_idle=True, max_chars=self.max_chars)
        return await _await(call, node, sent.uuid, awaited, deadline, dismiss=True)


@operation("agents_answer", access=Access.WRITE, omit_nulls=True)
class Answer(OnHub[Turn]):
    """Answer a blocked agent's request with one of decision, choice and text, and wait on."""

    uuid: str = arg("")
    request_id: str = arg("")
    decision: Decision | None = arg("For this once.", default=None)
    choice: str | None = arg("One of request.options.", default=None)
    text: str | None = arg("", default=None, private=True)
    timeout_ms: int | None = arg("", default=None, low=0)
    max_chars: int = arg("", default=TEXT_CHARS, low=0, tool=False)
    node_id: str | None = arg("Only look on this node.", default=None, tool=False)
    key: str | None = arg("Makes the call safe to repeat.", default=None, tool=False)
    resent: bool = arg(_RESENT, default=False, tool=False)

    @classmethod
    def parse(cls, arguments: object) -> Answer:
        """Ids and choices look like numbers, and models send them so."""
        if isinstance(arguments, dict):
            numbers = (key for key in ("requestId", "choice") if type(arguments.get(key)) is int)
            arguments = {**arguments, **{key: str(arguments[key]) for key in numbers}}
        return super().parse(arguments)

    async def run(self, call: Call) -> Turn:
        if sum(map(bool, (self.decision, self.choice, self.text))) != 1:
            raise BadRequest("bad_argument", "give one of decision, choice and text")
        deadline = _deadline(call, self.timeout_ms)
        reply = SendReply(
            uuid=self.uuid,
            node_id=self.node_id,
            key=self.key or _new_key(),
            request_id=self.request_id,
            decision=self.decision,
            choice=self.choice,
            text=self.text,
        )
        node, sent = await _change(call, reply, deadline, resent=self.resent)
        after = int(self.request_id) if self.request_id.isdecimal() else None
        awaited = Awaited(after=after, until_idle=True, max_chars=self.max_chars)
        return await _await(call, node, sent.uuid, awaited, deadline, dismiss=True)


@dataclasses.dataclass
class _Target:
    node: Node | None
    uuid: str
    after: int | None
    skip: int


@operation("agents_wait", access=Access.READ, omit_nulls=True)
class Wait(OnHub[Turn]):
    """Wait for the first of these agents that ends a turn or is blocked."""

    uuid: str | None = arg("", default=None)
    uuids: list[str] | None = arg("", default=None)
    after: str | None = arg("Earlier results' next, joined by commas.", default=None)
    timeout_ms: int | None = arg("", default=None, low=0)
    max_chars: int = arg("", default=TEXT_CHARS, low=0)
    node_id: str | None = arg("Only look on this node.", default=None, tool=False)

    async def run(self, call: Call) -> Turn:
        if bool(self.uuid) == bool(self.uuids) or len(self.uuids or ()) > LIVE_SESSIONS:
            raise BadRequest("bad_argument", f"give either uuid, or up to {LIVE_SESSIONS} uuids")
        deadline, places = _deadline(call, self.timeout_ms), parse_places(self.after)
        finder, found = SessionFinder(call), {}
        for reference in self.uuids or [self.uuid or ""]:
            node, uuid = await _locate(call, finder, reference, self.node_id)
            found[uuid] = _Target(node, uuid, *places.get(uuid[:8], (None, 0)))
        targets = [each for each in found.values() if each.skip] or list(found.values())
        if len(targets) > 1:
            await tasks.gather(_settle_place(call, target) for target in targets)
        turn = await self._first(call, targets, deadline)
        for each in found.values():
            if each.after is not None:
                places[each.uuid[:8]] = each.after, 0
        # A node speaks only for its own agent.
        if own := parse_places(turn.next).get(turn.uuid[:8]):
            places[turn.uuid[:8]] = own
        joined = ",".join(place(uuid, number) for uuid, (number, _) in places.items())
        return dataclasses.replace(turn, next=joined or None)

    async def _first(self, call: Call, targets: list[_Target], deadline: float) -> Turn:
        """The first news. With none, the agent that is most worth waiting for."""

        def wait(target: _Target) -> tasks.Task[Turn]:
            awaited = Awaited(after=target.after, skip=target.skip, max_chars=self.max_chars)
            work = _await(call, target.node, target.uuid, awaited, deadline)
            return tasks.Task(work, watched=True)

        waits, quiet = {wait(target): target for target in targets}, []
        try:
            while waits:
                await tasks.wait(*(each.done for each in waits))
                for each in [each for each in waits if each.done.fired]:
                    turn, target = each.result(), waits.pop(each)
                    if _is_news(turn, target):
                        return turn
                    quiet.append(turn)
        finally:
            for each in waits:
                each.cancel()
        order = ["unreachable", "working", "blocked", "idle", "exited"]
        return min(quiet, key=lambda turn: order.index(turn.state) if turn.state in order else 9)


def _number(turn: Turn) -> int | None:
    return parse_places(turn.next).get(turn.uuid[:8], (None, 0))[0]


def _is_news(turn: Turn, target: _Target) -> bool:
    if target.after is None:
        return turn.state in _NEWS
    return (_number(turn) or 0) > target.after


async def _settle_place(call: Call, target: _Target) -> None:
    """Find where an agent's wait starts, so that `next` has it even if another wins."""
    if target.after is not None:
        return
    try:
        with tasks.timeout(GLANCE_SECONDS):
            turn = await _await(call, target.node, target.uuid, Awaited(), tasks.now())
    except TimeoutError:
        return
    if (number := _number(turn)) is not None:
        target.after = max(0, number - (turn.state in _NEWS))


def _new_key() -> str:
    return os.urandom(12).hex()


def _deadline(call: Call, timeout_ms: int | None) -> float:
    deadline = call.deadline(_TIMEOUT_MS if timeout_ms is None else timeout_ms)
    assert deadline is not None
    return deadline


async def _locate(
    call: Call, finder: SessionFinder, reference: str, node_reference: str | None
) -> tuple[Node | None, str]:
    node, uuid = await finder.find(reference, node_reference)
    call.caller.check_machine(node.node_id if node else None)
    if node and not call.caller.front_end.live_view:
        node.ask_for()
    if node and uuid not in call.directory.bindings:
        uuid = (await call.invoke(Get(uuid=uuid, node_id=node.node_id))).uuid
    return node, uuid


async def _change(
    call: Call, change: Operation[R], deadline: float, *, resent: bool
) -> tuple[Node | None, R]:
    """Carry it out. If nobody knows whether it was, its key makes it safe to send again."""
    deadline = min(call.latest, max(deadline, tasks.now() + _RESEND_SECONDS))
    # To say that the node is offline would be to say that nothing was done.
    doubt: StrixError | None = outcome_unknown("the hub restarted") if resent else None
    while True:
        node = None
        try:
            node, change = await call.route(change)
            return node, await call.carry_out(node, change)
        except StrixError as error:
            if error.code == "outcome_unknown":
                doubt = error
            elif not (doubt and isinstance(error, NodeOffline)):
                raise
        if tasks.now() >= deadline:
            raise doubt
        if node is None:
            await tasks.sleep(GLANCE_SECONDS)
        elif not node.online:
            await tasks.wait(node.changed, deadline=deadline)


async def _await(
    call: Call,
    node: Node | None,
    uuid: str,
    awaited: Awaited,
    deadline: float,
    *,
    dismiss: bool = False,
) -> Turn:
    node_id = node.node_id if node else None

    def share(timeout_ms: int) -> Await:
        timed = dataclasses.replace(awaited, timeout_ms=timeout_ms)
        return Await(uuid=uuid, node_id=node_id, awaited=timed, dismiss=dismiss)

    turn = await retry_while_offline(call, node, share, deadline, awaited.max_chars)
    if not isinstance(turn, Turn):
        after = None if awaited.after is None else place(uuid, awaited.after)
        hint = f"{turn.message}; the agent goes on, so call agents_wait and do not ask again"
        turn = Turn(uuid=uuid, state="unreachable", next=after, hint=hint)
    return dataclasses.replace(turn, uuid=uuid, node=node.name if node else None, node_id=node_id)
