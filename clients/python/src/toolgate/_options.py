"""The keyword arguments of requests. Each is the API's field of that name, in snake case."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, TypedDict

from ._messages import Conversation
from ._replies import Status


class RunOptions(TypedDict, total=False):
    background: bool
    """The run goes on if the connection is lost. It is the default for a stream, which then resumes by itself."""
    idempotency_key: str
    environment: str | None
    customer_id: str | None
    conversation_id: str | None
    tags: Sequence[str]
    response_schema: type[Any] | Mapping[str, Any]
    """A JSON Schema, or a type that Pydantic can describe."""
    max_tokens: int
    temperature: float
    max_tool_calls: int
    max_cost_usd: float
    on_tool_failure: Literal["continue", "abort"]


class GenerateOptions(RunOptions, total=False):
    system_prompt: str
    fallbacks: Sequence[str]
    server_tools: Sequence[str]
    variables: Mapping[str, Any]
    tool_search: bool
    top_p: float
    stop: Sequence[str]
    seed: int
    reasoning: Mapping[str, Any]
    parallel_tool_calls: bool
    cache: Literal["auto", "off"]
    tool_use: Mapping[str, Any]


class FlowOptions(RunOptions, total=False):
    messages: Conversation
    """They follow the flow's prompt."""
    version: int
    entrypoint: str
    override_model: str


class RunFilter(TypedDict, total=False):
    status: Status
    flow: str
    model: str
    environment: str
    tag: str
    customer_id: str
    conversation_id: str
    tool: str
    since: datetime
    until: datetime
    limit: int
    cursor: str | None
