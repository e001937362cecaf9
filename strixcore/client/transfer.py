"""The library's methods for tunnels and copies."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field
from typing import Literal, Self

from ..errors import BadRequest, NotFound
from ..formats.addresses import Address, parse_endpoint
from ..results.files import CopyView
from ..results.nodes import Removed
from ..results.tunnels import TunnelList, TunnelView
from .calls import milliseconds
from .files import FileCalls, PathLike
from .places import parse_ends, parse_place


@dataclass(frozen=True, kw_only=True)
class Tunnel(TunnelView):
    """A tunnel as it was when added. At the end of a `with` block it is removed."""

    _hub: TransferCalls = field(repr=False, compare=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    @property
    def address(self) -> tuple[str, int]:
        """Where it listens, as `socket.create_connection` takes it: on the node, if `reverse`."""
        end = "remote" if self.reverse else "local"
        place = parse_endpoint(getattr(self, end), end)
        if not isinstance(place, Address):
            raise BadRequest("bad_address", f"this tunnel listens at a path, which is in `{end}`")
        return place.host or "127.0.0.1", place.port

    def remove(self) -> None:
        """It may have gone already, with its node."""
        with contextlib.suppress(NotFound):
            self._hub.remove_tunnel(self.name)


class TransferCalls(FileCalls):
    def tunnels(self) -> list[TunnelView]:
        return self.typed(TunnelList, "tunnels_list").tunnels

    def add_tunnel(
        self,
        remote: int | PathLike,
        *,
        node: str,
        local: int | PathLike = 0,
        name: str | None = None,
        kind: Literal["tcp", "unix"] | None = None,
        public: bool = False,
        reverse: bool = False,
    ) -> Tunnel:
        """Listen at `local` (by default a free port), and connect to `remote` on the node.

        With `reverse`, the node listens at `remote` (0 is a free port), and `local` is dialled.
        """
        view = self.typed(
            TunnelView,
            "tunnels_add",
            **parse_ends(local, remote, kind, reverse),
            nodeId=node,
            name=name,
            public=public,
        )
        return Tunnel(**vars(view), _hub=self)

    def remove_tunnel(self, name: str) -> Removed:
        return self.typed(Removed, "tunnels_remove", name=name)

    def copy(
        self,
        source: PathLike,
        target: PathLike,
        *,
        overwrite: bool = False,
        timeout: float | None = None,
    ) -> CopyView:
        """Copy a file or a tree. Each end is a path here, or `"NODE:PATH"`.

        At a `timeout` the result is not `done`, and the copy goes on: see `await_copy`.
        """
        return self.typed(
            CopyView,
            "files_copy",
            **{"from": parse_place(source), "to": parse_place(target)},
            overwrite=overwrite,
            timeoutMs=None if timeout is None else milliseconds(timeout),
        )

    def await_copy(self, copy_id: str, *, timeout: float | None = None) -> CopyView:
        """Wait again. `timeout=0` only looks at how far it is."""
        if timeout == 0:
            return self.typed(CopyView, "files_progress", id=copy_id)
        return self.typed(CopyView, "files_copy", id=copy_id, timeoutMs=milliseconds(timeout))

    def cancel_copy(self, copy_id: str) -> CopyView:
        """Call a copy off. The files that have arrived stay."""
        return self.typed(CopyView, "files_copy", id=copy_id, cancel=True)
