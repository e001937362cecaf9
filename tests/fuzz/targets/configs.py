"""Agents' configs: a file is refused in our own words, or gets our entry and loses nothing."""

import tempfile
from pathlib import Path

from strix_frontends.cli.register.config import Config
from strixcore.errors import BadRequest

SEEDS = [
    b'\0{\n  // note\n  "a": [1, "}",],\n  "servers": {"x": {"env": {}}, /* y */ },\n}\n',
    b'\0\xef\xbb\xbf{"servers": {"strix": {"url": "x"}}}\r\n',
    b"\0// nothing yet",
    b"\0{\n  // ended by a lone CR\r}\n",
    b'\1a = """\n[x]\n"""  # note\n\n[servers.x]\nenv = {}\nargs = [\n  "]",\n]\n\n[[b]]\nc = 1\n',
    b"\1[servers]\r\nstrix.url = 'x'\r\n[servers.strix.env]\r\nA = 1979-05-27",
]
WORDS = [
    *(b'"servers"', b'"strix"', b"servers", b".strix", b"[servers]\n", b'"""', b"'''", b"\\u0073"),
    *(b"//", b"/*", b"*/", b"\r\n", b"\r", b":{}", b"={}", b",", b"\xc2\xa0", b"\xe2\x80\xa8"),
]
_ENTRY = {"command": "/a b/é/strix", "args": ["mcp", '"// # /* ,}]'], "env": {"A": "b"}}
_LAYOUTS_THAT_ARE_REFUSED = ("inline table", "twice in one object")
_folder = tempfile.TemporaryDirectory()


def check(data):
    path = Path(_folder.name, "config.toml" if sum(data[:1]) % 2 else "config.json")
    path.write_bytes(data[1:])
    try:
        config = Config(path, "servers")
    except BadRequest:
        return
    text, servers = config.text, config.servers
    try:
        # `Config` itself refuses an edit that changes any other value.
        config.put_entry(_ENTRY)
    except BadRequest as error:
        if any(cause in error.message for cause in _LAYOUTS_THAT_ARE_REFUSED):
            return
        raise
    assert config.entry == _ENTRY
    config.remove_entry(and_empty_table=servers is None)
    assert config.entry is None
    if "strix" not in (servers or {}):
        # A JSON file with no value in it keeps the braces that it was given.
        assert config.text == text or "".join(config.text.removeprefix(text).split()) == "{}"
