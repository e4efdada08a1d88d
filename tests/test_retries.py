"""The official SDKs, with their default retries and a time-out that is too short, refund once and get the answer."""

import time

import anthropic
import harness
import openai
import pytest

QUESTION = [{"role": "user", "content": "Refund it."}]
SECONDS = 2


@pytest.fixture(scope="module")
def shop(gateway):
    """The headers that add a refund which takes longer than a client waits, and the runs that called it."""
    refunds = []

    def refund(handler, _):
        refunds.append(handler.headers["X-Shuttle-Run-Id"])
        time.sleep(SECONDS + 1.5)
        return 200, "refunded"

    with harness.answering(refund) as origin:
        gateway.api("PUT", "/settings/callback-origins", {"origins": [origin]})
        gateway.api("PUT", "/tools/refund", {"name": "refund", "webUrl": "/refund", "method": "POST"})
        yield {"X-Shuttle-Tools": "refund", "X-Shuttle-Callback-Url": origin}, refunds


def chat(gateway, headers):
    client = openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=gateway.key, timeout=SECONDS, default_headers=headers)
    return client.chat.completions.create(model=harness.MODELS["openai"], messages=QUESTION).choices[0].message.content


def responses(gateway, headers):
    client = openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=gateway.key, timeout=SECONDS, default_headers=headers)
    return client.responses.create(model=harness.MODELS["anthropic"], input=QUESTION).output_text


def messages(gateway, headers):
    client = anthropic.Anthropic(base_url=gateway.url, api_key=gateway.key, timeout=SECONDS, default_headers=headers)
    return client.messages.create(model=harness.MODELS["anthropic"], max_tokens=999, messages=QUESTION).content[-1].text


@pytest.mark.parametrize("ask", [chat, responses, messages])
def test_a_client_that_times_out_refunds_once(gateway, shop, ask):
    headers, refunds = shop
    refunds.clear()
    assert "refunded" in ask(gateway, headers)
    assert len(refunds) == 1
    assert gateway.api("GET", f"/runs/{refunds[0]}")["status"] == "Succeeded"
