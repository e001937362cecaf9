"""A real OpenSSH server on loopback, whose logins land in a throw-away home."""

import getpass
import os
import shlex
import socket
import subprocess
from pathlib import Path

from tests.support.conditions import eventually, missing, need


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Sshd:
    """`[*sshd.ssh, HOST, ...]` logs in, and `["scp", "-F", sshd.config, ...]` copies.

    The hosts: `direct`; `jumped`, through a ProxyJump; and `shared-*`, each with a ControlMaster.
    """

    def __init__(self, folder, env):
        """Logins get `env`, whose HOME keeps them out of the real one."""
        self.folder, self.port = Path(folder), free_port()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config, self.key = self.folder / "ssh_config", self.folder / "user_key"
        self.ssh = [need("ssh"), "-F", str(self.config)]
        self.ssh_command = shlex.join(self.ssh)
        self._masters, self._server = [], None
        for name in ("host_key", "user_key"):
            keygen = [need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", self.folder / name]
            subprocess.run(keygen, check=True)
        self._write_configs(env)

    def __enter__(self):
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        log = self.folder / "sshd.log"
        log.write_text("")
        self._server = subprocess.Popen(
            [need("sshd"), "-D", "-f", self.folder / "sshd_config", "-E", log]
        )
        eventually(lambda: "listening" in log.read_text() or self._server.poll() is not None)
        assert self._server.poll() is None, log.read_text()
        return self

    def __exit__(self, *exception):
        for process in [*self._masters, self._server]:
            process.kill()
            process.wait()

    def need_terminals(self):
        """Unless it is root, sshd gives one only where new terminals belong to the group `tty`."""
        login = [*self.ssh, "-tt", "direct", "true"]
        if subprocess.run(login, stdin=subprocess.DEVNULL, capture_output=True).returncode:
            missing("an sshd that may give a terminal")

    def start_master(self, host="shared-0"):
        """Later logins to `host` reuse this connection."""
        command = [*self.ssh, "-qMN", host]
        self._masters.append(subprocess.Popen(command, cwd=self.folder, stdin=subprocess.DEVNULL))
        eventually((self.folder / host).exists)
        return host

    def _write_configs(self, env):
        folder = self.folder
        settings = " ".join(f'"{key}={value}"' for key, value in env.items())
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\n"
            f"HostKey {folder}/host_key\n"
            f"AuthorizedKeysFile {folder}/user_key.pub\n"
            f"SetEnv {settings}\n"
            "PidFile none\nStrictModes no\nUsePAM no\nPermitUserRC no\nMaxStartups 200\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            "Subsystem sftp internal-sftp\n"
        )
        (folder / "known_hosts").write_text(f"sandbox {(folder / 'host_key.pub').read_text()}")
        self.config.write_text(
            "Host jumped\n  ProxyJump direct\n"
            f"Host shared-*\n  ControlPath {folder}/%n\n"
            "Host *\n"
            f"  HostName 127.0.0.1\n  Port {self.port}\n  User {getpass.getuser()}\n"
            f"  IdentityFile {self.key}\n  IdentitiesOnly yes\n"
            f"  HostKeyAlias sandbox\n  UserKnownHostsFile {folder}/known_hosts\n"
            "  UpdateHostKeys no\n"
        )
