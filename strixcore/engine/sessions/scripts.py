"""Long scripts for a session: as a file beside its work, or pasted in pieces."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from strixcore.formats import stored
from strixcore.keys import bracket_paste
from strixcore.limits import KIB

from .. import tasks
from .session import Session

_PIECE_BYTES = 4 * KIB


def write_script(session: Session, script: bytes) -> Path:
    """Blocks on the disk."""
    folder = _folder(session)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise stored.cannot_write(folder, error) from None
    if not (folder / ".gitignore").exists():
        stored.write_file(folder / ".gitignore", b"*\n", sync=False)
    path = folder / f"{session.uuid[:13]}-{os.urandom(4).hex()}.sh"
    stored.write_file(path, script, sync=False)
    return path


def remove_scripts(session: Session) -> None:
    if not session.record.has_scripts:
        return
    folder, pattern = _folder(session), f"{session.uuid[:13]}-*.sh"

    def unlink_all() -> None:
        with contextlib.suppress(OSError):
            for path in folder.glob(pattern):
                path.unlink()

    async def remove() -> None:
        # The folder is the user's, and may be on a mount that hangs.
        await tasks.offload(unlink_all)
        session.record.has_scripts = False
        session.save_record()

    tasks.Task(remove())


def in_pasted_pieces(script: bytes) -> bytes:
    """One paste for each 4 KiB, cut between characters."""
    pieces, start = [], 0
    while start < len(script):
        end = min(start + _PIECE_BYTES, len(script))
        for _ in range(3):
            if end < len(script) and script[end] & 0xC0 == 0x80:
                end -= 1
        pieces.append(bracket_paste(script[start:end]))
        start = end
    return b"".join(pieces)


def _folder(session: Session) -> Path:
    return Path(session.record.cwd, ".strix", "prompts")
