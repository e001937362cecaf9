import gc
import ssl
import weakref

from strixcore.wire.tls import TlsStream


def test_dropped_streams_do_not_pile_up_until_the_collector_happens_to_run():
    context, left = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), weakref.WeakSet()
    gc.disable()
    try:
        for _ in range(100):
            cycle = []
            cycle.append(TlsStream(cycle, context))
            left.add(cycle[0])
        assert len(left) < 50
    finally:
        gc.enable()
