"""Where Strix can be installed from, and getting a wheel out of each such place."""

from __future__ import annotations

import http.client
import json
import os
import re
import shutil
import tarfile
import urllib.parse
import urllib.request
import zlib
from pathlib import Path

from strixcore.errors import BadRequest, NotFound, Unavailable

from .pip import Environment
from .wheels import own_distribution, release_numbers

_BUNDLE = re.compile(r"strixd-.*\.tar\.gz")
_DOWNLOAD_SECONDS = 60
_NOT_SOURCE = shutil.ignore_patterns(
    ".git", ".tox", ".venv", "build", "dist", "node_modules", "*.egg-info", ".*_cache"
)
_KINDS = "a strixd-VERSION.tar.gz or its folder, a wheel, an sdist, a checkout or a git URL"


def own_source() -> str | None:
    """What pip was given when it installed this Strix."""
    origin = json.loads(own_distribution().read_text("direct_url.json") or "{}")
    url: str | None = origin.get("url")
    if url and (vcs := origin.get("vcs_info")):
        revision = vcs.get("requested_revision")
        return f"{vcs['vcs']}+{url}" + (f"@{revision}" if revision else "")
    return url and normalised(url)


def normalised(source: str) -> str:
    """A form that means the same from any folder, and that pip understands."""
    if source.startswith("file://"):
        return urllib.request.url2pathname(urllib.parse.urlsplit(source).path)
    if like_scp := re.fullmatch(r"([\w.-]+@[\w.-]+):(.+)", source):
        return f"git+ssh://{like_scp[1]}/{like_scp[2].lstrip('/')}"
    if not re.match(r"[\w+]+://", source):
        return os.path.abspath(os.path.expanduser(source))
    is_file = urllib.parse.urlsplit(source).path.endswith((".whl", ".tar.gz", ".zip"))
    return source if is_file or source.startswith("git+") else f"git+{source}"


def shown(source: str) -> str:
    return re.sub(r"(https?://)[^/@]*@", r"\1", source)


def fetch_wheel(source: str, scratch: Path) -> Path:
    """Strix's wheel, beside whichever other wheels came with it."""
    if source.startswith("git+"):
        return _built(source, scratch)
    path = _downloaded(source, scratch) if "://" in source else Path(source)
    if not path.exists():
        raise NotFound("source_not_found", f"{path} does not exist; pass --from with {_KINDS}")
    if (path / "strixcore").is_dir():
        # pip builds in place, and the checkout may not be ours to write in.
        return _built(shutil.copytree(path, scratch / "source", True, _NOT_SOURCE), scratch)
    if path.is_dir():
        path = _newest_in(path)
    if _BUNDLE.fullmatch(path.name):
        return _newest_in(_unpacked(path, scratch))
    return path if path.suffix == ".whl" else _built(path, scratch)


def _newest_in(folder: Path) -> Path:
    patterns = ("strixd-*.tar.gz", "strixd-*/strix-*.whl", "strix-*.whl")
    found = [path for pattern in patterns for path in folder.glob(pattern)]
    # The folder may be /tmp, where anyone can leave a "newer" one.
    found = [path for path in found if path.lstat().st_uid in (0, os.getuid())]
    if not found:
        raise NotFound(
            "source_not_found", f"{folder} holds no Strix of yours; pass --from with {_KINDS}"
        )
    return max(found, key=lambda p: (release_numbers(p.name.split("-")[1]), p.stat().st_mtime))


def _downloaded(url: str, scratch: Path) -> Path:
    # The installer imports this module before any package is there.
    from ...runtime.dialling import proxy_for, trusting_context

    path = scratch / (os.path.basename(urllib.parse.urlsplit(url).path) or "download")
    try:
        proxies, parts = urllib.request.getproxies(), urllib.parse.urlsplit(url)
        # urllib knows neither ALL_PROXY nor SOCKS.
        if proxy := proxy_for(parts.hostname or "localhost", parts.port or 443):
            if proxy[1].lower().startswith("socks"):
                raise ValueError(f"{proxy[0]} is a SOCKS proxy, so download it yourself")
            proxies["https"] = proxy[1]
        reply = urllib.request.build_opener(
            urllib.request.ProxyHandler(proxies),
            urllib.request.HTTPSHandler(context=trusting_context()),
        ).open(url, timeout=_DOWNLOAD_SECONDS)
        with reply, path.open("wb") as to:
            shutil.copyfileobj(reply, to)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise Unavailable(
            "download_failed", f"cannot fetch {shown(url)} ({error}); check the URL and the network"
        ) from None
    return path


def _unpacked(bundle: Path, scratch: Path) -> Path:
    """Only the wheels, and only by their base names, so that none lands elsewhere."""
    folder = scratch / "wheels"
    folder.mkdir()
    try:
        with tarfile.open(bundle) as archive:
            for member in archive:
                if member.name.endswith(".whl") and (wheel := archive.extractfile(member)):
                    (folder / os.path.basename(member.name)).write_bytes(wheel.read())
    except (tarfile.TarError, EOFError, zlib.error):
        raise BadRequest("bad_source", f"{bundle.name} is damaged; get it again") from None
    return folder


def _built(source: str | Path, scratch: Path) -> Path:
    folder = scratch / "built"
    builder = Environment(scratch / "builder", None)
    builder.pip(f"build {shown(str(source))}", "wheel", "--no-deps", "--wheel-dir", folder, source)
    return next(folder.glob("*.whl"))
