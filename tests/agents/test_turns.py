"""What a caller gets from each real agent, on a node."""

import json
import re

import pytest

from strixcore import BadRequest
from tests.agents.conftest import PLAN, SECONDS, SETTINGS, TOPPINGS, question, say, screen, word
from tests.support.conditions import eventually
from tests.support.machine import Gate
from tests.support.model_script import CHOICES, FAILURE, NOTIFIED, QUESTION, RAN, long_answer

# What a person presses to allow a command for this once.
YES = {"claude": "1", "codex": "y", "gemini": "1", "opencode": "enter"}

QUESTION_TOOLS = {"claude": "AskUserQuestion", "gemini": "ask_user", "opencode": "question"}
MENUS = {
    "claude": ("/model", "Select model"),
    "codex": ("/model", "Select Model"),
    "gemini": ("/model", "Select Model"),
    "opencode": ("/help", "Press ctrl+p"),
}


def only(*kinds):
    return pytest.mark.parametrize("kind", kinds, indirect=True)


def view(web, agent):
    return web.call("sessions_get", uuid=agent.uuid)


def blocked_on_a_command(agent):
    name = word()
    turn = agent.ask(f"SHELL {name}", timeout=SECONDS)
    assert (turn.state, turn.delivered, turn.request.kind) == ("blocked", True, "permission"), turn
    assert f"uname | tee -a {name}" in turn.request.message
    return name


def test_a_plain_turn_gives_the_answer_once_and_leaves_nobody_called(kind, web, agent):
    text = f"Plain {word()}"
    turn = agent.ask(say(text), timeout=SECONDS)
    assert (turn.state, turn.delivered, turn.answer, turn.hint) == ("done", True, text, None)
    assert (turn.agent, turn.node, turn.node_id, turn.name) == (kind, "web", web.node, agent.name)
    assert len(web.model.arrivals(text)) == 1
    assert web.library.agent(agent.name).turn.answer == text
    eventually(lambda: view(web, agent)["state"] == "needs_input")
    assert (view(web, agent)["agent"], view(web, agent)["attention"]) == (kind, None)


def test_the_users_settings_stay_and_their_plugin_runs(kind, web, agent, first_settings):
    assert (web.agents.home / SETTINGS[kind]).read_bytes() == first_settings
    if kind == "opencode":
        agent.ask(word(), timeout=SECONDS)
        eventually((web.agents.home / "their-plugin-ran").exists)


def test_an_approval_is_allowed_for_this_once(web, agent):
    name, request = blocked_on_a_command(agent), agent.turn.request
    assert view(web, agent)["attention"] == "blocked"
    with pytest.raises(BadRequest, match='"blocked: '):
        agent.ask("Something else")
    turn = agent.allow(timeout=SECONDS)
    assert (turn.state, turn.answer) == ("done", RAN)
    assert agent.ask(f"Again: SHELL {name}", timeout=SECONDS).state == "blocked"
    with pytest.raises(BadRequest, match='"stale_request: '):
        agent.allow(request)
    assert agent.deny(timeout=SECONDS).state in ("interrupted", "done")
    assert len((web.project / name).read_text().splitlines()) == 1


def test_two_approvals_in_one_turn_each_show_their_own_command(web, agent):
    first, second = word(), word()
    turn = agent.ask(f"TOGETHER SHELL {first} SHELL {second}", timeout=SECONDS)
    allowed, other = (first, second) if first in turn.request.message else (second, first)
    assert other in agent.allow(timeout=SECONDS).request.message
    agent.deny(timeout=SECONDS)
    eventually((web.project / allowed).exists)
    assert not (web.project / other).exists()


@only("claude")
def test_an_approval_of_a_script_longer_than_the_screen_shows_all_of_it(web, agent):
    lines = "".join(f"\tline {number} of {word()}, naïve 日本語\n" for number in range(60))
    script = f"tee {word()} <<'END'\n{lines}END"
    turn = agent.ask(f"RUN {json.dumps(script)}", timeout=SECONDS)
    assert lines in turn.request.message
    agent.deny(timeout=SECONDS)


def test_text_is_not_typed_into_an_approval(web, agent):
    name = blocked_on_a_command(agent)
    for typed in {"text": "Do not run that"}, {"text": "n", "submit": True}, {"submit": True}:
        with pytest.raises(BadRequest, match='"blocked: '):
            web.call("sessions_send_input", uuid=agent.uuid, **typed)
    with pytest.raises(BadRequest, match='"blocked: '):
        web.call("sessions_send_script", uuid=agent.uuid, text="true")
    assert agent.wait(timeout=0).request == agent.turn.request
    assert agent.deny(timeout=SECONDS).state in ("interrupted", "done")
    assert not (web.project / name).exists()


def test_a_person_who_answers_first_wins_and_nothing_more_is_typed(kind, web, agent):
    first, second = word(), word()
    request = agent.ask(f"SHELL {first} SHELL {second}", timeout=SECONDS).request
    web.call("sessions_send_input", uuid=agent.uuid, keys=[YES[kind]])
    with pytest.raises(BadRequest, match='"stale_request: '):
        agent.allow(request)
    assert second in agent.wait(after=agent.turn.next, timeout=SECONDS).request.message
    assert (web.project / first).exists()
    assert not (web.project / second).exists()


@pytest.mark.parametrize("reply", [CHOICES[1], "Teal, or so"])
def test_a_question_is_answered_by_a_choice_or_in_other_words(agent, reply):
    request = agent.ask(f"{word()} ASK", timeout=SECONDS).request
    assert (request.kind, request.message, request.options) == ("question", QUESTION, [*CHOICES])
    turn = agent.answer(reply, timeout=SECONDS)
    assert turn.state == "done"
    assert reply in turn.answer


@only("gemini")
def test_enter_is_not_taken_for_part_of_an_answer_that_is_drawn_at_once(agent):
    for _ in range(8):
        agent.ask(f"{word()} ASK", timeout=SECONDS)
        assert agent.answer("Teal, or so", timeout=SECONDS).state == "done"


@pytest.mark.parametrize("script", ["HOLD", "POINTS 40 PAUSE"])
def test_a_busy_agent_takes_a_prompt_only_with_an_interruption(web, agent, script):
    gate, text = web.model.gate(), f"Instead {word()}"
    begun = agent.ask(f"{script} {gate}", timeout=0)
    gate.await_reached()
    turn = agent.wait(timeout=0.3)
    assert (turn.state, turn.delivered, turn.answer) == ("working", True, None)
    with pytest.raises(BadRequest, match='"busy: '):
        agent.ask(say(text))
    assert agent.ask(say(text), interrupt=True, timeout=SECONDS).answer == text
    assert [each.text.strip() for each in web.model.arrivals(text)] == [say(text)]
    assert agent.wait(after=begun.next, timeout=0).state == "interrupted"


def test_a_persons_escape_ends_the_turn(kind, web, agent):
    gate = web.model.gate()
    agent.ask(f"POINTS 40 PAUSE {gate}", timeout=0)
    gate.await_reached()
    web.await_screen(agent, "point 3 of")
    web.call("sessions_send_input", uuid=agent.uuid, keys=["esc"])
    if kind == "opencode":
        web.await_screen(agent, "again to interrupt")
        web.call("sessions_send_input", uuid=agent.uuid, keys=["esc"])
    assert agent.wait(timeout=SECONDS).state == "interrupted"
    eventually(lambda: view(web, agent)["status"]["state"] == "idle")


def test_an_api_error_ends_the_turn_with_its_words(web, agent):
    turn = agent.ask(f"{word()} FAIL 400", timeout=SECONDS)
    assert (turn.state, turn.delivered, turn.answer) == ("error", True, None)
    assert FAILURE in turn.error
    assert agent.ask(say("Well again"), timeout=SECONDS).answer == "Well again"


def test_a_persons_draft_is_neither_sent_nor_erased(web, agent):
    draft, text = word(), word()
    web.call("sessions_send_input", uuid=agent.uuid, text=draft)
    with pytest.raises(BadRequest, match='"draft: '):
        agent.ask(say(text))
    assert draft in screen(web, agent)
    web.call("sessions_send_input", uuid=agent.uuid, keys=["backspace"] * len(draft))
    assert agent.ask(say(text), timeout=SECONDS).answer == text
    assert len(web.model.arrivals(text)) == 1
    assert not web.model.arrivals(draft)


def test_a_turn_that_a_person_began_is_waited_for_and_calls_them(web, agent):
    after, text = agent.wait(timeout=0).next, word()
    events = web.call("events_read", timeoutMs=0)["next"]
    web.call("sessions_send_input", uuid=agent.uuid, text=say(text), submit=True)
    assert agent.wait(after=after, timeout=SECONDS).answer == text
    heard = web.call("events_read", after=events, uuids=[agent.uuid], kinds=["done"])["events"]
    assert len(heard) == 1
    assert view(web, agent)["attention"] == "done"
    assert agent.wait(after=agent.turn.next, timeout=0).state == "idle"


@only("claude")
def test_a_turn_goes_on_while_a_subagent_runs(kind, web, agent):
    gate = web.model.gate()
    agent.ask(f'SUBAGENT "HOLD {gate}"', timeout=0)
    eventually(lambda: "in the background" in agent.wait(timeout=0).hint)
    assert agent.turn.state == "working"
    gate.open()
    assert agent.wait(timeout=SECONDS).answer == NOTIFIED


@only("claude")
def test_a_turn_goes_on_while_a_background_shell_runs(kind, web, agent, tmp_path):
    gate = Gate(tmp_path)
    if agent.ask(f'BACKGROUND "{gate.waits}"', timeout=SECONDS).state == "blocked":
        agent.allow(timeout=0)
    eventually(lambda: "in the background" in agent.wait(timeout=0).hint)
    assert agent.turn.state == "working"
    gate.open()
    assert agent.wait(timeout=SECONDS).answer == NOTIFIED


@only("claude")
def test_a_headless_run_inside_a_turn_does_not_answer_for_it(kind, web, agent):
    inner, after = word(), agent.wait(timeout=0).next
    agent.ask(f'RUN "claude -p {inner}" {say("Outer")}', timeout=SECONDS)
    agent.allow(timeout=SECONDS)
    assert web.model.arrivals(inner)[1:]
    assert agent.wait(after=after, timeout=0).answer == "Outer"


def test_a_command_opens_its_menu_which_gets_no_prompt_until_it_is_closed(kind, agent):
    command, title = MENUS[kind]
    turn = agent.ask(command, timeout=SECONDS)
    assert (turn.state, turn.delivered) == ("idle", False)
    assert title in turn.answer
    with pytest.raises(BadRequest, match='"dialog: '):
        agent.ask("2")
    assert agent.ask(say("Closed"), interrupt=True, timeout=SECONDS).answer == "Closed"


@only("claude", "codex")
def test_a_shell_command_gives_its_output(agent):
    turn = agent.ask("!echo is$((6 * 7))", timeout=SECONDS)
    assert (turn.state, "is42" in turn.answer) == ("done", True)


@only("codex", "opencode")
def test_a_command_that_is_not_taken_does_not_stay_in_the_box(agent):
    turn = agent.ask("/no-such-thing", timeout=SECONDS)
    assert (turn.state, turn.delivered) == ("error", False)
    assert agent.ask(say("Next"), timeout=SECONDS).answer == "Next"


@only("gemini")
def test_a_command_is_not_exchanged_for_a_suggestion(agent):
    first = word()
    agent.ask(first, timeout=SECONDS)
    assert "About Gemini CLI" in agent.ask("/about", timeout=SECONDS).answer
    assert first in agent.ask("RECALL", timeout=SECONDS).answer


@only("gemini")
def test_a_used_up_quota_is_a_request_though_nobody_is_told_of_it(web, agent):
    request = agent.ask(f"{word()} FAIL 429", timeout=SECONDS).request
    assert (request.kind, request.options) == ("question", ["Keep trying", "Stop"])
    assert view(web, agent)["attention"] == "blocked"
    assert "quota" in agent.answer("Stop", timeout=SECONDS).error


@only(*QUESTION_TOOLS)
def test_a_question_of_two_parts_takes_several_choices_for_one(kind, agent):
    parts = [question("Which toppings?", TOPPINGS, several=True), question("Which?", ["A", "Bun"])]
    if kind == "gemini":
        parts = [part | {"type": "choice"} for part in parts]
    elif kind == "opencode":
        parts[0]["multiple"] = True
    script = f"TOOL {QUESTION_TOOLS[kind]} {json.dumps({'questions': parts})}"
    request = agent.ask(script, timeout=SECONDS).request
    assert (request.options, request.multiple) == (TOPPINGS, True)
    assert not agent.answer("ham, Kale", timeout=SECONDS).request.multiple
    assert re.search('"Ham, Kale".*"Bun"', agent.answer("Bun", timeout=SECONDS).answer)


@only("claude", "codex", "gemini")
def test_a_plan_is_shown_and_once_it_is_allowed_the_agent_still_asks(kind, web, agent):
    if kind == "codex":
        # It forgets a mode that is set just after its start.
        agent.ask(word(), timeout=SECONDS)
    agent.ask("/plan", timeout=SECONDS)
    file, leave = "a.md", 'exit_plan_mode {"plan_filename": "a.md"}'
    if kind == "claude":
        agent.ask(word(), timeout=SECONDS)
        [file] = set(re.findall(r"/\S*/plans/\S*\.md", json.dumps(web.model.last_request[kind])))
        leave = "ExitPlanMode {}"
    write = json.dumps({"file_path": file, "content": PLAN})
    script = f"TOOL {'Write' if kind == 'claude' else 'write_file'} {write} TOOL {leave} EDIT plan"
    if kind == "codex":
        script = say(f"<proposed_plan>\n{PLAN}\n</proposed_plan>")
    request = agent.ask(script, timeout=SECONDS).request
    assert (request.kind, request.message) == ("permission", f"Carry out this plan?\n\n{PLAN}")
    assert view(web, agent)["attention"] == "blocked"
    turn = agent.allow(timeout=SECONDS)
    if kind == "codex":
        assert "Heard: Implement the plan" in turn.answer
    else:
        assert (turn.request.kind, turn.request.message[-4:]) == ("permission", "plan")


# These come last, since an agent takes longer over each turn that follows a long text.
@pytest.mark.parametrize("end", ["\\", " @README"])
def test_a_prompt_of_many_lines_reaches_the_model_whole(web, agent, end):
    mark = word()
    prompt = (
        "\n".join(f"{mark} line {number}: naïve 日本語 $HOME `id`" for number in range(60)) + end
    )
    assert agent.ask(prompt, timeout=SECONDS).state == "done"
    [arrival] = web.model.arrivals(mark)
    assert prompt in arrival.text


def test_a_long_answer_is_exact_and_can_be_read_past_max_chars(web, agent):
    turn = web.call("agents_ask", uuid=agent.uuid, prompt=f"{word()} LONG 80000", timeoutMs=90_000)
    parts = [turn["answer"]]
    while rest := turn["omitted"]:
        turn = web.call("agents_wait", uuid=agent.uuid, after=rest["after"], maxChars=30_000)
        parts.append(turn["answer"])
    assert len(parts) > 2
    assert "".join(parts) == long_answer(80_000)
    assert agent.wait(timeout=0).answer == long_answer(80_000)
