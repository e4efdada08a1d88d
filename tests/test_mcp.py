"""MCP with other people's code on the far side: the official Python SDK, and the conformance suite."""

import asyncio
import base64
import contextlib
import http.client
import http.server
import shutil
import socket
import subprocess
import threading
from typing import Annotated

import harness
import pytest

mcp = pytest.importorskip("mcp")

import httpx2
import uvicorn
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

TOKEN = "token-of-the-caller-41"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
CONFORMANCE = harness.ROOT / "tests/node_modules/.bin/conformance"
# The others need the suite's own tools, prompts or resources, sessions, or a server that answers only to `localhost`.
SCENARIOS = ["server-initialize", "ping", "tools-list"]


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with harness.serve(tmp_path_factory.mktemp("gateway")) as started:
        yield started


def shop():
    server = MCPServer("shop")

    @server.tool()
    async def stock(sku: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Sku"})], ctx: Context) -> str:
        """Counts an item."""
        await ctx.report_progress(1, 2)
        return "Twelve in stock."

    @server.tool()
    def chart():
        return ["Sales by week.", Image(data=base64.b64decode(PIXEL), format="png")]

    @server.tool()
    def refund() -> str:
        raise ToolError("The till is closed.")

    return server


@contextlib.contextmanager
def hosted(handshake, **options):
    """Yields the shop's origin, and the headers of each request to it."""
    app, seen = shop().streamable_http_app(**options), []

    async def front(scope, receive, send):
        if scope["type"] == "http":
            seen.append({name.decode(): value.decode() for name, value in scope["headers"]})
            if handshake and seen[-1].get("mcp-method") == "server/discover":
                # Without its version the request meets the SDK's older transport, as it would on an older release.
                scope["headers"] = [pair for pair in scope["headers"] if pair[0] != b"mcp-protocol-version"]
        await app(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(front, log_level="error", timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}", seen
        finally:
            server.should_exit = True
            thread.join()


@pytest.mark.parametrize(
    ("version", "has_session", "options"),
    [
        ("2026-07-28", False, {}),
        ("2025-11-25", True, {}),
        ("2025-11-25", False, {"stateless_http": True, "json_response": True}),
    ],
)
def test_a_flow_calls_a_server_that_only_the_callback_header_names(gateway, version, has_session, options):
    with hosted(version != "2026-07-28", **options) as (origin, seen):
        callback = {"X-Shuttle-Callback-Url": origin, "X-Shuttle-Callback-Token": TOKEN}
        gateway.api("PUT", "/settings/callback-origins", {"origins": [origin]})
        imported = gateway.api("POST", "/tools/discover", {"webUrl": "/mcp", "save": True}, callback)["data"]
        template = {"name": "main", "model": "builtin/probe", "template": "Go.", "tools": [t["name"] for t in imported]}
        gateway.api("PUT", "/flows/shop", {"templates": [template]})
        run = gateway.api("POST", "/flows/shop/runs", {}, callback)

    calls = {call["name"]: call for call in run["toolCalls"]}
    assert {(call["targetUrl"], call["originSource"]) for call in calls.values()} == {
        (f"{origin}/mcp", "callerSupplied")
    }
    assert (calls["stock"]["result"], calls["stock"]["failure"]) == ("Twelve in stock.", None)
    assert calls["refund"]["failure"]["reason"] == "tool_error" and "The till is closed." in calls["refund"]["result"]
    results = {message["result"]["name"]: message["result"] for message in run["messages"] if "result" in message}
    assert results["chart"]["content"] == "Sales by week."
    assert results["chart"]["documents"][0]["source"]["data"] == PIXEL

    last = [headers for headers in seen if headers.get("x-shuttle-run-id") == run["id"]][-1]
    assert (last["x-tool-token"], last["mcp-protocol-version"]) == (TOKEN, version)
    assert ("mcp-session-id" in last) == has_session


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_official_client_runs_a_flow_and_reads_the_run(gateway, mode, version):
    async def use():
        async with (
            httpx2.AsyncClient(headers={"x-api-key": gateway.key}, trust_env=False) as http,
            mcp.Client(streamable_http_client(f"{gateway.url}/api/mcp", http_client=http), mode=mode) as client,
        ):

            async def call(tool, **arguments):
                """The client holds each result to the tool's output schema."""
                result = await client.call_tool(tool, arguments)
                assert not result.is_error, result.content
                return result.structured_content

            assert client.protocol_version == version
            await call("save_tool", name="lookup", webUrl="/lookup")
            template = {"name": "main", "model": "builtin/probe", "template": "Find [[item]].", "tools": ["lookup"]}
            await call("save_flow", name="find", templates=[template])
            ran = await call("run_flow", flow="find", parameters={"item": "socks"})
            for listing in ["list_runs", "list_tools", "list_flows"]:
                assert (await call(listing))["data"]
            return await call("get_run", runId=ran["id"])

    run = asyncio.run(use())
    assert run == gateway.api("GET", f"/runs/{run['id']}")
    assert run["toolCalls"][0]["failure"]["reason"] == "callback_origin_missing"


@pytest.fixture(scope="module")
def keyed_url(gateway):
    """The conformance suite cannot send a key, so this adds one."""

    class Proxy(http.server.BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            with contextlib.closing(http.client.HTTPConnection(gateway.url.removeprefix("http://"))) as upstream:
                upstream.request(self.command, "/api/mcp", body, {**self.headers, "x-api-key": gateway.key})
                response = upstream.getresponse()
                self.send_response_only(response.status)
                for header in response.getheaders():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(response.read())

        do_GET = do_POST = do_DELETE = forward

    with harness.app(Proxy) as origin:
        yield f"{origin}/api/mcp"


@pytest.mark.skipif(not (CONFORMANCE.exists() and shutil.which("node")), reason="needs Node 26, and `npm ci` in tests/")
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_conformance(keyed_url, scenario, tmp_path):
    command = [CONFORMANCE, "server", "--url", keyed_url, "--scenario", scenario]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0 and " 0 failed" in done.stdout, done.stdout + done.stderr
    assert "Passed: 0/" not in done.stdout, done.stdout
