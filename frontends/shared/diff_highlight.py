"""The rows of a diff as highlighted code, with the words that differ marked `lost` and `gained`."""

import re
from collections.abc import Sequence
from itertools import takewhile

from inspan.frontends.shared.diff import DiffRow
from inspan.frontends.shared.highlight import highlighted, language_of
from inspan.frontends.shared.spans import Span, clean, rows, with_role

_CONCEALING = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def highlight_rows(changes: Sequence[DiffRow], path: str) -> list[list[Span]]:
    """The spans of each row."""
    signs = "".join(row.sign or " " for row in changes)
    texts = [_spelt_out(row.text) for row in changes]
    code = rows(highlighted("\n".join(texts), language_of(path)))
    for swap in re.finditer(r"(-+)(\++)", signs):
        if len(swap[1]) == len(swap[2]):
            for old in range(*swap.span(1)):
                new = old + len(swap[1])
                if shared := _shared_ends(texts[old], texts[new]):
                    start, end = shared
                    code[old] = with_role(code[old], start, len(texts[old]) - end, "lost")
                    code[new] = with_role(code[new], start, len(texts[new]) - end, "gained")
    return [spans if row.sign else [(text, "muted")] for row, text, spans in zip(changes, texts, code, strict=False)]


def _spelt_out(line: str) -> str:
    """A line with nothing hidden from its reviewer: an escape sequence or a change of direction could conceal code."""
    return clean(_CONCEALING.sub(lambda found: ascii(found[0])[1:-1], line.removesuffix("\r")))


def _shared_ends(old: str, new: str) -> tuple[int, int] | None:
    """How many characters two versions of a line share at their start and their end. None if that is little."""
    before, after = (re.findall(r"\w+|.", text) for text in (old, new))
    opening = _common_prefix(before, after)
    same = len(opening)
    closing = _common_prefix(before[same:][::-1], after[same:][::-1])
    start = len("".join(opening))
    end = len("".join(closing))
    return None if (start + end) * 3 < min(len(old), len(new)) else (start, end)


def _common_prefix(one: list[str], other: list[str]) -> list[str]:
    return [word for word, _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))]
