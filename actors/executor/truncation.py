"""How much text a result may hold, and which part is kept when there is more."""

import re
from collections.abc import Iterable
from typing import Literal

from inspan.bus.conversation import Shape

MAX_LINES = 2000
MAX_BYTES = 50 << 10
MAX_SIZE = f"{MAX_BYTES >> 10} KB"
WINDOW_BYTES = MAX_BYTES + 64  # enough of a longer text to cut it as if it were all there


class Truncation(Shape, frozen=True, omit_defaults=False):
    content: str
    truncated: bool
    truncated_by: Literal["lines", "bytes"] | None
    total_lines: int
    total_bytes: int
    output_lines: int
    output_bytes: int
    last_line_partial: bool = False
    first_line_exceeds_limit: bool = False
    max_lines: int = MAX_LINES
    max_bytes: int = MAX_BYTES


def count_lines(data: bytes) -> int:
    """A final line feed does not start another line."""
    return data.count(b"\n") + (data[-1:] not in (b"", b"\n"))


def keep_head(text: str, max_lines: int = MAX_LINES, max_bytes: int = MAX_BYTES) -> Truncation:
    data = text.encode()
    total = count_lines(data)
    if total <= max_lines and len(data) <= max_bytes:
        return Truncation(text, False, None, total, len(data), total, len(data), False, False, max_lines, max_bytes)
    lines = _fitting(data.split(b"\n", max_lines)[: min(total, max_lines)], max_bytes)
    kept = b"\n".join(lines)
    by: Literal["lines", "bytes"] = "lines" if len(lines) == max_lines < total else "bytes"
    return Truncation(
        kept.decode(), True, by, total, len(data), len(lines), len(kept), False, not lines, max_lines, max_bytes
    )


def keep_tail(text: str, max_lines: int = MAX_LINES, max_bytes: int = MAX_BYTES) -> Truncation:
    data = text.encode()
    total = count_lines(data)
    if total <= max_lines and len(data) <= max_bytes:
        return Truncation(text, False, None, total, len(data), total, len(data), False, False, max_lines, max_bytes)
    body = data.removesuffix(b"\n")
    candidates = body.rsplit(b"\n", max_lines)[-max_lines:]
    lines = _fitting(reversed(candidates), max_bytes)
    kept = b"\n".join(reversed(lines))
    # Whole lines would leave nothing to read, so the end of the long one before them is kept too.
    partial = len(lines) < len(candidates) and not kept.strip()
    if partial:
        kept = body[_clean_start(body, len(body) - max_bytes) :]
    shown = kept.count(b"\n") + 1
    by: Literal["lines", "bytes"] = "lines" if len(lines) == max_lines < total else "bytes"
    return Truncation(kept.decode(), True, by, total, len(data), shown, len(kept), partial, False, max_lines, max_bytes)


def _fitting(lines: Iterable[bytes], room: int) -> list[bytes]:
    kept = []
    for line in lines:
        if len(line) > room:
            break
        kept.append(line)
        room -= len(line) + 1
    return kept


def _clean_start(data: bytes, at: int) -> int:
    """The first position from `at` that is inside neither a character nor a colour code."""
    escape = data.rfind(b"\x1b", max(0, at - 48), at)
    if escape >= 0 and (code := re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]").match(data, escape)):
        at = max(at, code.end())
    while at < len(data) and data[at] & 0xC0 == 0x80:
        at += 1
    return at


def with_notices(text: str, *notices: str) -> str:
    """Notices follow a blank line, in square brackets, and do not count toward the limits."""
    if not notices:
        return text
    bracketed = "\n".join(f"[{notice}]" for notice in notices)
    return text.removesuffix("\n") + "\n\n" + bracketed if text else bracketed


def size_in_words(size: int) -> str:
    return f"{size / (1 << 20):.1f} MB" if size >= 1 << 20 else f"{size / (1 << 10):.1f} KB"
