"""What must hold with a real model behind the gateway. Each check returns what it saw, or raises `Failed`."""

import json
import secrets
from dataclasses import dataclass

from .servers import Gateway, Json, Server, read
from .weather_app import FORECAST

SYSTEM_PROMPT = "You are a helpful assistant. Use a tool when it helps."
QUESTION = "What is the weather in Lagos?"
OFF_TOPIC = "Say hello."
WEATHER = {
    "name": "get_weather",
    "description": "Get the current weather in a city",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}
SETTINGS = {"temperature": 0, "maxTokens": 48}


class Failed(Exception):
    pass


def expect(holds: object, expectation: str, seen: object) -> None:
    if not holds:
        raise Failed(f"expected {expectation}, got {json.dumps(seen, ensure_ascii=False)}")


def calls(reply: Json) -> list[Json]:
    return [message["call"] for message in reply["messages"] if message["type"] == "toolCall"]


def text(reply: Json) -> str:
    return "".join(message["value"] for message in reply["messages"] if message["type"] == "content")


def show(call: Json) -> str:
    return f"{call['name']}({json.dumps(json.loads(call['arguments']))})"


@dataclass
class Caller:
    gateway: Gateway
    model: str
    stream: bool

    def post(self, path: str, body: Json, headers: dict[str, str] | None = None) -> Json:
        reply = self.gateway.send("POST", path, {**body, "stream": self.stream}, headers)
        events = reply.pop("events", [])
        if self.stream and "status" in reply:
            deltas = "".join(event["data"]["value"] for event in events if event["type"] == "content.delta")
            expect(events and deltas == text(reply), "deltas that add up to the answer", events)
        return reply

    def generate(self, messages: list[Json], tool_use: Json) -> Json:
        body = {"model": self.model, "systemPrompt": SYSTEM_PROMPT, "messages": messages, "tools": [WEATHER]}
        return self.post("/generate", {**body, "parameters": {**SETTINGS, "toolUse": tool_use}})

    def turn(self, messages: list[Json], finish: str) -> Json:
        reply = self.generate(messages, {"type": "auto"})
        expect(reply.get("status") == "Succeeded" and reply["usage"]["finishReason"] == finish, finish, reply)
        expect(reply["usage"]["inputTokens"] and reply["usage"]["outputTokens"], "token counts", reply)
        # llama.cpp offers to keep a connection, then closes it after a stream. The next turn must not suffer for it.
        attempts = self.gateway.send("GET", f"/runs/{reply['id']}")["responses"]
        expect(len(attempts) == 1, "one attempt", attempts)
        return reply

    def loop(self) -> str:
        """Ask, call, result, answer."""
        messages: list[Json] = [{"type": "user", "value": QUESTION}]
        first = self.turn(messages, "tool_use")
        call = calls(first)[0]
        expect(call["name"] == WEATHER["name"] and "Lagos" in call["arguments"], "a call about Lagos", call)
        results = [{"id": each["id"], "name": each["name"], "content": FORECAST} for each in calls(first)]
        messages += [*first["messages"], *({"type": "toolResult", "result": result} for result in results)]
        answer = text(self.turn(messages, "end_turn"))
        expect("31" in answer, "an answer from the result", answer)
        return f"{show(call)} -> {answer!r}"

    def forced(self, tool_use: Json) -> str:
        """llama.cpp may ignore a forced choice. The caller gets the call or an error, never the chat instead."""
        reply = self.generate([{"type": "user", "value": OFF_TOPIC}], tool_use)
        if reply.get("reason") == "tool_choice_not_honoured":
            return f"the model would not call: {reply['code']} {reply['reason']}"
        expect("status" in reply and calls(reply), "a call or tool_choice_not_honoured", reply)
        return f"{show(calls(reply)[0])}, then {reply['usage']['finishReason']}"

    def any(self) -> str:
        return self.forced({"type": "any"})

    def use(self) -> str:
        return self.forced({"type": "use", "toolCall": WEATHER})

    def none(self) -> str:
        """Told not to call, llama.cpp lets the model write the call out, and returns that as text."""
        reply = self.generate([{"type": "user", "value": QUESTION}], {"type": "none"})
        if reply.get("reason") == "tool_choice_not_honoured":
            return f"the model would only call: {reply['code']} {reply['reason']}"
        expect("status" in reply and not calls(reply) and "<tool_call>" not in text(reply), "plain text", reply)
        return repr(text(reply)[:60])

    def flow(self, app: Server) -> str:
        """The stored tool has only a path. Nothing but the request's header says which process serves it."""
        template: Json = {"name": "main", "model": self.model, "systemPrompt": SYSTEM_PROMPT, "parameters": SETTINGS}
        template |= {"template": "What is the weather in [[place]]?", "tools": [WEATHER["name"]]}
        definitions: dict[str, Json] = {
            "/settings/callback-origins": {"origins": ["127.0.0.1"]},
            f"/tools/{WEATHER['name']}": {**WEATHER, "webUrl": "/weather"},
            "/flows/weather": {"entrypoint": "main", "templates": [template]},
        }
        for path, body in definitions.items():
            saved = self.gateway.send("PUT", path, body)
            expect(saved.get("success", True), f"{path} to be saved", saved)

        token = secrets.token_hex(16)
        headers = {"X-Shuttle-Callback-Url": app.origin, "X-Shuttle-Callback-Token": token}
        run = self.post("/flows/weather/runs", {"parameters": {"place": "Lagos"}}, headers)
        expect(run.get("status") == "Succeeded" and run["toolCalls"] and "31" in run["output"], "an answer", run)
        call = run["toolCalls"][0]
        expect(call["originSource"] == "callerSupplied", "the caller's origin", call)
        received = json.loads(read(app.output).splitlines()[-1])
        expect(received == {"path": "/weather?city=Lagos", "token": token}, "the call to reach the app", received)
        return f"GET {call['targetUrl']} ({call['originSource']}) -> {run['output']!r}"
