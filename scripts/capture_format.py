"""Has a released binary fill a database of each kind, and keeps both for the upgrade tests.

    python scripts/capture_format.py BINARY EMPTY_POSTGRES_URL crates/toolgate/tests/e2e/formats/VERSION

Beside each database it writes what that binary answered to a list of reads. A later binary must answer the same.
"""

import contextlib
import http.server
import json
import re
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ADMIN_KEY = "tg_admin_key_of_the_capture_0123456789"
# The upgrade tests use the same.
SECRET_KEY = "5ec2e7" * 10 + "5ec2"


class App(http.server.BaseHTTPRequestHandler):
    """Answers at once, except under `/slow`, where it never does."""

    is_held = threading.Event()

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path.startswith("/slow"):
            self.is_held.set()
            time.sleep(5)
            return
        self.send_response(500 if self.path.startswith("/broken") else 200)
        self.end_headers()
        self.wfile.write("remboursé".encode())

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def serving(binary: str, directory: Path, database_url: str | None) -> Iterator[str]:
    """Yields a gateway's URL, and kills the gateway afterwards."""
    environment = {"TOOLGATE_ADMIN_KEY": ADMIN_KEY, "TOOLGATE_SECRET_KEY": SECRET_KEY}
    environment |= {"TOOLGATE_DATABASE_URL": database_url} if database_url else {}
    command = [binary, "serve", "--dev", "--listen", "127.0.0.1:0", "--data-dir", str(directory / "data")]
    log = directory / "log"
    with log.open("w") as output, subprocess.Popen(command, env=environment, stderr=output) as process:
        while not (ready := re.search(r"listening on (\S+)\s", log.read_text())):
            assert process.poll() is None, log.read_text()
            time.sleep(0.05)
        yield ready[1]
        process.kill()


def call(url: str, method: str, path: str, body: object = None, headers: dict[str, str] | None = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    sent = {"x-api-key": ADMIN_KEY, "content-type": "application/json", **(headers or {})}
    try:
        with urllib.request.urlopen(urllib.request.Request(url + path, data, sent, method=method)) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        return json.load(error)


def fill(url: str, origin: str) -> dict[str, str]:
    """Stores one of everything. Returns what a test needs to use it."""
    call(url, "PUT", "/api/v1/settings/callback-origins", {"origins": [origin, "*.preview.test"]})
    call(url, "POST", "/api/v1/environments", {"name": "qa"})
    for name in ["refund", "broken", "slow"]:
        tool = {"name": name, "webUrl": f"/{name}", "method": "POST", "headers": {"X-Api-Key": "secret-of-the-shop"}}
        call(url, "PUT", f"/api/v1/tools/{name}", tool)
    for text in ["Refund [[order]].", "Please refund [[order]]."]:
        template = {"name": "main", "model": "builtin/probe", "template": text, "tools": ["refund"]}
        call(url, "PUT", "/api/v1/flows/support", {"templates": [template]})
    call(url, "POST", "/api/v1/flows/support/versions/1/environments", {"environment": "production"})
    call(url, "PUT", "/api/v1/customers/north/budget", {"budgetUsd": 5})
    key = call(url, "POST", "/api/v1/keys", {"name": "app", "budgetUsd": 20, "requestsPerMinute": 600})["key"]

    app = {"x-api-key": key, "x-shuttle-callback-url": origin}
    run = {"parameters": {"order": "o-1"}, "tags": ["web"], "customerId": "north"}
    call(url, "POST", "/api/v1/flows/support/runs", run, app)
    question = {"model": "builtin/probe", "messages": [{"type": "user", "value": "Hello"}]}
    call(url, "POST", "/api/v1/generate", {**question, "serverTools": ["broken"]}, app)
    call(url, "POST", "/api/v1/generate", {**question, "model": "none"}, app)
    response = call(url, "POST", "/v1/responses", {"model": "builtin/probe", "input": "Hello"}, app)["id"]

    # A long run that the gateway is killed in, so that a part of its record is stored apart.
    long = {**question, "messages": [{"type": "user", "value": "word " * 4000}], "serverTools": ["slow"]}

    def hold() -> None:
        with contextlib.suppress(OSError):
            call(url, "POST", "/api/v1/generate", long, app)

    App.is_held.clear()
    threading.Thread(target=hold).start()
    App.is_held.wait()
    return {"key": key, "response": response}


def read(url: str) -> dict[str, Any]:
    while call(url, "GET", "/api/v1/runs?status=Pending")["data"]:
        time.sleep(0.5)
    paths = ["definitions", "flows/support/versions", "customers/north/budget", "runs", "runs?tag=web"]
    paths += ["runs?tool=refund", "runs?status=Interrupted", "usage?groupBy=customer&since=2020-01-01"]
    paths += [f"runs/{run['id']}" for run in call(url, "GET", "/api/v1/runs")["data"]]
    return {f"/api/v1/{path}": call(url, "GET", f"/api/v1/{path}") for path in paths}


def main(binary: str, database_url: str, folder: Path) -> None:
    app = http.server.ThreadingHTTPServer(("127.0.0.1", 0), App)
    threading.Thread(target=app.serve_forever, daemon=True).start()
    for name, database in [("sqlite", None), ("postgres", database_url)]:
        with tempfile.TemporaryDirectory() as scratch:
            with serving(binary, Path(scratch), database) as url:
                capture: dict[str, Any] = fill(url, f"http://127.0.0.1:{app.server_port}")
            with serving(binary, Path(scratch), database) as url:
                capture["answers"] = read(url)
            (folder / f"{name}.json").write_text(json.dumps(capture, ensure_ascii=False) + "\n")
            if database:
                dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", database], text=True)
                lines = [line for line in dump.splitlines() if line and not line.startswith(("--", "\\"))]
                (folder / "postgres.sql").write_text("\n".join(lines) + "\n")
            else:
                (folder / "sqlite.db").unlink(missing_ok=True)
                source = sqlite3.connect(Path(scratch) / "data" / "toolgate.db")
                source.execute("VACUUM INTO ?", [str(folder / "sqlite.db")])


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
