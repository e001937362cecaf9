"""Running a command to its end, through restarts of the hub."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable
from typing import Any

from ..errors import StrixError, Unavailable
from ..formats.shapes import from_json
from ..results.sessions import RunResult, RunResults
from .connection import answered_within
from .following import Call, repeated

# A start cannot be asked for twice, so it is answered soon. The wait that follows can be.
_START_MS = 250


class Unfinished(Unavailable):
    """The command asked a question, outlasted its timeout or was lost. See `result`."""

    def __init__(self, result: RunResult) -> None:
        codes = {"needs_input": "needs_input", "running": "timeout"}
        code = codes.get(result.state or "", "unfinished")
        causes = {"needs_input": "is waiting for input", "timeout": "outlasted its timeout"}
        cause = causes.get(code, f"did not finish: {result.error or result.hint}")
        super().__init__(code, f"the command in session {result.uuid} {cause}")
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.result,)


class CommandFailed(StrixError):
    """With `check=True`, the command's status was not 0. See `result`."""

    kind = "CommandFailed"

    def __init__(self, result: RunResult) -> None:
        ending = result.text[-500:].strip()
        super().__init__("command_failed", f"exit code {result.exit_code}: {ending}".rstrip(": "))
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.result,)


def run_to_end(
    call: Call, asked: dict[str, Any], on_begun: Callable[[RunResult], None] | None = None
) -> list[RunResult]:
    """`sessions_run` with these arguments, which include `timeoutMs` and `maxChars`."""
    with answered_within(asked["timeoutMs"]):
        return _run_to_end(call, asked, on_begun)


def _run_to_end(
    call: Call, asked: dict[str, Any], on_begun: Callable[[RunResult], None] | None
) -> list[RunResult]:
    began = time.monotonic()
    # A serial run starts each command after the one before, so the hub sees it through.
    first_ms = asked["timeoutMs"] if asked.get("serial") else min(asked["timeoutMs"], _START_MS)
    results = from_json(RunResults, call("sessions_run", {**asked, "timeoutMs": first_ms})).results

    for each in results:
        if on_begun and each.goes_on:
            on_begun(each)

    def elapsed_ms() -> int:
        return round((time.monotonic() - began) * 1000)

    def finish(result: RunResult) -> RunResult:
        def rest() -> dict[str, Any]:
            return {
                "uuid": result.uuid,
                "since": result.since,
                "timeoutMs": max(0, asked["timeoutMs"] - elapsed_ms()),
                "maxChars": asked["maxChars"] // len(results),
            }

        ended = from_json(RunResult, repeated(call, "sessions_finish", rest))
        return dataclasses.replace(ended, duration_ms=elapsed_ms())

    return [finish(each) if each.goes_on else each for each in results]


def checked(result: RunResult, check: bool) -> RunResult:
    if not result.finished:
        raise Unfinished(result)
    if check and result.exit_code:
        raise CommandFailed(result)
    return result
