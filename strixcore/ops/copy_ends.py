"""A copy's two ends, which the hub starts on their machines and joins."""

from __future__ import annotations

from ..dispatch.definition import Access, OnMachine, arg, operation
from ..dispatch.dispatcher import Call


@operation("files_send", access=Access.WRITE, streams=True, changes=False)
class Send(OnMachine[None]):
    """List a file or a tree, and send what the receiver lacks."""

    path: str = arg("")
    label: str = arg("Goes before a path in errors.", default="")
    after: str | None = arg("Files up to this one have arrived.", default=None)
    target: str | None = arg("Where the copy goes, if that is on this machine.", default=None)

    async def run(self, call: Call) -> None:
        from ..files.sender import Sender
        from ..files.worker import run_worker

        sender = Sender(self.path, self.label, after=self.after, target=self.target)
        await run_worker(sender, call.channel)


@operation("files_receive", access=Access.WRITE, streams=True, changes=False)
class Receive(OnMachine[None]):
    """Put in place what a sender lists. Running it again does no more than running it once."""

    path: str = arg("")
    label: str = arg("Goes before a path in errors.", default="")
    overwrite: bool = arg("", default=False)

    async def run(self, call: Call) -> None:
        from ..files.receiver import Receiver
        from ..files.worker import run_worker

        await run_worker(Receiver(self.path, self.label, overwrite=self.overwrite), call.channel)
