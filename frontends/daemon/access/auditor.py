"""What the audit log says of a call: every change and every refusal, and never a secret."""

from __future__ import annotations

import dataclasses
import time
from typing import Any

from strixcore import clock, tasks
from strixcore.dispatch.caller import Caller
from strixcore.dispatch.definition import Operation
from strixcore.errors import Forbidden, StrixError
from strixcore.limits import AUDIT_REFUSALS_A_MINUTE, AUDIT_TEXT_CHARS
from strixcore.results.access import AuditEntry
from strixcore.scheduler import Timer
from strixcore.shapes import JsonObject, members

from .trail import Trail

_SLOW_CALL_SECONDS = 1
_MOST_ITEMS = 100
_ID_CHARS = 80


@dataclasses.dataclass
class _Refusals:
    """One caller's, in the current minute."""

    since: float
    recorded: int = 0
    skipped: int = 0


class Auditor:
    def __init__(self, trail: Trail) -> None:
        self._trail = trail
        self._running: dict[Operation[Any], Timer] = {}
        self._refusals: dict[str, _Refusals] = {}

    def observe(self, caller: Caller, operation: Operation[Any], outcome: object) -> None:
        """The dispatcher's observer."""
        if not (operation.spec.changes or isinstance(outcome, Forbidden)):
            return
        if timer := self._running.pop(operation, None):
            timer.cancel()
        if outcome is None and not operation.spec.streams:
            # A long call shows while it runs, and also if the hub never sees its end.
            self._running[operation] = tasks.call_later(
                _SLOW_CALL_SECONDS, lambda: self._record_call(caller, operation, None)
            )
        else:
            self._record_call(caller, operation, outcome)

    def turned_away(self, caller: Caller, error: Forbidden) -> None:
        """Record a request that was refused before it named an operation."""
        self._record(caller, "request", {}, error)

    def _record_call(self, caller: Caller, operation: Operation[Any], outcome: object) -> None:
        # A run on one target names its session only in that target's result.
        targets = getattr(outcome, "results", ())
        sources = (outcome, operation, *(targets if len(targets) == 1 else ()))
        node_id, uuid = (
            next((found[:_ID_CHARS] for each in sources if (found := getattr(each, key, ""))), None)
            for key in ("node_id", "uuid")
        )
        arguments = _arguments(operation)
        for shown_apart in ("nodeId", "uuid"):
            arguments.pop(shown_apart, None)
        self._record(caller, operation.spec.name, arguments, outcome, node_id, uuid)

    def _record(
        self,
        caller: Caller,
        name: str,
        arguments: JsonObject,
        outcome: object,
        node_id: str | None = None,
        uuid: str | None = None,
    ) -> None:
        skipped = self._count_refusal(caller) if isinstance(outcome, Forbidden) else 0
        if skipped is None:
            return
        self._trail.append(
            AuditEntry(
                number=self._trail.last + 1,
                time=clock.iso(time.time()),
                caller=caller.name,
                door=caller.door.value,
                operation=name,
                node_id=node_id,
                uuid=uuid,
                arguments=arguments,
                outcome=_verdict(outcome),
                # An error's message may quote what was sent.
                error=outcome.code[:_ID_CHARS] if isinstance(outcome, StrixError) else None,
                skipped=skipped,
            )
        )

    def _count_refusal(self, caller: Caller) -> int | None:
        """How many were skipped before this one, or None to skip it too.

        Someone with no rights must not be able to push the real entries out in a moment.
        """
        now = tasks.now()
        refusals = self._refusals.setdefault(caller.name, _Refusals(now))
        if now - refusals.since >= 60:
            refusals.since, refusals.recorded = now, 0
        if refusals.recorded >= AUDIT_REFUSALS_A_MINUTE:
            refusals.skipped += 1
            return None
        refusals.recorded += 1
        skipped, refusals.skipped = refusals.skipped, 0
        return skipped


def _verdict(outcome: object) -> str:
    if isinstance(outcome, StrixError):
        return "refused" if isinstance(outcome, Forbidden) else "failed"
    return "started" if outcome is None else "ok"


def _arguments(given: Any) -> JsonObject:
    """The fields of an operation, or of an object among its arguments, that are not defaults."""
    return {
        key: {"length": len(value)} if member.field.metadata.get("private") else _bounded(value)
        for key, member in members(type(given)).items()
        if (value := getattr(given, member.name)) != member.field.default
    }


def _bounded(value: Any, chars: int = AUDIT_TEXT_CHARS) -> Any:
    if dataclasses.is_dataclass(value):
        return _arguments(value)
    if isinstance(value, dict):
        # A free-form object is an environment, where people keep their keys.
        return {"length": len(value)}
    if isinstance(value, list):
        kept = value[:_MOST_ITEMS]
        more = [f"[{len(value) - len(kept)} more]"] if len(kept) < len(value) else []
        return [_bounded(item, chars // len(kept)) for item in kept] + more
    if isinstance(value, str) and len(value) > chars:
        return f"{value[:chars]}[{len(value) - chars} more characters]"
    return value
