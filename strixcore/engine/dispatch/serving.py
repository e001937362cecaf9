"""Requests on a channel: `{v, op, args}` in, `{result}` or `{error}` out, one at a time."""

from __future__ import annotations

import dataclasses
from typing import Any

from strixcore.errors import BadRequest, StrixError
from strixcore.formats import frames
from strixcore.formats.shapes import JsonObject
from strixcore.limits import UNLIMITED

from .. import tasks
from ..caller import Caller
from ..link.channel import Channel
from ..shells.variables import is_valid
from .definition import Operation
from .dispatcher import Dispatcher


def parse_request(
    dispatcher: Dispatcher, request: JsonObject, caller: Caller
) -> tuple[Operation[Any], Caller]:
    """The operation, and the caller as the request describes it further."""
    if request.get("v") != frames.VERSION:
        raise BadRequest(
            "unknown_protocol",
            f"this daemon speaks protocol {frames.VERSION}; update it, or `strix hub restart`",
        )
    name, client = map(request.get, ("caller", "client"))
    # Paths and variables mean something only on the machine that they come from.
    local = request if caller.front_end.is_owner else {}
    agent = local.get("sshAgent")
    # `strix mcp` comes by the socket, and asks for no more than MCP's rights and limits.
    front_end = caller.front_end
    if front_end.is_owner and (door := request.get("door")):
        if not (isinstance(door, str) and door in dispatcher.front_ends):
            raise BadRequest("unknown_front_end", "this daemon does not serve that; update it")
        front_end = dispatcher.front_ends[door]
        # It alone knows how long its client waits.
        if type(longest := request.get("longestWaitMs")) is int and 0 < longest <= UNLIMITED:
            front_end = dataclasses.replace(front_end, longest_wait_ms=longest)
    described = dataclasses.replace(
        caller,
        front_end=front_end,
        name=name[:80] if name and isinstance(name, str) else caller.name,
        client=client[:80] if isinstance(client, str) else "",
        ssh_agent=agent if isinstance(agent, str) else None,
        variables=_variables(local.get("variables")),
    )
    return dispatcher.parse(request.get("op"), request.get("args", {})), described


def _variables(given: object) -> dict[str, str]:
    pairs = given.items() if isinstance(given, dict) else ()
    return {
        name: value for name, value in pairs if isinstance(value, str) and is_valid(name, value)
    }


async def serve_requests(dispatcher: Dispatcher, channel: Channel, caller: Caller) -> None:
    """Answer until the peer leaves or a stream takes the channel. Leaving cancels a wait."""
    while True:
        try:
            operation, described = parse_request(dispatcher, await channel.receive(), caller)
            if operation.spec.streams:
                return await dispatcher.stream(operation, described, channel)
            with tasks.unless(channel.stream.hung_up):
                channel.send_result(await dispatcher.answer(operation, described))
        except StrixError as error:
            channel.send_error(error)
        except frames.FrameError as error:
            return channel.send_error(BadRequest("bad_frame", str(error)))
        await channel.stream.drain()
        if channel.has_unread():
            await tasks.sleep(0)
