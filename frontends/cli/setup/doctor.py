"""`strix doctor`: look at every part, and give each fault its remedy."""

from __future__ import annotations

from collections.abc import Iterator

from strixcore.errors import StrixError
from strixcore.formats.shapes import to_json
from strixcore.home import is_in_node, locate

from .. import display
from ..invocation import ERROR, OK, Invocation
from ..parser import Parser
from . import checks
from .checks import Finding

_COLOURS = {"ok": display.GREEN, "warn": display.YELLOW, "fail": display.RED}


def define(parser: Parser) -> None:
    parser.runs(doctor)


def doctor(cli: Invocation) -> int:
    findings = []
    for finding in _examine():
        findings.append(finding)
        if not cli.json:
            cli.show(None, _lines(finding))
    healthy = all(finding.status != "fail" for finding in findings)
    cli.show({"ok": healthy, "checks": [to_json(finding) for finding in findings]})
    return OK if healthy else ERROR


def _examine() -> Iterator[Finding]:
    """One part's failure does not hide the others, except those that need the hub."""
    hub_is_up, on_node = False, is_in_node(locate())
    for name, check, needs_hub in checks.ALL:
        if on_node and (needs_hub or name in ("hub", "service")):
            continue
        if needs_hub and not hub_is_up:
            yield Finding(name, "warn", "not checked", "mend the hub first")
            continue
        try:
            for finding in check():
                # One of another version would fail checks that it does not know.
                hub_is_up |= name == "hub" and finding.status == "ok"
                yield finding
        except StrixError as error:
            cause, _, remedy = error.message.partition("; ")
            yield Finding(name, "fail", cause, remedy or "see `strix hub logs`")
        except OSError as error:
            cause = f"{error.filename or 'it'}: {error.strerror or 'no answer in time'}"
            yield Finding(name, "fail", cause, "see `strix hub logs`")


def _lines(finding: Finding) -> str:
    status = display.paint(f"{finding.status:<4}", _COLOURS[finding.status])
    line = f"{status}  {finding.name:<12} {display.printable(finding.detail)}"
    return f"{line}\n{'':<19}-> {display.printable(finding.remedy)}" if finding.remedy else line
