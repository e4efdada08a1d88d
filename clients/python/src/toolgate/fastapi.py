"""Lets only the gateway call a FastAPI app's tools. Install `toolgate[fastapi]`."""

from typing import Any

from fastapi import Depends, HTTPException, Request

from . import AsyncToolgate, Toolgate


def require_tool_token(gateway: Toolgate | AsyncToolgate, header: str = "X-Tool-Token", scheme: str = "") -> Any:
    """A dependency that answers 401 unless the request carries the client's callback token.

    `header` and `scheme` are the tool's `callbackTokenHeader` and `callbackTokenScheme`, if it has them.
    """
    prefix = f"{scheme} " if scheme else ""

    async def check(request: Request) -> None:
        shown = request.headers.get(header, "")
        if not (shown.startswith(prefix) and gateway.is_callback_token(shown.removeprefix(prefix))):
            raise HTTPException(401, f"{header} must hold this app's TOOLGATE_CALLBACK_TOKEN.")

    return Depends(check)
