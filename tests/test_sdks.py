"""Other people's clients, changed only in base URL and key, against every upstream dialect."""

import asyncio
import http.server
import json
import shutil
import subprocess

import harness
import pytest

anthropic = pytest.importorskip("anthropic")
openai = pytest.importorskip("openai")
pydantic = pytest.importorskip("pydantic")

CLAUDE = harness.MODELS["anthropic"]
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
QUESTION = {"role": "user", "content": "What is the weather?"}

every_model = pytest.mark.parametrize("model", harness.MODELS.values())
models_with_state = pytest.mark.parametrize("model", [CLAUDE, harness.MODELS["openai"], harness.MODELS["google"]])
streamed_or_not = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


class Forecast(pydantic.BaseModel):
    city: str


@pytest.fixture(scope="module")
def gpt(gateway):
    return openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=gateway.key, max_retries=0)


@pytest.fixture(scope="module")
def claude(gateway):
    return anthropic.Anthropic(base_url=gateway.url, api_key=gateway.key, max_retries=0)


@pytest.fixture(scope="module")
def stored_tool(gateway):
    """The headers that add a tool which the test's own app serves."""

    class App(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"served {self.path} for {self.headers['X-Tool-Token'][:5]}".encode())

    with harness.app(App) as origin:
        gateway.api("PUT", "/settings/callback-origins", {"origins": [origin]})
        gateway.api("PUT", "/tools/stock", {"name": "stock", "webUrl": "/stock/[[shop]]"})
        yield {
            "X-Shuttle-Tools": "stock",
            "X-Shuttle-Variables": json.dumps({"shop": "north"}),
            "X-Shuttle-Callback-Url": origin,
            "X-Shuttle-Callback-Token": "token-of-the-app",
        }


def chat(client, streamed, **request):
    if not streamed:
        return client.chat.completions.create(**request)
    with client.chat.completions.stream(stream_options={"include_usage": True}, **request) as stream:
        return stream.get_final_completion()


def respond(client, streamed, **request):
    if not streamed:
        return client.responses.create(**request)
    with client.responses.stream(**request) as stream:
        return stream.get_final_response()


def message(client, streamed, **request):
    if not streamed:
        return client.messages.create(max_tokens=2000, **request)
    with client.messages.stream(max_tokens=2000, **request) as stream:
        return stream.get_final_message()


def warnings_of(gateway):
    newest = gateway.api("GET", "/runs?limit=1")["data"][0]
    return gateway.api("GET", f"/runs/{newest['id']}")["warnings"]


@every_model
@streamed_or_not
def test_a_tool_loop_in_chat_completions(gateway, gpt, model, streamed):
    request = {"model": model, "tools": [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]}
    first = chat(gpt, streamed, messages=[QUESTION], **request).choices[0]
    (call,) = first.message.tool_calls
    assert (first.finish_reason, call.function.name) == ("tool_calls", "weather")
    assert json.loads(call.function.arguments) == {"city": "sample"}

    result = {"role": "tool", "tool_call_id": call.id, "content": "31C"}
    second = chat(gpt, streamed, messages=[QUESTION, first.message, result], **request)
    assert (second.choices[0].finish_reason, second.choices[0].message.content) == ("stop", "The tools said: 31C")
    assert second.usage.total_tokens == second.usage.prompt_tokens + second.usage.completion_tokens > 0
    assert warnings_of(gateway) == []


@every_model
@streamed_or_not
@pytest.mark.parametrize("by_id", [False, True], ids=["resent", "previous_response_id"])
def test_a_tool_loop_in_responses(gateway, gpt, model, streamed, by_id):
    request = {"model": model, "tools": [{"type": "function", "name": "weather", "parameters": SCHEMA}]}
    first = respond(gpt, streamed, input=[QUESTION], **request)
    call = first.output[-1]
    assert (call.type, call.name, json.loads(call.arguments)) == ("function_call", "weather", {"city": "sample"})

    result = {"type": "function_call_output", "call_id": call.call_id, "output": "31C"}
    earlier = {"previous_response_id": first.id} if by_id else {}
    second = respond(gpt, streamed, input=([] if by_id else [QUESTION, *first.output]) + [result], **earlier, **request)
    assert (second.status, second.output_text) == ("completed", "The tools said: 31C")
    assert second.usage.output_tokens > 0
    assert warnings_of(gateway) == []


@every_model
@streamed_or_not
def test_a_tool_loop_in_messages(gateway, claude, model, streamed):
    request = {"model": model, "tools": [{"name": "weather", "input_schema": SCHEMA}]}
    first = message(claude, streamed, messages=[QUESTION], **request)
    call = first.content[-1]
    assert (first.stop_reason, call.name, call.input) == ("tool_use", "weather", {"city": "sample"})

    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": "31C"}]}
    turns = [QUESTION, {"role": "assistant", "content": first.content}, result]
    second = message(claude, streamed, messages=turns, **request)
    assert (second.stop_reason, second.content[-1].text) == ("end_turn", "The tools said: 31C")
    assert second.usage.input_tokens > 0
    assert warnings_of(gateway) == []


@every_model
@streamed_or_not
def test_a_stored_tool_runs_unseen(gpt, claude, stored_tool, model, streamed):
    request = {"model": model, "extra_headers": stored_tool}
    answer = "The tools said: served /stock/north for token"
    said = chat(gpt, streamed, messages=[QUESTION], **request).choices[0].message
    assert (said.content, said.tool_calls) == (answer, None)
    response = respond(gpt, streamed, input=[QUESTION], **request)
    assert response.output_text == answer and all(item.type != "function_call" for item in response.output)
    blocks = message(claude, streamed, messages=[QUESTION], **request).content
    assert blocks[-1].text == answer and all(block.type != "tool_use" for block in blocks)


def test_replies_pass_the_sdks_strict_validation(gateway):
    settings = {"api_key": gateway.key, "_strict_response_validation": True}
    gpt = openai.OpenAI(base_url=f"{gateway.url}/v1", **settings)
    claude = anthropic.Anthropic(base_url=gateway.url, **settings)
    tool = {"name": "weather", "parameters": SCHEMA}
    for create, field, declaration in [
        (gpt.chat.completions.create, "messages", {"type": "function", "function": tool}),
        (gpt.responses.create, "input", {"type": "function", "strict": False, **tool}),
        (claude.messages.create, "messages", {"name": "weather", "input_schema": SCHEMA}),
    ]:
        for tools in [[declaration], []]:
            request = {"model": CLAUDE, "tools": tools, field: [QUESTION], "timeout": 60}
            request |= {"max_tokens": 2000} if field == "messages" else {}
            assert create(**request).toolgate["status"] == "Succeeded"
            assert list(create(stream=True, **request))[-1].toolgate["status"] == "Succeeded"


def test_structured_output_parses(gpt, claude):
    expected = Forecast(city="sample")
    completion = gpt.chat.completions.parse(model=CLAUDE, messages=[QUESTION], response_format=Forecast)
    assert completion.choices[0].message.parsed == expected
    assert gpt.responses.parse(model=CLAUDE, input="Where?", text_format=Forecast).output_parsed == expected
    request = {"model": harness.MODELS["google"], "max_tokens": 200, "messages": [QUESTION]}
    assert claude.messages.parse(output_format=Forecast, **request).parsed_output == expected


def test_models_and_counts(gpt, claude):
    assert CLAUDE in [model.id for model in gpt.models.list()]
    assert CLAUDE in [model.id for model in claude.models.list()]
    assert gpt.models.retrieve(CLAUDE).id == claude.models.retrieve("claude-sonnet-5").id == CLAUDE
    counted = claude.messages.count_tokens(model=harness.MODELS["google"], messages=[QUESTION])
    assert counted.input_tokens > 0 and counted.toolgate["estimated"]


def test_errors_raise_the_sdks_own_types(gpt, claude):
    with pytest.raises(openai.AuthenticationError):
        gpt.with_options(api_key="wrong").models.list()
    with pytest.raises(openai.BadRequestError) as refused:
        chat(gpt, False, model=CLAUDE, messages=[QUESTION], n=2)
    assert refused.value.param == "n"
    with pytest.raises(anthropic.NotFoundError) as missing:
        message(claude, True, model="no-such-model", messages=[QUESTION])
    assert missing.value.body["error"]["type"] == "not_found_error"
    assert missing.value.request_id.startswith("run_")


@models_with_state
@streamed_or_not
@pytest.mark.parametrize("api", ["OpenAIResponsesModel", "OpenAIChatCompletionsModel"])
def test_an_agent_in_openai_agents(gateway, model, streamed, api):
    agents = pytest.importorskip("agents")
    agents.set_tracing_disabled(True)

    @agents.function_tool
    def weather(city: str) -> str:
        return f"31C in {city}"

    async def run():
        async with openai.AsyncOpenAI(base_url=f"{gateway.url}/v1", api_key=gateway.key) as client:
            agent = agents.Agent("forecaster", tools=[weather], model=getattr(agents, api)(model, client))
            if not streamed:
                return await agents.Runner.run(agent, "Weather?")
            result = agents.Runner.run_streamed(agent, "Weather?")
            assert [event async for event in result.stream_events()]
            return result

    assert asyncio.run(run()).final_output == "The tools said: 31C in sample"


@models_with_state
@streamed_or_not
@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_an_agent_in_pydantic_ai(gateway, model, streamed, api):
    pydantic_ai = pytest.importorskip("pydantic_ai")
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    if api == "messages":
        served = AnthropicModel(model, provider=AnthropicProvider(base_url=gateway.url, api_key=gateway.key))
    else:
        provider = OpenAIProvider(base_url=f"{gateway.url}/v1", api_key=gateway.key)
        served = (OpenAIChatModel if api == "chat" else OpenAIResponsesModel)(model, provider=provider)
    agent = pydantic_ai.Agent(served, model_settings={"max_tokens": 2000})

    @agent.tool_plain
    def weather(city: str) -> str:
        return f"31C in {city}"

    async def run():
        async with agent:
            if not streamed:
                return (await agent.run("Weather?")).output
            async with agent.run_stream("Weather?") as result:
                return await result.get_output()

    assert asyncio.run(run()) == "The tools said: 31C in sample"


def test_the_vercel_ai_sdk_streams_a_tool_call(gateway):
    tests = harness.ROOT / "tests"
    if not (shutil.which("node") and (tests / "node_modules" / "ai").exists()):
        pytest.skip("Node or its packages are missing: run .ci/install")
    command = ["node", tests / "vercel_ai.ts", gateway.url, gateway.key, *harness.MODELS.values()]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120).stdout
    outcomes = [json.loads(line) for line in printed.splitlines()]
    assert outcomes == [{"calls": [{"city": "sample"}], "text": "The tools said: 31C"}] * 3 * len(harness.MODELS)


@every_model
def test_anthropics_tool_runner(claude, model):
    @anthropic.beta_tool
    def weather(city: str) -> str:
        """Looks at the sky."""
        return f"Dry in {city}."

    runner = claude.beta.messages.tool_runner(model=model, max_tokens=2000, tools=[weather], messages=[QUESTION])
    assert runner.until_done().content[-1].text == "The tools said: Dry in sample."
