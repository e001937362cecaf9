"""Manual pages, and completions in real shells."""

import runpy
import shlex
import subprocess

import pytest

from tests.support.bare import CHECKOUT
from tests.support.conditions import eventually, need

LOAD = {
    "bash": (".bashrc", 'PS1="$ "; eval "$(strix completion bash; strixd completion bash)"'),
    "zsh": (
        ".zshrc",
        'autoload -U compinit; compinit -uD; eval "$(strix completion zsh; strixd completion zsh)"',
    ),
    "fish": (
        ".config/fish/config.fish",
        "set fish_autosuggestion_enabled 0\n"
        "strix completion fish | source; strixd completion fish | source",
    ),
}


def test_the_pages_and_completions_in_share_are_fresh():
    for path, text in runpy.run_path(CHECKOUT / "docs/make_manuals.py")["render"]().items():
        assert path.read_text() == text, "run `python docs/make_manuals.py`"


@pytest.mark.parametrize(
    ("program", "command"),
    [("strix", "sessions wait"), ("strixd", "service install"), ("strix-relay", "accounts list")],
)
def test_man_shows_each_page_without_a_warning(program, command):
    page = CHECKOUT / f"share/man/{program}.1"
    done = subprocess.run([need("man"), "--warnings", "-l", page], capture_output=True, text=True)
    assert done.stderr == ""
    assert f"{program} {command}" in done.stdout


@pytest.mark.parametrize("shell", LOAD)
def test_tab_completes_commands_flags_choices_sessions_and_files(sandbox, shell):
    name, text = LOAD[shell]
    (sandbox.home / name).parent.mkdir(parents=True, exist_ok=True)
    (sandbox.home / name).write_text(text)
    # fish would start a long job to make these from manual pages.
    (sandbox.home / ".local/share/fish/generated_completions").mkdir(parents=True)
    (sandbox.home / "zebra.txt").touch()
    with sandbox.library() as hub:
        # A login shell may get a new PATH from /etc/profile, before it reads the rc file.
        (sandbox.home / ".profile").write_text(f"PATH={shlex.quote(sandbox.env['PATH'])}")
        path = {"PATH": sandbox.env["PATH"]}
        session = hub.spawn(cwd=sandbox.home, shell=need(shell), name="my:build 1", env=path)
        for typed, completed in [
            ("strix sess\tscr\tmy\t--scroll\t", r"strix sessions screen my:build\ 1 --scrollback"),
            ("strix --json completion z\t", "strix --json completion zsh"),
            ("strixd serv\tunin\t", "strixd service uninstall"),
            ("strix cp zeb\t", "strix cp zebra.txt"),
        ]:
            session.send(f"\x15{typed}")
            eventually(lambda line=completed: line in "\n".join(session.screen().lines))
