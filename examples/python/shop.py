"""A shop that serves its own tool, and runs a flow that calls it. See ../README.md."""

import json
import os
import secrets
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

GATEWAY = os.environ["TOOLGATE_URL"].rstrip("/")
API_KEY = os.environ["TOOLGATE_API_KEY"]
TOKEN = os.environ.get("TOOLGATE_CALLBACK_TOKEN") or secrets.token_hex(32)


def categorize(item: str) -> tuple[int, object]:
    headers = {
        "Authorization": f"Bearer {API_KEY}",
        "Content-Type": "application/json",
        "X-Shuttle-Callback-Url": ORIGIN,
        "X-Shuttle-Callback-Token": TOKEN,
    }
    body = json.dumps({"parameters": {"item": item}}).encode()
    try:
        with urllib.request.urlopen(
            urllib.request.Request(f"{GATEWAY}/api/v1/flows/categorize/runs", body, headers)
        ) as reply:
            run = json.load(reply)
    except urllib.error.HTTPError as error:
        return 502, {"error": json.load(error)["message"]}
    # A degraded run has an answer too, but the model gave it without the tool's help.
    if run["status"] != "Succeeded":
        return 502, {"error": f"The run {run['id']} is degraded."}
    return 200, {"answer": run["output"], "runId": run["id"]}


class Shop(BaseHTTPRequestHandler):
    def route(self) -> tuple[int, object]:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        match self.command, url.path:
            case "GET", "/tools/search":
                if not secrets.compare_digest(self.headers.get("X-Tool-Token", "").encode(), TOKEN.encode()):
                    return 401, {"error": "Only the gateway may call this."}
                return 200, {"product": query.get("q"), "categories": ["Footwear > Running > Trail"]}
            case "POST", "/categorize":
                return categorize(query.get("item", ""))
            case _:
                return 404, {"error": "There is no such route."}

    def answer(self) -> None:
        status, body = self.route()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = answer


# Threads, because the gateway calls back while /categorize is waiting for it.
server = ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", "8000"))), Shop)
ORIGIN = f"http://127.0.0.1:{server.server_port}"
print(f"listening on {ORIGIN}", flush=True)
server.serve_forever()
