"""Ended sessions, kept until they are too old or too many."""

from __future__ import annotations

import contextlib
import shutil
import time
from itertools import islice
from pathlib import Path

from strixcore.errors import Unavailable
from strixcore.limits import (
    ENDED_FULL_RINGS,
    ENDED_SESSION_BYTES,
    ENDED_SESSION_DAYS,
    ENDED_SESSIONS,
)

from .. import tasks
from ..tasks.scheduler import Timer
from .scripts import remove_scripts
from .session import Session

_KEPT_SECONDS = ENDED_SESSION_DAYS * 86_400
# So many keep their marks and screens in memory, for the reads that follow an exit.
_WARM_SESSIONS = 64
_RECENT_SESSIONS = 20
# An ended session that still wants attention is shown until so many more have ended.
_UNSEEN_SESSIONS = 500


class Archive:
    def __init__(self) -> None:
        self.ended: dict[str, Session] = {}
        """Oldest first."""
        self._bytes = 0
        self._most_bytes = ENDED_SESSION_BYTES
        self._warm: dict[str, Session] = {}
        self._expiry: Timer | None = None

    def add(self, session: Session) -> None:
        self.ended[session.uuid] = session
        self._bytes += stored_bytes(session)
        if session.final:
            self._most_bytes = max(self._most_bytes, ENDED_FULL_RINGS * session.final.capacity)
        remove_scripts(session)
        self._trim()

    def recent(self) -> dict[str, Session]:
        """Those that listings show."""
        return dict(islice(reversed(self.ended.items()), _RECENT_SESSIONS))

    def wanting_attention(self) -> dict[str, Session]:
        newest = islice(reversed(self.ended.items()), _UNSEEN_SESSIONS)
        return {uuid: session for uuid, session in newest if session.status.attention}

    def touch(self, session: Session) -> None:
        self._warm[session.uuid] = self._warm.pop(session.uuid, session)
        if len(self._warm) > _WARM_SESSIONS:
            self._warm.pop(next(iter(self._warm))).put_away()

    async def prune(self) -> list[Session]:
        """Remove them all. Any whose files will not go stays listed, and the error says so."""
        removed, failures = [], []
        for session in list(self.ended.values()):
            try:
                with contextlib.suppress(FileNotFoundError):
                    shutil.rmtree(session.folder)
            except OSError as error:
                failures.append(f"{session.folder}: {error.strerror}")
            else:
                self.remove(session)
                removed.append(session)
            await tasks.sleep(0)
        if failures:
            raise Unavailable(
                "cannot_write",
                f"{len(removed)} were removed, and {len(failures)} could not be ({failures[0]}); "
                "make the home writable and prune again",
            )
        return removed

    def remove(self, session: Session) -> None:
        if self.ended.pop(session.uuid, None):
            self._warm.pop(session.uuid, None)
            self._bytes -= stored_bytes(session)
            session.put_away()
            session.input.let_go()
            session.observer.forget()
            remove_folder(session.folder)

    def _trim(self) -> None:
        while self.ended:
            oldest = next(iter(self.ended.values()))
            left = oldest.ended_at + _KEPT_SECONDS - time.time()
            over = len(self.ended) > ENDED_SESSIONS or self._bytes > self._most_bytes
            if left > 0 and not (over and len(self.ended) > 1):
                self._expiry = self._expiry or tasks.call_later(left, self._expire)
                return
            self.remove(oldest)

    def _expire(self) -> None:
        self._expiry = None
        self._trim()


def stored_bytes(session: Session) -> int:
    return session.final.end - session.final.start if session.final else 0


def remove_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
