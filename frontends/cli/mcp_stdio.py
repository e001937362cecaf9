"""`strix mcp`: MCP on stdin and stdout, one JSON-RPC message a line."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import json
import os
import select
import stat
import sys
from pathlib import Path
from typing import NamedTuple

from strixcore.client.connection import connect_hub
from strixcore.engine import tasks
from strixcore.engine.caller import Caller
from strixcore.formats import jsontext
from strixcore.home import is_in_node, locate, needs_hub
from strixcore.limits import KIB, MCP_STDIO_CALLS, MCP_WAIT_MS, MESSAGE_BYTES, MIB, UNLIMITED

from ..mcp_http import rpc
from ..mcp_http.tools import MCP
from ..runtime import loop
from .display import write_all
from .hub_proxy import HubProxy
from .invocation import Invocation
from .parser import Parser
from .register.agents import WITHHELD
from .register.entries import SHORTEST_WAIT_SECONDS
from .steering import seconds

_TOO_LONG = {
    "code": rpc.INVALID_REQUEST,
    "message": f"a message holds at most {MESSAGE_BYTES // MIB} MiB; send less at a time",
}
_INPUT_CLOSED = {
    "code": rpc.INVALID_REQUEST,
    "message": "stdin was closed before the answer came; what the call began goes on",
}
# Enough for a quick call that was piped in, and less than clients wait before they kill.
_LAST_ANSWER_SECONDS = 1
_PROGRESS_SECONDS = 5


def define(parser: Parser) -> None:
    parser.add_argument("--home", metavar="DIR", help="the hub's home, in place of $STRIX_HOME")
    parser.add_argument(
        "--max-wait",
        type=_wait_limit,
        default=MCP_WAIT_MS,
        metavar="SECONDS",
        help=f"the longest that a call waits (default {MCP_WAIT_MS // 1000}); "
        "keep it under the client's own timeout",
    )
    parser.add_argument(
        "--print-headers",
        action="store_true",
        help="only print the HTTP endpoint's headers as JSON, for an agent's header helper",
    )
    parser.examples("strix register", "claude mcp add --scope user strix -- strix mcp")
    parser.runs(serve)


def _wait_limit(text: str) -> int:
    if (milliseconds := seconds(text)) < SHORTEST_WAIT_SECONDS * 1000:
        raise argparse.ArgumentTypeError(f"give {SHORTEST_WAIT_SECONDS} seconds or more")
    return min(milliseconds, UNLIMITED)


def serve(cli: Invocation) -> None:
    home = locate(cli.args.home)
    if cli.args.print_headers:
        if is_in_node(home):
            raise needs_hub("MCP over HTTP")
        # With no hub up, the agent would send the token to whoever else holds the port.
        connect_hub(home).close()
        token = Path(home, "mcp.token").read_text().strip()
        print(json.dumps({"Authorization": f"Bearer {token}"}))
        return
    # Gemini CLI passes an empty value for one that is not set, and OpenSSL would then trust nobody.
    for name in WITHHELD:
        if os.environ.get(name) == "":
            del os.environ[name]
    if sys.stdin.isatty():
        cli.say("This is for agents to run, and waits for MCP on stdin. See `strix register`.")
    caller = Caller("mcp", dataclasses.replace(MCP, longest_wait_ms=cli.args.max_wait))
    loop.run(_Bridge(HubProxy(home), caller).serve())


class _Bridge:
    """Stdin and stdout go through threads: they may be files, or shared with another process."""

    def __init__(self, hub: HubProxy, caller: Caller) -> None:
        self._hub, self._caller = hub, caller
        self._calls: dict[tasks.Task[None], str | None] = {}
        """Each message that is being answered, and its id."""
        self._call_ended = tasks.Signal()
        self._client_gone = tasks.Latch()
        self._input_closed = tasks.Latch()
        self._writing = tasks.Lock()
        self._unwritten = 0

    async def serve(self) -> None:
        """Closing stdin is how a client says to exit, so only quick calls are answered then."""
        with tasks.unless(self._client_gone, BrokenPipeError):
            await tasks.race(self._answer_all(), self._outlast_quick_calls())
            unanswered = list(filter(None, self._calls.values()))
            for call in self._calls:
                call.cancel()
            for call_id in unanswered:
                reply = {"jsonrpc": "2.0", "id": json.loads(call_id), "error": _INPUT_CLOSED}
                await self._write(jsontext.dump(reply))

    async def _answer_all(self) -> None:
        lines = _Lines()
        while (line := await lines.next()) != b"":
            if line is None:
                await self._write(jsontext.dump({"jsonrpc": "2.0", "id": None, "error": _TOO_LONG}))
            elif line.strip():
                self._take(line)
            await self._until_fewer_calls_than(MCP_STDIO_CALLS)
        # A file of requests has an end, but nobody has closed it.
        if not stat.S_ISREG(os.fstat(0).st_mode):
            self._input_closed.fire()
        await self._until_fewer_calls_than(1)

    async def _outlast_quick_calls(self) -> None:
        """Return once stdin is closed and answers have stopped coming."""
        # At the limit of calls nothing is read, so the end would not be reached.
        await tasks.race(tasks.offload(_await_hang_up), tasks.wait(self._input_closed))
        while True:
            began = tasks.now()
            ended = await tasks.wait(self._call_ended, deadline=began + _LAST_ANSWER_SECONDS)
            if not (ended or self._unwritten or self._hub.was_starting_since(began)):
                return

    def _take(self, line: bytes) -> None:
        own_id, cancelled_id, progress_token = _ids_in(line)
        for task, running_id in self._calls.items():
            if cancelled_id is not None and running_id == cancelled_id:
                task.cancel()

        def finish() -> None:
            del self._calls[call]
            self._call_ended.fire()

        call = tasks.Task(self._answer(line, progress_token))
        self._calls[call] = own_id
        call.done.listen(finish)

    async def _answer(self, line: bytes, progress_token: str | int | None) -> None:
        progress = None if progress_token is None else tasks.Task(self._report(progress_token))
        try:
            reply = await rpc.respond(self._hub, line, self._caller)
        finally:
            if progress:
                progress.cancel()
        if reply.body:
            await tasks.shield(self._write(reply.body))

    async def _report(self, token: str | int) -> None:
        """Some clients give up on a call that is silent, however long their timeout is."""
        began = tasks.now()
        while True:
            await tasks.sleep(_PROGRESS_SECONDS)
            waited = round(tasks.now() - began)
            params = {"progressToken": token, "progress": waited, "message": f"waited {waited} s"}
            note = {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}
            await tasks.shield(self._write(jsontext.dump(note)))

    async def _write(self, message: bytes) -> None:
        self._unwritten += 1
        try:
            async with self._writing:
                await tasks.offload(lambda: write_all(1, message + b"\n"))
        except OSError:
            self._client_gone.fire()
        finally:
            self._unwritten -= 1

    async def _until_fewer_calls_than(self, count: int) -> None:
        while len(self._calls) >= count:
            await tasks.wait(self._call_ended)


class _Lines:
    def __init__(self) -> None:
        self._buffer = bytearray()

    async def next(self) -> bytes | None:
        """A line, None for one past the limit, or nothing at the end."""
        searched = dropped = 0
        while not (end := self._buffer.find(b"\n", searched) + 1):
            if len(self._buffer) > MESSAGE_BYTES:
                dropped += len(self._buffer)
                self._buffer.clear()
            searched = len(self._buffer)
            if not (data := await tasks.offload(_read_some)):
                end = searched
                break
            self._buffer += data
        line = bytes(self._buffer[:end])
        del self._buffer[:end]
        return None if dropped or len(line.rstrip(b"\r\n")) > MESSAGE_BYTES else line


class _Ids(NamedTuple):
    """Here, unlike on HTTP, ids are unique."""

    own: str | None = None
    cancelled: str | None = None
    progress_token: str | int | None = None


def _ids_in(line: bytes) -> _Ids:
    ids = _Ids()
    with contextlib.suppress(ValueError, TypeError, KeyError):
        message = jsontext.parse(line)
        if message["method"] == "notifications/cancelled":
            return _Ids(cancelled=json.dumps(message["params"]["requestId"]))
        ids = _Ids(json.dumps(message["id"]))
        if type(token := message["params"]["_meta"]["progressToken"]) in (str, int):
            return ids._replace(progress_token=token)
    return ids


def _await_hang_up() -> bool:
    poll = select.poll()
    # Node gives its children sockets, which Linux reports as half closed.
    poll.register(0, getattr(select, "POLLRDHUP", select.POLLHUP))
    return bool(poll.poll())


def _read_some() -> bytes:
    # Whoever made the pipe may have left it non-blocking.
    select.select([0], [], [])
    return os.read(0, 256 * KIB)
