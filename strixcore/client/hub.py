"""The hub, as a script sees it. Each group of operations has its methods in a base class."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Self

from ..results.hub import HubStatus
from ..results.sessions import Encoded
from ..results.watching import PageLink
from .access import AccessCalls, AccountCalls
from .agents import AgentCalls
from .events import EventCalls
from .live_fleet import WatchCalls
from .nodes import NodeCalls
from .notifications import NotifyCalls
from .terminals import TerminalCalls
from .transfer import TransferCalls


class Hub(
    TerminalCalls,
    AgentCalls,
    EventCalls,
    NotifyCalls,
    WatchCalls,
    NodeCalls,
    AccountCalls,
    TransferCalls,
    AccessCalls,
):
    """A connection to the hub. It reconnects by itself, and threads may share it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def status(self) -> HubStatus:
        return self.typed(HubStatus, "hub_status")

    def stop(self) -> None:
        """Stop the hub. Sessions live on, and the next call starts another."""
        connection = self.open_connection()
        try:
            connection.call("hub_stop", {"confirm": True})
            connection.await_end()
        finally:
            connection.close()

    def rotate_token(self) -> None:
        """Replace the token in `mcp.token`."""
        self.call("hub_rotate_token")

    def page_link(self, origin: str | None = None) -> PageLink:
        """A link that opens the page, once: on this machine, or through one of `page_origins`."""
        return self.typed(PageLink, "page_link", origin=origin)

    def encode_input(
        self, text: str = "", keys: Sequence[str] = (), *, submit: bool = False, paste: bool = False
    ) -> Encoded:
        """The tool's answer. `strixcore.keys.encode_input` gives the bytes with no hub."""
        asked = {"text": text, "keys": keys, "submit": submit, "paste": paste}
        return self.typed(Encoded, "sessions_encode_input", **asked)


def connect(home: str | os.PathLike[str] | None = None) -> Hub:
    """Connect to the hub of `home` (by default `$STRIX_HOME` or `~/.strix`), starting it first."""
    return Hub(None if home is None else os.fspath(home))
