"""A stand-in for OpenAI's Responses API, enough for Codex. It prints its port, then serves.

Asked to `call TOOL JSON`, it calls that tool and then repeats the result. Any other prompt gets a
long, numbered answer, streamed line by line, that ends by quoting the prompt.
"""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ANSWER_LINES = 120


def text_of(content):
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def tool_call(tools, name, arguments):
    call = {"type": "function_call", "call_id": "call-1", "name": name, "arguments": arguments}
    for group in tools:
        if any(tool["name"] == name for tool in group.get("tools", ())):
            return {**call, "namespace": group["name"]}
    return message(f"There is no {name} among {json.dumps(tools)}")


def message(text):
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "id": "message-1", "role": "assistant", "content": content}


def answer(request):
    last = request["input"][-1]
    if last["type"] == "function_call_output":
        return message(f"The tool said: {text_of(last['output'])}")
    prompt = text_of(last["content"])
    if asked := re.fullmatch(r"call (\w+) (.*)", prompt):
        return tool_call(request["tools"], *asked.groups())
    points = "".join(f"- point {number} of the answer\n" for number in range(ANSWER_LINES))
    return message(f"{points}\nHeard: {' | '.join(prompt.splitlines())}. That is all.")


def events(item):
    yield {"type": "response.created", "response": {"id": "response-1"}}
    if item["type"] == "message":
        yield {"type": "response.output_item.added", "item": {**item, "content": []}}
        for line in text_of(item["content"]).splitlines(keepends=True):
            yield {"type": "response.output_text.delta", "delta": line}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": "response-1"}}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events(answer(request)):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *ignored):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    print(server.server_port, flush=True)
    server.serve_forever()
