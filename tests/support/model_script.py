"""What the mock model does next in a conversation. It knows no HTTP and keeps no state.

Words in capitals, anywhere in a prompt, are its script. An argument is one word, or JSON on one
line. The tools are called in order, one for each reply:

    SHELL file          `uname | tee -a file`, which needs approval. Then `RAN` or `NOT_RUN`.
    RUN "command"       Any command, which needs approval.
    ASK                 `QUESTION`, with `CHOICES`.
    EDIT file           Makes a new file that holds `EDITED`.
    CALL tool {...}     A tool of the MCP server `strix`. In its strings, and in SAY's,
                        `<2.results.0.text>` stands for that part of this turn's second result.
    TOOL name {...}     One of the agent's own tools.
    SUBAGENT "prompt"   Claude only. That prompt is a script too.
    BACKGROUND "cmd"    Claude only. The end of either is answered with `NOTIFIED`.
    TOGETHER            All the calls come in one reply.

Then comes the answer: `heard(prompt)` if there were no calls, "The tool said: " and the last
result if there were, or:

    SAY "text"          That text.
    LONG bytes          `long_answer(bytes)`.
    POINTS count        A numbered list, then `heard(prompt)`.
    RECALL              `recalled(prompts)`, of this conversation's earlier prompts.
    FAIL status         An HTTP error that says `FAILURE`. With 400 the turn ends at once.
                        To Gemini, 429 is a used-up quota.

`HOLD gate` keeps back the first byte of the reply that follows it in the script, and `PAUSE gate`
the second half of the answer, until that gate is opened.
"""

import json
import os
import re
from dataclasses import dataclass, field
from typing import NamedTuple

RAN, NOT_RUN = "The command ran.", "The command did not run."
QUESTION, CHOICES = "Which colour should it be?", ("Red", "Green", "Blue")
EDITED = "Written by the model.\n"
NOTIFIED = "The background work has ended."
FAILURE = "The mock model refuses this request."
SUBTASK = "Subtask: "

_CALLS = {"SHELL": 1, "RUN": 1, "ASK": 0, "EDIT": 1, "SUBAGENT": 1, "BACKGROUND": 1}
_CALLS |= {"CALL": 2, "TOOL": 2}
_ANSWERS = {"SAY": 1, "LONG": 1, "POINTS": 1, "RECALL": 0, "FAIL": 1}
_ARGUMENT_COUNTS = {**_CALLS, **_ANSWERS, "HOLD": 1, "PAUSE": 1, "TOGETHER": 0}
_WORD = re.compile(rf"\b({'|'.join(_ARGUMENT_COUNTS)})\b")
_REFERENCE = re.compile(r"<(\d+)((?:\.\w+)+)>")


class Message(NamedTuple):
    """`role` is `user`, `assistant`, `result` (a tool's) or `notice` (of background work)."""

    role: str
    text: str


@dataclass
class Reply:
    """An HTTP error, tool calls as (name, arguments), or text. `hold` and `pause` name gates."""

    status: int = 200
    calls: list = field(default_factory=list)
    text: str = ""
    hold: str | None = None
    pause: str | None = None


def heard(prompt):
    return f"Heard: {' | '.join(prompt.splitlines())}. That is all."


def recalled(prompts):
    return f"Earlier you said: {' | '.join(prompts) or 'nothing'}."


def long_answer(size):
    """Exactly `size` bytes of UTF-8, with blank lines and trailing spaces, but none at its ends."""
    end, parts, room = "The end.", [], size
    while True:
        part = (
            f"Part {len(parts)}: naïve café, Привет, 日本語, 🦉 and **bold** text.  \n"
            f'\tA tab, "quotes", a \\ and <b>&amp;</b> stay as they are. \n\n\n'
        )
        if len(part.encode()) + len(end) > room:
            return "".join(parts) + end.rjust(room, "x")[-room:]
        parts.append(part)
        room -= len(part.encode())


def next_reply(agent, conversation):
    start = max(i for i, each in enumerate(conversation) if each.role in ("user", "notice"))
    if conversation[start].role == "notice":
        return Reply(text=NOTIFIED)
    results = [each.text for each in conversation[start:] if each.role == "result"]
    steps = list(_steps(conversation[start].text))
    calls = [step for step in steps if step[0] in _CALLS]
    reply, calls_before = Reply(), 0
    for word, *arguments in steps:
        calls_before += word in _CALLS
        if word == "HOLD" and calls_before == len(results):
            reply.hold = arguments[0]
        elif word == "PAUSE":
            reply.pause = arguments[0]
    if due := calls[len(results) :]:
        due = due if ["TOGETHER"] in steps else due[:1]
        reply.calls = [_tool_call(agent, *_filled(step, results)) for step in due]
    elif failures := [step for step in steps if step[0] == "FAIL"]:
        reply.status = int(failures[0][1])
    else:
        *earlier, prompt = [each.text for each in conversation if each.role == "user"]
        last = ([step for step in steps if step[0] in _ANSWERS] or calls or [None])[-1]
        reply.text = _answer(last, prompt, earlier, results)
    return reply


def _steps(prompt):
    while found := _WORD.search(prompt):
        step, prompt = [found[0]], prompt[found.end() :]
        for _ in range(_ARGUMENT_COUNTS[found[0]]):
            prompt = prompt.lstrip()
            if prompt.startswith(('"', "{")):
                argument, end = json.JSONDecoder().raw_decode(prompt)
            else:
                end = len(argument := prompt.split()[0])
            step.append(argument)
            prompt = prompt[end:]
        yield step


def _answer(step, prompt, earlier, results):
    match step:
        case None:
            return heard(prompt)
        case ["SAY", text]:
            return str(_filled(text, results))
        case ["LONG", size]:
            return long_answer(int(size))
        case ["POINTS", count]:
            points = "".join(f"- point {number} of the answer\n" for number in range(int(count)))
            return f"{points}\n{heard(prompt)}"
        case ["RECALL"]:
            return recalled(earlier)
        case ["SHELL", _]:
            return RAN if os.uname().sysname in results[-1] else NOT_RUN
    return f"The tool said: {results[-1]}"


def _filled(value, results):
    """With each reference replaced. One that is a whole string keeps its type."""

    def look_up(reference):
        text = results[int(reference[1]) - 1]
        # Agents put words of their own around a result.
        part = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
        for key in reference[2].split(".")[1:]:
            part = part[int(key) if isinstance(part, list) else key]
        return part

    if isinstance(value, dict):
        return {key: _filled(each, results) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, results) for each in value]
    if not isinstance(value, str):
        return value
    if whole := _REFERENCE.fullmatch(value):
        return look_up(whole)
    return _REFERENCE.sub(lambda reference: str(look_up(reference)), value)


def _tool_call(agent, word, first=None, second=None):
    """The name and arguments of this agent's own tool for a step."""
    if word == "CALL":
        prefixes = {"claude": "mcp__strix__", "gemini": "mcp_strix_", "opencode": "strix_"}
        return prefixes.get(agent, "") + first, second
    if word == "TOOL":
        return first, second
    if word == "ASK":
        return _question(agent)
    why = {"description": "A step of the script"}
    command = {"command": f"uname | tee -a {first}" if word == "SHELL" else first, **why}
    escalated = {"sandbox_permissions": "require_escalated", "justification": why["description"]}
    patch = f"*** Begin Patch\n*** Add File: {first}\n+{EDITED}*** End Patch"
    subagent = {"prompt": SUBTASK + first, "subagent_type": "general-purpose", **why}
    tools = {
        "RUN": {
            "claude": ("Bash", command),
            "codex": ("exec_command", {"cmd": command["command"], **escalated}),
            "gemini": ("run_shell_command", command),
            "opencode": ("bash", command),
        },
        "EDIT": {
            "claude": ("Write", {"file_path": first, "content": EDITED}),
            "codex": ("exec_command", {"cmd": f"apply_patch <<'END'\n{patch}\nEND"}),
            "gemini": ("write_file", {"file_path": first, "content": EDITED}),
            "opencode": ("write", {"filePath": first, "content": EDITED}),
        },
        "SUBAGENT": {"claude": ("Agent", {**subagent, "run_in_background": True})},
        "BACKGROUND": {"claude": ("Bash", {**command, "run_in_background": True})},
    }
    return tools["RUN" if word == "SHELL" else word][agent]


def _question(agent):
    options = [{"label": choice, "description": f"Make it {choice.lower()}"} for choice in CHOICES]
    name, more = {
        "claude": ("AskUserQuestion", {"multiSelect": False}),
        "codex": ("request_user_input", {"id": "colour"}),
        "gemini": ("ask_user", {"type": "choice"}),
        "opencode": ("question", {}),
    }[agent]
    question = {"question": QUESTION, "header": "Colour", "options": options, **more}
    return name, {"questions": [question]}
