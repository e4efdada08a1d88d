"""What the console shows of runs and usage can be found and read."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import harness
import pytest

expect = pytest.importorskip("playwright.sync_api").expect

LONG = "a1b2c3d4e5" * 10
PRICED = harness.MODELS["anthropic"]
# Where on the screen each of these words of an element starts.
LEFT_EDGES = """(element, words) => words.map((word) => {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (!walker.nextNode().data.includes(word));
  const range = new Range();
  range.setStart(walker.currentNode, walker.currentNode.data.indexOf(word));
  range.setEnd(walker.currentNode, range.startOffset + word.length);
  return range.getBoundingClientRect().left;
})"""


def generate(gateway, text="Go.", model="builtin/probe", **fields):
    return gateway.api("POST", "/generate", {"model": model, "messages": [{"type": "user", "value": text}], **fields})


def test_long_json_is_indented_and_hebrew_reads_in_order(page, gateway):
    sentence = "ראשון Toolgate אחרון"
    result = {"note": sentence, "rows": [{"id": number} for number in range(3000)], "end": "the last word"}
    with harness.answering(lambda *_: (200, result)) as origin:
        gateway.api("PUT", "/tools/rows", {"webUrl": origin})
        run = generate(gateway, sentence, serverTools=["rows"])
    page.goto(f"/console/runs/{run['id']}")
    shown = page.locator(".call pre").last
    assert shown.inner_text().startswith('{\n  "note"') and "the last word" not in shown.inner_text()
    for text in [shown, page.locator("#input pre")]:
        first, middle, last = text.evaluate(LEFT_EDGES, sentence.split())
        assert first > middle > last
    with page.expect_navigation():
        page.locator(".call").get_by_role("link", name="Show all of it").click()
    assert json.loads(shown.inner_text()) == result


def test_the_banner_links_to_the_failure_that_was_not_made_good(browser, tmp_path):
    turns = iter([["broken", "flaky"], ["flaky"], []])
    statuses = {"/broken": iter([400]), "/flaky": iter([400, 200])}

    def answer(request, _):
        if request.path in statuses:
            return next(statuses[request.path]), "An answer."
        calls = [
            {"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}} for name in next(turns)
        ]
        message = {"role": "assistant", "content": "Done.", "tool_calls": calls}
        return 200, {"choices": [{"message": message, "finish_reason": "tool_calls" if calls else "stop"}]}

    with (
        harness.answering(answer) as origin,
        harness.serve(tmp_path, f'[providers.lab]\ndialect = "openai-chat"\nbase_url = "{origin}"') as gateway,
        browser.new_context(extra_http_headers={"x-api-key": gateway.key}) as context,
    ):
        for name in ["broken", "flaky"]:
            gateway.api("PUT", f"/tools/{name}", {"webUrl": f"{origin}/{name}"})
        run = generate(gateway, model="lab/m", serverTools=["broken", "flaky"])
        page = context.new_page()
        page.goto(f"{gateway.url}/console/runs/{run['id']}")
        page.locator(".note", has_text="The answer may be wrong").get_by_role("link").click()
        expect(page.locator(":target h3")).to_have_text("broken")


def test_usage_finds_a_customer_by_cost_or_by_name(page, gateway):
    for number in [*range(104), *range(104)]:
        generate(gateway, customerId=f"busy-{number}")
    generate(gateway, model=PRICED, customerId="dear")
    page.goto("/console/usage?by=customer&range=7d")
    rows = page.locator(".row-link")
    expect(rows.first).to_have_text("dear")
    page.get_by_label("Sort by").select_option("runs")
    page.get_by_label("Search by name").fill("Y-103")
    page.keyboard.press("Enter")
    expect(rows).to_have_text(["busy-103"])
    rows.click()
    expect(page.get_by_label("Since")).not_to_have_value("")
    expect(rows).to_have_count(2)


@pytest.mark.parametrize("width", [390, 1280])
def test_a_long_name_pushes_nothing_off_the_screen(page, gateway, width):
    gateway.api("POST", "/environments", {"name": LONG})
    tool = {"webUrl": f"/{LONG}", "description": LONG, "environmentOverrides": {LONG: {"webUrl": "/x"}}}
    gateway.api("PUT", f"/tools/{LONG}", tool)
    gateway.put_flow(LONG, tools=[LONG])
    gateway.api("POST", f"/flows/{LONG}/versions/1/environments", {"environment": LONG})
    gateway.api("POST", "/keys", {"name": LONG, "flows": [LONG], "budgetUsd": 5})
    run = gateway.api("POST", f"/flows/{LONG}/runs", {"environment": LONG, "customerId": LONG, "tags": [LONG]})
    page.set_viewport_size({"width": width, "height": 800})
    paths = f"""runs runs/{run["id"]} tools tools/{LONG} flows flows/{LONG} flows/{LONG}/edit playground?flow={LONG}
        playground?model= models usage?by=customer&q=a1 usage?by=flow settings/environments settings/keys"""
    overflowing = """[document.documentElement, ...document.querySelectorAll(".card")]
        .filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.outerHTML.slice(0, 80))"""
    found = {}
    for path in paths.split():
        page.goto(f"/console/{path}")
        found[path] = page.evaluate(overflowing)
    assert {path: boxes for path, boxes in found.items() if boxes} == {}


def test_deleting_a_run_names_its_children_and_keeps_the_filters(page, gateway):
    gateway.put_flow("helper")
    gateway.api("PUT", "/tools/delegate", {"toolType": "agent", "flow": "helper"})
    generate(gateway, serverTools=["delegate"], tags=["doomed"])
    page.goto("/console/runs?tool=delegate")
    page.locator(".row-link").click()
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_role("status")).to_have_text("Deleted.")
    expect(page).to_have_url("/console/runs?tool=delegate")
    assert "child run" in asked[0]


def test_live_updates_leave_alone_what_is_in_use(page, gateway):
    generate(gateway, tags=["live"])
    page.goto("/console/runs?tag=live")
    page.locator(".row-link").hover()
    generate(gateway, tags=["live"])
    expect(page.get_by_role("button", name="Updates held")).to_be_visible()
    expect(page.locator(".row-link")).to_have_count(1)
    page.mouse.move(0, 0)
    expect(page.locator(".row-link")).to_have_count(2)

    called, released = threading.Event(), threading.Event()
    with harness.answering(lambda *_: (200, [called.set(), released.wait(25)])) as origin, ThreadPoolExecutor() as pool:
        gateway.api("PUT", "/tools/slow", {"webUrl": origin})
        pool.submit(generate, gateway, serverTools=["slow"])
        assert called.wait(25)
        page.goto(f"/console/runs/{gateway.api('GET', '/runs?status=Pending')['data'][0]['id']}")
        page.locator(".timeline summary").first.click()
        released.set()
        expect(page.locator(".heading .status")).to_have_text("Succeeded")
    expect(page.locator(".timeline details").first).to_have_attribute("open", "")
