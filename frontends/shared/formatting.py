"""Numbers, times, paths and the details of tool results, as people read them."""

import os
import time

from inspan.common.ids import now_ms
from inspan.common.text import count_lines, pluralise


def count(number: int) -> str:
    """A number in a few characters, as in `12k` or `1.5M`."""
    for size, unit in ((10**9, "B"), (10**6, "M"), (1000, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.{int(number < 10 * size)}f}".removesuffix(".0") + unit
    return str(number)


def duration(ms: int) -> str:
    minutes, seconds = divmod(max(ms, 0) // 1000, 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60}m"
    return f"{minutes}m {seconds}s" if minutes else f"{seconds}s"


def precise_duration(ms: float) -> str:
    """Like `duration`, with tenths of a second for a short one."""
    return f"{ms / 1000:.1f}s" if ms < 10_000 else duration(round(ms))


def time_left(until_ms: int, now: int) -> str:
    """A countdown. It is rounded up, so it says 0s only once the time has come."""
    return duration(until_ms - now + 999)


def dollars(amount: float) -> str:
    return f"${amount:.{3 if 0 < amount < 1 else 2}f}"


def lines_read(text: str, details: object) -> str:
    """How many of a file's lines the result of `read` has. Its text may end in a notice, which does not count."""
    stated = details.get("lines") if isinstance(details, dict) else None
    return pluralise(stated if isinstance(stated, int) else count_lines(text), "line")


def edit_diff(details: object) -> str:
    """The diff in the details of a tool's result. Empty if there is none."""
    diff = details.get("diff") if isinstance(details, dict) else None
    return diff if isinstance(diff, str) else ""


def ago(time_ms: int) -> str:
    """How long ago a time was, as in `5m ago`."""
    seconds = max(0, now_ms() - time_ms) // 1000
    size, unit = next(pair for pair in ((86400, "d"), (3600, "h"), (60, "m"), (1, "s")) if max(seconds, 1) >= pair[0])
    return f"{seconds // size}{unit} ago"


def local_time(ms: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(ms / 1000))


def short_path(path: str) -> str:
    """The path with `~` for the user's home folder."""
    home = os.path.expanduser("~")
    return f"~{path[len(home) :]}" if f"{path}/".startswith(f"{home}/") else path
