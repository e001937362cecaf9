"""TLS over any byte stream, through the standard library's memory buffers."""

from __future__ import annotations

import contextlib
import ssl
from collections.abc import Callable

from .. import tasks
from .stream import ByteStream

_RECORD_BYTES = 16_384
_SEALED_RECORD_BYTES = _RECORD_BYTES + 512
# OpenSSL's buffers never shrink, so they are given no more than this at once.
_SLICE_BYTES = 2 * _RECORD_BYTES

Runner = Callable[[Callable[[], None]], tasks.Work[None]]


class TlsError(ConnectionError):
    """The handshake failed, or a record was altered or cut."""


class TlsStream:
    """A `ByteStream` once `handshake` has returned."""

    def __init__(
        self, inner: ByteStream, context: ssl.SSLContext, *, server_hostname: str | None = None
    ) -> None:
        self.inner = inner
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._ended = self._write_ended = False
        self._rest: bytes | None = None
        serving = context.protocol == ssl.PROTOCOL_TLS_SERVER
        self.tls = context.wrap_bio(self._incoming, self._outgoing, serving, server_hostname)

    @property
    def hung_up(self) -> tasks.Latch:
        return self.inner.hung_up

    async def handshake(self, received: bytes = b"", *, run: Runner | None = None) -> None:
        """`received` is whatever of the peer's handshake has been read already.

        `run` takes each step off the loop. Once it is cancelled, only `abort` may be called.
        """
        self._incoming.write(received)
        while True:
            try:
                if run:
                    await run(self.tls.do_handshake)
                else:
                    self.tls.do_handshake()
                return self._flush()
            except ssl.SSLError as error:
                self._flush()
                if not isinstance(error, ssl.SSLWantReadError):
                    raise TlsError(f"TLS handshake failed: {error}") from error
            self._incoming.write(await self._receive())

    async def read(self) -> bytes:
        data = self._decrypt(b"") if self._incoming.pending else b""
        while not data and not self._ended:
            data = self._decrypt(await self._receive())
        return data

    def write(self, data: bytes) -> None:
        try:
            if not self._write_ended:
                self.inner.write(self._encrypt(data))
        except ssl.SSLError:
            self.inner.abort()

    async def drain(self) -> None:
        await self.inner.drain()

    def write_eof(self) -> None:
        self._write_ended = True
        # unwrap() sends our close_notify, then complains that the peer's has not come.
        with contextlib.suppress(ssl.SSLError):
            self.tls.unwrap()
        self._flush()

    def close(self) -> None:
        self.write_eof()
        self.inner.close()

    def abort(self) -> None:
        self.inner.abort()

    def take_rest(self) -> bytes | None:
        """What was read past the peer's `close_notify`, once. None if that has not come."""
        rest, self._rest = self._rest, None
        return rest

    def _encrypt(self, data: bytes | memoryview) -> bytes:
        if len(data) <= _SLICE_BYTES:
            self.tls.write(data)
            return self._outgoing.read()
        whole, starts = memoryview(data), range(0, len(data), _SLICE_BYTES)
        return b"".join([self._encrypt(whole[at : at + _SLICE_BYTES]) for at in starts])

    def _decrypt(self, received: bytes) -> bytes:
        records = []
        incoming, unfed = self._incoming, memoryview(received)
        while not self._ended and (unfed or incoming.pending):
            if unfed and incoming.pending < _SEALED_RECORD_BYTES:
                unfed = unfed[incoming.write(unfed[:_SLICE_BYTES]) :]
            try:
                records.append(record := self.tls.read(_RECORD_BYTES))
                self._ended = not record
            except ssl.SSLWantReadError:
                if not unfed:
                    break
            except ssl.SSLZeroReturnError:
                self._ended = True
            except ssl.SSLError as error:
                raise TlsError(f"TLS failed: {error}") from error
        if self._ended:
            self._rest = incoming.read() + unfed
        self._flush()
        return b"".join(records)

    async def _receive(self) -> bytes:
        data = await self.inner.read()
        if not data:
            raise TlsError("the connection was cut")
        return data

    def _flush(self) -> None:
        if self._outgoing.pending:
            self.inner.write(self._outgoing.read())
