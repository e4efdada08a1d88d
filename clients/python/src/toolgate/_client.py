"""The blocking client. `_async_client` mirrors it line for line."""

import inspect
import time
from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any, Self, Unpack

import httpx2

from ._api import MAX_WAIT_SECONDS, Api, check, connection_errors, read
from ._errors import ToolgateError
from ._loop import ToolLoop, Tools, needs_token
from ._messages import Conversation
from ._options import FlowOptions, GenerateOptions, RunFilter
from ._replies import Event, Reply, Run, RunPage
from ._stream import Cursor

POLL_SECONDS = 0.5


class Toolgate:
    """Talks to a gateway. Share one between threads. It never sends a request twice, except to resume a stream.

    A setting that is not given comes from TOOLGATE_URL, TOOLGATE_API_KEY, TOOLGATE_CALLBACK_URL or
    TOOLGATE_CALLBACK_TOKEN. Pass `http` for a proxy or a private certificate authority.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        callback_url: str | None = None,
        callback_token: str | None = None,
        http: httpx2.Client | None = None,
    ) -> None:
        self._api = Api(url, api_key, callback_url, callback_token)
        # A run holds its connection while it lasts, so a cap on connections would queue runs behind one another.
        self._http = http or httpx2.Client(limits=httpx2.Limits(max_keepalive_connections=20))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def is_callback_token(self, shown: str | None) -> bool:
        """Whether a call's `X-Tool-Token` is this client's callback token. With none set, nothing is."""
        return self._api.is_callback_token(shown)

    def generate(
        self, model: str, messages: Conversation, *, tools: Tools = (), **options: Unpack[GenerateOptions]
    ) -> Reply:
        """Asks a model, and runs the functions in `tools` for it until it answers.

        Only this process can run those functions, so with any of them the call lasts while the run waits.
        """
        loop = ToolLoop(messages, tools, options)
        while not loop.is_done:
            request = self._api.generate(model, loop.next_request())
            with loop.keeping_turns():
                reply = read(self._send(request), Reply)
                if loop.functions and reply.status in ("Pending", "Waiting"):
                    reply = self._wait_while(reply.id, "Pending", "Waiting")
            self._answer(loop, reply)
        return loop.summary()

    def stream(
        self, model: str, messages: Conversation, *, tools: Tools = (), **options: Unpack[GenerateOptions]
    ) -> Generator[Event, None, None]:
        """Like `generate`, event by event. The last event has the `reply`, and a run that fails raises."""
        loop = ToolLoop(messages, tools, {"background": True, **options, "stream": True})
        while not loop.is_done:
            request = self._api.generate(model, loop.next_request())
            cursor = Cursor(self._api, can_resume=options.get("background", True))
            with loop.keeping_turns():
                while True:
                    with closing(self._events(request, cursor)) as events:
                        for event in events:
                            if not event.reply:
                                yield event
                    if not (loop.functions and event.type == "run.waiting"):
                        break
                    yield event
                    self._wait_while(event.run_id, "Waiting")
                    request = cursor.request()
            self._answer(loop, Reply.model_validate(event.data))
        yield loop.last_event(event)

    def run_flow(self, flow: str, parameters: Mapping[str, Any] | None = None, **options: Unpack[FlowOptions]) -> Run:
        """Runs a stored flow, until it ends or waits."""
        return read(self._send(self._api.run_flow(flow, parameters, options)), Run)

    def stream_flow(
        self, flow: str, parameters: Mapping[str, Any] | None = None, **options: Unpack[FlowOptions]
    ) -> Generator[Event, None, None]:
        """Like `run_flow`, event by event. The last event has the `reply`, and a run that fails raises."""
        request = self._api.run_flow(flow, parameters, {"background": True, **options, "stream": True})
        return self._events(request, Cursor(self._api, can_resume=options.get("background", True)))

    def follow(self, run_id: str, after: int | None = None) -> Generator[Event, None, None]:
        """The events of a background or waiting run, from its start or after an event's id, until it ends or waits."""
        cursor = Cursor(self._api, run_id, after)
        return self._events(cursor.request(), cursor)

    def get_run(self, run_id: str) -> Run:
        """A run's record, whatever its status."""
        return read(self._send(self._api.get_run(run_id)), Run)

    def wait(self, run_id: str) -> Run:
        """A run's record, once it has ended or waits for something."""
        return self._wait_while(run_id, "Pending")

    def list_runs(self, **filters: Unpack[RunFilter]) -> RunPage:
        return read(self._send(self._api.list_runs(filters)), RunPage)

    def approve(self, run_id: str, call_id: str, *, message: str | None = None, by: str | None = None) -> None:
        """Lets a call in a run's `waiting_for` go ahead. `by` names the person, for the record."""
        check(self._send(self._api.decide(run_id, call_id, True, message, by)))

    def deny(self, run_id: str, call_id: str, *, message: str | None = None, by: str | None = None) -> None:
        """Refuses a call in a run's `waiting_for`. The model is given the message."""
        check(self._send(self._api.decide(run_id, call_id, False, message, by)))

    def send_result(self, run_id: str, call_id: str, value: object = "", *, failure: str | None = None) -> None:
        """Answers an async tool's call. The ids came in `X-Shuttle-Run-Id` and `X-Shuttle-Tool-Call-Id`."""
        check(self._send(self._api.send_result(run_id, call_id, value, failure)))

    def cancel(self, run_id: str) -> None:
        check(self._send(self._api.cancel(run_id)))

    def resume(self, run_id: str) -> None:
        """Hands the callback token over again, to a run that waits for it after a gateway's restart."""
        check(self._send(self._api.resume(run_id)))

    def _send(self, request: httpx2.Request) -> httpx2.Response:
        with connection_errors(request):
            return self._http.send(request)

    def _events(self, request: httpx2.Request, cursor: Cursor) -> Generator[Event, None, None]:
        while True:
            try:
                with connection_errors(request), closing(self._http.send(request, stream=True)) as response:
                    if not response.is_success:
                        response.read()
                        check(response)
                    for sent in httpx2.EventSource(response, max_event_size=None):
                        yield cursor.read(sent)
                cursor.check_ended()
                return
            except ToolgateError as error:
                time.sleep(cursor.delay_after(error))
                request = cursor.request()

    def _wait_while(self, run_id: str, *statuses: str) -> Run:
        while (run := read(self._send(self._api.get_run(run_id, MAX_WAIT_SECONDS)), Run)).status in statuses:
            if needs_token(run):
                self.resume(run_id)
            if run.status == "Waiting":
                time.sleep(POLL_SECONDS)
        return run

    def _answer(self, loop: ToolLoop, reply: Reply) -> None:
        loop.add(reply)
        # One at a time, since functions often share something, such as a database session.
        for call in loop.calls:
            with loop.answering(call):
                value = loop.bind(call)()
                if inspect.iscoroutine(value):
                    value.close()
                    raise TypeError(f"{call.name} is async, so it needs AsyncToolgate.")
                loop.succeed(call, value)
