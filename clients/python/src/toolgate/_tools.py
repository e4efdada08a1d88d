"""Python functions as tools."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

from pydantic import TypeAdapter, ValidationError


class InvalidArguments(Exception):
    """The model's arguments do not fit the function."""


class Tool:
    """A function that the model may call. Wrap one in this only to give it another name or description.

    The schema comes from the function's type annotations, and the description from its docstring.
    """

    def __init__(self, function: Callable[..., Any], name: str | None = None, description: str | None = None):
        self.function = function
        self.name: str = name or function.__name__
        self.description = description or inspect.getdoc(function)
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
                raise TypeError(f"A model passes arguments by name, but {self.name} takes `{parameter}` by position.")

        # Pydantic checks arguments by calling. This stand-in keeps its errors apart from the function's own.
        @functools.wraps(function)
        def bind(*args: Any, **kwargs: Any) -> Callable[[], Any]:
            return functools.partial(function, *args, **kwargs)

        self._adapter: TypeAdapter[Callable[[], Any]] = TypeAdapter(cast(Any, bind))
        self.declaration = {
            "name": self.name,
            "description": self.description,
            "parameters": self._adapter.json_schema(),
        }

    def bind(self, arguments: str) -> Callable[[], Any]:
        """The function with the model's arguments, checked and converted."""
        if not arguments.lstrip().startswith("{"):
            raise InvalidArguments("The arguments must be one JSON object.")
        try:
            return self._adapter.validate_json(arguments)
        except ValidationError as cause:
            problems = [f"{'.'.join(map(str, error['loc']))}: {error['msg']}" for error in cause.errors()]
            raise InvalidArguments(f"The arguments are not valid. {'; '.join(problems)}") from cause
