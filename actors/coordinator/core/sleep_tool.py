"""The `sleep` tool's declaration, and the time that its arguments mean."""

from contextlib import suppress
from datetime import datetime, time, timedelta, timezone

from inspan.bus.model.conversation import ToolDeclaration
from inspan.bus.model.tools import Tool
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject

_MAX_DAYS = 7
SLEEP = Tool(
    ToolDeclaration(
        "sleep",
        "Wait for some seconds or until a time, at no cost, as for CI or a deployment. "
        "A message from the user or a background job ends the wait early.",
        {
            "type": "object",
            "properties": {
                "seconds": {"type": "number"},
                "until": {"type": "string", "description": "In place of seconds: 17:30, or an ISO 8601 date and time"},
                "reason": {"type": "string", "description": "What you are waiting for, shown to the user"},
            },
        },
    ),
    read_only=True,
    on_by_default=False,
)


def wake_time(arguments: JsonObject, now: int, utc_offset: int) -> int:
    """When a call is to end, in Unix milliseconds. Raises InspanError, for the model, if its arguments do not say."""
    seconds = arguments.get("seconds")
    until = arguments.get("until")
    if until and not seconds:
        seconds = _moment(until, _local(now, utc_offset)).timestamp() - now / 1000
    elif until or seconds is None:
        raise InspanError("Give either seconds or until.")
    if not 0 <= seconds <= _MAX_DAYS * 86_400:
        raise InspanError(f"That is in the past, or over {_MAX_DAYS} days away. It is {local_time(now, utc_offset)}.")
    return now + round(float(seconds) * 1000)


def local_time(ms: int, utc_offset: int) -> str:
    return _local(ms, utc_offset).isoformat(timespec="seconds")


def _local(ms: int, utc_offset: int) -> datetime:
    return datetime.fromtimestamp(ms / 1000, timezone(timedelta(seconds=utc_offset)))


def _moment(text: str, now: datetime) -> datetime:
    """A date and time, or the next time that the clock shows a time. Without a zone, it is the user's."""
    with suppress(ValueError):  # first, as 20270103 would also pass for 20:27
        moment = datetime.fromisoformat(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=now.tzinfo)
    try:
        clock = time.fromisoformat(text)
    except ValueError:
        raise InspanError(f"{text!r} is not a time like 17:30 or {now.isoformat(timespec='minutes')}.") from None
    zone = clock.tzinfo or now.tzinfo
    today = datetime.combine(now.astimezone(zone), clock, zone)
    return today if today >= now else today + timedelta(days=1)
