"""The two streams that a copy is made of. The hub opens both, and joins them."""

from __future__ import annotations

from ..dispatch import Access, Call, OnMachine, arg, operation


@operation("files_send", access=Access.WRITE, streams=True, changes=False)
class Send(OnMachine[None]):
    """List a file or a tree, and send what the receiver lacks."""

    path: str = arg("")
    label: str = arg("Goes before a path in errors.", default="")
    after: str | None = arg("Files up to this one have arrived.", default=None)
    target: str | None = arg("Where the copy goes, if that is on this machine.", default=None)

    async def run(self, call: Call) -> None:
        from .sender import Sender
        from .worker import run_worker

        sender = Sender(self.path, self.label, after=self.after, target=self.target)
        await run_worker(sender, call.channel)


@operation("files_receive", access=Access.WRITE, streams=True, changes=False)
class Receive(OnMachine[None]):
    """Put in place what a sender lists. Running it again does no more than running it once."""

    path: str = arg("")
    label: str = arg("Goes before a path in errors.", default="")
    overwrite: bool = arg("", default=False)

    async def run(self, call: Call) -> None:
        from .receiver import Receiver
        from .worker import run_worker

        await run_worker(Receiver(self.path, self.label, overwrite=self.overwrite), call.channel)
