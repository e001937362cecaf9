"""A daemon as a systemd user unit."""

from __future__ import annotations

import os
import pwd
import re
from pathlib import Path

from .manager import Manager, Role, ask, order
from .programs import point

_TEMPLATE = """\
# {role.mark}, which replaces it.
# Keep your own settings in a drop-in: systemctl --user edit {role.label}

[Unit]
Description=Strix {role.noun}
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart={command} {role.arguments}
{environment}
Restart=on-failure
RestartSec=2
# Sessions share this unit's cgroup. They outlive {role.label}, and it outlives them.
KillMode=process
OOMPolicy=continue
TasksMax=infinity
TimeoutStopSec=10

[Install]
WantedBy=default.target
"""


class Systemd(Manager):
    name = "systemd"

    def __init__(self, role: Role) -> None:
        self._role, self._unit = role, f"{role.label}.service"
        # The manager starts before any shell does, so it seldom has a shell's XDG_CONFIG_HOME.
        self._env = _bus_environment()
        shown = self._ask("show-environment") or ""
        settings = {_unescaped(line) for line in shown.splitlines()}
        # Under `sudo -E` or another HOME, the manager that answers would never see our unit.
        self._up = f"HOME={Path.home()}" in settings
        config = Path.home() / ".config"
        for setting in settings if self._up else ():
            if setting.startswith("XDG_CONFIG_HOME=/"):
                config = Path(setting.partition("=")[2])
        self.file = config / "systemd/user" / self._unit
        self._wanted = self.file.parent / "default.target.wants" / self._unit

    def is_up(self) -> bool:
        return self._up

    def describe(self, program: Path, environment: dict[str, str]) -> bytes:
        command = _quoted(str(program))
        if re.search(r"""["'\\$\x00-\x1f\x7f]""", str(program)):
            # systemd refuses these in a program's path, but not in its arguments.
            command = f"""/bin/sh -c 'exec "$$@"' - {command.replace("$", "$$")}"""
        lines = "\n".join(_setting(name, value) for name, value in environment.items())
        return os.fsencode(_TEMPLATE.format(role=self._role, command=command, environment=lines))

    def home_setting(self, home: str) -> bytes:
        return os.fsencode(_setting("STRIX_HOME", home))

    def enable(self) -> None:
        # What `systemctl enable` does, but it works while the manager is down too.
        point(self._wanted, self.file)
        if self._up:
            self._order("daemon-reload")

    def remove(self) -> None:
        if self._up:
            self._ask("stop", self._unit)
        self._wanted.unlink(missing_ok=True)
        self.file.unlink()
        if self._up:
            self._order("daemon-reload")

    def start(self, *, again: bool) -> None:
        self._order("restart" if again else "start", self._unit)

    def pid(self) -> int | None:
        return int(self._ask("show", "--value", "--property=MainPID", self._unit) or 0) or None

    def stay_after_logout(self) -> None:
        if self.logout_warning():
            ask("loginctl", "--no-ask-password", "enable-linger", str(os.getuid()))

    def logout_warning(self) -> str | None:
        user = str(os.getuid())
        if ask("loginctl", "show-user", "--value", "--property=Linger", user) == "yes\n":
            return None
        return (
            f"the {self._role.noun} and its sessions will end when you log out; "
            f"to keep them, run `sudo loginctl enable-linger {user}`"
        )

    def _ask(self, *arguments: str) -> str | None:
        return ask("systemctl", "--user", *arguments, env=self._env)

    def _order(self, *arguments: str) -> None:
        order("systemctl", "--user", *arguments, env=self._env)


def _bus_environment() -> dict[str, str]:
    """`su` and cron set no XDG_RUNTIME_DIR, though the user's manager may be running."""
    env = dict(os.environ)
    try:
        if Path(pwd.getpwuid(os.getuid()).pw_dir) == Path.home():
            env.setdefault("XDG_RUNTIME_DIR", f"/run/user/{os.getuid()}")
    except KeyError:
        pass
    return env


def _setting(name: str, value: str) -> str:
    return f"Environment={_quoted(f'{name}={value}')}"


def _quoted(text: str) -> str:
    escaped = re.sub(r'["\\\x00-\x1f\x7f]', lambda found: f"\\x{ord(found[0]):02x}", text)
    return '"' + escaped.replace("%", "%%") + '"'


def _unescaped(setting: str) -> str:
    """systemctl shows an awkward value as the shell's $'...'."""
    name, _, value = setting.partition("=")
    if value.startswith("$'"):
        value = os.fsdecode(os.fsencode(value[2:-1]).decode("unicode_escape").encode("latin-1"))
    return f"{name}={value}"
