"""The Python client, installed from its wheel, against the real gateway."""

import asyncio
import datetime
import json
import socket
from typing import Annotated, Literal

import harness
import pytest
from pydantic import AfterValidator, BaseModel, Field

PROBE = "builtin/probe"


class Place(BaseModel):
    city: Annotated[str, Field(examples=["Accra"])]
    day: datetime.date


@pytest.mark.parametrize("model", [PROBE, *harness.MODELS.values()])
def test_a_function_is_a_tool_on_every_dialect(connect, model):
    got = []

    def forecast(place: Place, unit: Literal["C", "F"] = "C") -> dict[str, object]:
        """The weather at a place."""
        got.append(place)
        return {"degrees": 29, "day": place.day}

    # The fake providers call a tool without regard to its schema.
    def ping() -> str:
        got.append("ping")
        return "29"

    client = connect()
    reply = client.generate(model, "Go.", tools=[forecast if model == PROBE else ping], tool_use={"type": "any"})
    assert (reply.status, len(got), reply.open_calls) == ("Succeeded", 1, [])
    assert "29" in reply.text and (model != PROBE or got[0].city == "Accra")
    assert model == PROBE or reply.usage.output_tokens > client.get_run(reply.id).usage.output_tokens > 0

    stored = json.dumps([message.model_dump(exclude_none=True) for message in reply.messages])
    assert client.generate(harness.MODELS["google"], ["Go.", *json.loads(stored), "Thanks."]).status == "Succeeded"


def test_a_stream_runs_functions_and_ends_with_the_whole_reply(connect):
    def lookup(order: int) -> str:
        return "It is on its way."

    *events, last = connect().stream(PROBE, "Go.", tools=[lookup], background=False)
    assert "".join(event.text for event in events) == last.reply.text != ""
    assert [message.type for message in last.reply.messages] == ["toolCall", "toolResult", "content"]
    assert not any(event.reply for event in events)
    assert set(json.loads(last.model_dump_json())) == {"type", "runId", "data", "id"}


def test_a_failed_function_is_told_to_the_model_and_any_other_error_is_raised(connect, toolgate):
    def refuses() -> str:
        raise toolgate.ToolFailure("The shop is closed.")

    def crashes() -> Place:
        return Place.model_validate({})

    client = connect()
    reply = client.generate(PROBE, "Go.", tools=[refuses])
    assert reply.status == "Degraded" and "The shop is closed." in reply.text
    with pytest.raises(toolgate.ToolgateError, match="refuses failed: The shop is closed"):
        reply.require_success()
    for options, reason in [
        ({"on_tool_failure": "abort"}, "tool_failed"),
        ({"max_tool_calls": 0}, "tool_limit_reached"),
    ]:
        with pytest.raises(toolgate.ToolgateError) as raised:
            client.generate(PROBE, "Go.", tools=[refuses], **options)
        assert (raised.value.reason, raised.value.messages[0].type) == (reason, "toolCall")
    with pytest.raises(ValueError, match="validation errors for Place"):
        client.generate(PROBE, "Go.", tools=[crashes])


def test_bad_arguments_never_reach_a_function(connect):
    def never(_):
        raise ValueError("No number will do.")

    def count(items: Annotated[int, AfterValidator(never)]) -> str:
        pytest.fail("It was called.")

    reply = connect().generate(harness.MODELS["anthropic"], "Go.", tools=[count], tool_use={"type": "any"})
    failure = next(message.result.failure for message in reply.messages if message.result)
    assert (reply.status, failure.reason) == ("Degraded", "invalid_arguments") and "items" in failure.message


def test_methods_and_async_functions_are_tools(toolgate, gateway):
    class Shop:
        async def stock(self, schema: str, json: int = 1) -> int:
            return 7

    async def ask():
        async with toolgate.AsyncToolgate(gateway.url, gateway.key) as client:
            return await client.generate(PROBE, "Go.", tools=[toolgate.Tool(Shop().stock, name="count")])

    assert "count answered: 7" in asyncio.run(ask()).text
    with toolgate.Toolgate(gateway.url, gateway.key) as client, pytest.raises(TypeError, match="AsyncToolgate"):
        client.generate(PROBE, "Go.", tools=[Shop().stock])


def test_a_declared_tool_is_left_to_the_caller(connect, toolgate):
    client, tools = connect(), [{"name": "ask_user"}]
    reply = client.generate(PROBE, "Go.", tools=tools)
    result = toolgate.Message.result_of(*reply.open_calls, "Yes.")
    assert "Yes." in client.generate(PROBE, ["Go.", *reply.messages, result], tools=tools).text


def test_a_type_is_a_response_schema_and_a_file_is_read(connect, toolgate):
    page = toolgate.Document.from_path(harness.ROOT / "crates/files/tests/fixtures/page.pdf")
    reply = connect().generate(PROBE, [toolgate.Message.user("Where?", page)], response_schema=Place, max_tokens=500)
    assert reply.parse(Place).city == "Accra"


def test_a_flow_calls_back_with_the_settings_of_the_environment(connect, gateway, monkeypatch):
    with harness.answering(lambda request, _: (200, [request.path, request.headers["X-Tool-Token"][:3]])) as origin:
        gateway.api("PUT", "/settings/callback-origins", {"origins": [origin]})
        gateway.api("PUT", "/tools/orders", {"webUrl": "/orders?of=[[tenant_id]]"})
        gateway.put_flow("größe.v2", tools=["orders"])
        monkeypatch.setenv("TOOLGATE_CALLBACK_URL", origin)
        monkeypatch.setenv("TOOLGATE_CALLBACK_TOKEN", "the-token\n")
        client = connect(f"{gateway.url}/v1/")
        run = client.run_flow("größe.v2", {"tenant_id": "north", "unused": None}, messages="Hi", customer_id=origin)
        events = list(client.stream_flow("größe.v2", {"tenant_id": "south"}, background=False))
    assert '["/orders?of=north", "the"]' in run.require_success().text
    assert [event.call.origin_source for event in events if event.type == "tool.completed"] == ["callerSupplied"]
    assert [listed.id for listed in client.list_runs(customer_id=origin, since=run.timestamp).data] == [run.id]


def test_errors_name_their_cause(connect, toolgate):
    with socket.socket() as closed, harness.answering(lambda *_: (200, "a web page")) as stranger:
        closed.bind(("127.0.0.1", 0))
        for client, options, reason, should_retry in [
            (connect(api_key="tg_wrong"), {}, "unauthorized", False),
            (connect(), {"enviroment": "staging"}, "invalid_request", False),
            (connect(stranger), {}, "unexpected_response", False),
            (connect(f"http://127.0.0.1:{closed.getsockname()[1]}"), {}, "connection_failed", True),
        ]:
            with pytest.raises(toolgate.ToolgateError) as raised:
                client.generate(PROBE, "Go.", **options)
            assert (raised.value.reason, raised.value.should_retry) == (reason, should_retry)
    with pytest.raises(toolgate.ToolgateError, match="no flow named"):
        list(connect().stream_flow("absent", background=False))
    with pytest.raises(ValueError, match="TOOLGATE_API_KEY"):
        connect(api_key=" ")


@pytest.mark.parametrize("token", ["the-token", ""])
def test_fastapi_lets_in_only_the_callback_token(toolgate, gateway, token):
    from fastapi import FastAPI
    from fastapi.testclient import TestClient
    from toolgate.fastapi import require_tool_token

    app, client = FastAPI(), toolgate.Toolgate(gateway.url, gateway.key, callback_token=token)
    app.get("/plain", dependencies=[require_tool_token(client)])(lambda: "in")
    app.get("/bearer", dependencies=[require_tool_token(client, "Authorization", "Bearer")])(lambda: "in")
    get, admitted = TestClient(app).get, 200 if token else 401
    assert get("/plain", headers={"X-Tool-Token": token}).status_code == admitted
    assert get("/bearer", headers={"Authorization": f"Bearer {token}"}).status_code == admitted
    for headers in [{}, {"X-Tool-Token": "the-toke"}, {"X-Tool-Token": "é".encode()}, {"Authorization": token}]:
        assert [get(path, headers=headers).status_code for path in ["/plain", "/bearer"]] == [401, 401]
