"""The manual's examples work as they are written."""

import http.server
import json
import os
import re
import subprocess
import threading

import harness
import pytest

PAGES = ["tool-loop", "caller-hosted-tools", "flows", "runs", "security", "api"]
MARKDOWN = [*harness.ROOT.glob("*.md"), *(harness.ROOT / "docs").glob("*.md")]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (harness.ROOT / "docs" / f"{page}.md").read_text(), re.MULTILINE | re.DOTALL
    )


class App(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.headers["X-Tool-Token"] else 401)
        self.end_headers()
        self.wfile.write(b"One order.")


@pytest.fixture(scope="module")
def app_url():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), App) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("page", PAGES)
def test_every_request_succeeds(page, gateway, app_url):
    environment = {"PATH": os.environ["PATH"], "TOOLGATE_URL": gateway.url, "TOOLGATE_API_KEY": gateway.key}
    commands = [
        command for block in blocks(page, "sh") for command in re.split(r"^(?=curl )", block, flags=re.MULTILINE)[1:]
    ]
    assert commands
    for command in commands:
        answer = json.loads(subprocess.check_output(["bash", "-c", command], env={**environment, "APP_URL": app_url}))
        assert answer.get("success", True) and answer.get("status", "Succeeded") == "Succeeded", (command, answer)


def test_the_config_example_starts_a_gateway(tmp_path):
    with harness.serve(tmp_path, blocks("configuration", "toml")[0]) as gateway:
        assert "lab/small" in [model["id"] for model in gateway.api("GET", "/models")["data"]]


def test_every_error_reason_is_listed(gateway):
    reasons = gateway.api("GET", "/openapi.json")["components"]["schemas"]["Reason"]["enum"]
    page = (harness.ROOT / "docs" / "api.md").read_text()
    # A caller that has left reads no error.
    assert [reason for reason in reasons if f"`{reason}`" not in page] == ["cancelled"]


@pytest.mark.parametrize("page", MARKDOWN, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], anchor
