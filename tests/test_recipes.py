"""The recipes and the Python client's page work as they are written."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import harness
import pytest
from test_docs import PATH, blocks, shell


@pytest.fixture(scope="module")
def environment(gateway, python_client):
    """What the README has exported, and the installed client."""
    variables = {
        "TOOLGATE_URL": gateway.url,
        "TOOLGATE_API_KEY": gateway.key,
        "TOOLGATE_CALLBACK_TOKEN": "a-long-token",
    }
    return {**variables, "PYTHONPATH": str(python_client)}


@pytest.fixture(scope="module")
def support(environment, tmp_path_factory):
    """Builds the support agent and asks it for a refund. Yields its origin and the two answers."""
    folder, port = tmp_path_factory.mktemp("support"), str(harness.free_port())
    app, chat, _ = blocks("recipes", "python")
    start, ask = (block.replace("8000", port) for block in blocks("recipes", "sh")[:2])
    (folder / "support.yaml").write_text(blocks("recipes", "yaml")[0].replace("8000", port))
    (folder / "support.py").write_text(app + chat)
    (folder / "chat.html").write_text(blocks("recipes", "html")[0])
    options = {"cwd": folder, "env": {**environment, "PATH": PATH}, "start_new_session": True}
    with subprocess.Popen(["bash", "-ec", f"{start}wait"], **options) as server:
        try:
            printed = shell(ask, folder)
            yield f"http://127.0.0.1:{port}", *json.loads(f"[{printed.replace('}{', '},{')}]")
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def test_the_support_agent_refunds_once_its_own_customer_agrees(support):
    import httpx2

    origin, asked, confirmed = support
    assert (asked["status"], asked["confirm"][0]["arguments"]) == ("Waiting", '{"order":"o-1"}')
    assert confirmed["status"] == "Succeeded" and "refunded" in confirmed["answer"]

    def post(customer, path):
        return httpx2.post(origin + path, headers={"cookie": f"customer={customer}"}, timeout=60)

    path = "/runs/{runId}/calls/{callId}?yes=true".format(**post("south/bob", "/ask?message=Hi").json()["confirm"][0])
    assert post("north/ada", path).status_code == 404
    # The probe asks for Ada's order in Bob's run.
    bobs = post("south/bob", path).json()
    assert bobs["status"] == "Degraded" and "no such paid order" in bobs["answer"]
    assert httpx2.get(f"{origin}/tools/north/ada/orders").status_code == 401


def test_a_laptop_serves_a_gateway_that_may_not_dial_it(tmp_path):
    _, _, start, describe, _ = blocks("../README", "sh")
    (tmp_path / "examples").symlink_to(harness.ROOT / "examples")
    address = f"127.0.0.1:{harness.free_port()}"
    script = "".join([start.replace(" --dev", ""), describe, *blocks("recipes", "sh")[2:]])
    script = script.replace("127.0.0.1:4747", address).replace("3000", str(harness.free_port()))
    printed = shell(script, tmp_path, TOOLGATE_LISTEN=address)
    assert "Footwear" in printed and '"status":"Succeeded"' in printed, printed


def test_the_chat_survives_a_reload(support, browser, gateway):
    from playwright.sync_api import expect

    with browser.new_context() as context:
        context.add_cookies([{"name": "customer", "value": "south/bob", "url": support[0]}])
        page = context.new_page()
        page.goto(support[0])
        page.get_by_label("Message").fill("Refund my order.")
        page.keyboard.press("Enter")
        expect(page.locator("p")).to_have_text("Waiting for approval.")
        page.reload()
        (run,) = gateway.api("GET", "/runs?status=Waiting")["data"]
        gateway.api("POST", f"/runs/{run['id']}/calls/{run['waitingFor'][0]['callId']}/decision", {"approve": False})
        expect(page.locator("p")).to_have_text("Succeeded")
        assert page.locator("pre").text_content() == gateway.api("GET", f"/runs/{run['id']}")["output"]


def test_the_other_python_examples_run(environment):
    for code, said in [(blocks("recipes", "python")[2], "And another?"), ("".join(blocks("python", "python")), "29C")]:
        assert said in subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
