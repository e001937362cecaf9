"""From the spawn to the first prompt: execCmd, held input, and what a session inherits."""

import os
import signal
import sys

import pytest

from tests.support.conditions import eventually, need
from tests.support.machine import Machine
from tests.support.shells import SHELLS, furnish, shell_path, spelled

# It goes on when the test says so, and then throws away what was typed ahead.
SLOW_RC = f"""sh -c 'until [ -e go ]; do sleep 0.01; done'
{sys.executable} -ISc 'import termios; termios.tcflush(0, termios.TCIFLUSH)'"""
COUNTED = "echo \"a!b\" >> ran; sh -c 'exit 7'"

HANDOVERS = [
    *[(name, "exec bash --norc") for name in SHELLS],
    *[(name, "bash --norc") for name in SHELLS],
    *[("bash", f"{how}{other}") for how in ("exec ", "") for other in ("zsh -f", "dash", "fish")],
    ("bash", '[ -n "$AGAIN" ] || AGAIN=1 exec "$BASH"'),
]


@pytest.fixture(autouse=True)
def _a_quick_fish(tmp_path):
    furnish(tmp_path, "fish")


def ran(folder):
    return (folder / "ran").read_text()


def test_exec_cmd_runs_once_after_an_rc_file_that_flushes_input(spawn, name, tmp_path):
    shell = spawn(name, SLOW_RC, COUNTED)
    (tmp_path / "go").touch()
    ended = shell.wait()
    assert (ended.reason, ended.exit_code, ran(tmp_path)) == ("exited", 7, "a!b\n")
    assert "echo" not in ended.text


def test_input_sent_at_once_waits_for_the_prompt(spawn, name, tmp_path):
    shell = spawn(name, SLOW_RC)
    shell.session.send("echo once ")
    shell.session.send(">> ran; sh -c 'exit 7'", submit=True)
    (tmp_path / "go").touch()
    waited = shell.wait()
    assert (waited.reason, waited.exit_code, ran(tmp_path)) == ("prompt", 7, "once\n")
    assert shell.session.text().count("echo once") == 1 or name == "dash"


def test_input_sent_at_once_goes_to_exec_cmd(spawn, machine, tmp_path):
    shell = spawn("bash", SLOW_RC, "head -n 1 > ran", on=machine)
    shell.session.send("early", submit=True)
    (tmp_path / "go").touch()
    assert (shell.wait().reason, ran(tmp_path)) == ("exited", "early\n")


def test_a_command_whose_input_is_still_held_asks_no_question(spawn, local, tmp_path):
    shell = spawn("bash", SLOW_RC, "head -n 1 > ran", on=local)
    shell.session.send("early", submit=True)
    keeper = local.hub.pid("hub/keeper.lock")
    # The hub's next probe waits for the keeper, and then finds the command in its read.
    os.kill(keeper, signal.SIGSTOP)
    try:
        (tmp_path / "go").touch()
        eventually((tmp_path / "ran").exists)
        assert shell.session.wait(timeout=0.6).reason == "timeout"
    finally:
        os.kill(keeper, signal.SIGCONT)
    assert (shell.wait().reason, ran(tmp_path)) == ("exited", "early\n")
    asked = {"after": 0, "uuids": [shell.session.uuid], "kinds": ["question"], "timeoutMs": 0}
    assert not local.hub.call("events_read", **asked)["events"]


@pytest.mark.parametrize(
    ("name", "question"),
    [*[(name, "read answer") for name in SHELLS], ("bash", "read -e answer")],
)
def test_an_rc_file_that_asks_gets_its_answer_and_not_the_command(spawn, name, question):
    shell = spawn(name, question, "echo got $answer")
    asked = shell.wait()
    assert asked.reason == "needs_input"
    assert "execCmd has not run" in asked.hint
    ended = shell.type("yes")
    assert (ended.reason, ended.hint) == ("exited", None)
    assert ended.text.endswith("got yes\n")


def test_a_prefill_is_typed_at_the_prompt_and_not_at_a_question(spawn, name, tmp_path):
    shell = spawn(name, "read answer", "echo $answer ")
    assert shell.wait().reason == "needs_input"
    shell.session.send("yes", submit=True)
    assert shell.wait(r"echo \$answer").reason == "matched"
    assert shell.type("more > ran").exit_code == 0
    assert ran(tmp_path) == "yes more\n"


def test_a_prefill_with_newlines_and_tabs_submits_nothing(spawn, name, tmp_path):
    shell = spawn(name, command="echo one >> ran\necho 'a\tb' ")
    eventually(lambda: shell.session.view().state == "prompt")
    assert not (tmp_path / "ran").exists()
    shell.session.send(">> ran", submit=True)
    expected = spelled(name, "one\na\tb\n", "one\nab\n")  # fish takes no tab on its command line
    eventually(lambda: (tmp_path / "ran").exists() and ran(tmp_path) == expected)


def test_keep_open_gives_the_status_and_then_a_shell(spawn, name, tmp_path):
    shell = spawn(
        name, "alias greet='echo hello'", f"{COUNTED}; cd /usr; greet; false", keep_open=True
    )
    waited = shell.wait()
    assert (waited.reason, waited.exit_code, waited.guessed) == ("prompt", 1, False)
    assert "hello\n" in waited.text
    assert shell.run("pwd") == ("/usr\n", 0)
    assert ran(tmp_path) == "a!b\n"


@pytest.mark.parametrize(("name", "rc"), HANDOVERS)
def test_exec_cmd_runs_once_in_the_shell_that_an_rc_file_starts(spawn, name, rc, tmp_path):
    session = spawn(name, rc, COUNTED).session
    # Nobody looks at the session, so the hub has to see to it by itself.
    eventually((tmp_path / "ran").exists)
    ended = session.wait(timeout=30)
    assert (ended.reason, ended.exit_code, ran(tmp_path)) == ("exited", 7, "a!b\n")


@pytest.mark.parametrize(("name", "rc"), HANDOVERS)
def test_a_shell_that_an_rc_file_starts_can_be_kept_open(spawn, name, rc, tmp_path):
    shell = spawn(name, rc, COUNTED, keep_open=True)
    waited = shell.wait()
    assert (waited.reason, waited.exit_code, waited.guessed) == ("prompt", 7, True)
    assert shell.type("exit").reason == ("exited" if "exec" in rc else "prompt")
    assert ran(tmp_path) == "a!b\n"


@pytest.mark.parametrize("rc", ["exec bash --norc", "zsh -f", "dash", "fish"])
def test_exit_and_ctrl_c_end_a_command_in_the_shell_that_an_rc_file_starts(spawn, rc):
    assert spawn("bash", rc, "exit 3").wait().exit_code == 3
    shell = spawn("bash", rc, "head -n 1; head -n 1")
    shell.session.send("early", submit=True)
    eventually(lambda: shell.session.text().count("early") == 2)
    assert shell.wait().reason == "needs_input"
    ended = shell.press("ctrl-c")
    assert (ended.reason, ended.exit_code) == ("exited", 130)


def test_the_next_hub_runs_a_command_that_is_still_owed_and_no_other(spawn, sandbox, tmp_path):
    with Machine(sandbox, tmp_path) as own:
        shell = spawn("bash", SLOW_RC + "\nexec bash --norc", COUNTED, on=own, keep_open=True)
        sandbox.kill()
        (tmp_path / "go").touch()
        assert sandbox.call("sessions_wait", uuid=shell.session.uuid)["exitCode"] == 7
        sandbox.kill()
        sandbox.connect().close()
        assert shell.wait().reason == "prompt"
        assert shell.run("cat ran") == ("a!b\n", 0)


def test_a_full_screen_rc_file_is_given_no_command_and_the_result_says_so(spawn, tmp_path):
    shell = spawn("bash", f"{need('less')} /etc/passwd", COUNTED)
    asked = shell.wait()
    assert asked.reason == "needs_input"
    assert "execCmd has not run" in asked.hint
    shell.session.send("q")
    assert (shell.wait().exit_code, ran(tmp_path)) == (7, "a!b\n")


@pytest.mark.parametrize("program", ["tmux", "node"])
def test_input_is_not_held_for_ever_when_an_rc_file_gives_the_terminal_away(
    spawn, tmp_path, program
):
    saves = "process.stdin.setRawMode(true).on('data', keys => fs.writeFileSync('ran', keys))"
    arguments = {"tmux": "-S socket -f /dev/null new 'head -n 1 > ran'", "node": f'-e "{saves}"'}
    shell = spawn("bash", f"exec {need(program)} {arguments[program]}")
    shell.session.send("early\n")
    eventually(lambda: (tmp_path / "ran").exists() and ran(tmp_path) == "early\n")


def test_input_sent_between_the_first_mark_and_the_prompt_is_let_through(spawn, tmp_path):
    shell = spawn("bash", "PS1='$(touch marked; until [ -e go ]; do sleep 0.01; done)$ '")
    eventually((tmp_path / "marked").exists)
    shell.session.send("echo $((6 * 7))", submit=True)
    (tmp_path / "go").touch()
    assert shell.wait("^42$").reason == "matched"


def test_a_kept_command_gets_the_terminal_after_an_instant_prompt(spawn):
    rc = """exec {keys}<&0 {shown}>&1 </dev/null >early
    restore() { exec <&$keys >&$shown }
    first() { precmd_functions=(${precmd_functions:#first}); sched +0 restore }
    precmd_functions+=(first)"""
    waited = spawn("zsh", rc, "tty", keep_open=True).wait()
    assert (waited.reason, waited.exit_code) == ("prompt", 0)
    assert "/dev/pts/" in waited.text


def test_exec_cmd_runs_though_prompt_command_is_locked(spawn, tmp_path):
    ended = spawn("bash", "unset PROMPT_COMMAND; readonly PROMPT_COMMAND", COUNTED).wait()
    assert (ended.reason, ended.exit_code, ran(tmp_path)) == ("exited", 7, "a!b\n")


def test_a_shell_with_no_marks_runs_exec_cmd_too(local, tmp_path):
    # Under this name bash reads none of its usual files.
    (tmp_path / "sh").symlink_to(need("bash"))
    options = {"shell": str(tmp_path / "sh"), "env": {"HOME": str(tmp_path)}}
    assert local.spawn(COUNTED, **options).wait(timeout=30).exit_code == 7
    waited = local.spawn(COUNTED, keep_open=True, **options).wait(timeout=30)
    assert (waited.reason, waited.exit_code, waited.guessed) == ("prompt", 7, True)
    assert ran(tmp_path) == "a!b\n" * 2


def test_a_session_has_a_controlling_terminal(spawn, name):
    assert spawn(name, command="echo hi > /dev/tty").wait().text.endswith("hi\n")


def test_sessions_inherit_neither_the_launchers_signals_nor_its_variables(spawn, sandbox, tmp_path):
    def ignore_signals():
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP):
            signal.signal(number, signal.SIG_IGN)

    env = {**sandbox.env, "CLAUDECODE": "1", "TMUX": "x", "XDG_KEPT": "yes"}
    sandbox.strix("hub", "start", env=env, preexec_fn=ignore_signals)
    with Machine(sandbox, tmp_path) as own:
        ignored = int(own.run("grep SigIgn /proc/self/status")["text"].split()[1], 16)
        # glibc keeps 32 and 33 for itself, and its posix_spawn leaves them ignored.
        assert [number for number in signal.valid_signals() if ignored >> (number - 1) & 1] == []
        assert own.run("printenv CLAUDECODE TMUX XDG_KEPT")["text"] == "yes\n"
        for name in ("bash", "zsh", "fish", "dash"):
            shell = spawn(name, on=own)
            assert shell.run("printenv CLAUDECODE TMUX XDG_KEPT") == ("yes\n", 1)
            assert shell.run("yes | head -1") == ("y\n", 0)
            shell.session.send("sleep 99", submit=True)
            eventually(lambda shell=shell: shell.is_running("sleep"))
            assert shell.press("ctrl-c").exit_code == 130


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("bash", ".profile"),
        ("dash", ".profile"),
        ("zsh", ".zprofile"),
        ("fish", ".config/fish/conf.d/login.fish"),
    ],
)
def test_a_services_bare_environment_is_filled_in(sandbox, tmp_path, name, profile):
    furnish(sandbox.home, name)
    (sandbox.home / profile).parent.mkdir(exist_ok=True)
    path = spelled(name, "PATH=/my/bin:$PATH", "status is-login; and set -p PATH /my/bin")
    (sandbox.home / profile).write_text(path + "\n")
    bare = {key: sandbox.env[key] for key in ("HOME", "STRIX_MCP_PORT", "STRIX_TEST_SANDBOX")}
    sandbox.strix("hub", "start", env={**bare, "SHELL": shell_path(name)})
    show = "printenv TERM; locale charmap; printenv PATH"
    with Machine(sandbox, tmp_path) as own:
        for text in (own.run(show)["text"], own.spawn(show).wait(timeout=30).text):
            term, charmap, folders = text.splitlines()[-3:]
            assert (term, charmap) == ("xterm-256color", "UTF-8")
            assert {"/my/bin", "/usr/bin"} <= set(folders.split(":"))
