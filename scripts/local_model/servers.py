"""The three processes, each on a free loopback port: the model's server, the gateway and the caller's app."""

import json
import re
import secrets
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .install import HERE

Json = dict[str, Any]

DIALECTS = ["openai-chat", "openai-responses", "anthropic"]
PATIENCE_SECONDS = 600
# An HTTP proxy in the environment has no business with loopback.
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Server:
    origin: str
    output: Path


@dataclass
class Gateway:
    origin: str
    key: str

    def send(self, method: str, path: str, body: Json | None = None, headers: dict[str, str] | None = None) -> Json:
        """The reply or the error. Of a stream, the last event's data, with all the events under `events`."""
        data = None if body is None else json.dumps(body).encode()
        headers = {"x-api-key": self.key, "content-type": "application/json", **(headers or {})}
        request = urllib.request.Request(f"{self.origin}/api/v1{path}", data, headers, method=method)
        try:
            response = DIRECT.open(request, timeout=PATIENCE_SECONDS)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            if response.headers.get_content_type() != "text/event-stream":
                return dict(json.load(response))
            events = [json.loads(line.removeprefix(b"data:")) for line in response if line.startswith(b"data:")]
        return {**events[-1]["data"], "events": events}


@contextmanager
def running(output: Path, command: list[str | Path], environment: dict[str, str] | None = None) -> Iterator[Server]:
    """Waits until the process says where it listens, and kills it afterwards."""
    with output.open("w") as file, subprocess.Popen(command, env=environment, stdout=file, stderr=file) as process:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not (ready := re.search(r"listening on (http://127\.0\.0\.1:\d+)\s", read(output))):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{command[0]} did not start:\n{read(output)}")
                time.sleep(0.05)
            yield Server(ready[1], output)
        finally:
            process.kill()


def read(output: Path) -> str:
    return output.read_text(errors="replace")


def llama(server: Path, model: Path, threads: int, folder: Path, emulated: bool) -> AbstractContextManager[Server]:
    """The model's own template ignores tools, so it gets one that has them, unless the gateway is to emulate them."""
    template: list[str | Path] = [] if emulated else ["--chat-template-file", HERE / "tools.jinja"]
    options = f"--host 127.0.0.1 --port 0 --threads {threads} --ctx-size 4096 --parallel 1 --jinja".split()
    return running(folder / "llama.log", [server, "-m", model, *options, *template])


def weather_app(folder: Path) -> AbstractContextManager[Server]:
    return running(folder / "app.log", [sys.executable, HERE / "weather_app.py"])


def provider(dialect: str) -> str:
    """Chat Completions goes through the preset. The other two are hosts of which only the dialect is known."""
    return "llamacpp" if dialect == "openai-chat" else f"llama-{dialect}"


@contextmanager
def gateway(binary: Path, model_server: Server, folder: Path, emulated: bool) -> Iterator[Gateway]:
    config, key = folder / "toolgate.toml", f"tg_{secrets.token_hex(20)}"
    table = '[providers.{}]\ndialect = "{}"\nbase_url = "{}/v1"\n'
    table += 'capabilities.toolUse = "emulated"\n' if emulated else ""
    config.write_text("\n".join(table.format(provider(name), name, model_server.origin) for name in DIALECTS))
    options: list[str | Path] = ["--dev", "--listen", "127.0.0.1:0", "--config", config, "--data-dir", folder / "data"]
    with running(folder / "toolgate.log", [binary, "serve", *options], {"TOOLGATE_ADMIN_KEY": key}) as server:
        yield Gateway(server.origin, key)
