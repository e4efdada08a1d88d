"""The apps in examples/, run as their README says."""

import http.client
import json
import shutil
import socket
import subprocess
import sys

import dotnet
import pytest
from harness import BUILT, ROOT

EXAMPLES = ROOT / "examples"


def node():
    if not shutil.which("node"):
        pytest.skip("Node is not installed")
    return ["node", EXAMPLES / "typescript/shop.mts"]


COMMANDS = {
    "python": lambda: [sys.executable, EXAMPLES / "python/shop.py"],
    "typescript": node,
    "csharp": lambda: dotnet.program("Shop"),
}


def ask(port, method, path, headers=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request(method, path, headers=headers or {})
    reply = connection.getresponse()
    return reply.status, reply.read()


@pytest.mark.parametrize("language", COMMANDS)
def test_the_shop_runs_a_flow_that_calls_its_tool(language, gateway, tmp_path):
    command = COMMANDS[language]()

    def toolgate(*arguments):
        environment = {"TOOLGATE_URL": gateway.url, "TOOLGATE_ADMIN_KEY": gateway.key}
        return subprocess.check_output([BUILT / "toolgate", *arguments], env=environment, text=True).strip()

    toolgate("apply", EXAMPLES / "toolgate.yaml")
    key = toolgate("keys", "create", "shop", "--flows", "categorize")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = dotnet.ENVIRONMENT | {"TOOLGATE_URL": gateway.url, "TOOLGATE_API_KEY": key, "PORT": str(port)}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True) as shop:
        try:
            assert any("listening on" in line for line in shop.stdout)
            status, body = ask(port, "POST", "/categorize?item=trail+shoes")
            assert status == 200 and "Footwear" in json.loads(body)["answer"], body
            (call,) = gateway.api("GET", f"/runs/{json.loads(body)['runId']}")["toolCalls"]
            assert call["targetUrl"] == f"http://127.0.0.1:{port}/tools/search?q=trail%20shoes"
            for headers in [{}, {"X-Tool-Token": ""}, {"X-Tool-Token": "a guess"}]:
                assert ask(port, "GET", "/tools/search?q=a", headers)[0] == 401

            gateway.api("PUT", "/settings/callback-origins", {"origins": []})
            status, body = ask(port, "POST", "/categorize?item=trail+shoes")
            assert status == 502 and b"degraded" in body, body
        finally:
            shop.kill()
