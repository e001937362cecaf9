import gc
import time
import weakref

from strixcore.engine.sessions.archive import Archive
from strixcore.engine.sessions.events import EventLog
from strixcore.engine.sessions.observer import Shared
from strixcore.engine.sessions.record import Record
from strixcore.engine.sessions.session import Session
from strixcore.ring import Extent
from tests.support.virtual import run_virtually


def test_a_removed_session_is_freed_without_the_collector(tmp_path):
    async def scenario():
        shared = Shared(EventLog(tmp_path / "events"))
        archive, session = Archive(), Session(tmp_path / "ended", Record(), shared)
        session.finish(Extent(4096, ended_at=time.time()))
        archive.add(session)
        assert session.terminal.scanned == 0
        archive.remove(session)
        return weakref.ref(session)

    gc.disable()
    try:
        assert run_virtually(scenario())() is None
    finally:
        gc.enable()
