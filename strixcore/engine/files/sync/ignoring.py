"""What git ignores under one root.

Git itself is asked, outside a repository too: it is then given an empty one. So both ends of a sync
read a rule alike. Only a machine without git has `pathspec` read the rules.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import shutil
import stat
import subprocess
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from strixcore.errors import BadRequest, Unavailable
from strixcore.formats import stored

from ..messages import to_wire
from .messages import and_above, join, split

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_GIT_SECONDS = 120
# Looking must run none of the repository's own programs, and fetch nothing.
_ONLY_LOOKING = ["-c", "core.fsmonitor=false", "-c", "protocol.allow=never", "--no-optional-locks"]


def rules_under(root: bytes, scratch: Path) -> GitRules | PlainRules:
    """A missing root has no rules. The answers hold until something changes on disk."""
    git = shutil.which("git") if os.path.isdir(root) else None
    return GitRules(git, root, scratch) if git else PlainRules(root)


def excluder(patterns: list[str]) -> Callable[[bytes], bool] | None:
    if not patterns:
        return None
    from pathspec import GitIgnoreSpec

    try:
        spec = GitIgnoreSpec.from_lines(patterns)
    except ValueError as error:
        raise BadRequest("bad_argument", f"exclude takes .gitignore's patterns: {error}") from None
    return lambda path: spec.match_file(to_wire(path))


def _is_repository(folder: bytes) -> bool:
    """A copy of a worktree has a `.git` that leads nowhere."""
    dot_git = os.path.join(folder, b".git")
    if not os.path.isfile(dot_git):
        return all(os.path.exists(os.path.join(dot_git, name)) for name in (b"HEAD", b"objects"))
    with open(dot_git, "rb") as file:
        elsewhere = file.read(4096).removeprefix(b"gitdir:").strip()
    return b"\0" not in elsewhere and os.path.exists(os.path.join(folder, elsewhere, b"HEAD"))


def _is(kind: Callable[[int], bool], path: bytes) -> bool:
    try:
        return kind(os.lstat(path).st_mode)
    except OSError:
        return False


class GitRules:
    """Submodules and other repositories inside the root have their own rules."""

    def __init__(self, git: str, root: bytes, scratch: Path) -> None:
        self._git, self._root = git, root
        self._places: dict[bytes, tuple[bytes, bytes | None]] = {b"": (b"", None)}
        """For a folder: where its repository starts, and the link that it lies behind, if any."""
        top = next(filter(_is_repository, [*and_above(root), b"/"]), None)
        self._outer = os.path.join(top or root, b".git"), top or root
        # A home that is kept in git often ignores everything, and that is not meant for a project.
        self.is_repository = top == root or bool(top and not self._matching(b"", [b""]))
        if not self.is_repository:
            self._outer = bytes(_empty_repository(scratch)), root

    def names(self, base: bytes) -> dict[bytes, list[bytes]]:
        """By folder, what is not ignored under `base`, up to any other repository."""
        found = defaultdict(list)
        paths = self._list(base, "--cached", "--others")
        for folder, _, name in map(bytes.rpartition, paths, itertools.repeat(b"/")):
            if not name:
                # Another repository is listed with a slash at its end.
                folder, name = split(folder)
            found[folder].append(name)
        return {join(base, folder).rstrip(b"/"): names for folder, names in found.items()}

    def enters(self, folder: bytes) -> bool:
        """Whether a folder that `names` gave needs a call of its own."""
        return self._place(folder)[0] == folder

    def added(self) -> list[bytes]:
        return self._list(b"", "--cached")

    def tracked(self) -> list[bytes]:
        """The files that are tracked though a rule names them."""
        return self._list(b"", "--cached", "--ignored")

    def ignored(self, paths: Iterable[bytes]) -> set[bytes]:
        groups: dict[bytes, dict[bytes, list[bytes]]] = defaultdict(lambda: defaultdict(list))
        for path in paths:
            base, link = self._place(split(path)[0])
            # Git refuses to look behind a link.
            groups[base][(link or path)[len(base) + bool(base) :]].append(path)
        inner = groups.keys() - {b""}
        ignored_whole, found = self.ignored(inner) if inner else set(), set[bytes]()
        for base, asked in groups.items():
            matching = set(asked) if base in ignored_whole else self._matching(base, asked)
            if matching and base not in ignored_whole:
                matching -= set(self._list(base, "--cached"))
            found.update(path for each in matching for path in asked[each])
        return found

    def _place(self, folder: bytes) -> tuple[bytes, bytes | None]:
        if folder not in self._places:
            for each in reversed([*and_above(folder)]):
                if each not in self._places:
                    base, link = self._places[split(each)[0]]
                    if not link and _is(stat.S_ISLNK, whole := os.path.join(self._root, each)):
                        link = each
                    self._places[each] = (
                        (each if not link and _is_repository(whole) else base),
                        link,
                    )
        return self._places[folder]

    def _matching(self, base: bytes, paths: Collection[bytes]) -> set[bytes]:
        # With the index, git would compare each path with each of its entries.
        asked = b"".join(b"./%s\0" % path if path else b".\0" for path in paths)
        found = self._run(base, ["check-ignore", "--no-index", "--stdin", "-z"], asked)
        return {path[2:] for path in found}

    def _list(self, base: bytes, *which: str) -> list[bytes]:
        return self._run(base, ["ls-files", "-z", "--exclude-standard", *which])

    def _run(self, base: bytes, command: list[str], given: bytes = b"") -> list[bytes]:
        """Left to search for the repository, git could find one that a sync has brought."""
        folder = os.path.join(self._root, base)
        git_dir, top = (os.path.join(folder, b".git"), folder) if base else self._outer
        place = [b"--git-dir=" + git_dir, b"--work-tree=" + top]
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        try:
            done = subprocess.run(
                [self._git, *_ONLY_LOOKING, *place, *command],
                input=given,
                cwd=folder,
                env=env | {"GIT_FLUSH": "0"},
                capture_output=True,
                timeout=_GIT_SECONDS,
            )
            # check-ignore gives 1 if nothing matched.
            if done.returncode in (0, 1):
                return done.stdout.split(b"\0")[:-1]
            cause = done.stderr[-300:].decode(errors="replace").strip()
        except subprocess.TimeoutExpired:
            cause = f"no answer in {_GIT_SECONDS} s"
        raise Unavailable(
            "git_failed", f"git cannot say what it ignores in {to_wire(folder)}: {cause}; mend that"
        )


def _empty_repository(scratch: Path) -> Path:
    path = scratch / "empty.git"
    if not (path / "HEAD").exists():
        scratch.mkdir(mode=0o700, exist_ok=True)
        for name in ("objects", "refs"):
            (path / name).mkdir(parents=True, exist_ok=True)
        stored.write_file(path / "HEAD", b"ref: refs/heads/none\n")
    return path


class PlainRules:
    """The `.gitignore` files alone."""

    is_repository = False

    def __init__(self, root: bytes) -> None:
        self._root = root
        self._rules_in = functools.cache(self._read_rules)
        self._folder_is_named = functools.cache(lambda folder: self._is_named(folder, b"/"))

    def names(self, base: bytes) -> dict[bytes, list[bytes]]:
        names = os.listdir(os.path.join(self._root, base))
        ignored = self.ignored(join(base, name) for name in names)
        return {base: [name for name in names if join(base, name) not in ignored]}

    def enters(self, folder: bytes) -> bool:
        return True

    def added(self) -> list[bytes]:
        return []

    def tracked(self) -> list[bytes]:
        return []

    def ignored(self, paths: Iterable[bytes]) -> set[bytes]:
        return set(filter(self._is_ignored, paths)) if os.path.isdir(self._root) else set()

    def _is_ignored(self, path: bytes) -> bool:
        if any(map(self._folder_is_named, and_above(split(path)[0]))):
            return True
        return self._is_named(path, b"/" * _is(stat.S_ISDIR, os.path.join(self._root, path)))

    def _is_named(self, path: bytes, slash: bytes) -> bool:
        for folder in [*and_above(split(path)[0]), b""]:
            if rules := self._rules_in(folder):
                inside = path[len(folder) + bool(folder) :]
                if (named := rules.check_file(to_wire(inside + slash)).include) is not None:
                    return named
        return False

    def _read_rules(self, folder: bytes) -> GitIgnoreSpec | None:
        from pathspec import GitIgnoreSpec

        if _is_repository(whole := os.path.join(self._root, folder)):
            raise Unavailable(
                "git_missing", f"only git knows what {to_wire(whole)} ignores; install it there"
            )
        if not _is(stat.S_ISREG, path := os.path.join(whole, b".gitignore")):
            return None
        patterns: list[Any] = []
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as lines:
            for line in lines:
                # Git too passes over a line that is no pattern.
                with contextlib.suppress(ValueError):
                    patterns += GitIgnoreSpec.from_lines([line.rstrip("\n")]).patterns
        return GitIgnoreSpec(patterns)
