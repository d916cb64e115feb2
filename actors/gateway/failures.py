"""What went wrong with a request, and so what is worth doing next. Every API shares these rules."""

import math
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from inspan.bus.conversation import ErrorKind, JsonObject
from inspan.bus.text import loads_lenient, one_line

# Gemini and Groq say "quota" and "billing" about limits that pass in a minute, so those words prove nothing.
_SPENT = (
    r"insufficient[_ ](quota|balance|credits|funds)|credit balance is too low|billing_hard_limit|billing_error"
    r"|exceeded_current_quota|usage_limit_reached|reached your specified (workspace )?api usage limits"
)
_RATE_LIMIT = r"rate[_ -]?limit|too many requests|resource_exhausted"
_OVERFLOW = (
    r"prompt (is )?too long|request_too_large|context_length_exceeded|exceeds the context window"
    r"|input token count.*exceeds the maximum|maximum context length|reduce the length of the messages"
    r"|maximum prompt length is|exceeds the available context size|context size has been exceeded"
    r"|(greater|longer) than the (model's )?context length|exceeded model token limit|range of input length"
    r"|too_many_prompt_tokens|exceed context limit|context_window_exceeded"
)
_BAD_KEY = (
    r"api[ _-]?key (is )?(not valid|invalid|expired)|(incorrect|invalid)[ _](x-)?api[ _-]?key|authentication_error"
)
_REFUSED = r"content_filter|content_policy|content management policy"
_PERMANENT = r"--jinja|image input is not supported"  # llama.cpp reports these as a 500
_PASSING = r"overloaded|api_error|server_error|unavailable|timeout|timed out|internal error|try again"
_STALE_SIGNATURE = (
    r"signature|encrypted[_ ]content|`(redacted_)?thinking`|of type 'reasoning'|'reasoning' item|item with id"
)


class Failure(Exception):
    """An expected way for a request to end. It becomes a message whose stop reason is `error`."""

    def __init__(self, kind: ErrorKind, message: str, retry_after_ms: int | None = None) -> None:
        super().__init__(message)
        self.kind: ErrorKind = kind
        self.retry_after_ms = retry_after_ms

    @property
    def blames_signatures(self) -> bool:
        return self.kind == "other" and _mentions(_STALE_SIGNATURE, str(self))

    @property
    def blames_images(self) -> bool:
        return self.kind == "other" and _mentions(r"image|multimodal|vision\b", str(self))


def http_failure(status: int, headers: Mapping[str, str], body: bytes) -> Failure:
    text = body.decode(errors="replace")
    try:
        document = loads_lenient(text)
    except (ValueError, RecursionError):
        document = without_markup(text)
    kind = _kind(status, text)
    if kind in ("transient", "rateLimit") and headers.get("x-should-retry") == "false":
        kind = "other"
    elif kind == "other" and headers.get("x-should-retry") == "true":
        kind = "transient"
    message = _message(document) or "the response had no body"
    if 300 <= status < 400:
        message = f"redirected to {headers.get('location')}, and a key never follows a redirect. Correct the baseUrl."
    elif status == 202:
        kind, message = "other", "the reply was deferred, which is not supported; use an endpoint that streams."
    return Failure(kind, f"HTTP {status}: {message}", _retry_after_ms(headers, text))


def stream_failure(error: Any) -> Failure:
    """An error object that came after a status of 200."""
    fields: JsonObject = error if isinstance(error, dict) else {}
    codes = (str(fields.get(name)) for name in ("status_code", "code", "status"))
    status = next((int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)), None)
    text = str(error)
    return Failure(_kind(status, text), _message(error) or "The stream reported an error.", _retry_after_ms({}, text))


def without_markup(text: str) -> str:
    """Proxies and load balancers answer in HTML."""
    if not text.lstrip().startswith("<"):
        return text
    return re.sub(r"(?is)<(script|style)\b.*?</\1>|<[^<>]*>", " ", text[:20_000])


def presentable(message: str, secrets: Iterable[str]) -> str:
    """One line, without the keys that providers like to echo."""
    for secret in sorted(secrets, key=len, reverse=True):
        message = message.replace(secret, "[key]")
    return one_line(message, 800)


def _kind(status: int | None, text: str) -> ErrorKind:
    if status == 402 or _mentions(_SPENT, text):
        return "quota"
    if status == 429 or _mentions(_RATE_LIMIT, text):
        return "rateLimit"
    if status == 413 or _mentions(_OVERFLOW, text) or (status == 400 and not text.strip()):  # the last is Cerebras
        return "overflow"
    if status == 401 or _mentions(_BAD_KEY, text):
        return "auth"
    if _mentions(_REFUSED, text):
        return "refusal"
    if status is None:
        return "transient" if _mentions(_PASSING, text) else "other"
    if status in (408, 409) or (status >= 500 and not _mentions(_PERMANENT, text)):
        return "transient"
    return "auth" if status == 403 else "other"


def _message(error: Any) -> str:
    if isinstance(error, list) and error:
        return _message(error[0])
    if not isinstance(error, dict):
        return str(error or "").strip()
    said = next((_message(error[name]) for name in ("error", "message", "detail") if error.get(name)), str(error))
    metadata = error.get("metadata")
    cause = metadata.get("raw") if isinstance(metadata, dict) else None  # OpenRouter's upstream
    return f"{said}: {cause}" if cause else said


def _retry_after_ms(headers: Mapping[str, str], text: str) -> int | None:
    in_body = re.search(r"""retryDelay["']: *["']([\d.]+)s""", text)
    stated = ((headers.get("retry-after-ms"), 1), (headers.get("retry-after"), 1000), (in_body and in_body[1], 1000))
    for value, scale in stated:
        with suppress(ValueError):
            if value and 0 <= float(value) < 1e9:
                return math.ceil(float(value) * scale)
    from email.utils import parsedate_to_datetime  # slow to import, and seldom needed

    with suppress(ValueError, OverflowError):
        return max(0, round((parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()) * 1000))
    return None


def _mentions(pattern: str, text: str) -> bool:
    return re.search(pattern, text[:20_000], re.IGNORECASE) is not None
