"""An OpenAI-compatible streaming chat model that follows a script for each question."""

import json
import re
import threading
from dataclasses import dataclass, field
from itertools import count

from tests.support.loopback import LoopbackServer, Response


def cite(results):
    """Answer as an honest model would, from the last tool result and nothing else."""
    if not results:
        return "Hello."
    result = json.loads(results[-1])
    if "error" in result:
        return f"Sorry: {result['error']['message']}"
    if "rows" in result:
        return "\n".join(" ".join(map(str, row.values())) for row in result["rows"])
    quoted = [f"{hit['text']} ([source]({hit['url']}))" for hit in result.get("hits", [result])]
    return "\n".join(quoted) or "I found nothing."


def repeat(results):
    """Answer as a careless model would, with whatever the tools returned."""
    return "\n".join(results)


@dataclass
class Script:
    tag: str  # in the question, and at the end of the reply
    calls: list  # (tool, arguments); the arguments may be a function of the results so far
    reply: object  # text, or a function of the tools' results
    requests: list = field(default_factory=list)  # what the model was sent
    results: list = field(default_factory=list)
    release: threading.Event | None = None  # the model is silent until this is set

    @property
    def prompt(self):
        return "\n".join(str(message["content"]) for message in self.requests[0]["messages"])

    @property
    def tools(self):
        return {tool["function"]["name"]: tool["function"] for tool in self.requests[0]["tools"]}


class ChatModel(LoopbackServer):
    def __init__(self):
        self._scripts = {}
        self._numbers = count(1)
        super().__init__()

    def script(self, calls=(), reply=cite, release=None):
        script = Script(f"(q{next(self._numbers)})", list(calls), reply, release=release)
        self._scripts[script.tag] = script
        return script

    def respond(self, request):
        if request.path != "/v1/chat/completions":
            return Response({"error": {"message": "not found"}}, 404)
        body = request.json()
        message, finish = self._next_message(body)
        head = {"id": "chat", "created": 0, "model": body["model"]}
        if not body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return Response(head | {"object": "chat.completion", "choices": [choice]})
        choices = [{"delta": message}, {"delta": {}, "finish_reason": finish}]
        events = [
            json.dumps(head | {"object": "chat.completion.chunk", "choices": [{"index": 0} | each]})
            for each in choices
        ]
        stream = "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])
        return Response(stream, headers={"Content-Type": "text/event-stream"})

    def _next_message(self, body):
        messages = body["messages"]
        asked = max(at for at, message in enumerate(messages) if message["role"] == "user")
        tags = re.findall(r"\(q\d+\)", str(messages[asked]["content"]))
        if not tags:  # Hermes' own housekeeping
            return {"role": "assistant", "content": "Nothing to do."}, "stop"
        script = self._scripts[tags[-1]]
        script.requests.append(body)
        if script.release:
            script.release.wait(120)
        results = [each["content"] for each in messages[asked:] if each["role"] == "tool"]
        script.results = results
        if len(results) >= len(script.calls):
            text = script.reply(results) if callable(script.reply) else script.reply
            return {"role": "assistant", "content": f"{text}\n\n{script.tag}"}, "stop"
        tool, arguments = script.calls[len(results)]
        arguments = arguments(results) if callable(arguments) else arguments
        call = {
            "index": 0,
            "id": f"call_{next(self._numbers)}",
            "type": "function",
            "function": {"name": tool, "arguments": json.dumps(arguments)},
        }
        return {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
