"""A client for Toolgate. Start with `Toolgate` or `AsyncToolgate`."""

from ._async_client import AsyncToolgate
from ._client import Toolgate
from ._errors import ToolFailure, ToolgateError
from ._messages import Document, Failure, Message, ToolCall, ToolResult
from ._options import FlowOptions, GenerateOptions, RunFilter
from ._replies import Approval, CallRecord, Event, Reply, Run, RunPage, RunWarning, Usage, Wait
from ._tools import Tool

__all__ = [
    "Approval",
    "AsyncToolgate",
    "CallRecord",
    "Document",
    "Event",
    "Failure",
    "FlowOptions",
    "GenerateOptions",
    "Message",
    "Reply",
    "Run",
    "RunFilter",
    "RunPage",
    "RunWarning",
    "Tool",
    "ToolCall",
    "ToolFailure",
    "ToolResult",
    "Toolgate",
    "ToolgateError",
    "Usage",
    "Wait",
]
