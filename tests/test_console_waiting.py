"""Deciding on calls in the console."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect


def test_the_list_counts_shows_and_decides(page, gateway, refunds):
    gateway.api("PUT", "/tools/delegate", {"toolType": "agent", "flow": "refunds"})
    gateway.put_flow("parent", tools=["delegate"])
    older, newer = (gateway.api("POST", f"/flows/{flow}/runs", {}) for flow in ["refunds", "parent"])
    expect(page.locator("#waiting-count")).to_have_text("2")
    page.get_by_role("navigation", name="Sections").get_by_role("link", name="Waiting").click()
    cards = page.locator(".wait")
    expect(cards).to_contain_text(['{"order":"o-17"}'] * 2)
    expect(cards.first).to_contain_text(newer["waitingFor"][0]["targetUrl"])

    cards.first.get_by_label("Message").fill("It was used.")
    page.keyboard.press("Enter")
    cards.first.get_by_role("button", name="Deny").dblclick(delay=100)
    expect(page.get_by_role("status")).to_contain_text("Denied")
    expect(cards).to_have_count(1)
    assert "It was used." in gateway.api("GET", f"/runs/{newer['id']}?wait=20")["output"] and refunds == []

    stale = page.context.new_page()
    stale.goto("/console/waiting")
    page.goto(f"/console/runs/{older['id']}")
    expect(page.locator(".timeline")).to_contain_text("waits for approval")
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".heading .status")).to_have_text("Succeeded")
    expect(page.locator(".timeline")).to_contain_text("approved by TOOLGATE_ADMIN_KEY")
    expect(page.locator("#waiting-count")).to_be_hidden()
    stale.get_by_role("button", name="Deny").click()
    expect(stale.get_by_role("alert")).to_contain_text("already been approved")
    assert len(refunds) == 1


def test_a_playground_run_survives_a_reload_and_is_decided_in_place(page, refunds):
    page.goto("/console/playground?flow=refunds")
    events = page.get_by_role("log")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(events).to_contain_text("Needs approval")
    page.reload()
    events.get_by_role("button", name="Approve").click()
    expect(events).to_contain_text('refund answered: "Refunded."')
    expect(events.locator(".call")).to_have_count(1)

    page.get_by_role("button", name="Run", exact=True).click()
    expect(events).to_contain_text("Needs approval")
    page.get_by_role("button", name="Stop").click()
    expect(events.locator(".heading .status")).to_have_text("Cancelled")
    assert len(refunds) == 1


def test_the_tool_form_sets_and_keeps_what_a_call_waits_for(page, gateway):
    gateway.api("PUT", "/tools/export", {"webUrl": "/export"})
    page.goto("/console/tools/export")
    page.locator("[name=approval]").select_option("caller")
    page.get_by_label("Approval in production").select_option("admin")
    page.get_by_label("may answer 202").check()
    page.get_by_label("Longest wait").fill("60000")
    for _ in range(2):
        with page.expect_navigation():
            page.get_by_role("button", name="Save").click()
        stored = gateway.api("GET", "/tools/export")
        assert (stored["approval"], stored["async"], stored["waitMs"]) == ("caller", True, 60000)
        assert stored["environmentOverrides"] == {"production": {"approval": "admin"}}
