"""The console in headless Chromium."""

import json
import re
import subprocess
from http.server import BaseHTTPRequestHandler

import harness
import pytest

expect = pytest.importorskip("playwright.sync_api").expect

BADGES = ["tool definition", "environment binding", "caller-supplied origin"]


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"<b>{self.path}</b> with {'a' if self.headers['X-Tool-Token'] else 'no'} token".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def origins():
    """Those of the caller's app and of a vendor."""
    with harness.app(Echo) as app, harness.app(Echo) as vendor:
        yield app, vendor


def test_a_flow_run_from_the_playground_shows_who_answered(page, gateway, origins):
    app, vendor = origins
    tools = {
        "rates": {"webUrl": f"{vendor}/rates"},
        "stock": {"webUrl": "/stock", "environmentOverrides": {"staging": {"webUrl": f"{vendor}/stock"}}},
        "search": {"webUrl": "/search?shop=[[shop]]"},
    }
    for name, tool in tools.items():
        gateway.api("PUT", f"/tools/{name}", tool)

    page.get_by_role("link", name="Settings").click()
    page.get_by_label("Callback origins, one a line").fill(app)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("status")).to_have_text("Saved.")

    page.goto("/console/new/flow")
    page.locator("[name=name]").fill("quote")
    for field, value in {"model": "builtin/probe", "template": "Quote [[item]].", "tools": ", ".join(tools)}.items():
        page.locator(f'[name="templates[0].{field}"]').fill(value)
    page.get_by_role("button", name="Create flow").click()
    page.get_by_role("link", name="Try").click()

    page.get_by_label("item").fill("trail shoes")
    page.get_by_label("shop").fill("north")
    page.get_by_label("Environment").select_option("staging")
    page.get_by_label("Callback origin").fill(app)
    page.get_by_label("Callback token").fill("the-token-of-the-app")
    page.get_by_role("button", name="Run", exact=True).click()
    events = page.get_by_role("log")
    expect(events).to_contain_text("Succeeded")
    expect(events).to_contain_text("search answered: <b>/search?shop=north</b> with a token")
    expect(events.locator(".badge")).to_have_text(BADGES)

    events.get_by_role("link").click()
    expect(page.get_by_role("heading", name="Timeline")).to_be_visible()
    expect(page.locator(".badge")).to_have_text(BADGES)
    expect(page.locator(".endpoint")).to_have_text([f"{vendor}/rates", f"{vendor}/stock", f"{app}/search?shop=north"])

    page.goto("/console/tools/stock")
    expect(page.locator("#preview")).to_contain_text("Nobody.")
    page.locator("[name=environment]").select_option("staging")
    expect(page.locator("#preview")).to_contain_text("environment binding")

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Admin key")).to_be_visible()
    assert page.context.cookies() == []


def test_the_list_updates_by_itself_and_works_by_keyboard(page, gateway):
    run = gateway.api("POST", "/generate", {"model": "builtin/probe", "messages": [{"type": "user", "value": "Hi"}]})
    expect(page.locator(f"#{run['id']}")).to_be_visible()
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"/console/runs/{run['id']}")


def test_the_playground_streams_a_model(page):
    page.goto("/console/playground?model=anthropic/claude-sonnet-5")
    page.get_by_label("Message").fill("Hello")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("log")).to_contain_text("Succeeded")
    expect(page.get_by_role("log").locator("pre").last).not_to_be_empty()


def test_the_playground_comes_back_as_it_was_left_and_runs_once_for_a_double_click(page, gateway):
    for name in ["first", "second"]:
        gateway.put_flow(name, template=f"Go [[{name}_value]].")
    page.goto("/console/playground")
    page.get_by_label("Flow").first.select_option("second")
    page.get_by_label("second_value").fill("north")
    page.get_by_role("button", name="Run", exact=True).dblclick(delay=150)
    expect(page.get_by_role("log")).to_contain_text("Succeeded")
    page.get_by_role("log").get_by_role("link").first.click()
    expect(page.get_by_role("heading", name="Timeline")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("second_value")).to_have_value("north")
    expect(page.locator("[name=flow]")).to_have_value("second")
    assert len(gateway.api("GET", "/runs?flow=second")["data"]) == 1


def test_the_demo_shows_what_its_flow_needs_in_the_playground(browser):
    with subprocess.Popen([harness.BUILT / "toolgate", "demo"], stdout=subprocess.PIPE, text=True, env={}) as demo:
        try:
            shown = "".join(iter(demo.stdout.readline, "Press Ctrl-C to stop.\n"))
            key, link, token = (
                re.search(rf"{label} +(\S+)", shown)[1] for label in ["admin key", "playground", "callback token"]
            )
            with browser.new_context() as context:
                page = context.new_page()
                page.goto(link)
                page.get_by_label("Admin key").fill(key)
                page.keyboard.press("Enter")
                page.get_by_label("Callback token").fill(token)
                page.get_by_role("button", name="Run", exact=True).click()
                expect(page.get_by_role("log")).to_contain_text("HTTP 200")
        finally:
            demo.kill()


def test_saving_an_untouched_form_changes_nothing(page, gateway):
    schema = {"type": "object", "properties": {"z": {"const": 2**70}, "a": {"type": "string"}}}
    tool = {
        "description": "\n  Two\nlines ",
        "parameters": schema,
        "webUrl": "/orders",
        "method": "POST",
        "headers": {"X-Key": "secret-one"},
        "secretQuery": {"key": "secret-two"},
        "publicHeaders": {"X-Link": "a: b"},
        "callbackTokenHeader": "X-Token",
        "timeoutMs": 500,
        "environmentOverrides": {
            "staging": {"headers": {}},
            "production": {"webUrl": "/v2/orders", "secretQuery": {"key": "secret-three"}},
        },
    }
    main = {
        "name": "main",
        "model": "builtin/probe",
        "fallbacks": ["anthropic/claude-sonnet-5", "builtin/probe"],
        "systemPrompt": "\n</textarea>\n",
        "template": "[[tone]]\n\nGo. ",
        "tools": ["orders"],
        "responseSchema": schema,
        "parameters": {"temperature": 0.3, "stop": ["\n"], "toolUse": {"type": "any"}},
        "onToolFailure": "continue",
        "maxToolCalls": 2,
    }
    flow = {"title": "Order", "entrypoint": "main", "templates": [{"name": "tone", "template": "Be kind."}, main]}
    for path, editor, body in [("/tools/orders", "", tool), ("/flows/order", "/edit", flow)]:
        gateway.api("PUT", path, body)
        before = json.dumps(gateway.api("GET", path))
        page.goto(f"/console{path}{editor}")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_role("status")).to_have_text("Saved.")
        assert json.dumps(gateway.api("GET", path)) == before
