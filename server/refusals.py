"""Why the server turns a request down, in a form that both the control API and MCP can carry."""

from __future__ import annotations

from toolfarm.common.values import JsonObject
from toolfarm.errors import FaultError, NotFoundError, ServerError, ToolfarmError

_INVALID_PARAMS = -32602
_INVALID_REQUEST = -32600
_INTERNAL_ERROR = -32603


class RefusalError(ServerError):
    """A request that was not carried out, and so changed nothing."""

    def __init__(self, status: int, cause: str, hint: str = "") -> None:
        super().__init__(cause, hint)
        self.args = (status, cause, hint)
        self.status = status


def http_status(error: ToolfarmError) -> int:
    if isinstance(error, RefusalError):
        return error.status
    if isinstance(error, FaultError):
        return 422
    return 404 if isinstance(error, NotFoundError) else 500


def control_error(error: ToolfarmError) -> JsonObject:
    return {"error": error.cause, "hint": error.hint}


def rpc_error(error: ToolfarmError) -> JsonObject:
    """The `error` member of a JSON-RPC reply."""
    status = http_status(error)
    if isinstance(error, NotFoundError) or status == 422:
        return {"code": _INVALID_PARAMS, "message": str(error)}
    return {"code": _INTERNAL_ERROR if status >= 500 else _INVALID_REQUEST, "message": str(error)}
