"""Under popular start-up files, a session is what a window of tmux is."""

import os
import subprocess
from pathlib import Path

from tests.support.conditions import eventually, missing, need
from tests.support.shells import furnish, shell_path

PROFILE = "umask 027; alias early='echo early'; export PATH=\"$HOME/bin:$PATH\"\n"
PLUGINS = [
    f"/usr/share/zsh-{name}/zsh-{name}.zsh" for name in ("autosuggestions", "syntax-highlighting")
]
TOOLS = """
eval "$(zoxide init {0})"; eval "$(direnv hook {0})"; eval "$(starship init {0})"
alias late='echo late'; export READ="${{READ}}rc,"
"""
FILES = {
    "bash": {
        ".bash_profile": PROFILE + "HISTSIZE=9000 HISTFILESIZE=9000; . ~/.bashrc",
        ".bashrc": TOOLS.format("bash"),
    },
    "zsh": {
        ".zprofile": PROFILE + "HISTFILE=~/.bash_history HISTSIZE=9000 SAVEHIST=9000",
        ".zshrc": TOOLS.format("zsh") + "".join(f"source {path}\n" for path in PLUGINS),
    },
    "fish": {
        ".config/fish/config.fish": f"if status is-login; {PROFILE}end\n"
        "zoxide init fish | source; direnv hook fish | source; starship init fish | source"
    },
    "dash": {
        ".profile": PROFILE + "export ENV=~/.shrc",
        ".shrc": 'eval "$(zoxide init posix --hook prompt)"; alias late="echo late"',
    },
}
OPTIONS = {"bash": "shopt; set +o", "zsh": "setopt", "fish": "status is-login", "dash": "set +o"}
HISTORY = {"fish": ".local/share/fish/fish_history"}
# These tell one terminal, or one run of a tool, from another.
OWN = (
    *("TERM", "COLORTERM", "TMUX", "STRIX_SESSION", "SHLVL", "SSH_AUTH_SOCK", "OLDPWD", "_="),
    *("STARSHIP_SESSION_KEY", "DIRENV_DIFF", "DIRENV_WATCHES", "CODEX_TUI_SESSION_LOG_PATH"),
)


def furnished(home, name, env):
    furnish(home, name)
    for file, text in {**FILES[name], "project/.envrc": "export PROJECT=yes"}.items():
        (home / file).parent.mkdir(exist_ok=True)
        (home / file).write_text(text + "\n")
    (home / ".bash_history").write_text("".join(f"echo {n}\n" for n in range(1000)))
    (home / ".config").mkdir(exist_ok=True)
    (home / ".config/starship.toml").write_text('format = "ready$character"')
    env = {**env, "HOME": str(home)}
    subprocess.run([need("direnv"), "allow", "project"], cwd=home, env=env, check=True)
    return env


def found(home, name):
    def lines(file):
        path = home / file
        return path.read_text().replace(str(home), "~").splitlines() if path.exists() else []

    history = lines(HISTORY.get(name, ".bash_history"))
    return {
        "variables": sorted(line for line in lines("variables") if not line.startswith(OWN)),
        "facts": lines("facts"),
        "history": [line for line in history if "when:" not in line],
    }


def test_variables_umask_aliases_options_and_history_are_as_under_tmux(local, tmp_path, name):
    for program in ("zoxide", "starship"):
        need(program)
    if not all(map(os.path.exists, PLUGINS)):
        missing("zsh-autosuggestions and zsh-syntax-highlighting")
    shell = shell_path(name)
    typed = [
        "z project",
        "env >~/variables; sh -c umask >~/facts; alias >>~/facts",
        f"eval '{OPTIONS[name]}' >>~/facts",
        "exit",
    ]
    # tmux is given what Strix starts a shell with, before any start-up file has run.
    bare = local.spawn(shell=shell, env={"HOME": furnish(tmp_path, name)["HOME"]})
    assert bare.wait(timeout=30).reason == "prompt"
    lines = bare.run("env").text.splitlines()
    base = dict(line.split("=", 1) for line in lines if not line.startswith(OWN))
    base = {key: value for key, value in base.items() if "PAGER" not in key and key != "PWD"}

    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    furnished(ours, name, base)
    session = local.spawn(shell=shell, cwd=ours, env={"HOME": str(ours)})
    for line in typed:
        assert session.wait(timeout=60).reason == "prompt"
        if line == "exit":
            assert session.run("true", cwd="/no/project").exit_code != 0
        session.send(line, submit=True)
    assert session.wait(timeout=60).reason == "exited"

    env = {**furnished(theirs, name, base), "SHELL": shell}

    def tmux(*words):
        argv = [need("tmux"), "-S", "socket", "-f", "/dev/null", *words]
        return subprocess.run(argv, cwd=theirs, env=env, capture_output=True, text=True).stdout

    try:
        pid = tmux("new-session", "-d", "-P", "-F", "#{pane_pid}").strip()
        tmux("send-keys", *[word for line in typed for word in (line, "Enter")])
        eventually(lambda: not Path(f"/proc/{pid}").exists(), seconds=60)
    finally:
        tmux("kill-server")
    assert found(ours, name) == found(theirs, name)
    assert "0027" in found(ours, name)["facts"]
    assert name == "dash" or "PROJECT=yes" in found(ours, name)["variables"]
