"""Coroutines that suspend on a condition with a deadline, so that handlers read top to bottom.

A task gives way only at an `await`, and may be cancelled at any of them.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import types
from collections import OrderedDict, deque
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator
from typing import Any, Generic, TypeVar, cast

from strixcore.errors import StrixError

from .scheduler import Callback, Timer, current

T = TypeVar("T")
Work = Coroutine[Any, Any, T]

_log = logging.getLogger(__name__)


class Cancelled(BaseException):
    """Raised at a cancelled task's `await`."""


_ROUTINE = (Cancelled, StrixError, ConnectionError, TimeoutError)


def _drop_frames(error: BaseException) -> None:
    """An error's frames lead back to whoever keeps it, and hold their streams and buffers.

    The collector frees such a cycle late, since it cannot see how much memory hangs on it.
    """
    error.__traceback__ = error.__context__ = None
    if error.__cause__:
        _drop_frames(error.__cause__)


class Signal:
    """Something happened. Whoever waits must check the condition again."""

    __slots__ = ("_listeners",)

    def __init__(self) -> None:
        self._listeners: dict[Callback, None] | None = None

    def listen(self, callback: Callback) -> None:
        """Call `callback` once, at the next `fire`."""
        if self._listeners is None:
            self._listeners = {}
        self._listeners[callback] = None

    def ignore(self, callback: Callback) -> None:
        if self._listeners:
            self._listeners.pop(callback, None)

    def fire(self) -> None:
        listeners, self._listeners = self._listeners, None
        for callback in listeners or ():
            callback()


class Latch(Signal):
    """A signal that stays fired."""

    __slots__ = ("fired",)

    def __init__(self) -> None:
        super().__init__()
        self.fired = False

    def listen(self, callback: Callback) -> None:
        if self.fired:
            callback()
        else:
            super().listen(callback)

    def fire(self) -> None:
        self.fired = True
        super().fire()


class Task(Generic[T]):
    """A coroutine that runs by itself from the next turn on. `await task` gives its result."""

    __slots__ = ("_asleep", "_error", "_interrupts", "_loop", "_result", "_work", "done", "watched")

    def __init__(self, work: Work[T], *, watched: bool = False) -> None:
        self.done = Latch()
        self.watched = watched
        """Whether someone will collect a failure. If not, it is logged."""
        self._work = work
        self._asleep = False
        self._interrupts: list[Cancelled] = []
        self._error: BaseException | None = None
        self._result: T | None = None
        self._loop = current()
        self._loop.soon(self._step)

    def cancel(self, reason: Cancelled | None = None) -> None:
        self._interrupts.append(reason or Cancelled())
        self.wake()

    def abandon(self) -> None:
        """Cancel it, and let go of its failure, which may be passing through our frame."""
        self._error = None
        self.cancel()

    def withdraw(self, reason: Cancelled) -> None:
        """Take back a cancellation that has not been raised yet."""
        if reason in self._interrupts:
            self._interrupts.remove(reason)

    def wake(self) -> None:
        if self._asleep:
            self._asleep = False
            self._loop.soon(self._step)

    def result(self) -> T:
        if self._error is not None:
            if isinstance(self._error, _ROUTINE):
                # Each raise would add its frames to those of the last.
                _drop_frames(self._error)
            raise self._error
        return cast(T, self._result)

    def __await__(self) -> Generator[Any, None, T]:
        self.watched = True
        yield from wait(self.done).__await__()
        return self.result()

    def _step(self) -> None:
        self._loop.running = self
        try:
            if self._interrupts:
                self._work.throw(self._interrupts.pop(0))
            else:
                self._work.send(None)
        except StopIteration as stop:
            self._result = stop.value
        except (Exception, Cancelled) as error:
            self._error = error
            if not self.watched and not isinstance(error, Cancelled):
                expected = isinstance(error, (StrixError, ConnectionError))
                _log.error("a task failed: %s", error, exc_info=not expected)
            if isinstance(error, _ROUTINE):
                _drop_frames(error)
        else:
            self._asleep = True
            if self._interrupts:
                self.wake()
            return
        finally:
            self._loop.running = None
        self.done.fire()


def now() -> float:
    """The clock that deadlines are on."""
    return current().now()


def call_later(seconds: float, callback: Callback) -> Timer:
    scheduler = current()
    return scheduler.at(scheduler.now() + seconds, callback)


@types.coroutine
def _suspend() -> Generator[None, None, None]:
    yield


async def wait(*signals: Signal, deadline: float | None = None) -> bool:
    """Suspend until one of the signals fires (True) or the deadline passes (False)."""
    task: Task[Any] = current().running
    fired = False

    def on_signal() -> None:
        nonlocal fired
        fired = True
        task.wake()

    for signal in signals:
        signal.listen(on_signal)
    timer = None if deadline is None or fired else current().at(deadline, task.wake)
    try:
        if not fired:
            await _suspend()
    finally:
        for signal in signals:
            signal.ignore(on_signal)
        if timer is not None:
            timer.cancel()
    return fired


async def sleep(seconds: float) -> None:
    """`sleep(0)` lets I/O and other tasks have a turn; long work calls it between slices."""
    await wait(deadline=now() + seconds)


def unless(
    signal: Signal, error: type[Exception] = ConnectionResetError
) -> contextlib.AbstractContextManager[None]:
    """Cancel the block and raise `error` if the signal fires while it is suspended."""
    return _Unless(signal, error)


class _Unless:
    __slots__ = ("_error", "_reason", "_signal", "_task")

    def __init__(self, signal: Signal, error: type[Exception]) -> None:
        self._signal, self._error = signal, error
        self._reason: Cancelled | None = None

    def __enter__(self) -> None:
        self._task: Task[Any] = current().running
        self._signal.listen(self._interrupt)

    def __exit__(self, kind: object, raised: BaseException | None, frames: object) -> None:
        self._signal.ignore(self._interrupt)
        if reason := self._reason:
            self._task.withdraw(reason)
            if raised is reason:
                _drop_frames(reason)
                raise self._error() from None

    def _interrupt(self) -> None:
        self._reason = Cancelled()
        self._task.cancel(self._reason)


@contextlib.contextmanager
def timeout(seconds: float) -> Iterator[None]:
    """Cancel the block and raise `TimeoutError` if it takes longer."""
    expired = Signal()
    timer = call_later(seconds, expired.fire)
    try:
        with unless(expired, TimeoutError):
            yield
    finally:
        timer.cancel()


async def shield(work: Work[T]) -> T:
    """Await a change that must run to its end even if its caller is cancelled."""
    task = Task(work)
    try:
        return await task
    finally:
        if task.done.fired:
            task.abandon()


async def offload(work: Callable[[], T], *, may_hang: bool = False) -> T:
    """Run blocking `work` on a thread. Cancelling abandons it but does not stop it."""
    results: list[T] = []
    errors: list[Exception] = []
    done = Latch()

    def attempt() -> None:
        try:
            results.append(work())
        except Exception as error:
            errors.append(error)

    (current().in_spare_thread if may_hang else current().in_thread)(attempt, done.fire)
    await wait(done)
    if errors:
        raise errors.pop()
    return results[0]


async def gather(works: Iterable[Work[T]]) -> list[T]:
    """Run all at once and give their results in order. The first failure cancels the rest."""
    tasks = [Task(work, watched=True) for work in works]
    ended: deque[Task[T]] = deque()
    one_ended = Signal()
    for task in tasks:
        task.done.listen(functools.partial(ended.append, task))
        task.done.listen(one_ended.fire)
    try:
        for _ in tasks:
            while not ended:
                await wait(one_ended)
            ended.popleft().result()
        return [task.result() for task in tasks]
    finally:
        for task in tasks:
            task.abandon()


async def race(*works: Work[T]) -> T:
    """The outcome of whichever ends first. The rest are cancelled."""
    tasks = [Task(work, watched=True) for work in works]
    try:
        await wait(*(task.done for task in tasks))
        return next(task for task in tasks if task.done.fired).result()
    finally:
        for task in tasks:
            task.abandon()


class Lock:
    """`async with lock:` admits one task at a time, in order of arrival."""

    __slots__ = ("_queue",)

    def __init__(self) -> None:
        # The holder is first. A plain dict would search past every entry that has left its front.
        self._queue: OrderedDict[Latch, None] = OrderedDict()

    async def __aenter__(self) -> None:
        admitted = Latch()
        self._queue[admitted] = None
        if len(self._queue) > 1:
            try:
                await wait(admitted)
            except Cancelled:
                self._leave(admitted)
                raise

    async def __aexit__(self, *exception: object) -> None:
        self._leave(next(iter(self._queue)))

    def _leave(self, place: Latch) -> None:
        del self._queue[place]
        if self._queue:
            next(iter(self._queue)).fire()
