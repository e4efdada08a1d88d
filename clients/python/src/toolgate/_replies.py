"""What the gateway answers."""

from datetime import datetime
from typing import Any, Literal, Self, TypeVar

from pydantic import TypeAdapter

from ._errors import ToolgateError
from ._messages import ApiModel, Failure, Message, ToolCall

T = TypeVar("T")
Status = Literal["Pending", "Waiting", "Succeeded", "Degraded", "Failed", "Cancelled", "Interrupted"]


class ModelSummary(ApiModel):
    id: str
    name: str
    provider: str


class Usage(ApiModel):
    finish_reason: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost_usd: float | None = None
    """None for a model with no known price."""
    estimated: bool = False

    def __add__(self, later: "Usage") -> "Usage":
        return Usage(
            finish_reason=later.finish_reason,
            input_tokens=self.input_tokens + later.input_tokens,
            output_tokens=self.output_tokens + later.output_tokens,
            cache_read_tokens=self.cache_read_tokens + later.cache_read_tokens,
            cache_write_tokens=self.cache_write_tokens + later.cache_write_tokens,
            reasoning_tokens=self.reasoning_tokens + later.reasoning_tokens,
            cost_usd=None if self.cost_usd is None or later.cost_usd is None else self.cost_usd + later.cost_usd,
            estimated=self.estimated or later.estimated,
        )


class RunWarning(ApiModel):
    """Something that was left out, changed or emulated."""

    reason: str
    message: str


class Approval(ApiModel):
    """Who decided on a call, and how."""

    approved: bool
    key_id: str | None = None
    by: str | None = None
    message: str | None = None
    at: datetime | None = None


class CallRecord(ApiModel):
    """A call to a tool that the gateway runs. A list of runs has only its name, target and outcome."""

    name: str
    id: str = ""
    arguments: str = ""
    round: int = 0
    milliseconds: int = 0
    http_status: int | None = None
    result: str | None = None
    target_url: str | None = None
    origin_source: str | None = None
    child_run_id: str | None = None
    failure: Failure | None = None
    approval: Approval | None = None


class Wait(ApiModel):
    """Something that a waiting run needs: a decision, an async tool's result, or the callback token."""

    kind: Literal["approval", "result", "token"]
    run_id: str
    """The run that made the call, which may be a child of the one that you started."""
    call_id: str = ""
    name: str = ""
    arguments: str = ""
    target_url: str | None = None
    origin_source: str | None = None
    expires_at: datetime | None = None


class Reply(ApiModel):
    id: str
    """The run's id."""
    status: Status
    model: ModelSummary | None = None
    messages: list[Message] = []
    """The new turns. Append them to the conversation as they are."""
    usage: Usage = Usage()
    warnings: list[RunWarning] = []
    tool_calls: list[CallRecord] = []
    waiting_for: list[Wait] = []
    error: Failure | None = None

    @property
    def text(self) -> str:
        """What the model said in its last turn."""
        return "".join(message.value or "" for message in self._last_turn() if message.type == "content")

    @property
    def open_calls(self) -> list[ToolCall]:
        """The calls to your own tools that need a result."""
        turn = self._last_turn() if self.status in ("Succeeded", "Degraded") else []
        answered = {message.result.id for message in turn if message.result}
        return [message.call for message in turn if message.call and message.call.id not in answered]

    def parse(self, shape: type[T]) -> T:
        """The answer to a request whose `response_schema` was this type."""
        return TypeAdapter(shape).validate_json(self.text)

    def require_success(self) -> Self:
        """Raises unless the status is `Succeeded`. A degraded run has an answer too, but it may be wrong."""
        if self.status == "Succeeded":
            return self
        results = [message.result for message in self.messages if message.result]
        causes = [f"{result.name} failed: {result.failure.message}" for result in results if result.failure]
        causes += [warning.message for warning in self.warnings]
        if self.status == "Degraded":
            causes.append(f"It finished with {self.usage.finish_reason}.")
        error = self.error or Failure(reason=self.status.lower(), message=" ".join(causes))
        message = f"The run {self.id} is {self.status}. {error.message}".strip()
        raise ToolgateError(message, error.reason or "", error.code, self.id, self.messages)

    def _last_turn(self) -> list[Message]:
        """The model's last turn, with the results that the gateway has added to it."""
        messages = self.messages
        if messages and messages[-1].result and self.usage.finish_reason != "tool_use":
            return []
        starts = [at for at in range(1, len(messages)) if messages[at - 1].result and not messages[at].result]
        return messages[max(starts, default=0) :]


class Run(Reply):
    """The record of a run, which is also a flow's reply."""

    timestamp: datetime | None = None
    milliseconds: int = 0
    flow: str | None = None
    version: int | None = None
    environment: str | None = None
    tags: list[str] = []
    customer_id: str | None = None
    parent_run_id: str | None = None
    callback_origin: str | None = None


class RunPage(ApiModel):
    data: list[Run]
    """Newest first, without their messages."""
    next_cursor: str | None = None


class Event(ApiModel):
    """A step of a streamed run. `model_dump_json()` gives it in the API's shape, to pass on to a browser."""

    type: str
    run_id: str
    data: dict[str, Any] = {}
    id: int | None = None
    """Pass it to `follow` as `after` to go on from here."""

    @property
    def text(self) -> str:
        """The text that a `content.delta` adds, and empty for any other event."""
        return str(self.data["value"]) if self.type == "content.delta" else ""

    @property
    def call(self) -> CallRecord | None:
        """For `tool.started`, `tool.completed` and `tool.failed`."""
        return CallRecord.model_validate(self.data) if self.type.startswith("tool.") else None

    @property
    def reply(self) -> Run | None:
        """For `run.completed` and `run.waiting`."""
        return Run.model_validate(self.data) if self.type in ("run.completed", "run.waiting") else None
