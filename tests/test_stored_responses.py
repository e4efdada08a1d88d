"""OpenAI's background responses, and the routes under `/v1/responses/{id}`, with the official SDK."""

import time

import harness
import openai
import pytest

MODEL = harness.MODELS["anthropic"]


@pytest.fixture(scope="module")
def gpt(gateway):
    key = gateway.api("POST", "/keys", {"name": "app"})["key"]
    return openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=key, max_retries=0)


@pytest.fixture(scope="module")
def gated(gateway):
    """The headers that add a refund which needs an approval."""
    with harness.answering(lambda *_: (200, "refunded")) as origin:
        tool = {"name": "refund", "webUrl": f"{origin}/refund", "method": "POST", "approval": "caller"}
        gateway.api("PUT", "/tools/refund", tool)
        yield {"X-Shuttle-Tools": "refund"}


def ended(gpt, response):
    deadline = time.monotonic() + 60
    while response.status in ("queued", "in_progress") and time.monotonic() < deadline:
        time.sleep(0.05)
        response = gpt.responses.retrieve(response.id)
    return response


def approve(gateway, response):
    path = f"/runs/{response.id.replace('resp_', 'run_')}"
    [wait] = gateway.api("GET", f"{path}?wait=60")["waitingFor"]
    gateway.api("POST", f"{path}/calls/{wait['callId']}/decision", {"approve": True})


@pytest.mark.parametrize("model", [MODEL, harness.MODELS["openai"]])
def test_a_background_response_is_polled_and_continued(gpt, model):
    started = gpt.responses.create(model=model, input="Hello", background=True, metadata={"shop": "north"})
    assert (started.status, started.background, started.output) == ("queued", True, [])
    done = ended(gpt, started)
    assert (done.status, done.output_text, done.metadata) == ("completed", "You said: Hello", {"shop": "north"})
    assert gpt.responses.create(model=model, input="Again", previous_response_id=done.id).status == "completed"


def test_a_stream_resumes_after_any_event_and_stays_open_through_a_wait(gateway, gpt, gated):
    with gpt.responses.create(model=MODEL, input="Go", background=True, stream=True, extra_headers=gated) as stream:
        created = next(stream)
    assert created.type == "response.created"
    rest = gpt.responses.retrieve(created.response.id, stream=True, starting_after=created.sequence_number)
    approve(gateway, created.response)
    events = [created, *rest]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
    assert "refunded" in text and events[-1].response.output_text == text
    for event in events[:-1]:
        again = gpt.responses.retrieve(created.response.id, stream=True, starting_after=event.sequence_number)
        assert list(again) == events[event.sequence_number + 1 :]
    with gpt.responses.stream(response_id=created.response.id, starting_after=2) as resumed:
        assert resumed.get_final_response().output_text == text


def test_a_response_is_cancelled_and_deleted(gateway, gpt, gated):
    response = gpt.responses.create(model=MODEL, input="Go", background=True, extra_headers=gated)
    with pytest.raises(openai.ConflictError):
        gpt.responses.delete(response.id)
    assert ended(gpt, gpt.responses.cancel(response.id)).status == "cancelled"
    gpt.responses.delete(response.id)
    with pytest.raises(openai.NotFoundError):
        gpt.responses.retrieve(response.id)
    assert gateway.api("GET", f"/runs/{response.id.replace('resp_', 'run_')}")["status"] == "Cancelled"


def test_a_stored_response_is_read_back_by_its_own_key_alone(gateway, gpt):
    tools = [{"type": "function", "name": "weather", "parameters": {"type": "object", "properties": {}}}]
    turns = [{"role": role, "content": f"turn {n}"} for n, role in enumerate(["user", "assistant"] * 2 + ["user"])]
    response = gpt.responses.create(model=MODEL, input=turns, tools=tools)
    again = gpt.responses.retrieve(response.id)
    assert (again.output[-1].call_id, again.tools) == (response.output[-1].call_id, response.tools)
    items = gpt.responses.input_items.list(response.id, limit=2, order="asc")
    assert [(item.role, item.content[0].text) for item in items] == [(it["role"], it["content"]) for it in turns]

    other = gpt.with_options(api_key=gateway.api("POST", "/keys", {"name": "other"})["key"])
    for client, unknown in [(other, response), (gpt, gpt.responses.create(model=MODEL, input="Hi", store=False))]:
        with pytest.raises(openai.NotFoundError):
            client.responses.retrieve(unknown.id)
    with pytest.raises(openai.BadRequestError, match="store"):
        gpt.responses.create(model=MODEL, input="Hi", background=True, store=False)
