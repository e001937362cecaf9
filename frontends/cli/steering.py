"""`strix sessions send` and `wait`."""

from __future__ import annotations

import argparse
import contextlib
import math
import sys
import time

from strixcore.client.following import wait_through_restarts
from strixcore.errors import StrixError
from strixcore.limits import UNLIMITED

from .display import printable
from .invocation import ERROR, OK, TIMED_OUT, UNDECIDED, Invocation
from .parser import Parser, UsageError
from .sessions import add_session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def seconds(text: str) -> int:
    """An argument in seconds, as milliseconds."""
    with contextlib.suppress(ValueError):
        if 0 <= (value := float(text)) < math.inf:
            return round(min(value * 1000, UNLIMITED))
    raise argparse.ArgumentTypeError("give a number of seconds, such as 90 or 0.5")


def define_send(parser: Parser) -> None:
    add_session(parser)
    parser.add_argument("text", nargs="?", metavar="TEXT", help="what to type, or - for stdin")
    parser.add_argument("--key", action="append", help="then press this, such as ctrl-c or up")
    parser.add_argument("--submit", action="store_true", help="then press Enter")
    parser.add_argument(
        "--paste", action="store_true", default=None, help="send the text as a paste"
    )
    parser.add_argument(
        "--no-paste", action="store_false", dest="paste", default=None, help="send it as keys"
    )
    parser.examples(
        "strix sessions send dev 'make test' --submit", "strix sessions send dev --key ctrl-c"
    )
    parser.surplus_advice = "put the text in quotes; keys go in --key, and Enter is --submit"
    parser.runs(send)


def send(cli: Invocation) -> None:
    args = cli.args
    text = args.text
    if text == "-":
        text = sys.stdin.buffer.read().decode(errors="surrogateescape")
    if not (text or args.key or args.submit):
        raise UsageError("there is nothing to send; give TEXT, --key or --submit")
    where = {"uuid": args.uuid, "nodeId": args.node}
    first = None
    if text and args.key:
        first = cli.call("sessions_send_input", **where, text=text, paste=args.paste)
    what = {"keys": args.key} if args.key else {"text": text, "paste": args.paste}
    last = cli.call("sessions_send_input", **where, **what, submit=args.submit)
    cli.show({**first, "sent": first["sent"] + last["sent"]} if first else last)


def define_wait(parser: Parser) -> None:
    parser.add_argument("uuids", nargs="+", metavar="SESSION", help="of several, the first wins")
    parser.add_argument("--node", help="look on this node alone")
    parser.add_argument("--pattern", help="wait for this regular expression")
    parser.add_argument("--idle", type=seconds, metavar="SECONDS", help="wait for this much quiet")
    parser.add_argument("--timeout", type=seconds, metavar="SECONDS", help="then exit with 124")
    parser.add_argument("--cursor", type=int, help="default: where the last input was sent")
    parser.add_argument("--screen", action="store_true", help="match and print the screen")
    parser.add_argument(
        "--for-input", action="store_true", help="exit with 0, not 123, at a question or a prompt"
    )
    parser.examples(
        "strix sessions wait build && echo passed",
        "strix sessions wait dev --pattern 'Listening on' --timeout 60",
    )
    parser.runs(wait)


def wait(cli: Invocation) -> int:
    args = cli.args
    awaited = {
        "uuids": args.uuids,
        "nodeId": args.node,
        "cursor": args.cursor,
        "pattern": args.pattern,
        "idleMs": args.idle,
        "screen": args.screen,
    }
    deadline = time.monotonic() + (UNLIMITED if args.timeout is None else args.timeout) / 1000
    while True:
        left_ms = max(0, round((deadline - time.monotonic()) * 1000))
        result = wait_through_restarts(cli.call_again, {**awaited, "timeoutMs": left_ms})
        cli.show(result, result["text"])
        if result.get("droppedBefore") and not cli.json:
            cli.say(f"strix: {result['droppedBefore']} bytes of output are no longer kept")
        if result["omitted"] and not cli.json:
            cli.say("strix: some output is left out; `strix sessions read` prints all that is kept")
        reason = result["reason"]
        # `wait build && deploy` must not go on because the build has rung the bell.
        if reason != "notified" or cli.json or len(args.uuids) > 1:
            break
        if not left_ms:
            reason = "timeout"
            break
        awaited.update(uuids=[result["uuid"]], cursor=result["nextCursor"], seen=result["event"])
        sys.stdout.flush()
    status, why = _exit_status(cli, reason, result)
    if why or reason not in ("matched", "exited", "prompt") or len(args.uuids) > 1 or args.pattern:
        cli.say(f"strix: {_called(cli, result['uuid'])}: {reason}{why and f' ({why})'}")
    return status


def _exit_status(cli: Invocation, reason: str, result: dict[str, Any]) -> tuple[int, str]:
    """0 only for what was awaited, or for a command that is known to have succeeded."""
    args, code = cli.args, result["exitCode"]
    if reason in ("matched", "idle"):
        return OK, ""
    if reason in ("timeout", "unreachable"):
        return TIMED_OUT, ""
    if reason == "notified":
        return UNDECIDED, "it goes on"
    if reason == "lost":
        return ERROR, ""
    if code is not None or (args.for_input and args.pattern):
        # A command that ends well without printing the pattern has still not met the wait.
        return int(code or bool(args.pattern)), ""
    if args.for_input:
        return (ERROR if (result["status"] or {}).get("state") == "error" else OK), ""
    what = "its command's status is not known" if reason == "prompt" else "it is waiting for input"
    return UNDECIDED, f"{what}; --for-input makes that a success"


def _called(cli: Invocation, uuid: str) -> str:
    if len(cli.args.uuids) == 1:
        return printable(cli.args.uuids[0])
    name = None
    with contextlib.suppress(StrixError):
        name = cli.call("sessions_get", uuid=uuid, nodeId=cli.args.node)["name"]
    return printable(name or uuid[:8])
