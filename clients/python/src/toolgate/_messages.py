"""A conversation's messages, as the API takes and gives them."""

import base64
import mimetypes
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import AliasGenerator, BaseModel, ConfigDict
from pydantic.alias_generators import to_camel
from pydantic_core import to_json


class ApiModel(BaseModel):
    """Fields are in snake case here and in camel case in the API. Those that this version lacks are kept."""

    model_config = ConfigDict(
        alias_generator=AliasGenerator(validation_alias=to_camel, serialization_alias=to_camel),
        validate_by_name=True,
        serialize_by_alias=True,
        extra="allow",
    )


class Document(ApiModel):
    """A file in a user's message or a tool's result."""

    name: str | None = None
    media_type: str | None = None
    source: dict[str, Any] | None = None
    processing: dict[str, Any] | None = None

    @classmethod
    def from_bytes(cls, data: bytes, name: str, media_type: str | None = None) -> Self:
        source = {"type": "base64", "data": base64.b64encode(data).decode()}
        return cls(name=name, media_type=media_type or mimetypes.guess_type(name)[0], source=source)

    @classmethod
    def from_path(cls, path: str | Path) -> Self:
        return cls.from_bytes(Path(path).read_bytes(), Path(path).name)

    @classmethod
    def from_url(cls, url: str) -> Self:
        """The gateway fetches it."""
        return cls(source={"type": "url", "url": url})


class Failure(ApiModel):
    """Why a tool call or a run failed."""

    message: str = ""
    reason: str | None = None
    code: int | None = None


class ToolCall(ApiModel):
    id: str
    name: str
    arguments: str = "{}"
    """A JSON object, as text."""


class ToolResult(ApiModel):
    id: str
    name: str = ""
    content: str = ""
    failure: Failure | None = None
    documents: list[Document] | None = None


class Message(ApiModel):
    """One message. `type` says which of the other fields it has."""

    type: Literal["user", "content", "reasoning", "toolCall", "toolResult", "system"]
    value: str | None = None
    call: ToolCall | None = None
    result: ToolResult | None = None
    documents: list[Document] | None = None
    data: dict[str, Any] | None = None
    """What the provider needs back, such as a signature. Keep it when you store a conversation."""

    @classmethod
    def user(cls, text: str, *documents: Document) -> Self:
        return cls(type="user", value=text, documents=list(documents) or None)

    @classmethod
    def result_of(cls, call: ToolCall, value: object, failure: Failure | None = None) -> Self:
        """A string is the result as it is, a `Document` is attached, and any other value is written as JSON."""
        content, documents = result_parts(value)
        result = ToolResult(id=call.id, name=call.name, content=content, failure=failure, documents=documents)
        return cls(type="toolResult", result=result)


Conversation = str | Sequence[Message | Mapping[str, Any] | str]
"""Messages, or their JSON. A string stands for a user's message."""


def as_messages(conversation: Conversation) -> list[Message]:
    items = [conversation] if isinstance(conversation, str) else conversation
    return [Message.user(item) if isinstance(item, str) else Message.model_validate(item) for item in items]


def result_parts(value: object) -> tuple[str, list[Document] | None]:
    if isinstance(value, Document):
        return "", [value]
    return value if isinstance(value, str) else to_json(value).decode(), None
