"""A home in which the four agents start signed in to the mock model, and ask before they act."""

import json
import shlex
import subprocess

from tests.support.conditions import need
from tests.support.node import NODE_BIN

AGENTS = ["claude", "codex", "gemini", "opencode"]

_VARIABLES = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
    "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false",
    # Or a start that was killed early could change how the next one draws.
    "CLAUDE_CODE_NO_FLICKER": "1",
    "DISABLE_INSTALLATION_CHECKS": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "OPENCODE_DISABLE_FFF": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_EXPERIMENTAL_DISABLE_FILEWATCHER": "1",
    # In a run this short, Bun's optimising compilers cost more than they save.
    "BUN_JSC_useDFGJIT": "0",
    "BUN_JSC_useFTLJIT": "0",
}

_CODEX_BASICS = """\
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
features.shell_snapshot = false
# Its shared daemon starts by copying 400 MB into the home.
features.daemon_auto_start = false
# Or it notes these in this file as it starts.
tui.screen_reader_detection_done = true
tui.show_tooltips = false
"""

_CODEX_MOCK = """\
features.default_mode_request_user_input = true
suppress_unstable_features_warning = true
model = "mock"
model_provider = "mock"

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
"""


class AgentHome:
    """They trust `project` and not `untrusted`. Each is a git repository with one commit."""

    def __init__(self, home, model, cache):
        self.home, self._model = home, model
        self.project, self.untrusted = home / "project", home / "untrusted"
        self.variables = {
            **_VARIABLES,
            "GEMINI_API_KEY": "mock",
            "GOOGLE_GEMINI_BASE_URL": model.url("gemini"),
            "NODE_COMPILE_CACHE": str(cache),
            "OPENCODE_MODELS_PATH": str(home / ".config/no-models.json"),
            # Codex makes no links to its helpers in a home that is under the temporary folder.
            "TMPDIR": str(home / "tmp"),
        }
        (home / "tmp").mkdir()
        self._write(".gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
        # Codex asks for trust only in a repository.
        for folder in self.project, self.untrusted:
            self._write(folder / "README.md", "A project.\n")
            for words in "init -qb main", "add .", "commit -qm Start":
                git = [need("git"), *words.split()]
                subprocess.run(git, cwd=folder, env={"HOME": str(home)}, check=True)
        self._set_up_claude()
        self._set_up_codex()
        self._set_up_gemini()
        self._set_up_opencode()

    def write_start_up_files(self, programs, namespace):
        """Only a shell in that network namespace finds the agents."""
        variables = {**self.variables, "PATH": f"{programs}:{NODE_BIN}:/usr/bin:/bin"}
        exports = shlex.join(f"{name}={value}" for name, value in variables.items())
        line = f"readlink /proc/self/ns/net | grep -qF '{namespace}' && export {exports}\n"
        for name in ".profile", ".bashrc", ".zshrc", ".config/fish/config.fish":
            self._write(name, line)

    def signed_out(self, agent):
        """The `env` for one launch with no account. Other launches stay signed in."""
        folder = self.home / "signed-out"
        return {
            "claude": {"CLAUDE_CONFIG_DIR": str(folder / "claude")},
            "codex": {"CODEX_HOME": str(folder / "codex")},
            "gemini": {"GEMINI_CLI_HOME": str(folder), "GEMINI_API_KEY": ""},
            "opencode": {"XDG_CONFIG_HOME": str(folder)},
        }[agent]

    def _set_up_claude(self):
        trusted = {str(self.project): {"hasTrustDialogAccepted": True}}
        state = dict.fromkeys(["hasCompletedOnboarding", "hasSeenAutoDefaultNudge"], True)
        state["projects"] = trusted
        self._write(".claude.json", state)
        self._write("signed-out/claude/.claude.json", state)
        account = {"ANTHROPIC_BASE_URL": self._model.url("claude"), "ANTHROPIC_AUTH_TOKEN": "mock"}
        settings = {"env": account, "permissions": {"defaultMode": "default"}}
        self._write(".claude/settings.json", settings)

    def _set_up_codex(self):
        trusted = f'\n[projects."{self.project}"]\ntrust_level = "trusted"\n'
        mock = _CODEX_MOCK.format(url=self._model.url("codex"))
        self._write(".codex/config.toml", _CODEX_BASICS + mock + trusted)
        self._write("signed-out/codex/config.toml", _CODEX_BASICS + trusted)

    def _set_up_gemini(self):
        basics = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "ui": {"showCompatibilityWarnings": False, "hideTips": True},
            "tools": {"useRipgrep": False},
            # With no model named, it asks one model which other to use.
            # It takes the mock's long answers, which repeat themselves, for a loop.
            "model": {"name": "gemini-2.5-pro", "disableLoopDetection": True},
        }
        account = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        for folder, settings in (".gemini", basics | account), ("signed-out/.gemini", basics):
            self._write(f"{folder}/settings.json", settings)
            self._write(f"{folder}/trustedFolders.json", {str(self.project): "TRUST_FOLDER"})

    def _set_up_opencode(self):
        # Its own catalogue of models takes seconds to load.
        self._write(self.variables["OPENCODE_MODELS_PATH"], {})
        # Left to itself, it asks for nothing.
        basics = {"autoupdate": False, "permission": {"bash": "ask", "edit": "ask"}}
        basics |= {"$schema": "https://opencode.ai/config.json", "snapshot": False}
        options = {"baseURL": f"{self._model.url('opencode')}/v1", "apiKey": "mock"}
        provider = {"npm": "@ai-sdk/anthropic", "options": options, "models": {"mock": {}}}
        account = {"model": "mock/mock", "provider": {"mock": provider}}
        account["enabled_providers"] = ["mock"]
        for folder, config in (".config", basics | account), ("signed-out", basics):
            self._write(f"{folder}/opencode/opencode.json", config)
            # It runs npm's installer unless these say that its plugin library is there.
            lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
            self._write(f"{folder}/opencode/package-lock.json", lock)
            (self.home / folder / "opencode/node_modules").mkdir()

    def _write(self, name, content):
        (path := self.home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
