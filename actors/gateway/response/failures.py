"""What went wrong with a request, and so what is worth doing next. Every API shares these rules."""

import math
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from inspan.bus.model.conversation import ErrorKind
from inspan.common.json_values import JsonObject
from inspan.common.lenient_json import loads_lenient
from inspan.common.text import one_line

# The patterns are of whole words, as `mentions` finds them.
# Gemini and Groq say "quota" and "billing" about limits that pass in a minute, so those words prove nothing.
_SPENT = (
    r"insufficient (quota|balance|credits?|funds)|credit balance is too low|billing hard limit|billing error"
    r"|exceeded current quota|usage limit (reached|exceeded)|reached your specified (workspace )?api usage limits"
    r"|code (1113|1308|1310)"  # Z.ai: no balance, and its plans' limits that last for hours or weeks
)
_RATE_LIMIT = r"rate ?limit (error|exceeded|reached)|rate ?limited|too many requests|resource exhausted"
_OVERFLOW = (
    r"(prompt|input) (is )?too long|prompt exceeds max length|request too large|context (length|window) exceeded"
    r"|exceeds? (the )?context (window|limit)|context window exceeds limit|maximum context length"
    r"|input token count( \w+){1,4} exceeds the maximum|exceeds (the )?maximum allowed input length"
    r"|reduce the length of the messages|maximum prompt length is|exceeds the available context size"
    r"|context size has been exceeded|(greater|longer) than the (model s )?context length"
    r"|exceeded model token limit|range of input length|too many prompt tokens|configured context size is"
)
_OVER_ALLOWANCE = r"request too large\b.{0,300}?\blimit (\d{1,12}) requested (\d{1,12})\b"
_BAD_KEY = r"api ?key (is )?(not valid|invalid|expired)|(incorrect|invalid) (x )?api ?key|authentication error"
_NOT_ON_PLAN = r"subscription sharing (user not eligible|route not supported|invalid user)"  # ChatGPT's
_REFUSED = r"content filter(ed|ing)?|content policy|content management policy"
_BAD_SAMPLE = r"tool use failed"  # Groq, as a 400, when the model writes a malformed call
_PERMANENT = r"jinja|image input is not supported|(must|should) alternate"  # llama.cpp reports these as a 500
_BAD_REQUEST = r"invalid|bad request|not found|permission|unsupported|not supported"
_MESSAGE_FIELDS = ("error", "message", "Message", "detail")
_ECHOES = ("failed_generation", "flagged_input", "input")  # the model's or the user's own words


class ProviderFailure(Exception):
    """An expected way for a request to end. It becomes a message whose stop reason is `error`."""

    def __init__(self, kind: ErrorKind, message: str, retry_after_ms: int | None = None) -> None:
        super().__init__(message)
        self.status: int | None = None  # of the HTTP response
        self.diagnosis = ""  # all that the response's error says, codes included
        self.kind: ErrorKind = kind
        self.retry_after_ms = retry_after_ms

    @property
    def excess_tokens(self) -> int:
        """By how much one request, with its output limit, is over all that the plan allows in a minute."""
        return _excess_tokens(str(self))


def http_failure(
    status: int, headers: Mapping[str, str], body: bytes, *, empty_is_overflow: bool = False
) -> ProviderFailure:
    """The failure for a response whose status is not 200."""
    text = body.decode(errors="replace")
    try:
        document = loads_lenient(text)
    except (ValueError, RecursionError):
        document = without_markup(text)
    diagnosis = _diagnosis(document)
    kind = _kind(status, diagnosis)
    if empty_is_overflow and status == 400 and not text.strip():
        kind = "overflow"
    if kind in ("transient", "rateLimit") and headers.get("x-should-retry") == "false":
        kind = "other"
    elif kind == "other" and headers.get("x-should-retry") == "true":
        kind = "transient"
    message = _message(document) or "the response had no body"
    if 300 <= status < 400:
        message = f"redirected to {headers.get('location')}, and a key never follows a redirect. Correct the baseUrl."
    elif status == 202:
        kind = "other"
        message = "the reply was deferred, which is not supported; use an endpoint that streams."
    failure = ProviderFailure(kind, f"HTTP {status}: {message}", _retry_after_ms(headers, text))
    failure.status = status
    failure.diagnosis = diagnosis
    return failure


def stream_failure(error: Any) -> ProviderFailure:
    """The failure for an error object that came after a status of 200."""
    fields: JsonObject = error if isinstance(error, dict) else {}
    codes = (str(fields.get(name)) for name in ("status_code", "code", "status"))
    status = next((int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)), None)
    message = _message(error) or "The stream reported an error."
    return ProviderFailure(_kind(status, _diagnosis(error)), message, _retry_after_ms({}, str(error)))


def refused(reason: str) -> ProviderFailure:
    """The failure for a reply that the provider stopped because of its content."""
    return ProviderFailure("refusal", f"The provider refused to go on ({reason}).")


def ended_early(reason: str, *, is_transient: bool) -> ProviderFailure:
    """The failure for a reply whose stop reason is neither a normal end nor a limit."""
    return ProviderFailure("transient" if is_transient else "other", f"The provider ended the reply early ({reason}).")


def with_advice(failure: ProviderFailure, advice: str, utc_offset: int, secrets: Iterable[str]) -> ProviderFailure:
    """A refused credential or a spent quota as the user is told of it: with the cure, and any time when it resets."""
    sentences = [presentable(str(failure), secrets)[:500].rstrip(".") + ".", advice]
    if failure.kind == "quota" and failure.retry_after_ms:
        local = time.gmtime(time.time() + failure.retry_after_ms / 1000 + utc_offset)
        sentences.append(time.strftime("It resets at %H:%M on %Y-%m-%d.", local))
    return ProviderFailure(failure.kind, " ".join(filter(None, sentences)), failure.retry_after_ms)


def mentions(pattern: str, text: str) -> bool:
    """Whether the pattern matches whole words of the text, however they are cased, joined or quoted."""
    return re.search(rf"\b(?:{pattern})\b", _words(text)) is not None


def without_markup(text: str) -> str:
    """The text of a web page. Proxies and load balancers answer in HTML."""
    if not text.lstrip().startswith("<"):
        return text
    return re.sub(r"(?is)<(script|style)\b.*?</\1>|<[^<>]*>", " ", text[:20_000])


def presentable(message: str, secrets: Iterable[str]) -> str:
    """The message as one line, without the keys that providers like to echo."""
    for secret in sorted(secrets, key=len, reverse=True):
        message = message.replace(secret, "[key]")
    return one_line(message, 800)


def _kind(status: int | None, text: str) -> ErrorKind:
    if status == 402 or mentions(_SPENT, text):
        return "quota"
    if _excess_tokens(text):  # called a rate limit, but no wait would help
        return "overflow"
    if status == 401:
        return "auth"
    if status == 429 or mentions(_RATE_LIMIT, text):
        return "rateLimit"
    if status == 413 or mentions(_OVERFLOW, text):
        return "overflow"
    if mentions(_BAD_KEY, text) or mentions(_NOT_ON_PLAN, text):
        return "auth"
    if mentions(_REFUSED, text):
        return "refusal"
    if mentions(_BAD_SAMPLE, text):
        return "transient"
    if mentions(_PERMANENT, text):
        return "other"
    if status is None:  # the request was accepted, so unless it is blamed, the server is at fault
        return "other" if mentions(_BAD_REQUEST, text) else "transient"
    if status in (408, 409) or status >= 500:
        return "transient"
    return "auth" if status == 403 else "other"


def _excess_tokens(text: str) -> int:
    found = re.search(_OVER_ALLOWANCE, _words(text))
    return max(0, int(found[2]) - int(found[1])) if found else 0


def _diagnosis(error: Any, depth: int = 8) -> str:
    """The text of an error object, without the empty fields and without what it quotes from the conversation."""
    if depth and isinstance(error, list):
        return " ".join(_diagnosis(item, depth - 1) for item in error)
    if depth and isinstance(error, dict):
        kept = ((name, value) for name, value in error.items() if value and name not in _ECHOES)
        return " ".join(f"{name} {_diagnosis(value, depth - 1)}" for name, value in kept)
    return str(error)


def _message(error: Any) -> str:
    if isinstance(error, list) and error:
        return _message(error[0])
    if not isinstance(error, dict):
        return str(error or "").strip()
    said = next((_message(error[name]) for name in _MESSAGE_FIELDS if error.get(name)), str(error))
    metadata = error.get("metadata")
    cause = metadata.get("raw") if isinstance(metadata, dict) else None  # OpenRouter's upstream
    return f"{said}: {cause}" if cause else said


def _retry_after_ms(headers: Mapping[str, str], text: str) -> int | None:
    in_body = re.search(r"""retryDelay["']: *["']([\d.]+)s""", text)
    resets_in = re.search(r"""resets_in_seconds["']: *([\d.]+)""", text)
    if resets_at := re.search(r"""resets_at["']: *(\d{10})\b""", text):
        return max(0, round((int(resets_at[1]) - time.time()) * 1000))
    delay = in_body or resets_in
    stated = ((headers.get("retry-after-ms"), 1), (headers.get("retry-after"), 1000), (delay and delay[1], 1000))
    for value, scale in stated:
        with suppress(ValueError):
            if value and 0 <= float(value) < 1e9:
                return math.ceil(float(value) * scale)
    from email.utils import parsedate_to_datetime  # slow to import, and seldom needed

    with suppress(ValueError, OverflowError):
        return max(0, round((parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()) * 1000))
    return None


def _words(text: str) -> str:
    """The text as lower-case words, so `rate_limit_error` and `RateLimitError` are the same three."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", text[:20_000]).lower()
