"""A place in a run's events, from which a broken stream goes on."""

import httpx2

from ._api import Api, ErrorBody
from ._errors import ToolgateError
from ._replies import Event

# Seconds before each try to resume. They add up to a minute, which outlasts a gateway's restart.
RESUME_DELAYS = [0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 15.0, 15.0]


class Cursor:
    def __init__(self, api: Api, run_id: str | None = None, after: int | None = None, *, can_resume: bool = True):
        self._api = api
        self._run_id = run_id
        self._after = after
        self._can_resume = can_resume
        self._delays = iter(RESUME_DELAYS)
        self._last: Event | None = None

    def read(self, sent: httpx2.ServerSentEvent) -> Event:
        """Raises the run's error for `run.failed`."""
        event = self._last = Event.model_validate_json(sent.data)
        event.id = int(sent.id) if sent.id else None
        self._run_id = self._run_id or event.run_id
        self._after = self._after if event.id is None else event.id
        self._delays = iter(RESUME_DELAYS)
        if event.type == "run.failed":
            self._can_resume = False
            raise ErrorBody.model_validate(event.data).to_error()
        return event

    def check_ended(self) -> None:
        """Call it when the gateway has closed the stream."""
        if not (self._last and self._last.reply):
            raise ToolgateError("The stream ended before its run did.", "connection_failed")

    def delay_after(self, error: ToolgateError) -> float:
        """How long to wait before sending `request`. Raises the error if the stream cannot go on."""
        is_temporary = error.should_retry or error.reason == "connection_failed"
        delay = next(self._delays, None)
        if delay is None or not (self._can_resume and self._run_id and is_temporary):
            error.run_id = error.run_id or self._run_id
            error.should_retry &= self._run_id is None
            raise error
        return delay

    def request(self) -> httpx2.Request:
        return self._api.events(self._run_id or "", self._after)
