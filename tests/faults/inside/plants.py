"""Bugs that `--plant` patches into the programs of a run, to show that the checker finds them."""

import os


def repeat():
    """A node runs a change again when the hub repeats it after a drop."""
    from strixcore.engine.link.ledger import Ledger

    _before(Ledger, "_find_or_start", lambda self, number, answer: self._drop_reply(number))


def lose():
    """The first number typed after a new link is accepted and thrown away."""
    from strixcore.engine.link.link import Link
    from strixcore.engine.sessions.input import Input

    send, new_links = Input.send, []

    async def unless_just_linked(self, data, caller, **how):
        if not (new_links and data.strip().isdigit()):
            return await send(self, data, caller, **how)
        new_links.clear()
        return self.cursor

    _before(Link, "__init__", lambda *_: new_links.append(True))
    Input.send = unless_just_linked


def repeated_event():
    """A daemon forgets how much of a session's output the last one had told of."""
    from strixcore.engine.sessions.observer import Observer

    def forget(self, *_):
        self.status = self.status._replace(told=0)

    _before(Observer, "start", forget)


def hidden_gap():
    """The keeper forgets output that a full disk refused, and counts no gap."""
    from strixcore.ring import RingWriter

    append = RingWriter.append

    def forgetful(self, data, now=0.0):
        before = self.extent
        append(self, data, now)
        if self.extent.gaps:
            self._publish(before)

    RingWriter.append = forgetful


def clean_cut():
    """A stream whose link drops ends as if it were whole."""
    from strixcore.engine.link.multiplexer import Multiplexer

    def end_all(self):
        for state in self.states.values():
            state.ended = True

    _before(Multiplexer, "cut", end_all)


def torn_copy():
    """A copy writes straight to the final name."""
    from strixcore.engine.files import draft

    draft.draft_name = lambda name: name


def descriptor_leak():
    """Each link leaves a descriptor open."""
    from strixcore.engine.link.link import Link

    _before(Link, "__init__", lambda *_: os.open(os.devnull, os.O_RDONLY))


def memory_leak():
    """Each stream leaves 16 KiB behind."""
    from strixcore.engine.link.link import Link

    kept = []
    _before(Link, "open", lambda *_: kept.append(os.urandom(16 * 1024)))


def _before(owner, name, action):
    method = getattr(owner, name)

    def patched(*arguments, **options):
        action(*arguments)
        return method(*arguments, **options)

    setattr(owner, name, patched)


PLANTS = {
    plant.__name__.replace("_", "-"): plant
    for plant in (
        repeat,
        lose,
        repeated_event,
        hidden_gap,
        clean_cut,
        torn_copy,
        descriptor_leak,
        memory_leak,
    )
}
