"""From what a caller asks for to a session: the folder, the shell and the environment."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from strixcore.errors import BadRequest

from .. import tasks
from ..caller import Caller
from ..shells.environment import Additions, Environment
from ..shells.launch import Launch, prepare_command, prepare_prefill, prepare_shell
from ..shells.variables import from_caller, is_valid, user_shell
from .record import AgentRecord, Record, abridged
from .session import Session
from .table import SessionTable

COLS, ROWS = 120, 40


@dataclass(frozen=True, kw_only=True)
class Wanted:
    cwd: str
    name: str | None = None
    env: dict[str, str] | None = None
    shell: str | None = None
    cols: int = COLS
    rows: int = ROWS
    restores: Session | None = None
    agent: AgentRecord | None = None
    """The one that it resumes."""
    furnish: Callable[[Path], None] = lambda folder: None
    """Puts files in its new folder, before anything runs."""


class Program(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    """Variables to add."""
    shown: str
    """Its command line, for listings."""
    agent: AgentRecord


async def start_shell(
    table: SessionTable, caller: Caller, wanted: Wanted, exec_cmd: str, *, keep_open: bool
) -> Session:
    """The user's interactive shell. An `exec_cmd` that ends in a space or tab is only typed."""
    prefill = exec_cmd if exec_cmd.endswith((" ", "\t")) else ""
    command = exec_cmd if exec_cmd.strip() and not prefill else None
    record = await _record(caller, wanted, exec_cmd, interactive=command is None or keep_open)
    start = await table.environments.for_shell(record.shell, _additions(caller, wanted.env))
    start = _with_added(table, start)

    def prepare(folder: Path) -> Launch:
        wanted.furnish(folder)
        env = _placed(table, start.env, record, folder)
        launch = prepare_shell(
            folder, record.shell, env, record.nonce, command, keep_open, forced=start.forced
        )
        return _with_attributes(launch, start)

    session = await table.spawn(record, prepare)
    if prefill:
        await session.input.prefill(prepare_prefill(record.shell, prefill))
    return session


async def start_command(
    table: SessionTable, caller: Caller, wanted: Wanted, command: str, *, pagers: bool = False
) -> Session:
    """`$SHELL -c command`, with the login environment and no start-up files to wait for."""
    record = await _record(caller, wanted, command, interactive=False)
    record.bare = True
    start = await command_environment(table, record.shell, caller, wanted.env, pagers=pagers)
    env, command = _with_added(table, start).for_command(record.shell, command)

    def prepare(folder: Path) -> Launch:
        launch = prepare_command(folder, record.shell, _placed(table, env, record, folder), command)
        return _with_attributes(launch, start)

    return await table.spawn(record, prepare, attended=pagers)


async def start_program(
    table: SessionTable,
    caller: Caller,
    wanted: Wanted,
    find: Callable[[Mapping[str, str]], Program],
) -> Session:
    """What `find` gives, on a thread, for the login environment. No shell stands in between."""
    record = await _record(caller, wanted, "", interactive=False)
    start = await command_environment(table, record.shell, caller, wanted.env, pagers=True)
    env = _with_added(table, start).env
    program = await tasks.offload(lambda: find(env))
    record.exec_cmd, record.agent = abridged(program.shown), program.agent

    def prepare(folder: Path) -> Launch:
        wanted.furnish(folder)
        placed = _placed(table, env | program.env, record, folder)
        return _with_attributes(Launch(program.argv, placed, marked=False), start)

    return await table.spawn(record, prepare)


async def command_environment(
    table: SessionTable,
    shell: str,
    caller: Caller,
    env: dict[str, str] | None,
    *,
    pagers: bool = False,
) -> Environment:
    check_env(env)
    return await table.environments.for_command(shell, _additions(caller, env), pagers=pagers)


async def existing_folder(cwd: str) -> str:
    path = expanded(cwd)
    if not os.path.isabs(path):
        raise cwd_required(f"{cwd[:200]!r} is not an absolute path")

    def can_enter() -> bool:
        return os.path.isdir(path) and os.access(path, os.X_OK)

    # A folder on a dead network mount must not stop the loop, or the keeper's. The home is
    # looked at for its start-up files anyway, and most commands run there.
    if not (can_enter() if cwd == "~" else await tasks.offload(can_enter)):
        raise cwd_required(f"{cwd[:200]!r} is not a folder that can be entered")
    return path.rstrip("/") or "/"


def expanded(cwd: str) -> str:
    if "\0" in cwd:
        raise cwd_required("a path cannot hold a NUL")
    return os.path.expanduser(cwd)


def cwd_required(cause: str) -> BadRequest:
    return BadRequest("cwd is required", f"{cause}; give the absolute path of an existing folder")


def check_env(env: dict[str, str] | None) -> None:
    for name, value in (env or {}).items():
        if not is_valid(name, value):
            raise BadRequest(
                "invalid_env", f"{name[:80]!r}: a name has no =, and neither part has a NUL"
            )


async def _record(caller: Caller, wanted: Wanted, command: str, *, interactive: bool) -> Record:
    check_env(wanted.env)
    given = from_caller(caller.variables, lasting=caller.front_end.long_lived) | (wanted.env or {})
    old = wanted.restores
    return Record(
        name=wanted.name,
        cwd=await existing_folder(wanted.cwd),
        exec_cmd=abridged(command) or None,
        shell=_shell(wanted.shell),
        cols=wanted.cols,
        rows=wanted.rows,
        nonce=os.urandom(6).hex(),
        interactive=interactive,
        agent=wanted.agent,
        variables=" ".join(name for name in given if name.isprintable() and " " not in name),
        restored_from=old.uuid if old else None,
        first_created_at=old.record.first_created_at or old.record.created_at if old else None,
    )


def _shell(wanted: str | None) -> str:
    if wanted is None:
        return user_shell()
    if "\0" not in wanted and (found := shutil.which(os.path.expanduser(wanted))):
        return os.path.abspath(found)
    raise BadRequest(
        "shell_not_found", f"{wanted[:200]!r} is not a program; give a shell's name or full path"
    )


def _additions(caller: Caller, env: dict[str, str] | None) -> Additions:
    return Additions(env or {}, caller.variables, caller.front_end.long_lived, caller.hub_id)


def _with_added(table: SessionTable, start: Environment) -> Environment:
    added = table.added_variables(start.env)
    forced = {name: added.get(name, value) for name, value in start.forced.items()}
    return start._replace(env=start.env | added, forced=forced)


def _with_attributes(launch: Launch, start: Environment) -> Launch:
    return launch._replace(umask=start.attributes.umask, limits=start.attributes.limits)


def _placed(
    table: SessionTable, env: dict[str, str], record: Record, folder: Path
) -> dict[str, str]:
    files = {name: str(folder / file) for name, file in table.file_variables.items()}
    return {**env, **files, "PWD": record.cwd, "STRIX_SESSION": folder.name}
