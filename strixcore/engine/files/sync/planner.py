"""The target's judgement of each change, made before it touches anything.

- What the target ignores is left alone.
- A path that is as at the source is agreed. One that is as in the baseline follows the source.
- Any other has changed here too, and is a conflict. So is a file for which a file of the target's
  own would have to make way.
- `force` settles a conflict for the source, unless that would delete something ignored.
"""

from __future__ import annotations

import functools
import os
import stat
from dataclasses import dataclass, field

from ..disk import Steps
from ..draft import is_draft_name
from .end import End
from .messages import (
    ABSENT,
    AGREED,
    CONFLICT,
    FOLDER,
    IGNORED,
    SPECIAL,
    and_above,
    is_reserved,
    join,
    split,
)


@dataclass
class Plan:
    deleting: dict[bytes, bytes] = field(default_factory=dict)
    """Each path, with the state that it must still have when its turn comes."""
    writing: dict[bytes, bytes] = field(default_factory=dict)
    in_new_folders: set[bytes] = field(default_factory=set)
    verdicts: dict[bytes, tuple[bytes, bytes]] = field(default_factory=dict)
    """Each with the state that both ends then have."""


class Planner(End):
    def _make_plan(
        self, changes: list[tuple[bytes, ...]], left_out: set[bytes], force: bool
    ) -> Steps[Plan]:
        plan, blocker = Plan(), functools.cache(self._blocker)
        in_the_way: dict[bytes, list[bytes]] = {}
        # Deletions come first, since they make way for the rest.
        for path, base, new in sorted(changes, key=lambda change: bool(change[2])):
            yield
            if path in left_out:
                if new:
                    plan.verdicts[path] = IGNORED, ABSENT
                continue
            if (above := blocker(split(path)[0])) is None:
                now = yield from self._state(path, self._status(path))
            else:
                now = ABSENT
                plan.in_new_folders.add(path)
            others = above if above and new else []
            if now == FOLDER:
                now, others = ABSENT, (yield from self._all_under(path))[0] if new else []
            others = [each for each in others if each not in plan.deleting]
            if now == new:
                plan.verdicts[path] = AGREED, new
            elif now == SPECIAL or ((now != base or others) and not force):
                plan.verdicts[path] = CONFLICT, ABSENT
            else:
                (plan.writing if new else plan.deleting)[path] = now
                if others:
                    in_the_way[path] = others
        yield from self._clear_the_way(plan, in_the_way)
        return plan

    def _clear_the_way(self, plan: Plan, in_the_way: dict[bytes, list[bytes]]) -> Steps[None]:
        everything = {each for others in in_the_way.values() for each in others}
        kept = set(filter(is_reserved, everything))
        kept |= self._left_out(everything - kept)
        for path, others in in_the_way.items():
            states = {}
            for each in others:
                states[each] = (
                    SPECIAL if each in kept else (yield from self._state(each, self._status(each)))
                )
            if SPECIAL in states.values():
                del plan.writing[path]
                plan.verdicts[path] = CONFLICT, ABSENT
            else:
                plan.deleting |= states

    def _blocker(self, folder: bytes) -> list[bytes] | None:
        """None if the folder is there. Else the file or link, if any, that is in its way."""
        for each in reversed([*and_above(folder)]):
            if (found := self._status(each)) is None:
                return []
            if not stat.S_ISDIR(found.st_mode):
                return [each]
        return None

    def _all_under(self, top: bytes) -> Steps[tuple[list[bytes], list[bytes]]]:
        """The files, and the folders and drafts with each after the folder that it is in."""
        files, rest, ahead = [], [top], [top]
        while ahead:
            for name, is_folder in self._entries(folder := ahead.pop()):
                path = join(folder, name)
                if is_draft_name(name) or (is_folder and not is_reserved(name)):
                    rest.append(path)
                    ahead += [path] * is_folder
                else:
                    files.append(path)
            yield
        return files, rest

    def _ignored_now(self) -> Steps[list[bytes]]:
        """What is here and is ignored, with a folder standing for all that is in it."""
        ignored, level = list[bytes](), [b""] if os.path.isdir(self.root) else []
        while level:
            entries: dict[bytes, bool] = {}
            for folder in level:
                entries |= {join(folder, name): kind for name, kind in self._entries(folder)}
                yield
            named = self._rules.ignored(paths := [p for p in entries if not is_reserved(p)])
            ignored += named
            level = [path for path in paths if entries[path] and path not in named]
        return ignored

    def _entries(self, folder: bytes) -> list[tuple[bytes, bool]]:
        try:
            with os.scandir(os.path.join(self._root_bytes, folder)) as entries:
                return [(each.name, each.is_dir(follow_symlinks=False)) for each in entries]
        except (FileNotFoundError, PermissionError):
            return []
