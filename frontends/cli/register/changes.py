"""Adding Strix to one agent, and taking it out again."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from strixcore.engine.agents.adapter import ADDITION
from strixcore.engine.agents.adapters import adapters
from strixcore.errors import BadRequest

from . import entries
from .agents import SERVER, TOKEN_VARIABLE, Agent
from .config import Config, others_can_read, replace_file
from .receipt import Receipt
from .skill import installed_skill, packaged_skill, skill_file


@dataclass(frozen=True)
class Change:
    part: str
    """`server`, `skill` or `hooks`."""
    action: str
    """`added`, `updated`, `unchanged` or `removed`."""
    path: Path
    note: str | None = None


def open_config(agent: Agent, project: Path | None) -> Config:
    """The file that has our entry, else the one that the user has, else a new one."""
    paths = agent.place(project).configs
    found = [Config(path, agent.table) for path in reversed(paths) if path.exists()]
    found.sort(key=lambda config: config.entry is None)
    return found[0] if found else Config(paths[0], agent.table)


def hook_files(agent: Agent, project: Path | None) -> dict[Path, bytes]:
    """What lets Strix follow an agent that is started by hand. It is never put in a project."""
    adapter = adapters().get(agent.name)
    files = adapter.additions(os.environ) if adapter and project is None else {}
    return {path: text.encode() for path, text in files.items()}


class Registrar:
    def __init__(self, home: str, project: Path | None, *, dry_run: bool) -> None:
        self._home, self._project, self._dry_run = home, project, dry_run
        self._receipt = Receipt(home)

    def register(self, agent: Agent, *, http: bool) -> Iterator[Change]:
        yield self._add_server(agent, http)
        for skills in agent.place(self._project).skills:
            file = skill_file(skills)
            yield self._put("skill", file, installed_skill(file), packaged_skill())
        for file, wanted in hook_files(agent, self._project).items():
            yield self._put("hooks", file, file.read_bytes() if file.exists() else None, wanted)

    def uninstall(self, agent: Agent) -> Iterator[Change]:
        place = agent.place(self._project)
        for path in place.configs:
            if entries.is_ours((config := Config(path, agent.table)).entry):
                yield self._remove_server(config)
        for file in map(skill_file, place.skills):
            try:
                if installed_skill(file) is None:
                    continue
            except BadRequest:
                continue
            yield self._remove("skill", file, [file.parent])
        for file in filter(Path.exists, hook_files(agent, self._project)):
            # Starting an agent may have added it, with no receipt.
            ours = [each for each in file.parents[:2] if ADDITION in each.parts[-2:]]
            yield self._remove("hooks", file, ours)

    def finish(self) -> None:
        if not self._dry_run:
            self._receipt.save()

    def _add_server(self, agent: Agent, http: bool) -> Change:
        config = open_config(agent, self._project)
        found, begins_table = config.entry, config.servers is None
        if found and not entries.is_ours(found):
            raise BadRequest(
                "name_taken",
                f'{config.path} has another server called "{SERVER}"; rename or remove that entry',
            )
        in_project = self._project is not None
        wanted = entries.wanted_entry(
            agent, self._home, found or {}, in_project=in_project, http=http
        )
        entry = entries.merged(found or {}, wanted)
        exposed = entries.holds_token(wanted) and config.existed and others_can_read(config.path)
        note = None
        if exposed:
            note = f"{config.path} holds the token, so other users may no longer read it"
        elif http and in_project and agent.project_http:
            note = f"set {TOKEN_VARIABLE} to the text of {self._home}/mcp.token for your agents"
        elif http and in_project:
            note = f"{agent.title} would need the token in the project, so it runs `strix mcp`"
        if entry == found and not exposed:
            return Change("server", "unchanged", config.path, note)
        config.put_entry(entry)
        if not self._dry_run:
            self._receipt.make_room_for(config.path)
            # Agents go on to keep their own secrets in a user's config.
            config.save(private=exposed or not (config.existed or in_project))
            if begins_table:
                self._receipt.tables.add(config.path)
        return Change("server", "updated" if found else "added", config.path, note)

    def _remove_server(self, config: Config) -> Change:
        config.remove_entry(and_empty_table=config.path in self._receipt.tables)
        if not self._dry_run:
            made_by_us = config.path in self._receipt.paths and not config.path.is_symlink()
            if made_by_us and config.is_blank:
                self._receipt.remove_with_folders(config.path)
            else:
                config.save()
            self._receipt.paths.discard(config.path)
            self._receipt.tables.discard(config.path)
        return Change("server", "removed", config.path)

    def _remove(self, part: str, file: Path, our_folders: list[Path]) -> Change:
        if not self._dry_run:
            self._receipt.paths.update(our_folders)
            self._receipt.remove_with_folders(file)
        return Change(part, "removed", file)

    def _put(self, part: str, file: Path, found: bytes | None, wanted: bytes) -> Change:
        if found == wanted:
            return Change(part, "unchanged", file)
        if not self._dry_run:
            self._receipt.make_room_for(file)
            replace_file(file, wanted)
        return Change(part, "added" if found is None else "updated", file)
