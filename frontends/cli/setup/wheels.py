"""Wheels: telling one build of Strix from another, and packing what is installed here."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import strixcore
from strixcore.errors import BadRequest, Unavailable

from .pip import pythons_own_pip

_PACKAGES = {
    "strixcore": Path(strixcore.__file__).parent,
    "strix_frontends": Path(__file__).parents[2],
}
# What an installer adds to the metadata.
_NOT_IN_A_WHEEL = ("RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json")

Files = Mapping[str, bytes]


@dataclass(frozen=True)
class Build:
    version: str
    digest: str
    """Of the code, since two commits of a repository may have one version."""

    def __str__(self) -> str:
        return f"{self.version} (build {self.digest})"

    def is_older_than(self, other: Build) -> bool:
        return release_numbers(self.version) < release_numbers(other.version)


def release_numbers(version: str) -> list[int]:
    found = re.match(r"\d+(\.\d+)*", version)
    return [int(number) for number in found[0].split(".")] if found else []


def own_distribution() -> metadata.Distribution:
    """Not the egg-info that a build leaves in a checkout."""
    for found in metadata.distributions(name="strix"):
        if found.read_text("WHEEL"):
            return found
    raise Unavailable(
        "not_installed", "this Strix was not installed from a wheel; install it with pip"
    )


def own_build() -> Build:
    return Build(strixcore.__version__, _digest(_own_code()))


def build_in(wheel: Path) -> Build:
    try:
        with zipfile.ZipFile(wheel) as archive:
            names = [name for name in archive.namelist() if name.partition("/")[0] in _PACKAGES]
            code = {name: archive.read(name) for name in names if not name.endswith("/")}
    except (zipfile.BadZipFile, zlib.error) as error:
        raise BadRequest("bad_source", f"{wheel.name} is damaged ({error}); get it again") from None
    declared = re.search(rb'__version__ = "([\w.+!]+)"', code.get("strixcore/__init__.py", b""))
    if not declared or "strix_frontends/cli/strixd.py" not in code:
        raise BadRequest("bad_source", f"{wheel.name} is another project, not this Strix")
    return Build(declared[1].decode(), _digest(code))


def pack_strix(folder: Path) -> Path:
    """This very Strix as a wheel, however it was installed."""
    about = {
        name: content
        for name, content in _installed_files(own_distribution())
        if not name.startswith(("__editable__", *(f"{package}/" for package in _PACKAGES)))
    }
    return write_wheel(folder, {**about, **_own_code()})


def pack_dependencies(folder: Path) -> None:
    """They suit a machine like this one. pip passes over those that do not."""
    waiting, seen = _requirements(own_distribution()), set()
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            waiting += pack_installed(folder, name)


def pack_pip(folder: Path) -> None:
    """Debian's Python has no pip and no way to get it, so it travels with us."""
    pack_installed(folder, "pip")
    if not any(folder.glob("pip-*.whl")) and (wheel := pythons_own_pip()):
        shutil.copy(wheel, folder)


def pack_installed(folder: Path, name: str) -> list[str]:
    """Pack a distribution, if a wheel put it here. Returns those that it may need."""
    try:
        distribution = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return []
    if distribution.read_text("RECORD") and distribution.read_text("WHEEL"):
        write_wheel(folder, dict(_installed_files(distribution)))
    return _requirements(distribution)


def write_wheel(folder: Path, files: Files) -> Path:
    """`files` has everything but the RECORD."""
    about = next(name for name in files if re.fullmatch(r"[^/]+\.dist-info/WHEEL", name))
    tags = re.findall(r"^Tag: (\w+)-(\w+)-(\w+)", files[about].decode(), re.MULTILINE)
    tag = "-".join(".".join(sorted(set(part))) for part in zip(*tags, strict=True))
    path = folder / f"{about.removesuffix('.dist-info/WHEEL')}-{tag}.whl"
    record_name, record = about.removesuffix("WHEEL") + "RECORD", io.StringIO()
    rows = [(name, f"sha256={_checksum(data)}", len(data)) for name, data in files.items()]
    csv.writer(record).writerows([*rows, (record_name, "", "")])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
        archive.writestr(record_name, record.getvalue())
    return path


def _installed_files(distribution: metadata.Distribution) -> Iterator[tuple[str, bytes]]:
    data = f"{distribution.name}-{distribution.version}.data/data"
    for file in distribution.files or ():
        name = str(file)
        if name.startswith("../"):
            # Programs are made afresh from the entry points. Manual pages are not.
            if not (name := name.lstrip("./")).startswith("share/"):
                continue
            name = f"{data}/{name}"
        # virtualenv lists folders too, and slim images delete files that are listed.
        if (
            file.suffix != ".pyc"
            and file.name not in _NOT_IN_A_WHEEL
            and os.path.isfile(file.locate())
        ):
            yield name, file.read_binary()


def _requirements(distribution: metadata.Distribution) -> list[str]:
    needed = [line for line in distribution.requires or () if not re.search(r"\bextra\b", line)]
    return [re.split(r"[^\w.-]", line)[0] for line in needed]


def _own_code() -> Files:
    return {
        f"{package}/{path.relative_to(root)}": path.read_bytes()
        for package, root in _PACKAGES.items()
        for path in root.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def _digest(code: Files) -> str:
    listing = "".join(f"{name} {_checksum(code[name])}\n" for name in sorted(code))
    return hashlib.sha256(listing.encode()).hexdigest()[:8]


def _checksum(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
