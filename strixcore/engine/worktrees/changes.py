"""What an agent has changed, and the baseline that this is measured from."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import logging
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from strixcore.errors import BadRequest, StrixError
from strixcore.formats import stored
from strixcore.limits import (
    BASELINE_BYTES,
    BASELINE_FILES,
    BASELINE_SECONDS,
    DIFF_FILE_BYTES,
    DIFF_FILES,
)
from strixcore.results.worktrees import Change, Diff, FileChange

from .. import tasks
from .git import Repository
from .scratch import Scratch

BASELINE_FOLDER = "baseline"
"""In a session's folder."""

_BASELINE_FILE = "baseline.json"
_SETTINGS = {
    "core.bigFileThreshold": str(DIFF_FILE_BYTES),
    "core.quotePath": "false",
    "diff.autoRefreshIndex": "true",
    "diff.suppressBlankEmpty": "false",
}
# To see a submodule's loose files, git would run there with that one's filters.
_DIFF = (
    *("diff", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty", "--submodule=short"),
    *("--no-color", "--src-prefix=a/", "--dst-prefix=b/", "--find-renames", f"-O{os.devnull}"),
)
_CHANGES: dict[str, Change] = {"A": "added", "D": "deleted", "R": "renamed"}
_log = logging.getLogger(__name__)


@dataclasses.dataclass(kw_only=True)
class Baseline:
    """Where a repository stood."""

    top: str
    commit: str | None
    tree: str | None = None
    """The files as they were, with work that was not committed."""
    unread: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    """The size and time of loose files that were too large or too many to be in `tree`."""
    hint: str | None = None


async def note_baseline(repository: Repository, folder: Path) -> None:
    """Store it in `folder`, so that the user's unfinished work does not pass for the agent's."""
    if repository.top is None:
        return
    baseline = Baseline(top=repository.top, commit=await repository.git.commit_of("HEAD"))
    try:
        with tasks.timeout(BASELINE_SECONDS):
            baseline.tree, baseline.unread = await _store_tree(Scratch(repository, folder))
    except (TimeoutError, StrixError) as error:
        _log.warning("no note of the uncommitted work in %s: %r", repository.top, error)
        baseline.hint = "this includes what was uncommitted before the agent started"
    with contextlib.suppress(OSError):
        (folder / "index").unlink()
    await tasks.offload(lambda: stored.save(folder / _BASELINE_FILE, baseline, sync=False))


def load_baseline(folder: Path) -> Baseline | None:
    return stored.load(folder / _BASELINE_FILE, Baseline)


async def _store_tree(scratch: Scratch) -> tuple[str, dict[str, list[int]]]:
    await scratch.open()
    loose = await scratch.git.entries("ls-files", "--modified", "--others", "--exclude-standard")

    def too_much() -> dict[str, list[int]]:
        stamps = {path: stamp for path in loose if (stamp := scratch.stamp(path))}
        by_size = sorted(stamps, key=stamps.__getitem__)
        totals = itertools.accumulate(stamps[path][0] for path in by_size)
        return {
            path: stamps[path]
            for number, (path, total) in enumerate(zip(by_size, totals, strict=True))
            if total > BASELINE_BYTES or number >= BASELINE_FILES or path.endswith("/")
        }

    unread = await tasks.offload(too_much)
    kept = [path for path in loose if path not in unread]
    await scratch.update(["--add", "--remove", "--replace", "--stdin"], kept)
    return await scratch.git.text("write-tree", "--missing-ok"), unread


async def diff(
    scratch: Scratch,
    baseline: Baseline,
    *,
    left_out: Collection[str],
    path: str | None,
    max_chars: int | None,
) -> Diff:
    """With no `max_chars`, there is no patch. Untracked files in `left_out` count as ignored."""
    paths = [_from_top(path, baseline.top)] if path else []
    await scratch.open()
    repositories = await _track_new_files(scratch, baseline, left_out, paths)
    git = scratch.git.having(_SETTINGS)
    span = (baseline.tree or baseline.commit or scratch.empty("tree"), "--", *paths)
    listing = await git.text(*_DIFF, "-z", "--raw", "--numstat", *span)
    files = await tasks.offload(lambda: _parse(listing))
    files += [FileChange(path=each, change="added") for each in repositories]
    text, cuts = None, []
    if len(files) > DIFF_FILES:
        cuts.append(f"files has the first {DIFF_FILES} of {len(files)}; ask for one path")
    if max_chars is not None:
        # A character has at most four bytes.
        patch = await git.start_of(4 * (max_chars + 1), *_DIFF, *span) if listing else b""
        text = patch.decode(errors="surrogateescape")
        if len(text) > max_chars:
            text = text[: text.rfind("\n", 0, max_chars) + 1]
            cuts.append(f"text is cut at {max_chars} characters; ask for one path, or for more")
    return Diff(
        base=baseline.commit,
        branch=await git.current_branch(),
        files=files[:DIFF_FILES],
        text=text,
        truncated=bool(cuts),
        hint="; ".join(filter(None, [baseline.hint, *cuts])) or None,
    )


async def _track_new_files(
    scratch: Scratch, baseline: Baseline, left_out: Collection[str], paths: list[str]
) -> list[str]:
    """Gives the new folders that are repositories of their own, which git cannot show."""
    untracked = set(await scratch.untracked(*paths))
    same = await tasks.offload(
        lambda: {
            path
            for path, stamp in baseline.unread.items()
            if path.endswith("/") or scratch.stamp(path) == stamp
        }
    )
    new = untracked.difference(same, left_out)
    await scratch.track(sorted(path for path in new if not path.endswith("/")))
    if same - untracked:
        await scratch.pass_over(same.intersection(await scratch.git.entries("ls-files")))
    return sorted(path for path in new if path.endswith("/"))


def _from_top(path: str, top: str) -> str:
    if (
        "\0" in path
        or (inside := os.path.relpath(os.path.join(top, path), top)).split("/")[0] == ".."
    ):
        raise BadRequest("bad_path", f"{path[:200]!r} is not in {top}; give a path from there")
    # Or a leading colon would be an instruction to git.
    return f"./{inside}"


def _parse(listing: str) -> list[FileChange]:
    """`--raw --numstat -z`: every file's change, and then every file's counts."""
    fields: Iterator[str] = iter(listing.split("\0")[:-1])
    files: dict[str, FileChange] = {}
    for field in fields:
        if field.startswith(":"):
            change = _CHANGES.get(field.split()[-1][0], "modified")
            old_path, path = next(fields) if change == "renamed" else None, next(fields)
            files[path] = FileChange(path=path, change=change, old_path=old_path)
            continue
        added, removed, path = field.split("\t", 2)
        if not path:
            _, path = next(fields), next(fields)
        if added != "-":
            files[path] = dataclasses.replace(files[path], added=int(added), removed=int(removed))
    return list(files.values())
