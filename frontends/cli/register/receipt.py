"""What `strix register` had to create, so that uninstalling removes that and nothing older."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

from strixcore.formats import stored


@dataclass
class _Made:
    paths: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    """The config files in which we began the list of servers."""


class Receipt:
    def __init__(self, home: str) -> None:
        self._file = Path(home, "registered.json")
        made = stored.load(self._file, _Made) or _Made()
        self.paths, self.tables = set(map(Path, made.paths)), set(map(Path, made.tables))

    def make_room_for(self, file: Path) -> None:
        """Create the folders above a file that is about to be written."""
        self.paths.update(path for path in (file, *file.parents) if not os.path.lexists(path))
        file.parent.mkdir(parents=True, exist_ok=True)

    def remove_with_folders(self, file: Path) -> None:
        """Delete a file, and those folders above it that we made and that are now empty."""
        file.unlink()
        self.paths.discard(file)
        for folder in file.parents:
            if folder not in self.paths or folder.is_symlink() or any(folder.iterdir()):
                return
            folder.rmdir()
            self.paths.discard(folder)

    def save(self) -> None:
        if self.paths or self.tables:
            made = _Made(sorted(map(str, self.paths)), sorted(map(str, self.tables)))
            stored.save(self._file, made)
        else:
            self._file.unlink(missing_ok=True)
