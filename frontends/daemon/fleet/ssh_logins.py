"""When the hub may log in by ssh, so that no server takes it for an attacker and bans its user.

sshd drops connections past 10 that have not logged in (MaxStartups). Since OpenSSH 9.8 it refuses
an address after a few quick failures, and fail2ban does so after five in ten minutes.
"""

from __future__ import annotations

import contextlib
import math
import os
import struct
from collections import deque
from collections.abc import AsyncIterator

from strixcore.engine import tasks
from strixcore.engine.link.timing import Timing
from strixcore.errors import Unavailable
from strixcore.limits import KIB, SSH_DIALS

from ...runtime.sockets import connect_unix

Keys = frozenset[bytes]

_REQUEST_IDENTITIES, _IDENTITIES_ANSWER = b"\0\0\0\x01\x0b", b"\x0c"
_LONGEST_ANSWER = 256 * KIB
_ANSWER_SECONDS = 1
_SECONDS_BETWEEN_READS = 0.1
# These are multiples of `Timing.retry`, which is 2 s.
_BACK_OFF = (1, 7.5, 30, 30)
_LONGEST_BACK_OFF_FOR_A_NEW_KEY = 7.5
_BAN_WINDOW = 300


class LoginRefused(Unavailable):
    """The server refused our key, or ssh refused the server's. Trying again will not mend it."""

    agent_keys: Keys | None = None
    """What the agent held for that try. None if no key of ours can help."""


class SshAgent:
    """The hub outlives logins, so ssh uses the agent of whoever called last."""

    def __init__(self) -> None:
        self.path = os.environ.get("SSH_AUTH_SOCK")
        self.heard_of = tasks.Signal()
        self._reading = tasks.Lock()
        self._read_at = -math.inf
        self._keys: Keys = frozenset()

    def use(self, path: str) -> None:
        self.path = path
        self.heard_of.fire()

    async def keys(self) -> Keys:
        """The public keys that it holds now. Those who ask together share one read."""
        asked_at = tasks.now()
        async with self._reading:
            if self.path and self._read_at < asked_at:
                await tasks.wait(deadline=self._read_at + _SECONDS_BETWEEN_READS)
                self._read_at, self._keys = tasks.now(), frozenset()
                with contextlib.suppress(OSError, ValueError), tasks.timeout(_ANSWER_SECONDS):
                    self._keys = await _list_keys(self.path)
            return self._keys


async def _list_keys(path: str) -> Keys:
    """The answer is a length, a type, a count, and then each key's blob and comment."""
    with contextlib.closing(await connect_unix(path)) as stream:
        stream.write(_REQUEST_IDENTITIES)
        answer = b""
        while len(answer) < 4 + min(int.from_bytes(answer[:4]), _LONGEST_ANSWER):
            if not (more := await stream.read()):
                break
            answer += more
    strings, at = [], 9
    while answer[4:5] == _IDENTITIES_ANSWER and at + 4 <= len(answer):
        (size,) = struct.unpack_from(">I", answer, at)
        strings.append(answer[at + 4 : at + 4 + size])
        at += 4 + size
    return frozenset(strings[::2])


class Refusals:
    """One node's refused logins since its last link. The next needs a reason, and backs off."""

    def __init__(self, timing: Timing) -> None:
        self._timing = timing
        self._times: deque[float] = deque(maxlen=len(_BACK_OFF))
        self._tried_keys: set[bytes] = set()
        self._last_keys: Keys = frozenset()
        self._has_reason = self._has_new_key = False
        self.keys_matter = False

    def __bool__(self) -> bool:
        return bool(self._times)

    def note_refusal(self, refusal: LoginRefused, now: float) -> None:
        self._times.append(now)
        self._has_reason = self._has_new_key = False
        self.keys_matter = refusal.agent_keys is not None
        self._last_keys = refusal.agent_keys or frozenset()
        self._tried_keys |= self._last_keys

    def note_request(self) -> None:
        self._has_reason = True

    def note_keys(self, keys: Keys) -> None:
        """A key that has gone is no reason to try."""
        self._has_reason |= not keys <= self._last_keys
        self._has_new_key = not keys <= self._tried_keys
        self._last_keys = keys

    def next_try(self) -> float | None:
        if not self._has_reason:
            return None
        times, unit = self._times, self._timing.retry
        back_off = _BACK_OFF[len(times) - 1]
        if self._has_new_key:
            return times[-1] + unit * min(back_off, _LONGEST_BACK_OFF_FOR_A_NEW_KEY)
        window_ends = times[0] + unit * _BAN_WINDOW if len(times) == times.maxlen else -math.inf
        return max(times[-1] + unit * back_off, window_ends)

    def next_look_at_keys(self, now: float) -> float:
        """An agent announces nothing, so it has to be asked."""
        return now + max(self._timing.retry / 2, self._timing.pause(now - self._times[-1]))


class _GaveWay(Exception):
    pass


class Dials:
    """Admits `SSH_DIALS` at a time, in order of arrival.

    Dials to dead hosts must not keep out the living. So while others wait, only the older half
    may take long.
    """

    def __init__(self, timing: Timing) -> None:
        self._slow_seconds = timing.grace / 2
        self._queue = tasks.Lock()
        self._started: dict[tasks.Signal, float] = {}
        self._one_ended = tasks.Signal()

    @property
    def full(self) -> bool:
        return len(self._started) >= SSH_DIALS

    @contextlib.asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        async with self._queue:
            while self.full:
                slow, since = list(self._started.items())[SSH_DIALS // 2]
                if not await tasks.wait(self._one_ended, deadline=since + self._slow_seconds):
                    slow.fire()
                    await tasks.wait(self._one_ended)
        self._started[give_way := tasks.Signal()] = tasks.now()
        try:
            with tasks.unless(give_way, _GaveWay):
                yield
        except _GaveWay:
            raise Unavailable(
                "ssh_failed",
                f"no answer in {self._slow_seconds:g} s, with other nodes waiting to dial",
            ) from None
        finally:
            del self._started[give_way]
            self._one_ended.fire()
