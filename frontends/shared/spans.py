"""Text with roles, such as `muted` or `keyword`. Each frontend gives the roles their colours."""

import re
from collections.abc import Iterable, Sequence

from inspan.common.text import printable

Span = tuple[str, str]  # text, and its roles with spaces between


def rows(spans: Iterable[Span]) -> list[list[Span]]:
    """Splits spans at line feeds, and drops control codes."""
    found: list[list[Span]] = [[]]
    for text, role in spans:
        first, *others = clean(text).split("\n")
        found[-1] += [(first, role)] if first else []
        found += ([(other, role)] if other else [] for other in others)
    return found


def joined(parts: Iterable[Sequence[Span]], separator: Span = (" · ", "muted")) -> list[Span]:
    """The parts that are not empty, with a separator between them."""
    return [span for part in parts if part for span in (separator, *part)][1:]


def with_role(spans: Iterable[Span], start: int, end: int, role: str) -> list[Span]:
    """Adds a role to the characters from `start` up to `end`."""
    parts = []
    at = 0
    for text, own in spans:
        low = max(start - at, 0)
        high = max(end - at, 0)
        parts += [(text[:low], own), (text[low:high], f"{own} {role}"), (text[high:], own)]
        at += len(text)
    return [part for part in parts if part[0]]


def clean(text: str) -> str:
    """The text with no control codes or tabs, and with line feeds as its only line breaks."""
    return text if text.isprintable() else re.sub("[\u2028\u2029]", "\n", printable(text)).replace("\t", "    ")
