"""A model server for real agents, in threads of the test's own process.

`model_script` says what it answers. Here it is served, held at gates and recorded.
"""

import contextlib
import json
import threading
import time
import uuid
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model_apis import APIS
from tests.support.model_script import SUBTASK, Message, Reply, next_reply

_PIECE_CHARS = 4000


@dataclass
class Prompt:
    """One arrival of a user's prompt. Times are `time.monotonic()`.

    `conversation` is what the agent last sent in this turn, earlier turns included. `answer` and
    `finished` are set as the last bytes of the final answer, or of an error, are written.
    """

    agent: str
    text: str
    arrived: float
    conversation: list[Message]
    answer: str | None = None
    finished: float | None = None


class ModelGate:
    """For `f"HOLD {gate}"` and `f"PAUSE {gate}"`. Once open, it stays open."""

    def __init__(self, name):
        self.name, self.reached, self.opened = name, threading.Event(), threading.Event()

    def __str__(self):
        return self.name

    def await_reached(self, seconds=60):
        assert self.reached.wait(seconds), f"no reply has reached the gate {self}"

    def open(self):
        self.opened.set()


class MockModel(ThreadingHTTPServer):
    """Serves on a listening socket, which may be another network namespace's."""

    def __init__(self, listener):
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.prompts = []
        self.last_request = {}
        self._gates = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception):
        self.open_gates()
        self.shutdown()
        self.server_close()

    def url(self, agent):
        return f"http://127.0.0.1:{self.server_address[1]}/{agent}"

    def arrivals(self, words):
        """Each time that a prompt with these words in it came."""
        return [prompt for prompt in self.prompts if words in prompt.text]

    def gate(self, name=None):
        name = name or f"gate-{uuid.uuid4().hex[:8]}"
        return self._gates.setdefault(name, ModelGate(name))

    def open_gates(self):
        for gate in list(self._gates.values()):
            gate.open()

    def wait_at(self, name):
        if name:
            self.gate(name).reached.set()
            self.gate(name).opened.wait()

    def record(self, agent, conversation):
        """The prompt that this request brings or goes on with, if it is a user's."""
        asked = [each for each in conversation if each.role in ("user", "notice")][-1]
        if asked.role == "notice" or asked.text.startswith(SUBTASK):
            return None
        same = [each for each in self.prompts if (each.agent, each.text) == (agent, asked.text)]
        if asked is conversation[-1] and not (same and _is_retry(same[-1], conversation)):
            self.prompts.append(prompt := Prompt(agent, asked.text, time.monotonic(), conversation))
            return prompt
        if not same:
            return None
        same[-1].conversation = conversation
        return same[-1]


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        # An agent that is interrupted or killed hangs up.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        api = APIS[agent := self.path.split("/")[1]]
        if not self.path.partition("?")[0].endswith(api.path):
            self.send_error(404)
            return
        request, prompt = json.loads(body), None
        if _is_hidden(request):
            reply = Reply(text="A title")
        else:
            self.server.last_request[agent] = request
            conversation = list(api.conversation(request))
            prompt = self.server.record(agent, conversation)
            reply = _reply_or_complaint(agent, conversation)
        self.server.wait_at(reply.hold)
        self.send_response(reply.status)
        if reply.status == 200:
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in api.events(request, reply.calls, self._pieces(reply, prompt)):
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        else:
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            _finish(prompt, None)
            self.wfile.write(json.dumps(api.error(reply.status)).encode())

    def _pieces(self, reply, prompt):
        if reply.calls:
            return
        middle = len(reply.text) // 2
        for half, gate in (reply.text[:middle], reply.pause), (reply.text[middle:], None):
            for start in range(0, len(half), _PIECE_CHARS):
                yield half[start : start + _PIECE_CHARS]
            self.server.wait_at(gate)
        # Before the closing events, so that whoever sees the turn end finds it recorded.
        _finish(prompt, reply.text)

    def log_message(self, *ignored):
        pass


def _finish(prompt, answer):
    if prompt:
        prompt.answer, prompt.finished = answer, time.monotonic()


def _is_retry(prompt, conversation):
    """Claude repeats a refused request a few times. A prompt typed again would lengthen it."""
    refused = prompt.finished and prompt.answer is None
    return prompt.agent == "claude" and refused and len(prompt.conversation) == len(conversation)


def _is_hidden(request):
    """A request of the agent's own, as for a title, offers no tools or asks for JSON."""
    return not request.get("tools") or "format" in (request.get("text") or {})


def _reply_or_complaint(agent, conversation):
    """A broken connection would be retried, and the test would only time out."""
    try:
        return next_reply(agent, conversation)
    except (LookupError, ValueError, TypeError) as error:
        return Reply(text=f"The script failed with {error!r} after: {conversation[-1].text}")
