"""Three vendors' streaming APIs, as far as the agents use them.

Each reads a request as a list of `Message`, and writes a reply as events. `pieces` is the reply's
text, and may block between one piece and the next.
"""

import json
import uuid

from tests.support.model_script import FAILURE, Message

# How the text begins that agents add to a conversation in the user's name.
_ADDED = (
    *("<system-reminder>", "[Request interrupted", "<local-command", "<command-name>"),
    *("<environment_context>", "<turn_aborted>", "# AGENTS.md", "<session_context>"),
)


def _said(role, text):
    if role == "user" and "<task-notification>" in text:
        yield Message("notice", text)
    elif role == "assistant" or (role == "user" and not text.lstrip().startswith(_ADDED)):
        yield Message(role, text)


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(content):
    return "".join(block.get("text", "") for block in _blocks(content))


def _new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


class Anthropic:
    path = "/messages"

    def error(self, status):
        kind = "authentication_error" if status == 401 else "invalid_request_error"
        return {"type": "error", "error": {"type": kind, "message": FAILURE}}

    def conversation(self, request):
        for message in request["messages"]:
            for block in _blocks(message["content"]):
                if block["type"] == "tool_result":
                    yield Message("result", _text(block.get("content", "")))
                elif block["type"] == "text":
                    yield from _said(message["role"], block["text"])

    def events(self, request, calls, pieces):
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": _new_id("msg"), "type": "message", "role": "assistant", "content": []}
        message |= {"model": request["model"], "usage": usage}
        yield {"type": "message_start", "message": message}
        for index, (name, arguments) in enumerate(calls):
            block = {"type": "tool_use", "id": _new_id("toolu"), "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
            yield from self._block(index, block, [delta])
        if not calls:
            deltas = ({"type": "text_delta", "text": piece} for piece in pieces)
            yield from self._block(0, {"type": "text", "text": ""}, deltas)
        stop = {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None}
        yield {"type": "message_delta", "delta": stop, "usage": usage}
        yield {"type": "message_stop"}

    def _block(self, index, block, deltas):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}


class OpenAi:
    path = "/responses"

    def error(self, status):
        return {"error": {"type": "invalid_request_error", "message": FAILURE}}

    def conversation(self, request):
        for item in request["input"]:
            if item["type"] == "function_call_output":
                yield Message("result", _text(item["output"]))
            elif item["type"] == "message":
                yield from _said(item["role"], _text(item["content"]))

    def events(self, request, calls, pieces):
        response = {"id": _new_id("resp")}
        yield {"type": "response.created", "response": response}
        for name, arguments in calls:
            item = {"type": "function_call", "call_id": _new_id("call"), "name": name}
            item["arguments"] = json.dumps(arguments)
            for group in request["tools"]:
                if any(tool["name"] == name for tool in group.get("tools", ())):
                    item["namespace"] = group["name"]
            yield {"type": "response.output_item.done", "item": item}
        if not calls:
            item = {"type": "message", "id": _new_id("msg"), "role": "assistant", "content": []}
            yield {"type": "response.output_item.added", "item": item}
            text = ""
            for piece in pieces:
                text += piece
                yield {"type": "response.output_text.delta", "delta": piece}
            content = [{"type": "output_text", "text": text}]
            yield {"type": "response.output_item.done", "item": {**item, "content": content}}
        yield {"type": "response.completed", "response": response}


class Google:
    path = ":streamGenerateContent"

    def error(self, status):
        kind = "UNAUTHENTICATED" if status == 401 else "INVALID_ARGUMENT"
        error = {"code": status, "message": FAILURE, "status": kind}
        if status == 429:
            quota = {"@type": "type.googleapis.com/google.rpc.QuotaFailure"}
            quota["violations"] = [{"quotaId": "RequestsPerDay"}]
            error |= {"status": "RESOURCE_EXHAUSTED", "details": [quota]}
        return {"error": error}

    def conversation(self, request):
        for content in request["contents"]:
            for part in content["parts"]:
                if "functionResponse" in part:
                    response = part["functionResponse"]["response"]
                    yield Message("result", response.get("output") or json.dumps(response))
                elif "--- Content from referenced files ---" in part.get("text", ""):
                    break  # What `@name` in the prompt has brought in.
                elif "text" in part:
                    role = "user" if content["role"] == "user" else "assistant"
                    yield from _said(role, part["text"])

    def events(self, request, calls, pieces):
        for piece in pieces:
            yield {"candidates": [{"content": {"role": "model", "parts": [{"text": piece}]}}]}
        parts = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in calls]
        last = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}
        yield {"candidates": [last], "usageMetadata": usage}


APIS = {"claude": Anthropic(), "codex": OpenAi(), "gemini": Google(), "opencode": Anthropic()}
