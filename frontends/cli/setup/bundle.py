"""strixd-VERSION.tar.gz: a `strixd` launcher and wheels, for a machine that has only Python.

`python -m strix_frontends.cli.setup.bundle` builds one from the Strix that is installed.
"""

from __future__ import annotations

import argparse
import io
import re
import sys
import tarfile
import tempfile
from importlib import resources
from pathlib import Path

from strixcore import __version__
from strixcore.errors import StrixError

from . import wheels
from .pip import run

PYTHONS = ("3.11", "3.12", "3.13", "3.14")
_FINDER = resources.files(__package__).joinpath("scripts/find_python.sh").read_text()
FIND_PYTHON = " ".join(re.sub(r"(?m)^#.*", "", _FINDER).split()).removesuffix(";")
"""As one line."""
_LAUNCHER = """\
#!/bin/sh
# Installs the wheels beside it in ~/.local/share/strixd, and runs that strixd. Try ./strixd --init
{find_python}
here=$(CDPATH= cd -- "$(dirname -- "$0")" && pwd)
exec "$python" -I -c 'import sys; sys.path.insert(0, sys.argv[1])
from {package}.bootstrap import main; main()' \\
    "$here/{wheel}" "${{STRIXD_SOURCE-$here}}" "$@"
"""


def write_bundle(folder: Path, strix_wheel: Path) -> Path:
    """Pack a wheel of Strix with every wheel beside it."""
    name = f"strixd-{wheels.build_in(strix_wheel).version}"
    launcher = _LAUNCHER.format(
        find_python=FIND_PYTHON, package=__package__, wheel=f"{name}/{strix_wheel.name}"
    )
    entries = [("strixd", 0o755, launcher.encode())]
    for wheel in sorted(strix_wheel.parent.glob("*.whl")):
        entries.append((f"{name}/{wheel.name}", 0o644, wheel.read_bytes()))
    path = folder / f"{name}.tar.gz"
    # Wheels are compressed already.
    with tarfile.open(path, "w:gz", compresslevel=0) as archive:
        for member, mode, content in entries:
            entry = tarfile.TarInfo(member)
            entry.size, entry.mode = len(content), mode
            entry.mtime = int(strix_wheel.stat().st_mtime)
            archive.addfile(entry, io.BytesIO(content))
    return path


def bundle_of_this_machine(folder: Path) -> Path:
    """It needs no package index here, nor on a machine of the same kind."""
    with tempfile.TemporaryDirectory() as scratch:
        wheels.pack_dependencies(Path(scratch))
        wheels.pack_pip(Path(scratch))
        return write_bundle(folder, wheels.pack_strix(Path(scratch)))


def main() -> None:
    parser = argparse.ArgumentParser(description="Build strixd-VERSION.tar.gz.")
    parser.add_argument("--out", type=Path, default=Path("dist"), help="default: dist")
    parser.add_argument("--python", action="append", help=f"default: {', '.join(PYTHONS)}")
    parser.add_argument(
        "--platform", action="append", default=[], help="a wheel tag; default: this machine's"
    )
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        strix = wheels.pack_strix(Path(scratch))
        download = [sys.executable, "-m", "pip", "download", "--only-binary=:all:", "-d", scratch]
        download += [f"--platform={platform}" for platform in args.platform]
        try:
            for python in args.python or PYTHONS:
                purpose = f"fetch the wheels that strixd {__version__} needs on Python {python}"
                run(purpose, *download, f"--python-version={python}", strix, "pip")
        except StrixError as error:
            sys.exit(error.message)
        print(write_bundle(args.out, strix))


if __name__ == "__main__":
    main()
