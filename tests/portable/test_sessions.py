"""The main session tests again, on the portable path, and what only that path could get wrong."""

# ruff: noqa: F401

import sys

import pytest

from tests.engine.sessions.test_attention import (
    test_a_programs_reports_decide_its_state_and_wake_a_wait_once_each,
    test_a_question_wants_attention_until_it_is_answered,
    test_real_programs_ask_or_only_wait,
    test_the_title_folder_and_branch_are_those_of_now,
)
from tests.engine.sessions.test_input import (
    test_a_long_line_is_never_cut,
    test_ctrl_c_passes_input_that_is_not_being_read,
    test_text_keys_and_bytes_arrive_as_given,
)
from tests.engine.sessions.test_killing import (
    pid_in,
    test_a_job_that_outlived_its_shell_can_still_be_killed,
    test_a_kill_leaves_no_job,
    test_a_signal_goes_to_the_program_in_front_alone,
)
from tests.engine.sessions.test_running import (
    test_a_command_outlives_the_timeout,
    test_a_question_returns_at_once_and_can_be_answered,
    test_a_run_gives_clean_text_and_the_exit_code,
)
from tests.engine.sessions.test_spawn_and_read import (
    test_an_idle_shell_tells_a_poller_to_stop,
    test_the_loop_reads_every_byte_and_ends_with_the_status,
)
from tests.engine.sessions.test_waiting import (
    test_a_command_that_falls_back_to_its_prompt_ends_a_wait_for_a_pattern,
    test_a_second_question_with_no_output_is_not_missed,
    test_the_previous_prompt_does_not_end_a_wait,
)
from tests.engine.shells.hub.test_jobs import (
    job,
    test_a_command_that_makes_a_group_of_its_own_has_the_terminal,
    test_a_job_outlives_the_run_that_started_it,
)
from tests.support.conditions import eventually, is_running, need
from tests.support.shells import SHELLS, furnish


def test_this_is_the_portable_path(local):
    waited = local.spawn("printf 'Sure? '; head -n 1").wait(timeout=30)
    assert (waited.reason, waited.guessed) == ("needs_input", True)


@pytest.mark.parametrize("name", SHELLS)
def test_a_shell_runs_commands_and_tells_its_folder(ready, tmp_path, name):
    shell = ready(name)
    assert shell.run("mkdir there; cd there; echo hi") == ("hi\n", 0)
    view = shell.session.view()
    assert (view.state, view.guessed) == ("prompt", False)
    assert view.current_dir == str(tmp_path / "there")


@pytest.mark.parametrize("line", ["exec zsh", "exec bash", "bash", "dash"])
def test_a_shell_that_ours_led_to_takes_runs(ready, tmp_path, line):
    need(line.split()[-1])
    furnish(tmp_path, "zsh")
    shell = ready("bash")
    assert shell.type(line).reason == "prompt"
    assert shell.run("echo hi") == ("hi\n", 0)


def test_a_command_runs_in_the_fish_that_zshrc_execs(spawn, tmp_path):
    furnish(tmp_path, "fish")
    shell = spawn("zsh", rc=f"exec {need('fish')}", command="math 6 x 7; exit 3")
    waited = shell.wait()
    assert (waited.reason, waited.exit_code) == ("exited", 3)
    assert "42" in waited.text


def test_a_helper_in_the_shells_group_does_not_hide_its_prompt(ready):
    shell = ready("bash", rc="exec 3< <(sleep 99)")
    assert shell.session.view().foreground == "bash"
    assert shell.run("echo hi") == ("hi\n", 0)


def test_a_repl_answers(ready):
    shell = ready("bash")
    assert shell.type(f"{sys.executable} -Iq").reason == "needs_input"
    waited = shell.type("import time; time.sleep(0.6); 6 * 7")
    assert (waited.reason, "42" in waited.text) == ("needs_input", True)


def test_the_leader_is_not_taken_for_the_program(local):
    session = local.spawn("true & sleep 99; true")
    eventually(lambda: session.view().foreground == "sleep")


def test_a_kill_finds_a_child_in_a_session_of_its_own(local):
    session = local.spawn("setsid -w sh -c 'echo $$ > job; exec sleep 300'; true")
    child = pid_in(local.folder / "job")
    session.kill()
    assert not is_running(child)
