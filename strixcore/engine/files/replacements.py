"""The times of the files that a copy has replaced.

Each gets the time of its arrival, so that what was built from the old one is stale. But files
arrive by name, and a stale `main.o` would then look newer than its `main.c`. So at the end, each
is moved to just after any that was older at the source.

The list is also written to a draft in the target, where the try after a drop or a kill finds it.
"""

from __future__ import annotations

import contextlib
import itertools
import os
from dataclasses import dataclass

from strixcore.formats import jsontext
from strixcore.formats.shapes import ShapeError, from_json, to_json

from .disk import Steps
from .draft import Draft, DraftBusy, draft_name
from .tree import Tree, set_time, status

# No file has a slash in its name, so this draft is nobody else's. The number is its format.
_JOURNAL = b"/replacements-1"
_STEP_NS = 1000


@dataclass(frozen=True, slots=True)
class Replacement:
    path: str
    source_ns: int
    arrival_ns: int


class Replacements:
    def __init__(self, root: str) -> None:
        self._tree = Tree(root, is_folder=True)
        self._top = Tree(root, is_folder=True)
        """Stays at the root, since the journal needs that folder open."""
        self._by_path: dict[str, Replacement] = {}
        self._journal: Draft | None = None

    def load(self) -> Steps[None]:
        """Take over what an interrupted try left."""
        with contextlib.suppress(OSError, DraftBusy):
            if status(self._root(), draft_name(_JOURNAL)):
                journal = self._journal = Draft(self._root(), _JOURNAL)
                with open(journal.fd, "rb", closefd=False) as lines:
                    for line in lines:
                        # A kill may have cut a line short.
                        with contextlib.suppress(ValueError, ShapeError):
                            earlier = from_json(Replacement, jsontext.parse(line))
                            self._by_path[earlier.path] = earlier
                        yield

    def note(self, replacement: Replacement) -> None:
        """Call it just before the file takes its name."""
        self._by_path[replacement.path] = replacement
        # The copy itself can do without the journal, as in a root that it may not write to.
        with contextlib.suppress(OSError, DraftBusy):
            self._journal = self._journal or Draft(self._root(), _JOURNAL)
            self._journal.append(b"\n" + jsontext.dump(to_json(replacement)))

    def put_in_order(self) -> Steps[None]:
        moves, latest = [], 0
        by_age = sorted(self._by_path.values(), key=lambda each: each.source_ns)
        for _, same_age in itertools.groupby(by_age, key=lambda each: each.source_ns):
            earliest = latest + _STEP_NS
            for each in same_age:
                latest = max(latest, earliest, each.arrival_ns)
                if each.arrival_ns < earliest:
                    moves.append((each.path, each.arrival_ns, earliest))
        for path, arrival_ns, later_ns in sorted(moves):
            # One that has been edited or removed since is left alone.
            with contextlib.suppress(OSError):
                folder, name = self._tree.locate(path)
                if os.lstat(name, dir_fd=folder).st_mtime_ns == arrival_ns:
                    set_time(folder, name, later_ns)
            yield
        self._by_path.clear()
        self.close(discard=True)

    def close(self, *, discard: bool = False) -> None:
        if self._journal:
            self._journal.close(discard=discard)
            self._journal = None
        self._tree.close()
        self._top.close()

    def _root(self) -> int:
        return self._top.locate("any")[0]
