"""What the client raises."""

from collections.abc import Sequence

from ._messages import Message


class ToolgateError(Exception):
    """The gateway refused a request or could not be reached, or a run did not succeed."""

    def __init__(
        self,
        message: str,
        reason: str = "",
        code: int | None = None,
        run_id: str | None = None,
        messages: Sequence[Message] = (),
    ) -> None:
        super().__init__(message)
        self.reason = reason
        """A stable name for the cause, such as `parameter_missing`."""
        self.code = code
        """The HTTP status, if there was one."""
        self.run_id = run_id
        self.messages = list(messages)
        """The turns that were finished. Append them to the conversation to go on without running any tool again."""
        self.should_retry = False
        """Whether the same request may succeed later, and would repeat no side effect."""
        self.retry_after: float | None = None
        """How many seconds the gateway asked you to wait first."""


class ToolFailure(Exception):
    """Raise it in a tool's function to tell the model that the call failed, in these words."""
