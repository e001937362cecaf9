"""The programs in the release's manual, read from its commit and run on the present code."""

import functools
import importlib
import json
import re
import shlex
import subprocess

import pytest

import strixcore
from strix_frontends.cli import strix, strix_relay, strixd
from tests.support.conditions import need
from tests.support.fleet import Fleet
from tests.support.mcp import McpClient
from tests.support.released import file_as_released
from tests.support.sandbox import BIN, Sandbox
from tests.support.servers import serving

PAGES = "access agents library machines mcp page reading relay sessions setup shells transfer"
SKILL = "frontends/cli/register/SKILL.md"
# For the programs that the manual's examples run, which are not Strix's.
STAND_INS = {
    "make": 'echo "made $*"',
    "pytest": 'echo "tested in $VIRTUAL_ENV"; exit 3',
    "sudo": 'printf "Password: "; read -r password',
    "npm": 'echo "ready in 5 ms"; echo "Listening on localhost:3000"; echo "an error"; cat',
    "pass": "echo secret",
    "uptime": "echo up",
}
SPAWN = "strix -q sessions spawn --name"


@functools.cache
def page(name):
    return file_as_released(name if name.endswith(".md") else f"docs/{name}.md")


def blocks(name):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page(name))


def example(name, words):
    return next(text for _, text in blocks(name) if words in text)


@pytest.fixture(scope="module")
def site(released, tmp_path_factory):
    """A hub and the nodes `web` and `build`, with the files and programs that the examples use."""
    folder = tmp_path_factory.mktemp("manual")
    (tools := folder / "tools").mkdir()
    for name, script in STAND_INS.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    with Fleet(folder) as fleet:
        for box in (fleet.hub, fleet.new_node("web"), fleet.new_node("build")):
            box.env["PATH"] = f"{tools}:{box.env['PATH']}"
            for name in (".profile", ".bashrc"):
                (box.home / name).write_text(f"PATH={tools}:$PATH\n")
            (scripts := box.home / "src/app/.venv/bin").mkdir(parents=True)
            (scripts / "activate").write_text("export VIRTUAL_ENV=$PWD/.venv\n")
        for node in fleet.nodes.values():
            fleet.pair_over_ssh(node)
        yield fleet


@pytest.fixture
def hub(site):
    """Each example names its sessions afresh."""
    yield site.hub
    with site.hub.library() as library:
        for node in (None, "web"):
            for view in library.sessions(node):
                if not view.exited:
                    strixcore.Session(library, view).kill()


def run(box, *command):
    options = {"env": box.env, "cwd": box.home, "stdin": subprocess.DEVNULL, "timeout": 120}
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def leave_out(text, *words):
    return "".join(line for line in text.splitlines(True) if not any(w in line for w in words))


@pytest.mark.parametrize("library", ["present", "released"])
def test_its_python_programs_run_on_either_library(library, released, site, hub):
    """A script's own environment may still hold the release when the hub is upgraded."""
    python = (BIN if library == "present" else released.bin) / "python"
    (hub.home / "app").mkdir(exist_ok=True)
    (hub.home / "app/main.py").write_text(library)

    def answer(connection):
        connection.recv(65_536)
        connection.sendall(b"HTTP/1.0 200 OK\r\n\r\nthe page")

    with serving(answer) as port:
        program = [
            example("library", "import strixcore"),
            "import urllib.request; hub = strixcore.connect()",
            example("library", "except strixcore.Unfinished"),
            example("shells", "hub.spawn").replace('"/src"', '"~/src"'),
            "session = shell",
            example("reading", "session.adopt()"),
            "print('made deploy' in session.text())",
            example("transfer", "hub.add_tunnel").replace("3000", str(port)),
            "print(page.decode())",
            example("transfer", "hub.copy"),
        ]
        printed = run(hub, python, "-c", "\n".join(program)).splitlines()
    shown = ["made test", "1024", "Password:", "3", "True", "the page", f"1 {len(library)} 0"]
    assert [line.strip() for line in printed if line] == shown
    assert (site.nodes["web"].home / "app/main.py").read_text() == library


# The page, words that find the example, what it takes for granted, and what must be printed.
SHELL_EXAMPLES = [
    ("sessions", "strix run -- make test", "", r"made test\nmade \n(.*up\n){2}"),
    ("sessions", "--keep-open", "", r"([0-9a-f-]{36}\n){4}"),
    (
        "sessions",
        "--key ctrl-c",
        f"""{SPAWN} work; strix -q call sessions_wait '{{"uuid": "work"}}';"""
        "trap 'strix sessions wait work --pattern found' EXIT",
        r"secret: command not found",
    ),
    (
        "sessions",
        "&& echo passed",
        f"{SPAWN} build --cmd make; {SPAWN} dev --cmd npm; {SPAWN} agent2 --cmd 'echo news';"
        f"{SPAWN} agent1 --cmd 'sleep 99'; {SPAWN} agent3 --cmd 'sleep 99'",
        r"(?s)passed\n.*Listening on.*news",
    ),
    (
        "reading",
        "sessions search",
        f"{SPAWN} build --cmd 'echo an error; echo FAILED'; {SPAWN} dev --node web --cmd npm;"
        "strix -q sessions wait build; strix -q sessions wait dev --pattern 3000",
        r"(?s)an error.*FAILED.*Listening on",
    ),
    ("reading", "sessions release", f"{SPAWN} dev", r""),
    (
        "reading",
        "sessions export",
        f"{SPAWN} build --cmd make; strix -q sessions wait build; trap 'cat build.*' EXIT",
        r'(?s)"version": ?2.*made \n.*made \n',
    ),
    ("access", "tokens add", "", r"(?s)mcp-stx-.*mcp-stx-.*deploy"),
    ("mcp", "curl", "", r'"text": ?"Linux\\n"'),
    ("machines", "--all-nodes", "", r"(?s)web.*Filesystem.*[0-9a-f-]{36}"),
    ("page", "strix open", "export BROWSER=true", r"http://127.0.0.1:\d+/.*ticket="),
    ("README.md", "strix sessions wait dev", "", r"(?s)made test.*ready in.*dev"),
    (SKILL, "strix call", "", r'(?s)made all.*up\n.*"sessions"'),
]
# These want a person, or would change the fleet that the examples share.
NOT_RUN = ("attach", "asciinema", "nodes add", "nodes remove", "strix register", "every session of")


@pytest.mark.parametrize(
    ("name", "words", "given", "printed"), SHELL_EXAMPLES, ids=[each[1] for each in SHELL_EXAMPLES]
)
def test_its_shell_examples_run(name, words, given, printed, hub):
    need("curl")
    lines = leave_out(example(name, words), *NOT_RUN).replace("web1", "web")
    assert re.search(printed, run(hub, "bash", "-euo", "pipefail", "-c", f"{given}\n{lines}"))


def test_its_copies_run(site, hub):
    web, build = site.nodes["web"].home, site.nodes["build"].home
    for path in (hub.home / "app/one", web / "var/log/app.log", build / "out/site/index"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(path.name)
    (hub.home / "app.log").write_text("older")
    (web / "srv").mkdir()
    lines = example("transfer", "strix cp ./app").replace("web:/", "web:")
    run(hub, "bash", "-ec", lines.replace("web:app", "web:copied"))
    copies = (web / "copied/one", hub.home / "app.log", web / "srv/site/index")
    assert [path.read_text() for path in copies] == ["one", "app.log", "index"]


@pytest.mark.parametrize(
    ("words", "answers"),
    [
        ('"make test"', ["made test"]),
        ('"npm run dev"', ['"dev"', '"matched"', "an error", '"killed": true']),
        ('"6 * 7"', ['"py"', ">>>", "42", '"sent"']),
    ],
)
def test_its_skills_tool_calls_run(words, answers, hub):
    agent = McpClient(hub)
    calls = example(SKILL, words).replace("/src", f"{hub.home}/src").splitlines()
    for call, answer in zip(calls, answers, strict=True):
        tool, arguments = call.split(" ", 1)
        assert answer in json.dumps(agent.call(tool, **json.loads(arguments)))


def test_every_command_line_that_it_shows_is_still_understood(released):
    programs = {"strix": strix, "strixd": strixd, "strix-relay": strix_relay}
    lines = [
        line
        for name in (*PAGES.split(), "README.md", SKILL)
        for language, text in blocks(name)
        if language in ("sh", "console")
        for line in re.findall(r"(?m)^(?:\$ )?(strix[\w-]* .*)", text.replace("\\\n", ""))
    ]
    assert len(lines) > 70
    for line in lines:
        # Brackets mark what is optional, and the rest of the line is the shell's.
        words = shlex.split(re.sub(r"[\[\]]| (&&|>) .*", "", line), comments=True)
        programs[words[0]].build_parser().parse_args(words[1:])


def test_every_name_that_its_library_page_shows_is_still_there(released):
    on_hub, on_session, errors, modules = re.findall(
        r"(?m)^\|---.*\n((?:\|.*\n)+)", page("library")
    )

    def names(cells):
        return re.findall(r"`(\w+)[`(]", re.sub(r" \(.*?\)", "", cells))

    wanted = [(strixcore.Hub, name) for name in names(on_hub)]
    wanted += [(strixcore.Session, name) for name in names(on_session)]
    wanted += [(strixcore, name) for name in re.findall(r"(?m)^\| `(\w+)`", errors)]
    for module, cell in re.findall(r"(?m)^\| `([\w.]+)` \|(.*)", modules):
        found = importlib.import_module(module)
        wanted += [(found, name) for name in names(cell)]
    assert len(wanted) > 55
    assert [pair for pair in wanted if not hasattr(*pair)] == []


def test_every_tool_still_takes_what_it_took(released, hub, tmp_path):
    with Sandbox(tmp_path / "old") as old:
        old.use(released.bin)
        before = McpClient(old).tools()
    now = {tool["name"]: tool["inputSchema"] for tool in McpClient(hub).tools()}
    for tool in before:
        took, takes = tool["inputSchema"], now[tool["name"]]
        assert took["properties"].keys() <= takes["properties"].keys(), tool["name"]
        assert set(takes.get("required", ())) <= set(took.get("required", ())), tool["name"]
