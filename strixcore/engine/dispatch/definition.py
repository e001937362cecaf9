"""How an operation is declared. Its schema, checks, wire form and manual entry follow from that."""

from __future__ import annotations

import dataclasses
import typing
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, Generic, Self, TypeVar, dataclass_transform

from strixcore.errors import BadRequest
from strixcore.formats.shapes import (
    JsonObject,
    Member,
    ShapeError,
    arg,
    from_arguments,
    members,
    to_json,
    without_none,
)

from ..caller import Access
from .directory import Origin
from .nodes import Node, NodeOffline

R = TypeVar("R")
Defined = TypeVar("Defined", bound="Operation[Any]")


@dataclasses.dataclass(frozen=True)
class Spec:
    name: str
    access: Access
    tool: bool
    """Whether MCP offers it. The rest serve the CLI, the library, the page and other operations."""
    streams: bool
    """Whether its handler takes over `call.channel` in place of returning a result."""
    changes: bool
    """False if it is safe to repeat."""
    omit_nulls: bool
    """Over MCP, its result leaves out the fields that are null. The first tools keep them."""
    since: str | None
    """The first version whose nodes know it."""
    despite_adoption: bool
    """It changes a session without typing into it, so it works while another has adopted that."""
    hub_only: bool
    """It concerns what only a hub has, so a node says where to run it."""


DEFINED: dict[str, type[Operation[Any]]] = {}


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(arg,))
def operation(
    name: str,
    *,
    access: Access,
    tool: bool = True,
    streams: bool = False,
    changes: bool | None = None,
    omit_nulls: bool = False,
    since: str | None = None,
    despite_adoption: bool = False,
    hub_only: bool = False,
) -> Callable[[type[Defined]], type[Defined]]:
    """Make a class an operation. Its docstring is what agents and the manual are told."""

    def define(shape: type[Defined]) -> type[Defined]:
        changing = access is not Access.READ if changes is None else changes
        offered = tool and not streams
        shape.spec = Spec(
            name, access, offered, streams, changing, omit_nulls, since, despite_adoption, hub_only
        )
        DEFINED[name] = dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)(
            shape
        )
        return shape

    return define


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Operation(Generic[R]):
    """One call's checked arguments. `R` is the dataclass that it returns."""

    spec: ClassVar[Spec]

    @classmethod
    def parse(cls, arguments: object) -> Self:
        try:
            parsed = from_arguments(cls, arguments)
        except ShapeError as error:
            raise BadRequest("bad_argument", str(error)) from None
        _check_ranges(parsed)
        return parsed

    def arguments(self) -> JsonObject:
        """The wire form. Defaults are left out, so that an older node can take it."""
        return {
            key: to_json(value)
            for key, member in members(type(self)).items()
            if (value := getattr(self, member.name)) != member.field.default
        }

    @property
    def omits_nulls(self) -> bool:
        return self.spec.omit_nulls

    def result_shape(self) -> type[R]:
        return typing.cast(type[R], returned_by(typing.cast(Any, type(self))))


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Routed(Operation[R]):
    """Runs on the machine that it names, by the same handler there as here."""

    node_id: str | None = arg("Node id, id prefix or name. Default: this machine.", default=None)

    def named_session(self) -> str | None:
        """Its `uuid` argument, if it has one. That session then decides the machine."""
        return None

    def cut_to(self, most_ms: int) -> Self:
        """The same call, waiting no longer than a caller's front end allows."""
        return self

    def received(self, result: R, origin: Origin) -> R:
        """Make a node's reply fit to pass on: it must not speak for another machine."""
        return origin.vouch(result)

    def unreachable(self, node: Node, error: NodeOffline) -> R:
        """The answer while the node is offline."""
        # Raised again from here, the same error would lie in a cycle with this frame.
        raise type(error)(error.code, error.message) from None


@cache
def returned_by(shape: Any) -> Any:
    return next(part for base in shape.__orig_bases__ for part in typing.get_args(base))


def _check_ranges(given: object) -> None:
    for key, member in _with_ranges(typing.cast(Any, type(given))):
        value, about = getattr(given, member.name), member.field.metadata
        if isinstance(value, (int, float)):
            if (low := about.get("low")) is not None and value < low:
                raise BadRequest("bad_argument", f"{key} must be at least {low}, not {value}")
            if (high := about.get("high")) is not None and value > high:
                raise BadRequest("bad_argument", f"{key} must be at most {high}, not {value}")
        elif value is not None:
            _check_ranges(value)


@cache
def _with_ranges(shape: Any) -> list[tuple[str, Member]]:
    """The members that are numbers, or objects that may hold some."""
    return [
        (key, member)
        for key, member in members(shape).items()
        if (hint := without_none(member.hint)) in (int, float) or dataclasses.is_dataclass(hint)
    ]
