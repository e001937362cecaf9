"""Where our programs are, and their links in ~/.local/bin."""

from __future__ import annotations

import os
import shutil
import sys
import sysconfig
from pathlib import Path

from strixcore.errors import Unavailable


def data_folder() -> Path:
    """Not XDG_DATA_HOME, which a login shell may have and ssh or a service may not."""
    return Path.home() / ".local/share"


def current_release() -> Path:
    """The link that `strixd update` repoints."""
    return data_folder() / "strixd/current"


def on_path(name: str) -> Path:
    return Path.home() / ".local/bin" / name


def own_program(name: str) -> Path:
    """This installation's `strix` or `strixd`, by a path that outlasts an update."""
    if current_release().resolve() == Path(sys.prefix).resolve():
        return current_release() / "bin" / name
    running = Path(sys.argv[0]).resolve()
    for folder in (running.parent, Path(sysconfig.get_path("scripts"))):
        if is_ours(folder / name):
            return folder / name
    raise Unavailable("not_installed", f"this Python has no {name}; install Strix with pip first")


def is_ours(program: Path) -> bool:
    """Other programs are called strix and strixd too."""
    try:
        with program.open("rb") as script:
            return b"strix_frontends.cli" in script.read(16_384)
    except OSError:
        return False


def link_on_path(program: Path) -> bool:
    """Link ~/.local/bin to a program. False if it leads there already."""
    link = on_path(program.name)
    if link.resolve() == program.resolve():
        return False
    if link.exists() and not is_ours(link):
        way_out = "pass --no-copy" if program.name == "strixd" else "give that an alias"
        raise Unavailable(
            "name_taken",
            f"{link} is another program, and was left alone; ours is {program}, "
            f"so move the other away or {way_out}",
        )
    point(link, program)
    return True


def point(link: Path, target: Path) -> None:
    """Make or change a symbolic link in one step."""
    link.parent.mkdir(parents=True, exist_ok=True)
    draft = link.with_name(f".{link.name}.{os.urandom(4).hex()}")
    draft.symlink_to(target)
    draft.replace(link)


def path_advice(name: str) -> str | None:
    """What to do if typing `name` would not run ours."""
    found = shutil.which(name)
    if found and is_ours(Path(found)):
        return None
    fish = os.path.basename(os.environ.get("SHELL", "")) == "fish"
    line = "fish_add_path -m ~/.local/bin" if fish else 'export PATH="$HOME/.local/bin:$PATH"'
    fault = f"`{name}` runs another program, {found}" if found else f"{name} is not on your PATH"
    return f"{fault}; add this to your shell's start-up file: {line}"
