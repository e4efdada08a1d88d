"""A caller's app with one tool. It prints its origin, and then each request that it gets as a line of JSON."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

FORECAST = "31C and humid"


class Weather(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        print(json.dumps({"path": self.path, "token": self.headers["X-Tool-Token"]}), flush=True)
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(FORECAST)))
        self.end_headers()
        self.wfile.write(FORECAST.encode())

    def log_message(self, format: str, *args: object) -> None:
        """The line of JSON is the log."""


if __name__ == "__main__":
    with HTTPServer(("127.0.0.1", 0), Weather) as server:
        print(f"listening on http://127.0.0.1:{server.server_port}", file=sys.stderr, flush=True)
        server.serve_forever()
