"""TLS over any byte stream, through the standard library's memory buffers."""

from __future__ import annotations

import contextlib
import gc
import ssl
import weakref

from .. import tasks
from .stream import ByteStream

_RECORD_BYTES = 16_384
_SPARE_STREAMS = 8


class TlsError(ConnectionError):
    """The handshake failed, or a record was altered or cut."""


class _Census:
    """Dropped streams lie in cycles, and the collector cannot see how much OpenSSL holds for them.

    So it is run whenever their number has grown by a quarter, which costs each stream little.
    """

    def __init__(self) -> None:
        self._streams: weakref.WeakSet[TlsStream] = weakref.WeakSet()
        self._survivors = 0

    def add(self, stream: TlsStream) -> None:
        self._survivors = min(self._survivors, len(self._streams))
        if len(self._streams) >= self._survivors * 1.25 + _SPARE_STREAMS:
            gc.collect()
            self._survivors = len(self._streams)
        self._streams.add(stream)


_census = _Census()


class TlsStream:
    """A `ByteStream` once `handshake` has returned."""

    def __init__(
        self, inner: ByteStream, context: ssl.SSLContext, *, server_hostname: str | None = None
    ) -> None:
        _census.add(self)
        self._inner = inner
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._ended = False
        serving = context.protocol == ssl.PROTOCOL_TLS_SERVER
        self.tls = context.wrap_bio(self._incoming, self._outgoing, serving, server_hostname)

    @property
    def hung_up(self) -> tasks.Latch:
        return self._inner.hung_up

    async def handshake(self, received: bytes = b"") -> None:
        """`received` is whatever of the peer's handshake has been read already."""
        self._incoming.write(received)
        while True:
            try:
                return self.tls.do_handshake()
            except ssl.SSLWantReadError:
                pass
            except ssl.SSLError as error:
                raise TlsError(f"TLS handshake failed: {error}") from error
            finally:
                self._flush()
            await self._fill()

    async def read(self) -> bytes:
        while not (data := self._decrypt()) and not self._ended:
            await self._fill()
        return data

    def write(self, data: bytes) -> None:
        try:
            self.tls.write(data)
        except ssl.SSLError:
            self._inner.abort()
        self._flush()

    async def drain(self) -> None:
        await self._inner.drain()

    def write_eof(self) -> None:
        # unwrap() sends our close_notify, then complains that the peer's has not come.
        with contextlib.suppress(ssl.SSLError):
            self.tls.unwrap()
        self._flush()

    def close(self) -> None:
        self.write_eof()
        self._inner.close()

    def abort(self) -> None:
        self._inner.abort()

    def _decrypt(self) -> bytes:
        records = []
        try:
            while self._incoming.pending or self.tls.pending():
                if not (record := self.tls.read(_RECORD_BYTES)):
                    self._ended = True
                    break
                records.append(record)
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            self._ended = True
        except ssl.SSLError as error:
            raise TlsError(f"TLS failed: {error}") from error
        self._flush()
        return b"".join(records)

    async def _fill(self) -> None:
        data = await self._inner.read()
        if not data:
            raise TlsError("the connection was cut")
        self._incoming.write(data)

    def _flush(self) -> None:
        if self._outgoing.pending:
            self._inner.write(self._outgoing.read())
