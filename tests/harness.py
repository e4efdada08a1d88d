"""Starts the built gateway and fake providers on loopback, for tests that use other people's clients."""

import contextlib
import http.server
import json
import os
import re
import socket
import subprocess
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug"
ADMIN_KEY = "tg_admin_key_for_tests_0123456789"

# One fake for each upstream dialect, and a model that it serves.
MODELS = {
    "anthropic": "anthropic/claude-sonnet-5",
    "openai": "openai/gpt-5.5",
    "openai-chat": "openai-chat/gpt-5.4",
    "google": "google/gemini-3.8-flash",
    "bedrock": "bedrock/global.anthropic.claude-sonnet-5",
    "cohere": "cohere/command-a-03-2025",
}


@dataclass
class Gateway:
    url: str
    process: subprocess.Popen
    key: str = ADMIN_KEY

    def api(self, method, path, body=None, headers=None):
        """Calls `/api/v1` as an admin, and fails the test on an error."""
        data = None if body is None else json.dumps(body).encode()
        headers = {"x-api-key": self.key, "content-type": "application/json", **(headers or {})}
        request = urllib.request.Request(f"{self.url}/api/v1{path}", data, headers, method=method)
        try:
            with urllib.request.urlopen(request, timeout=60) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{method} {path}: {error.read().decode()}") from None

    def put_flow(self, name, **template):
        """Stores a flow of one template, on `builtin/probe` unless it names a model."""
        main = {"name": "main", "model": "builtin/probe", "template": "Go.", **template}
        return self.api("PUT", f"/flows/{urllib.parse.quote(name)}", {"templates": [main]})


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextlib.contextmanager
def app(handler):
    """Yields the origin of a server that answers with this `BaseHTTPRequestHandler`."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def answering(answer):
    """Like `app`, for a function from a request's handler and body to a status and a value that is sent as JSON."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, value = answer(self, self.rfile.read(int(self.headers.get("content-length", 0))))
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(value, ensure_ascii=False).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    return app(Handler)


@contextlib.contextmanager
def fake_providers(hosts=MODELS):
    """Yields the config that points a gateway at an unscripted fake for each host."""
    with subprocess.Popen([BUILT / "fake-provider", *hosts], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as fakes:
        tables = []
        for name, base_url in json.loads(fakes.stdout.readline()).items():
            dialect = 'dialect = "openai-chat"\n' if name == "openai-chat" else ""
            tables.append(f'[providers.{name}]\n{dialect}base_url = "{base_url}"\napi_key_env = "FAKE_KEY"\n')
        yield "\n".join(tables)


@contextlib.contextmanager
def serve(directory, config=""):
    """Yields a gateway in `--dev` mode that keeps its files in `directory`."""
    (directory / "toolgate.toml").write_text(config)
    log = directory / "toolgate.log"
    command = [BUILT / "toolgate", "serve", "--dev", "--listen", "127.0.0.1:0", "--config", "toolgate.toml"]
    environment = {"TOOLGATE_ADMIN_KEY": ADMIN_KEY, "FAKE_KEY": "key-of-the-fake-providers"}
    with log.open("w") as output, subprocess.Popen(command, cwd=directory, env=environment, stderr=output) as process:
        try:
            deadline = time.monotonic() + 60
            while not (ready := re.search(r"listening on (http://127\.0\.0\.1:\d+)\s", log.read_text())):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.02)
            yield Gateway(ready[1], process)
        finally:
            process.kill()
