"""The rounds of one `generate` with functions as tools. The clients send its requests and call its functions."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ._errors import ToolFailure, ToolgateError
from ._messages import Conversation, Failure, Message, ToolCall, as_messages
from ._replies import Event, Reply, Run, Usage
from ._tools import InvalidArguments, Tool

Tools = Sequence[Tool | Callable[..., Any] | Mapping[str, Any]]
"""Functions, which the client runs, and declarations in the API's shape, whose calls it returns to you."""

DEFAULT_MAX_ROUNDS = 16


class ToolLoop:
    def __init__(self, messages: Conversation, tools: Tools, options: Mapping[str, Any]):
        tools = [Tool(tool) if callable(tool) else tool for tool in tools]
        self.functions = {tool.name: tool for tool in tools if isinstance(tool, Tool)}
        self._declarations = [tool.declaration if isinstance(tool, Tool) else tool for tool in tools]
        self._history = as_messages(messages)
        self._options = options
        self._replies: list[Reply] = []
        self._turns: list[Message] = []
        # The failures that no later call has made good, by tool and arguments. None stands for any arguments.
        self._failures: set[tuple[str, str | None]] = set()
        self.calls: list[ToolCall] = []
        """Those of the last reply that are to be answered now."""
        self.is_done = False

    def next_request(self) -> dict[str, Any]:
        fields = {**self._options, "messages": [*self._history, *self._turns], "tools": self._declarations}
        if not self._replies:
            return fields
        # A forced call binds the first round only. Otherwise the model could never answer.
        if (fields.get("tool_use") or {}).get("type") in ("any", "use"):
            del fields["tool_use"]
        if fields.get("idempotency_key"):
            fields["idempotency_key"] += f"/{len(self._replies)}"
        if fields.get("max_cost_usd") is not None:
            fields["max_cost_usd"] -= sum(reply.usage.cost_usd or 0 for reply in self._replies)
            if fields["max_cost_usd"] <= 0:
                raise self._error("cost_limit_reached", "The rounds so far have spent `max_cost_usd`.")
        return fields

    def add(self, reply: Reply) -> None:
        if reply.error:
            reply.require_success()
        self._replies.append(reply)
        self._turns += reply.messages
        declared = {declaration["name"] for declaration in self._declarations} - self.functions.keys()
        self.calls = [call for call in reply.open_calls if self.functions and call.name not in declared]
        self.is_done = not self.calls or len(self.calls) < len(reply.open_calls)
        most = self._options.get("max_tool_calls", DEFAULT_MAX_ROUNDS)
        if self.calls and len(self._replies) > most:
            raise self._error("tool_limit_reached", f"The model was still calling tools after {most} rounds.")

    def bind(self, call: ToolCall) -> Callable[[], Any]:
        if call.name not in self.functions:
            raise InvalidArguments(f"There is no tool named {call.name}.")
        return self.functions[call.name].bind(call.arguments)

    def succeed(self, call: ToolCall, value: object) -> None:
        self._failures -= {(call.name, _normalized(call)), (call.name, None)}
        self._turns.append(Message.result_of(call, value))

    @contextmanager
    def answering(self, call: ToolCall) -> Iterator[None]:
        """Tells the model of bad arguments and of a `ToolFailure`. Any other exception is the caller's to handle."""
        try:
            yield
        except (InvalidArguments, ToolFailure) as cause:
            is_invalid = isinstance(cause, InvalidArguments)
            self._failures.add((call.name, None if is_invalid else _normalized(call)))
            failure = Failure(reason="invalid_arguments" if is_invalid else "tool_failed", message=str(cause))
            self._turns.append(Message.result_of(call, failure.message, failure))
            if self._options.get("on_tool_failure") == "abort":
                raise self._error("tool_failed", f"{call.name} failed: {cause}") from cause

    @contextmanager
    def keeping_turns(self) -> Iterator[None]:
        """Adds the earlier rounds' turns to an error. Tools have run, so starting over would repeat them."""
        try:
            yield
        except ToolgateError as error:
            if self._turns:
                error.messages, error.should_retry = [*self._turns, *error.messages], False
            raise

    def summary(self) -> Reply:
        """The turns, warnings and usage of all rounds, under the last one's id."""
        last = self._replies[-1]
        is_degraded = self._failures or any(reply.status == "Degraded" for reply in self._replies)
        warnings = {(it.reason, it.message): it for reply in self._replies for it in reply.warnings}
        usage: Usage = sum((reply.usage for reply in self._replies[1:]), self._replies[0].usage)
        return last.model_copy(
            update={
                "status": "Degraded" if is_degraded and last.status == "Succeeded" else last.status,
                "messages": self._turns,
                "usage": usage,
                "warnings": list(warnings.values()),
                "tool_calls": [call for reply in self._replies for call in reply.tool_calls],
            }
        )

    def last_event(self, of_last_round: Event) -> Event:
        data = self.summary().model_dump(mode="json", exclude_none=True)
        return Event(type=of_last_round.type, run_id=of_last_round.run_id, id=of_last_round.id, data=data)

    def _error(self, reason: str, message: str) -> ToolgateError:
        return ToolgateError(message, reason, 422, self._replies[-1].id, self._turns)


def needs_token(run: Run) -> bool:
    return any(wait.kind == "token" for wait in run.waiting_for)


def _normalized(call: ToolCall) -> str:
    return json.dumps(json.loads(call.arguments), sort_keys=True)
