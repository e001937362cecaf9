"""Running a command on one machine or many, in one call.

Starting it is a change, which a link runs once. Waiting for it is a read, which may be repeated.
A quick command is over before the start is answered, so it takes one round trip.
"""

from __future__ import annotations

import dataclasses

from strixcore.errors import BadRequest, StrixError
from strixcore.limits import LIVE_SESSIONS, TERMINAL_COLS, TERMINAL_ROWS, TEXT_CHARS
from strixcore.results.sessions import RunResult, RunResults

from .. import tasks
from ..dispatch import Access, Call, OnHub, OnMachine, OnSession, Origin, arg, operation
from ..dispatch.locating import SessionFinder
from ..dispatch.nodes import LOCAL, Node, find_node
from ..dispatch.retry import retry_while_offline
from ..sessions.running import collect, enter_command
from ..sessions.session import Session
from ..sessions.starting import COLS, ROWS, Wanted, start_command
from .nodes import expand_nodes
from .sessions import Get

_QUICK_MS = 250
_LIVES_ON = {
    "needs_input": "it is waiting for input: answer with sessions_send_input, or sessions_kill it",
    "running": "it goes on: call sessions_wait with cursor: nextCursor, or run "
    "`strix sessions wait {}`, which has no time limit",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Command:
    command: str
    cwd: str | None = None
    env: dict[str, str] | None = None
    wait_ms: int = arg("", default=0, low=0)
    max_chars: int = arg("", default=0, low=0)


@operation("sessions_begin", access=Access.WRITE, tool=False)
class Begin(OnMachine[RunResult]):
    """Start a command in a terminal of its own."""

    what: Command = arg("")
    name: str | None = arg("", default=None)
    cols: int = arg("", default=COLS, low=1, high=TERMINAL_COLS)
    rows: int = arg("", default=ROWS, low=1, high=TERMINAL_ROWS)
    pagers: bool = arg("A person is watching, so leave pagers on.", default=False)

    async def run(self, call: Call) -> RunResult:
        what = self.what
        wanted = Wanted(
            cwd=what.cwd or "~", name=self.name, env=what.env, cols=self.cols, rows=self.rows
        )
        session = await start_command(
            call.sessions, call.caller, wanted, what.command, pagers=self.pagers
        )
        return await collect(session, None, what.wait_ms, what.max_chars)

    def received(self, result: RunResult, origin: Origin) -> RunResult:
        origin.owns(result.uuid or "", self.name)
        return origin.vouch(result)


@operation("sessions_begin_in", access=Access.WRITE, tool=False)
class BeginIn(OnSession[RunResult]):
    """Start a command in a shell that is at its prompt."""

    what: Command = arg("")

    async def run(self, call: Call, session: Session) -> RunResult:
        what = self.what
        since = await enter_command(session, call.caller, what.command, what.cwd, what.env)
        return await collect(session, since, what.wait_ms, what.max_chars)


@operation("sessions_collect", access=Access.READ, tool=False)
class Collect(OnSession[RunResult]):
    """Wait for a command that has begun."""

    since: int | None = arg("", default=None, low=0)
    wait_ms: int = arg("", low=0)
    max_chars: int = arg("", low=0)

    async def run(self, call: Call, session: Session) -> RunResult:
        return await collect(session, self.since, self.wait_ms, self.max_chars)


@operation("sessions_run", access=Access.WRITE)
class Run(OnHub[RunResults]):
    """Run a shell command and get its plain text and exit code, here or on nodes.

    If it asks for input or outlasts the timeout, it lives on under the result's uuid.
    """

    command: str = arg("")
    node_id: str | None = arg("Node id or name. Default: this machine.", default=None)
    node_ids: list[str] | None = arg('Several at once; ["*"] is every node.', default=None)
    uuid: str | None = arg("Run in this waiting shell, so cd and variables last.", default=None)
    uuids: list[str] | None = arg("", default=None)
    cwd: str | None = arg("Default: home.", default=None)
    env: dict[str, str] | None = arg("Extra variables.", default=None, private=True)
    name: str | None = arg("For the new session.", default=None)
    serial: bool = arg("In order, stopping at the first failure.", default=False)
    timeout_ms: int = arg("", default=30_000, low=0)
    max_chars: int = arg("", default=TEXT_CHARS, low=0)

    async def run(self, call: Call) -> RunResults:
        targets = self._targets(call)
        deadline = call.deadline(self.timeout_ms)
        assert deadline is not None
        if not (self.node_ids or self.uuids):
            return RunResults(results=[await self._on(call, targets[0], deadline, self.max_chars)])
        # A machine or a shell that is named twice runs the command once.
        finder = SessionFinder(call)
        unique = {await self._identity(call, finder, each): each for each in targets}
        targets = list(unique.values())
        share = self.max_chars // len(targets)
        if not self.serial:
            runs = (self._or_error(call, target, deadline, share) for target in targets)
            return RunResults(results=await tasks.gather(runs))
        results: list[RunResult] = []
        for target in targets:
            if results and results[-1].exit_code != 0:
                skipped = BadRequest("skipped", "an earlier target did not succeed")
                results.append(self._failure(call, target, skipped))
            else:
                results.append(await self._or_error(call, target, deadline, share))
        return RunResults(results=results)

    def _targets(self, call: Call) -> list[str]:
        """Sessions or machines."""
        if not self.command.strip():
            raise BadRequest("bad_argument", "command is empty")
        lists = [each for each in (self.node_ids, self.uuids, self.uuid) if each]
        if len(lists) > 1 or (self.node_id and self.node_ids):
            raise BadRequest("bad_argument", "give one of nodeId, nodeIds, uuid and uuids")
        if [] in (self.node_ids, self.uuids) and not (lists or self.node_id):
            raise BadRequest("no_targets", "the list is empty; leave it out to run here")
        targets = self.uuids or self.node_ids or [self.uuid or self.node_id or ""]
        if self.node_ids:
            targets = expand_nodes(call, targets)
        if len(targets) > LIVE_SESSIONS:
            raise BadRequest("bad_argument", f"a run takes at most {LIVE_SESSIONS} targets")
        return targets

    async def _identity(self, call: Call, finder: SessionFinder, target: str) -> str | None:
        if not self._in_shells:
            return _node_id(call, target)
        try:
            return (await finder.find(target, self.node_id))[1]
        except StrixError:
            return target

    @property
    def _in_shells(self) -> bool:
        return bool(self.uuid or self.uuids)

    async def _or_error(self, call: Call, target: str, deadline: float, most: int) -> RunResult:
        try:
            return await self._on(call, target, deadline, most)
        except StrixError as error:
            return self._failure(call, target, error)

    def _failure(self, call: Call, target: str, error: StrixError) -> RunResult:
        if self._in_shells:
            return RunResult(uuid=target).with_error(error)
        return _named(call, RunResult(node_id=_node_id(call, target)).with_error(error))

    async def _on(self, call: Call, target: str, deadline: float, most: int) -> RunResult:
        began = tasks.now()
        wait_ms = min(_QUICK_MS, max(0, int((deadline - began) * 1000)))
        what = Command(
            command=self.command, cwd=self.cwd, env=self.env, wait_ms=wait_ms, max_chars=most
        )
        node, begin = await call.route(
            BeginIn(uuid=target, node_id=self.node_id, what=what)
            if self._in_shells
            else Begin(node_id=target or None, name=self.name, what=what)
        )
        result = await call.carry_out(node, begin)
        if result.state == "running" and tasks.now() < deadline:
            result = await _collected(call, node, result, deadline, most)
        return _named(call, _with_hint(result, began))


@operation("sessions_finish", access=Access.READ, tool=False)
class Finish(OnHub[RunResult]):
    """Go on with a sessions_run that came back before its command had ended."""

    uuid: str = arg("")
    since: int | None = arg("The run's own.", default=None, low=0)
    timeout_ms: int = arg("", low=0)
    max_chars: int = arg("", low=0)

    async def run(self, call: Call) -> RunResult:
        began, deadline = tasks.now(), call.deadline(self.timeout_ms)
        assert deadline is not None
        node, _ = await call.route(Get(uuid=self.uuid))
        begun = RunResult(uuid=self.uuid, node_id=node.node_id if node else None, since=self.since)
        result = await _collected(call, node, begun, deadline, self.max_chars)
        return _named(call, _with_hint(result, began))


def _node_id(call: Call, reference: str) -> str | None:
    try:
        node = find_node(call.nodes(), reference)
    except StrixError:
        return reference
    return node.node_id if node else None


async def _collected(
    call: Call, node: Node | None, begun: RunResult, deadline: float, most: int
) -> RunResult:
    def waiting(wait_ms: int) -> Collect:
        return Collect(uuid=begun.uuid or "", since=begun.since, wait_ms=wait_ms, max_chars=most)

    outcome = await retry_while_offline(call, node, waiting, deadline, most)
    if isinstance(outcome, RunResult):
        return outcome
    return dataclasses.replace(begun, state=None, event="unreachable").with_error(outcome)


def _named(call: Call, result: RunResult) -> RunResult:
    names = (node.name for node in call.nodes() if node.node_id == result.node_id)
    reaches = call.caller.grant.reaches(result.node_id)
    name = next(names, None) if result.node_id else LOCAL
    return dataclasses.replace(result, node=name if reaches else None)


def _with_hint(result: RunResult, began: float) -> RunResult:
    hint = None if result.finished else _LIVES_ON.get(result.state or "")
    return dataclasses.replace(
        result,
        duration_ms=round((tasks.now() - began) * 1000),
        hint=hint.format((result.uuid or "")[:8]) if hint else result.hint,
    )
