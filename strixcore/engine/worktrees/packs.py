"""Commits over a link, as one pack of git's.

The two ends do not speak git's own protocol, in which each names refs to the other. A pack holds
only objects: the hub alone says which commit goes, and which branch moves.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path

from strixcore.errors import Unavailable
from strixcore.formats import frames, stored
from strixcore.formats.shapes import ShapeError
from strixcore.limits import PACK_BYTES, PACK_SECONDS

from .. import tasks
from ..link.channel import Channel
from .git import OBJECT_ID, Git, Repository, once

MOST_KNOWN = 500
"""So many commits are named to the sender, for it to leave out."""


async def newest_commits(git: Git) -> list[str]:
    """The tips of the refs that moved last."""
    newest = ("--sort=-committerdate", f"--count={MOST_KNOWN}", "--format=%(objectname)")
    return (await git.text("for-each-ref", *newest)).split()


async def send_pack(git: Git, commit: str, known: Iterable[str], channel: Channel) -> None:
    """`commit` with its history, less that of the commits which the other end has."""

    async def forward(data: bytes) -> None:
        channel.send_data(data)
        await channel.stream.drain()

    asked = "".join(f"{each}\n" for each in known if OBJECT_ID.fullmatch(each))
    here = await git.offline().text(
        "rev-list", "--no-walk", "--ignore-missing", "--stdin", stdin=asked
    )
    revisions = "\n".join([commit, "--not", *here.split(), ""])
    packing = ("pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset")
    await git.pipe(packing, once(revisions), forward)
    channel.send({"end": True})


async def receive_pack(git: Git, channel: Channel, *checks: str) -> None:
    async def arriving() -> AsyncIterator[bytes]:
        while (frame := await channel.receive_frame()) and frame[0] == frames.DATA:
            yield frame[1]
        if frame is None:
            raise ConnectionResetError
        # This raises the sender's error, if that is what it is.
        frames.parse_message(frame[1])

    await git.pipe(("index-pack", "--stdin", f"--max-input-size={PACK_BYTES}", *checks), arriving())


@contextlib.asynccontextmanager
async def quarantine(repository: Repository) -> AsyncIterator[Git]:
    """What this git receives joins the repository only if the block ends well."""
    objects = Path(repository.objects)

    def admit(folder: str) -> None:
        (objects / "pack").mkdir(exist_ok=True)
        # Git knows a pack by its index, so that comes last.
        for file in sorted(Path(folder).glob("pack/pack-*"), key=lambda f: f.suffix == ".idx"):
            os.replace(file, objects / "pack" / file.name)

    try:
        # By this prefix, `git gc` clears away one that a crash has left.
        folder = await tasks.offload(lambda: tempfile.mkdtemp(prefix="tmp_objdir-", dir=objects))
    except OSError as error:
        raise stored.cannot_write(objects, error) from None
    try:
        yield repository.git.writing_to(folder, repository.objects)
        try:
            await tasks.offload(lambda: admit(folder))
        except OSError as error:
            raise stored.cannot_write(objects, error) from None
    finally:
        await tasks.offload(lambda: shutil.rmtree(folder, ignore_errors=True))


@contextlib.contextmanager
def crossing(node: str) -> Iterator[None]:
    """Put a time limit on the hub's end of a transfer, and give its failures words."""
    try:
        with tasks.timeout(PACK_SECONDS):
            yield
    except (ConnectionError, TimeoutError):
        raise Unavailable(
            "transfer_cut", f"the link to {node} dropped or stalled; nothing changed, so try again"
        ) from None
    except (frames.FrameError, ShapeError) as error:
        raise Unavailable("bad_reply", f"from node {node}: {error}; update it") from None
