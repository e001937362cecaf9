"""A bare MCP client for a server on stdio, which can leave calls open."""

import itertools
import json
import subprocess


def message(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def tool_call(id, tool, /, **arguments):
    return message(id, "tools/call", name=tool, arguments=arguments)


class StdioClient:
    def __init__(self, sandbox, *command, **options):
        pipe = subprocess.PIPE
        self.process = sandbox.popen(*command, stdin=pipe, stdout=pipe, **options)
        self._ids = (f"ask-{number}" for number in itertools.count())
        self._early = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self.process:
            self.process.kill()

    def send(self, message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def receive(self):
        """The next answer to something that `send` sent."""
        return self._early.pop(0) if self._early else json.loads(self.process.stdout.readline())

    def ask(self, method, **params):
        self.send(message(id := next(self._ids), method, **params))
        while (answer := json.loads(self.process.stdout.readline())).get("id") != id:
            self._early.append(answer)
        assert "result" in answer, answer
        return answer["result"]

    def call(self, tool, /, **arguments):
        result = self.ask("tools/call", name=tool, arguments=arguments)
        assert not result["isError"], result
        return result["structuredContent"]
