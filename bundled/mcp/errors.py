"""The SDK's errors in words that say what happened and what to do."""

import shlex

import httpx2
import mcp_types as types
from mcp import MCPError
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError, UrlElicitationRequiredError

_HIDDEN_STATUS = ("Server returned an error response", "Not Found")  # what the SDK makes of an HTTP error


def cause_of(error: BaseException) -> BaseException:
    """The error inside the SDK's wrappers."""
    if isinstance(error, BaseExceptionGroup):
        return cause_of(error.exceptions[0])
    return error.__cause__ if isinstance(error, ConnectionClosedError) and error.__cause__ else error


def is_expired_session(error: BaseException, refusal: str) -> bool:
    """Whether the server no longer knows the session. Many say so with a 400, where the protocol has 404."""
    if isinstance(error, MCPError) and refusal.startswith("HTTP 400"):
        return error.message in _HIDDEN_STATUS or "session" in error.message.lower()
    return isinstance(error, SessionNotFoundError)


def needs_earlier_protocol(error: BaseException) -> bool:
    """Whether a tool of the Python SDK tried to ask a question in the way that 2026-07-28 has dropped."""
    return isinstance(error, MCPError) and "no back-channel" in error.message


def was_not_sent(error: BaseException) -> bool:
    return isinstance(error, OAuthError | httpx2.ConnectError | httpx2.ConnectTimeout)


def explained(error: BaseException, server: str, refusal: str) -> str:
    """One sentence. `refusal` is the HTTP status that the request failed with, if any."""
    if isinstance(error, AuthorizationRequiredError):
        scopes = error.challenge.scopes if error.challenge and error.reason == "insufficient_scope" else ()
        command = shlex.join(["inspan", "mcp", "login", server, *(("--scope", " ".join(scopes)) if scopes else ())])
        return f"it wants a login ({refusal or 'the last has expired'}); run `{command}`."
    if isinstance(error, TimeoutError):
        return "it did not answer in time."
    if isinstance(error, MCPError) and error.code == types.URL_ELICITATION_REQUIRED and error.data:
        pages = UrlElicitationRequiredError.from_error(error.error).elicitations
        return "the user must first open " + ", ".join(f"{page.url} ({page.message})" for page in pages)
    if isinstance(error, MCPError) and refusal and error.message in _HIDDEN_STATUS:
        return f"{refusal}."
    return " ".join((str(error) or type(error).__name__).split())[:2000].rstrip(".") + "."
