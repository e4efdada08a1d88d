"""The Python client with runs that wait, and streams that break."""

import http.server
import threading
import time
import urllib.request

import harness
import pytest

PROBE = "builtin/probe"


def test_a_flow_is_approved_denied_or_cancelled(connect, toolgate, refunds):
    client = connect()
    *_, last = client.stream_flow("refunds")
    (wait,) = last.reply.waiting_for
    assert (last.type, wait.arguments, last.reply.open_calls) == ("run.waiting", '{"order":"o-17"}', [])
    client.approve(wait.run_id, wait.call_id, by="Ada")
    rest = list(client.follow(wait.run_id, after=last.id))
    assert "Refunded." in "".join(event.text for event in rest) and rest[0].type != "run.started"
    assert rest[-1].reply.tool_calls[0].approval.by == "Ada"

    (wait,) = client.run_flow("refunds").waiting_for
    client.deny(wait.run_id, wait.call_id, message="It was used.")
    assert "It was used." in client.wait(wait.run_id).require_success().text

    run = client.wait(client.run_flow("refunds", background=True).id)
    client.cancel(run.id)
    with pytest.raises(toolgate.ToolgateError) as raised:
        list(client.follow(run.id))
    assert (raised.value.reason, len(refunds)) == ("cancelled", 1)


def test_an_async_tools_result_is_sent_later(connect, gateway):
    client = connect()
    with harness.answering(lambda *_: (202, None)) as origin:
        gateway.api("PUT", "/tools/export", {"webUrl": origin, "method": "POST", "async": True})
        first, second = (client.generate(PROBE, "Go.", server_tools=["export"]).waiting_for[0] for _ in range(2))
    client.send_result(first.run_id, first.call_id, {"rows": 12})
    client.send_result(second.run_id, second.call_id, failure="The disk is full.")
    assert '{"rows":12}' in client.wait(first.run_id).text
    assert client.wait(second.run_id).tool_calls[0].failure.message == "The disk is full."


@pytest.mark.parametrize("streamed", [False, True])
def test_a_loop_with_functions_lasts_through_a_wait(connect, gateway, refunds, streamed):
    noted, tag = [], str(time.time_ns())

    def note() -> str:
        noted.append(1)
        return "Noted."

    def approve():
        for _ in range(600):
            for run in gateway.api("GET", f"/runs?status=Waiting&tag={tag}")["data"]:
                path = f"/runs/{run['id']}/calls/{run['waitingFor'][0]['callId']}/decision"
                return gateway.api("POST", path, {"approve": True})
            time.sleep(0.05)

    threading.Thread(target=approve, daemon=True).start()
    client, options = connect(), {"tools": [note], "server_tools": ["refund"], "tags": [tag]}
    reply = (
        [*client.stream(PROBE, "Go.", **options)][-1].reply if streamed else client.generate(PROBE, "Go.", **options)
    )
    assert "Refunded." in reply.require_success().text and "Noted." in reply.text
    assert (len(refunds), len(noted)) == (1, 1)


def test_a_stream_resumes_through_a_proxy_that_keeps_breaking(connect, gateway):
    requests = []

    class Flaky(http.server.BaseHTTPRequestHandler):
        """Passes on one event and a half, and fails its third request outright."""

        def do_GET(self):
            requests.append(self.command)
            if len(requests) == 3:
                return self.send_error(502)
            body = self.rfile.read(int(self.headers.get("content-length", 0))) or None
            with urllib.request.urlopen(urllib.request.Request(gateway.url + self.path, body, self.headers)) as reply:
                first, *rest = [part for part in reply.read().split(b"\n\n") if not part.startswith(b":")]
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write(first + b"\n\n" + rest[0][: len(rest[0]) // 2])

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with harness.app(Flaky) as proxy:
        events = list(connect(proxy).stream(harness.MODELS["anthropic"], "Résumé \u2028 🚲, and a few more words."))
    assert "".join(event.text for event in events) == events[-1].reply.text != ""
    assert requests.count("POST") == 1 and len(requests) == len(events) + 1
