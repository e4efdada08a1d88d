"""The requests that both clients send, and how their responses are read. Nothing here does I/O."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import to_json, to_jsonable_python

from ._errors import ToolgateError
from ._messages import ApiModel, Failure, Message, as_messages, result_parts

M = TypeVar("M", bound=BaseModel)

DEFAULT_URL = "http://127.0.0.1:4747"
MAX_WAIT_SECONDS = 60
# The gateway limits how long a run takes, and a quiet stream gets a comment every ten seconds.
RUN_TIMEOUT = httpx2.Timeout(30, read=None)
TIMEOUT = httpx2.Timeout(30, read=MAX_WAIT_SECONDS + 30)
# The API has these in `parameters` on `generate`.
MODEL_SETTINGS = ["max_tokens", "temperature", "top_p", "stop", "seed", "reasoning"]
MODEL_SETTINGS += ["parallel_tool_calls", "cache", "tool_use"]


class Api:
    def __init__(self, url: str | None, api_key: str | None, callback_url: str | None, callback_token: str | None):
        url = _setting(url, "TOOLGATE_URL") or DEFAULT_URL
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError(f"`url`, or TOOLGATE_URL, must look like {DEFAULT_URL}.")
        # People paste the base URL that they gave another SDK.
        self._base = url.rstrip("/").removesuffix("/api/v1").removesuffix("/v1") + "/api/v1"
        if not (key := _header_setting(api_key, "TOOLGATE_API_KEY")):
            raise ValueError("Set TOOLGATE_API_KEY, or pass `api_key`. `toolgate keys create` makes a key.")
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        if origin := _setting(callback_url, "TOOLGATE_CALLBACK_URL"):
            self._headers["X-Shuttle-Callback-Url"] = str(httpx2.URL(origin))
        self._token = _header_setting(callback_token, "TOOLGATE_CALLBACK_TOKEN")
        if self._token:
            self._headers["X-Shuttle-Callback-Token"] = self._token

    def is_callback_token(self, shown: str | None) -> bool:
        return bool(self._token and shown and secrets.compare_digest(shown.encode(), self._token.encode()))

    def generate(self, model: str, options: Mapping[str, Any]) -> httpx2.Request:
        fields = {name: value for name, value in options.items() if name not in MODEL_SETTINGS}
        settings = _camel({name: options[name] for name in MODEL_SETTINGS if name in options})
        return self._start("/generate", {"model": model, "parameters": settings, **fields})

    def run_flow(self, flow: str, parameters: Mapping[str, Any] | None, options: Mapping[str, Any]) -> httpx2.Request:
        return self._start(f"/flows/{_segment(flow)}/runs", {"parameters": dict(parameters or {}), **options})

    def get_run(self, run_id: str, wait: int | None = None) -> httpx2.Request:
        return self._request("GET", f"/runs/{_segment(run_id)}", query={"wait": wait})

    def list_runs(self, filters: Mapping[str, Any]) -> httpx2.Request:
        return self._request("GET", "/runs", query=filters)

    def events(self, run_id: str, after: int | None) -> httpx2.Request:
        return self._request("GET", f"/runs/{_segment(run_id)}/events", query={"after": after})

    def decide(self, run_id: str, call_id: str, approve: bool, message: str | None, by: str | None) -> httpx2.Request:
        path = f"/runs/{_segment(run_id)}/calls/{_segment(call_id)}/decision"
        return self._request("POST", path, {"approve": approve, "message": message, "by": by})

    def send_result(self, run_id: str, call_id: str, value: object, failure: str | None) -> httpx2.Request:
        content, documents = result_parts(value)
        body = {"content": content, "documents": documents, "failure": failure and Failure(message=failure)}
        return self._request("POST", f"/runs/{_segment(run_id)}/calls/{_segment(call_id)}/result", body)

    def cancel(self, run_id: str) -> httpx2.Request:
        return self._request("POST", f"/runs/{_segment(run_id)}/cancel")

    def resume(self, run_id: str) -> httpx2.Request:
        return self._request("POST", f"/runs/{_segment(run_id)}/resume")

    def _start(self, path: str, fields: dict[str, Any]) -> httpx2.Request:
        if fields.get("messages") is not None:
            fields["messages"] = as_messages(fields["messages"])
        if (schema := fields.get("response_schema")) is not None and not isinstance(schema, Mapping):
            fields["response_schema"] = TypeAdapter(schema).json_schema()
        idempotency_key = fields.pop("idempotency_key", None)
        request = self._request("POST", path, fields, timeout=TIMEOUT if fields.get("stream") else RUN_TIMEOUT)
        if idempotency_key:
            request.headers["Idempotency-Key"] = idempotency_key
        return request

    def _request(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        query: Mapping[str, Any] | None = None,
        timeout: httpx2.Timeout = TIMEOUT,
    ) -> httpx2.Request:
        return httpx2.Request(
            method,
            self._base + path,
            params=to_jsonable_python(_camel(query or {})),
            headers=self._headers,
            content=None if body is None else to_json(_camel(body), exclude_none=True),
            extensions={"timeout": timeout.as_dict()},
        )


class ErrorBody(ApiModel):
    reason: str
    message: str
    code: int
    run_id: str | None = None
    messages: list[Message] = []

    def to_error(self) -> ToolgateError:
        return ToolgateError(self.message, self.reason, self.code, self.run_id, self.messages)


def check(response: httpx2.Response) -> None:
    """Raises the gateway's error, if the response is one."""
    if response.is_success:
        return
    error = _parse(response, ErrorBody).to_error()
    error.should_retry = response.headers.get("x-should-retry") != "false"
    error.retry_after = float(wait) if (wait := response.headers.get("retry-after", "")).isdecimal() else None
    raise error


def read(response: httpx2.Response, shape: type[M]) -> M:
    check(response)
    return _parse(response, shape)


@contextmanager
def connection_errors(request: httpx2.Request) -> Iterator[None]:
    """Turns the HTTP library's errors into ours."""
    try:
        yield
    except httpx2.RequestError as cause:
        was_not_sent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.PoolTimeout)
        advice = "Check that the gateway runs there." if was_not_sent else "The request may have been carried out."
        message = f"The connection to {request.url.netloc.decode()} failed ({cause!r}). {advice}"
        error = ToolgateError(message, "connection_failed")
        error.should_retry = was_not_sent or request.method == "GET"
        raise error from cause


def _parse(response: httpx2.Response, shape: type[M]) -> M:
    try:
        return shape.model_validate_json(response.content)
    except ValidationError as cause:
        message = f"The answer ({response.status_code}) is not Toolgate's. Check the URL, and any proxy in between."
        error = ToolgateError(message, "unexpected_response", response.status_code)
        error.should_retry = response.is_server_error and response.request.method == "GET"
        raise error from cause


def _camel(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {to_camel(name): value for name, value in fields.items() if value is not None}


def _segment(text: str) -> str:
    # A URL's parser would take `..` for a step up the path.
    return quote(text, safe="").replace(".", "%2E")


def _setting(given: str | None, variable: str) -> str:
    # A secret that was mounted from a file often ends in a line break.
    return (os.environ.get(variable, "") if given is None else given).strip()


def _header_setting(given: str | None, variable: str) -> str:
    value = _setting(given, variable)
    if not (value.isascii() and value.isprintable()):
        raise ValueError(f"{variable} must be printable ASCII, since it is sent in a header.")
    return value
