"""A run in a session, which outlives this client."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from strixcore import codec
from strixcore.client.calls import Calls
from strixcore.client.commands import run_to_end
from strixcore.client.connection import answered_within
from strixcore.client.following import follow_output, repeated, wait_through_restarts
from strixcore.errors import StrixError, Unavailable
from strixcore.formats.shapes import to_json
from strixcore.limits import UNLIMITED
from strixcore.results.sessions import RunResult

from ..attach import attach, colour_variables, window_size
from ..invocation import ERROR, Invocation
from .job import Job, read_stdin

_LINES_MS = 200
# As a shell reports Ctrl-Z, so that `strix run make && deploy` does not go on.
_LEFT_RUNNING = 148


def run_joined(cli: Invocation, job: Job) -> int:
    """The person's terminal is the command's."""
    what = {**job.what, "env": {**colour_variables(), **(job.env or {})}}
    start = {"nodeId": job.node, "name": job.name, "what": what, **window_size()}
    uuid = cli.call("sessions_begin", **start, pagers=True)["uuid"]
    status = attach(cli, uuid, from_start=True)
    if status is None:
        job.say(_lives_on(uuid))
    return _LEFT_RUNNING if status is None else status


def run_raw(job: Job) -> int:
    """The terminal's own bytes go to stdout, and stdin is typed into it."""
    with _begun(job) as (hub, uuid):
        threading.Thread(target=_type_stdin, args=(job, hub, uuid), daemon=True).start()
        for chunk in follow_output(hub.call, uuid):
            if chunk.dropped_before:
                job.say(_too_fast(chunk.dropped_before))
            job.out.write(chunk.data)
        return _status(hub, uuid)


def run_as_lines(job: Job) -> int:
    """Plain text, since several terminals cannot share one screen."""
    with _begun(job) as (hub, uuid), answered_within(None):
        awaited = {"uuid": uuid, "cursor": 0, "timeoutMs": _LINES_MS, "maxChars": UNLIMITED}
        told = None
        while True:
            news = wait_through_restarts(hub.call, awaited)
            awaited.update(cursor=news["nextCursor"], seen=news["event"])
            reason = news["reason"]
            if news["omitted"]:
                job.say(_too_fast(news["omitted"]["bytes"]))
            job.out.write(news["text"].encode())
            if reason in ("exited", "lost", "needs_input"):
                job.out.end_line()
            if reason in ("exited", "lost"):
                return _status(hub, uuid)
            if reason == "needs_input":
                job.say(f"it is waiting for input: `strix sessions attach {uuid[:8]}`")
            elif reason == "unreachable" != told:
                job.say("the node is offline; waiting for it")
            told = reason


def run_for_json(cli: Invocation, jobs: list[Job], several: bool) -> int:
    first = jobs[0]
    where = {"nodeIds": [job.node for job in jobs]} if several else {"nodeId": first.node}
    asked = {**first.what, **where, "name": first.name, "serial": cli.args.serial}
    asked.update(timeoutMs=UNLIMITED, maxChars=UNLIMITED)
    if several:
        asked["cwd"] = cli.args.cwd
    with contextlib.closing(Calls(caller="cli")) as hub, contextlib.ExitStack() as interrupting:

        def on_begun(result: RunResult) -> None:
            interrupting.enter_context(_interruptible(first, hub, result.uuid or ""))

        results = run_to_end(hub.call, asked, on_begun)
    cli.show({"results": to_json(results)})
    statuses = (ERROR if each.exit_code is None else each.exit_code for each in results)
    return next(filter(None, statuses), 0)


@contextlib.contextmanager
def _begun(job: Job) -> Iterator[tuple[Calls, str]]:
    with contextlib.closing(Calls(caller="cli")) as hub:
        start = {"nodeId": job.node, "name": job.name, "what": job.what}
        uuid = hub.call("sessions_begin", start)["uuid"]
        try:
            with _interruptible(job, hub, uuid):
                yield hub, uuid
        except (KeyboardInterrupt, BrokenPipeError):
            job.say(_lives_on(uuid))
            raise


def _too_fast(count: int) -> str:
    return f"{count} bytes came faster than they could be shown"


def _lives_on(uuid: str) -> str:
    return f"it lives on: `strix sessions attach {uuid[:8]}`"


def _interruptible(job: Job, hub: Calls, uuid: str) -> contextlib.AbstractContextManager[None]:
    return job.interrupts.passed_on(lambda: hub.call("sessions_kill", uuid=uuid, signal="INT"))


def _type_stdin(job: Job, hub: Calls, uuid: str) -> None:
    last = b""
    with contextlib.suppress(StrixError), answered_within(None):
        while data := read_stdin():
            _type(hub, uuid, last := data)
        # With no input at all, someone else may mean to type. After half a line, EOF takes two.
        # Ctrl-C ends whatever feeds us too, so that EOF may have cut the input.
        if last and not job.interrupts.have_come():
            _type(hub, uuid, b"\x04" if last.endswith(b"\n") else b"\x04\x04")


def _type(hub: Calls, uuid: str, data: bytes) -> None:
    while True:
        try:
            hub.call("sessions_send_input", uuid=uuid, dataBase64=codec.encode(data))
            return
        except Unavailable as error:
            if error.code != "input_full":
                raise
            hub.call("sessions_wait", uuid=uuid, idleMs=1000, timeoutMs=_LINES_MS, maxChars=0)


def _status(hub: Calls, uuid: str) -> int:
    asked = {"uuid": uuid, "timeoutMs": UNLIMITED, "maxChars": 0}
    status: int | None = repeated(hub.call, "sessions_finish", lambda: asked)["exitCode"]
    if status is None:
        raise Unavailable(
            "session_lost",
            f"its machine or keeper went down; `strix sessions read {uuid[:8]}` has its output",
        )
    return status
