"""The manual's examples work as they are written."""

import base64
import contextlib
import http.server
import json
import os
import re
import shutil
import signal
import subprocess

import harness
import pytest

DOCS = harness.ROOT / "docs"
MARKDOWN = [*harness.ROOT.glob("*.md"), *DOCS.glob("*.md"), harness.ROOT / "examples/README.md"]
MARKDOWN.append(harness.ROOT / "crates/wire/catalog/README.md")
PATH = f"{harness.BUILT}:{os.environ['PATH']}"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / f"{page}.md").read_text(), re.MULTILINE | re.DOTALL)


def pages_with(text):
    return sorted(page.stem for page in DOCS.glob("*.md") if text in page.read_text())


def shell(script, directory, **variables):
    """Runs a script that must succeed, stops what it left in the background, and returns what it printed."""
    output = directory / "output"
    with output.open("w") as file:
        environment = {"PATH": PATH, **variables}
        process = subprocess.Popen(
            ["bash", "-ec", script], cwd=directory, env=environment, stdout=file, stderr=file, start_new_session=True
        )
    try:
        assert process.wait(120) == 0, script + output.read_text()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    return output.read_text()


class App(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.headers["X-Tool-Token"] else 401)
        self.end_headers()
        self.wfile.write(b"One order.")

    def do_POST(self):
        """The least that an MCP server must say to have its tools imported."""
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        results = {
            "initialize": {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "shop", "version": "1"},
            },
            "tools/list": {
                "tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ["search", "fetch"]]
            },
        }
        result = results.get(request["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "No such method."}}
        self.send_response(200 if "id" in request else 202)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        if "id" in request:
            self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}).encode())


@pytest.fixture(scope="module")
def app_url():
    with harness.app(App) as origin:
        yield origin


def test_the_readme_leads_to_a_call_in_the_console(tmp_path):
    opening, install, *steps = blocks("../README", "sh")
    assert len(opening.splitlines()) == 2 and install.startswith("cargo install")
    (tmp_path / "examples").symlink_to(harness.ROOT / "examples")
    console = """curl -fsS -H "Authorization: Bearer $TOOLGATE_ADMIN_KEY" -o page.html \\
        "$TOOLGATE_URL/console/runs/$(toolgate runs | awk 'NR == 2 {print $1}')" """
    address = f"127.0.0.1:{harness.free_port()}"
    script = "".join([*steps, console]).replace("127.0.0.1:4747", address).replace("3000", str(harness.free_port()))
    printed = shell(script, tmp_path, TOOLGATE_LISTEN=address)
    assert "Footwear" in printed and "status   Succeeded" in printed, printed
    assert "caller-supplied origin" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("page", sorted({*pages_with("\ncurl ")} - {"recipes"}))
def test_every_request_succeeds(page, gateway, app_url):
    gateway.api("PUT", "/settings/callback-origins", {"origins": [] if page == "caller-hosted-tools" else [app_url]})
    environment = {"PATH": os.environ["PATH"], "TOOLGATE_URL": gateway.url, "TOOLGATE_API_KEY": gateway.key}
    commands = [
        command for block in blocks(page, "sh") for command in re.split(r"^(?=curl )", block, flags=re.MULTILINE)[1:]
    ]
    assert commands
    for command in commands:
        answer = json.loads(subprocess.check_output(["bash", "-c", command], env={**environment, "APP_URL": app_url}))
        assert answer.get("success", True) and answer.get("status", "Succeeded") == "Succeeded", (command, answer)


@pytest.mark.parametrize("page", pages_with("```toml"))
def test_every_config_is_sound(page, tmp_path):
    """`check` contacts nothing."""
    for config in blocks(page, "toml"):
        if "model_provider" in config:  # This one is Codex's.
            continue
        (tmp_path / "toolgate.toml").write_text(config)
        keys = dict.fromkeys(["LAB_KEY", "ANTHROPIC_API_KEY", "CLAUDE_KEY_A", "CLAUDE_KEY_B"], "key")
        shell("toolgate check --config toolgate.toml", tmp_path, **keys)


def test_the_command_lines_examples_run(app_url, tmp_path):
    (tmp_path / "toolgate.yaml").write_text(blocks("cli", "yaml")[0].replace("https://app.example.com", app_url))
    parameter = {"name": "tenant_id", "in": "query", "schema": {"type": "string"}}
    paths = {"/items": {"get": {"operationId": "items", "tags": ["catalog"], "parameters": [parameter]}}}
    (tmp_path / "api.yaml").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    # The sample file and the sample server each have a tool named `search`.
    script = "".join(blocks("cli", "sh")).replace("toolgate run ", "toolgate apply toolgate.yaml\ntoolgate run ")
    script += blocks("real-apis", "sh")[0].replace("http://localhost:8000/openapi.json", "api.yaml")
    script = re.sub(r"https://(app|mcp)\.example\.com", app_url, script)
    assert "https:" not in script
    (backup,) = [block for block in blocks("storage", "sh") if block.startswith("toolgate backup")]
    with harness.serve(tmp_path) as gateway:
        gateway.api("PUT", "/settings/callback-origins", {"origins": [app_url]})
        secrets = dict.fromkeys(["DOCS_TOKEN", "SEARCH_TOKEN", "TOOLGATE_CALLBACK_TOKEN"], "a-secret")
        script += backup.replace("/backups/", "")
        printed = shell(script, tmp_path, TOOLGATE_URL=gateway.url, TOOLGATE_API_KEY=gateway.key, **secrets)
    for expected in ["+ tool items", "+ tool docs_search", "+ tool fetch", "search: One order.", "Wrote toolgate-"]:
        assert expected in printed, printed


def test_the_sample_file_and_mcp_tool_are_taken(gateway):
    pdf = base64.b64encode((harness.ROOT / "crates/files/tests/fixtures/page.pdf").read_bytes()).decode()
    message = json.loads(blocks("files", "json")[0].replace("…", pdf))
    reply = gateway.api("POST", "/generate", {"model": harness.MODELS["anthropic"], "messages": [message]})
    assert reply["status"] == "Succeeded"
    assert gateway.api("POST", "/tools", json.loads(blocks("mcp", "json")[0]))["remoteName"] == "count_stock"


def test_the_sdks_reach_each_others_models(gateway):
    names = {"openai": pytest.importorskip("openai"), "anthropic": pytest.importorskip("anthropic"), "KEY": gateway.key}
    code = blocks("existing-clients", "python")[0]
    assert code.count("base_url=") == code.count('base_url="http://127.0.0.1:4747') == 2
    exec(code.replace("http://127.0.0.1:4747", gateway.url), names)  # noqa: S102
    runs = gateway.api("GET", "/runs?limit=2")["data"]
    assert {run["model"]["id"] for run in runs} == {harness.MODELS["google"], harness.MODELS["anthropic"]}


def test_the_dotnet_examples_are_those_that_are_compiled():
    compiled = (harness.ROOT / "clients/dotnet/Toolgate.Client.Tests/Manual.cs").read_text()
    for line in "".join(blocks("dotnet", "csharp")).splitlines():
        assert line.strip() in compiled


def test_the_packages_need_nothing_but_each_other(tmp_path):
    """Follows the page up to its build, which would take minutes."""
    if not shutil.which("cargo"):
        pytest.skip("Cargo is not installed")
    package, unpack = blocks("installing", "sh")
    (unpacked := tmp_path / "unpacked").mkdir()
    script = f"""(cd '{harness.ROOT}' && {package.strip()} --allow-dirty --target-dir '{tmp_path}')
        cp ../package/*.crate .
        {unpack.replace("cargo install --locked --path toolgate-0.1.0", "cargo tree --locked -p toolgate")}"""
    assert "cargo install" not in script
    shell(script, unpacked, **{**os.environ, "CARGO_NET_OFFLINE": "true"})
    for crate in unpacked.glob("toolgate-*/"):
        if not crate.name.startswith("toolgate-bench"):
            assert (crate / "LICENSE").read_text() == (harness.ROOT / "LICENSE").read_text()
            assert (crate / "README.md").exists()
            for source in crate.rglob("*.rs"):
                for path in re.findall(r'(?:include_\w+!\(|#\[path = )"(.+?)"', source.read_text()):
                    assert (source.parent / path).resolve(strict=True).is_relative_to(crate.resolve()), source


def test_every_path_in_the_contributors_guide_exists():
    for path in re.findall(r"`((?:crates|scripts|tests)/[^`]+)`", (harness.ROOT / "CONTRIBUTING.md").read_text()):
        assert (harness.ROOT / path.replace("NAME", "together")).exists(), path


@pytest.mark.parametrize("page", MARKDOWN, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], anchor
