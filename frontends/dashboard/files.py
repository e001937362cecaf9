"""The page's own files. They hold no secret and no data, so they need no token."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from strixcore.errors import BadRequest, NotFound

from ..runtime.http import Refused, Request, Response

_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = (
    ("Content-Security-Policy", _POLICY),
    ("Cross-Origin-Opener-Policy", "same-origin"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "no-referrer"),
    ("Cache-Control", "no-store"),
)


def serve_file(request: Request) -> Response:
    response = _files().get("/page/index.html" if request.path == "/" else request.path)
    if response is None:
        raise Refused(404, NotFound("no_such_path", "`strix open` opens the page"))
    if request.method not in ("GET", "HEAD"):
        error = BadRequest("get_only", "this is the page; MCP is served at /mcp")
        raise Refused(405, error, (("Allow", "GET, HEAD"),))
    return response


@cache
def _files() -> dict[str, Response]:
    """Read all at once, so that an upgrade under a running hub cannot mix two versions."""
    return {
        f"/page/{path.name}": Response(200, path.read_bytes(), _TYPES[path.suffix], _HEADERS)
        for path in Path(__file__).with_name("static").iterdir()
        if path.suffix in _TYPES
    }
