import pytest

from strix_frontends.runtime import http, loop
from strix_frontends.runtime.unauthenticated import Unauthenticated
from strixcore.engine import tasks
from strixcore.engine.link.stream import MemoryStream
from strixcore.limits import HTTP_HEAD_BYTES

GET = b"GET /plain?x=1 HTTP/1.1\r\nHost: h\r\n\r\n"


async def handle(request):
    if request.path == "/echo":
        return http.Response(200, await request.body(limit=10))
    if request.path == "/upgrade":
        request.stream.write(b"<" + request.hand_over() + b">")
        return None
    return http.Response(200, f"[{request.path} {request.query} {request.header('x')}]".encode())


def exchange(*pieces, half_close=True):
    async def main():
        client = MemoryStream()
        server = tasks.Task(http.serve_http(client.peer, handle))
        server.done.listen(client.peer.close)
        for piece in pieces:
            client.write(piece)
        if half_close:
            client.write_eof()
        received = b""
        while data := await client.read():
            received += data
        client.close()
        await server
        return received

    return loop.run(main())


def post(headers, body=b""):
    return b"POST /echo HTTP/1.1\r\nHost: h\r\n" + headers + b"\r\n\r\n" + body


def test_one_connection_serves_many_requests_however_they_are_split():
    sent = GET + post(b"Content-Length: 5", b"hello") + GET
    received = exchange(sent)
    assert received.count(b"HTTP/1.1 200 OK") == 3
    assert b"\r\n\r\nhello" in received
    assert received.endswith(b"[/plain x=1 None]")
    assert exchange(*(bytes([byte]) for byte in sent)) == received


def test_a_repeated_header_is_not_mistaken_for_one_of_its_values():
    assert b"[/  a, b]" in exchange(b"GET / HTTP/1.1\r\nHost: h\r\nX: a\r\nx: b\r\n\r\n")


def test_a_chunked_body_is_joined():
    chunks = b"2\r\nab\r\n1\r\nc\r\n0\r\n\r\n"
    assert exchange(post(b"Transfer-Encoding: chunked", chunks)).endswith(b"\r\n\r\nabc")


def test_a_client_that_asks_first_is_told_to_go_on():
    received = exchange(post(b"Content-Length: 2\r\nExpect: 100-continue"), b"ab")
    assert received.startswith(b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200")


@pytest.mark.parametrize(
    ("sent", "status", "code"),
    [
        (post(b"Content-Length: 11"), 413, b"body_too_large"),
        (post(b"Transfer-Encoding: chunked", b"b\r\n" + b"x" * 11), 413, b"body_too_large"),
        (b"GET / HTTP/1.1\r\nX: " + b"x" * HTTP_HEAD_BYTES, 431, b"bad_http"),
        (b"GET / HTTP/1.1\r\nHost: h\r\nX: " + b"x" * HTTP_HEAD_BYTES + b"\r\n\r\n", 431, b"bad"),
        (b"GET / HTTP/1.1\r\nAuthorization Bearer secret\r\n\r\n", 400, b"bad_http"),
        (b"\x16\x03\x01", 400, b"bad_http"),
    ],
    ids=["declared", "chunked", "endless head", "long head", "malformed", "tls"],
)
def test_a_bad_request_is_refused_at_once_and_ends_the_connection(sent, status, code):
    received = exchange(sent, half_close=False)
    assert received.startswith(b"HTTP/1.1 %d" % status)
    assert code in received
    assert b"secret" not in received


def test_a_body_that_stalls_is_given_up(monkeypatch):
    monkeypatch.setattr(http, "HTTP_STALL_SECONDS", 0.01)
    assert exchange(post(b"Content-Length: 5", b"he"), half_close=False).startswith(b"HTTP/1.1 408")


def test_an_unread_body_is_never_taken_for_a_request():
    head = b"POST / HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n" % len(GET)
    assert b"/plain" not in exchange(head + GET)
    assert b"/plain" not in exchange(head, GET)


@pytest.mark.parametrize("head", [b"HTTP/1.0", b"HTTP/1.1\r\nHost: h\r\nConnection: close"])
def test_a_client_that_wants_one_answer_gets_an_end(head):
    assert exchange(b"GET / " + head + b"\r\n\r\n", half_close=False).endswith(b"[/  None]")


def test_head_gets_no_body():
    assert exchange(b"HEAD / HTTP/1.1\r\nHost: h\r\n\r\n").endswith(b"\r\n\r\n")


def test_an_upgrade_takes_the_stream_with_what_came_early_or_is_declined():
    upgrade = b" HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    assert exchange(b"GET /upgrade" + upgrade + b"early") == b"<early>"
    assert exchange(b"GET /other" + upgrade + GET).count(b"200 OK") == 2


def test_at_the_limit_the_oldest_stranger_goes_and_no_admitted_client():
    async def main():
        limit, streams = Unauthenticated(capacity=2), [MemoryStream() for _ in range(4)]
        with limit.holding(streams[0]) as admit:
            admit()
            with limit.holding(streams[1]), limit.holding(streams[2]), limit.holding(streams[3]):
                assert [each.hung_up.fired for each in streams] == [False, True, False, False]
        assert len(limit) == 0

    loop.run(main())


def test_a_stranger_is_turned_out_in_time_while_an_admitted_client_may_idle():
    async def main():
        limit, client, stranger = Unauthenticated(seconds=0.01), MemoryStream(), MemoryStream()
        with limit.holding(client) as admit, limit.holding(stranger):
            admit()
            with pytest.raises(ConnectionError):
                await stranger.read()
            assert not client.hung_up.fired

    loop.run(main())


@pytest.mark.parametrize(
    "sent",
    [
        b"CONNECT h:1 HTTP/1.1\r\nHost: h\r\n\r\n",
        b"HEAD / HTTP/1.1\r\nHost: h\r\nX: " + b"x" * HTTP_HEAD_BYTES + b"\r\n\r\n",
        b"HEAD /echo HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\nnonsense\r\n",
    ],
    ids=["connect", "long head", "bad chunk"],
)
def test_an_answer_that_can_have_no_body_has_none_and_may_end_the_connection(sent):
    received = exchange(sent + GET, half_close=False)
    assert received.count(b"HTTP/1.1") == 1
    assert received.endswith(b"\r\n\r\n")


def test_a_refusal_after_a_head_request_has_its_body():
    assert b"bad_http" in exchange(b"HEAD / HTTP/1.1\r\nHost: h\r\n\r\nnonsense\r\n\r\n")
