"""Which git branch a folder is on. It reads `HEAD` itself: starting git would cost far more."""

from __future__ import annotations

import os

from .. import tasks

_HEAD = "ref: refs/heads/"
_LONGEST_FILE = 4096
# A folder on a dead mount keeps its thread, and the loop has only so many.
_MOST_THREADS = 2


class Branches:
    def __init__(self) -> None:
        self._wanted: dict[str, list[str | None]] = {}
        self._answered = tasks.Signal()
        self._threads = 0

    async def of(self, folder: str) -> str | None:
        """All who ask while a thread is busy share its next round."""
        answer = self._wanted.setdefault(folder, [])
        if self._threads < _MOST_THREADS:
            self._threads += 1
            tasks.Task(self._read_wanted())
        while not answer:
            await tasks.wait(self._answered)
        return answer[0]

    async def _read_wanted(self) -> None:
        try:
            while self._wanted:
                wanted, self._wanted = self._wanted, {}
                found = await tasks.offload(lambda: list(map(read_branch, wanted)))  # noqa: B023
                for answer, branch in zip(wanted.values(), found, strict=True):
                    answer.append(branch)
                self._answered.fire()
        finally:
            self._threads -= 1


def read_branch(folder: str) -> str | None:
    """None outside a repository, and on a detached HEAD. It blocks on the disk."""
    while not os.path.exists(git := os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return None
    # In a worktree or a submodule, it is a file that says where the real one is.
    if (pointer := _first_line(git)).startswith("gitdir: "):
        git = os.path.join(folder, pointer.removeprefix("gitdir: "))
    head = _first_line(os.path.join(git, "HEAD"))
    branch = head.removeprefix(_HEAD)
    # With the reftable format, this file holds only a placeholder.
    return branch if head.startswith(_HEAD) and branch != ".invalid" else None


def _first_line(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, errors="replace", encoding="utf-8") as file:
            return file.readline(_LONGEST_FILE).strip()
    except OSError:
        return ""
