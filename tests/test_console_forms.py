"""The console's forms never lose or undo a change without saying so."""

import harness
import pytest

expect = pytest.importorskip("playwright.sync_api").expect

ORIGINS = "/settings/callback-origins"


def field(page, name):
    return page.locator(f'main [name="{name}"]').first


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).first.click()


def question(page, button, answer):
    """Presses the button, answers the question that it asks, and returns that question."""
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept() if answer else dialog.dismiss()))
    button.click()
    return asked[0]


def test_a_second_tab_cannot_overwrite_a_flow_or_a_secret_unasked(page, gateway):
    gateway.put_flow("tabs")
    gateway.api("PUT", "/tools/tabs", {"webUrl": "/x", "headers": {"X-Key": "the-first-secret"}})
    other = page.context.new_page()
    for path, theirs, mine in [
        ("/console/flows/tabs/edit", "templates[0].template", "description"),
        ("/console/tools/tabs", "secrets[0].value", "description"),
    ]:
        for tab, name in [(other, theirs), (page, mine)]:
            tab.goto(path)
            field(tab, name).fill("what was typed")
        press(other, "Save")
        press(page, "Save")
        expect(page.get_by_role("alert")).to_contain_text("changed after you opened")
        expect(field(page, mine)).to_have_value("what was typed")
        press(page, "Save")
        expect(page.get_by_role("status")).to_have_text("Saved.")


@pytest.mark.parametrize(
    "path, name, change",
    [(ORIGINS, "origins", {"origins": ["theirs.test"]}), ("/tools/back", "description", {"webUrl": "/theirs"})],
)
def test_going_back_to_a_form_that_changed_meanwhile_is_a_conflict(page, gateway, path, name, change):
    gateway.api("PUT", "/tools/back", {"webUrl": "/x"})
    page.goto(f"/console{path}")
    field(page, name).fill("mine.test")
    page.goto("/console/models")
    theirs = gateway.api("PUT", path, change)
    page.go_back()
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("changed after you opened")
    expect(field(page, name)).to_have_value("mine.test")
    assert gateway.api("GET", path) == theirs


def test_one_intention_has_one_effect(page, gateway):
    for version in [1, 2, 3]:
        gateway.put_flow("pins", template=f"Version {version}.")
        gateway.api("POST", f"/flows/pins/versions/{version}/environments", {"environment": "production"})
    other = page.context.new_page()
    for tab in [other, page]:
        tab.goto("/console/flows/pins")
    page.get_by_role("button", name="Back to v2").dblclick(delay=100)
    expect(page.get_by_role("button", name="Back to v1")).to_be_visible()
    press(other, "Back to v2")
    expect(other.get_by_role("alert")).to_contain_text("Nothing was done")
    assert gateway.api("GET", "/flows/pins")["pins"] == {"production": 2}

    page.goto("/console/settings/keys")
    field(page, "name").fill("once")
    sent = {"name": "once", **{name: field(page, name).input_value() for name in ["csrf", "formId"]}}
    page.get_by_role("button", name="Create key").dblclick()
    page.context.grant_permissions(["clipboard-read"])
    page.get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == page.locator("#minted").inner_text()
    assert page.request.post("/console/settings/keys", form=sent).status == 409
    assert [key["name"] for key in gateway.api("GET", "/keys")["data"]].count("once") == 1


def test_an_agent_keeps_a_flow_that_does_not_exist_yet(page, gateway):
    gateway.put_flow("another")
    gateway.api("PUT", "/tools/delegate", {"toolType": "agent", "flow": "to_come"})
    page.goto("/console/tools/delegate")
    field(page, "description").fill("Asks a colleague.")
    press(page, "Save")
    stored = gateway.api("GET", "/tools/delegate")
    assert (stored["description"], stored["flow"]) == ("Asks a colleague.", "to_come")


def test_a_form_outlives_its_session(page, gateway):
    page.goto("/console/new/tool")
    typed = {"name": "late", "description": "Two\nlines", "webUrl": "/late", "secrets[0].name": "X-Key"}
    for name, value in {**typed, "secrets[0].value": "the-late-secret"}.items():
        field(page, name).fill(value)
    page.context.clear_cookies()
    press(page, "Create tool")
    for key in ["tg_mistyped", gateway.key]:
        assert "the-late-secret" not in page.content()
        page.get_by_label("Admin key").fill(key)
        page.get_by_label("Value of the secret X-Key").fill("the-late-secret")
        press(page, "Sign in")
    expect(page.get_by_role("status")).to_have_text("Saved.")
    stored = gateway.api("GET", "/tools/late")
    assert (stored["description"], stored["headers"]) == ("Two\nlines", {"X-Key": None})


@pytest.mark.parametrize("way", ["untick", "clear"])
def test_an_environment_goes_back_to_the_shared_secret(page, gateway, way):
    sent = []
    with harness.answering(lambda request, _: (200, sent.append(request.headers["X-Key"]))) as origin:
        overrides = {"staging": {"headers": {"X-Key": "staging-secret"}}}
        tool = {"webUrl": f"{origin}/x", "headers": {"X-Key": "shared-secret"}, "environmentOverrides": overrides}
        gateway.api("PUT", "/tools/keyed", tool)
        gateway.put_flow("keyed", tools=["keyed"])
        page.goto("/console/tools/keyed")
        if way == "untick":
            field(page, "environmentOverrides.staging.headers").uncheck()
        else:
            field(page, "secrets[1].name").clear()
        press(page, "Save")
        gateway.api("POST", "/flows/keyed/runs", {"environment": "staging"})
    assert sent == ["shared-secret"]


TOOL = {"name": "faulty", "webUrl": "/x"}
FLOW = {"name": "faulty", "templates[0].model": "builtin/probe", "templates[0].template": "Go."}
SECRET = {"secrets[0].name": "x-a", "secrets[0].value": "the-secret"}


def test_what_could_only_fail_later_is_refused_at_its_field(page):
    for path, typed, marked in [
        ("new/tool", {**TOOL, "parameters": "[]"}, "parameters"),
        ("new/tool", {**TOOL, "parameters": '{"type": "string"}'}, "parameters"),
        ("new/tool", {**TOOL, "publicHeaders": "X-A: 1\nx-a: 2"}, "publicHeaders"),
        ("new/tool", {**TOOL, "publicHeaders": "X-A: 1", **SECRET}, "secrets[0].name"),
        ("new/tool", {**TOOL, "secrets[0].name": "X-A"}, "secrets[0].value"),
        ("new/tool", {**TOOL, "webUrl": ""}, "webUrl"),
        ("new/flow", {**FLOW, "templates[0].template": " "}, "templates[0].template"),
        ("new/flow", {**FLOW, "templates[0].responseSchema": "[]"}, "templates[0].responseSchema"),
        ("new/flow", {**FLOW, "templates[0].tools": "absent"}, "templates[0].tools"),
        ("settings/callback-origins", {"origins": "5173"}, "origins"),
    ]:
        page.goto(f"/console/{path}")
        for name, value in typed.items():
            field(page, name).fill(value)
        with page.expect_navigation():
            page.locator("main button.primary").click()
        expect(page.locator("[aria-invalid]")).to_have_attribute("name", marked)
        expect(page.get_by_role("alert")).to_contain_text("Nothing was saved")


def test_a_change_with_wider_effects_says_what_they_are(page, gateway):
    gateway.put_flow("asked")
    page.goto("/console/flows/asked")
    pin = page.locator(".pin", has_text="staging").get_by_role("button")
    assert "Runs in production will be refused" in question(page, pin, answer=False)
    assert gateway.api("GET", "/flows/asked")["pins"] == {}

    gateway.api("POST", "/flows/asked/versions/1/environments", {"environment": "production"})
    gateway.put_flow("asked", template="A draft.")
    page.reload()
    unpin = page.get_by_role("button", name="Unpin")
    assert "Runs in production will take the newest version (now v2)" in question(page, unpin, answer=True)
    expect(page.get_by_role("status")).to_have_text("Saved.")

    gateway.api("PUT", "/tools/asked", {"webUrl": "/x"})
    page.goto("/console/tools/asked")
    field(page, "toolType").select_option("agent")
    assert "secrets" in question(page, page.get_by_role("button", name="Save"), answer=False)


def test_a_refused_deletion_stays_on_its_page(page, gateway):
    gateway.put_flow("needed")
    gateway.api("PUT", "/tools/needs", {"toolType": "agent", "flow": "needed"})
    page.goto("/console/flows/needed")
    question(page, page.get_by_role("button", name="Delete"), answer=True)
    expect(page.get_by_role("alert")).to_contain_text("cannot be deleted")
    expect(page.get_by_role("heading", name="Pins")).to_be_visible()
