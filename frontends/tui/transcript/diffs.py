"""Changes to a file as tinted lines of code, with the words that differ marked."""

import re
from collections.abc import Sequence
from itertools import takewhile

from inspan.frontends.shared.diff import DiffRow, parse_patch
from inspan.frontends.shared.highlight import highlighted, language_of
from inspan.frontends.tui.render.lines import BLANK, MARGIN, Line, indent, marked, rows, wrap


def draw_rows(changes: Sequence[DiffRow], path: str, width: int) -> list[Line]:
    return [line for lines in draw_each_row(changes, path, width, number_width(changes)) for line in lines]


def number_width(changes: Sequence[DiffRow]) -> int:
    """The cells that the widest line number takes."""
    return len(str(max((row.number or 0 for row in changes), default=0) or ""))


def draw_each_row(changes: Sequence[DiffRow], path: str, width: int, digits: int) -> list[list[Line]]:
    """The lines of each row, which are several if it wraps."""
    signs = "".join(row.sign or " " for row in changes)
    texts = [Line(tuple(span for part in rows([(row.text, "")]) for span in part)).text for row in changes]
    code = [Line(tuple(row)) for row in rows(highlighted("\n".join(texts), language_of(path)))]
    for swap in re.finditer(r"(-+)(\++)", signs):
        if len(swap[1]) == len(swap[2]):
            for old in range(*swap.span(1)):
                new = old + len(swap[1])
                code[old], code[new] = _mark_changed_words(code[old], code[new])
    drawn = []
    for (sign, _, number), line in zip(changes, code, strict=False):
        fill, role = {"+": ("added", "success"), "-": ("removed", "error")}.get(sign, ("", "muted"))
        gutter = f"  {number or '':>{digits}} {sign or ' '} "
        spans = line.spans if sign else ((line.text, "muted"),)
        drawn.append(indent(wrap(spans, width - len(gutter)), (gutter, role), fill=fill))
    return drawn


def draw_patch(patch: str, width: int) -> list[Line]:
    """Draws a patch as git writes it, file by file."""
    lines: list[Line] = []
    for file in parse_patch(patch):
        lines += [BLANK, *indent(wrap([(file.path, "code bold")], width - 2), MARGIN)]
        lines += draw_rows(file.rows, file.path, width)
    return lines


def _mark_changed_words(old: Line, new: Line) -> tuple[Line, Line]:
    """Marks the words in which two versions of a line differ, unless that is most of them."""
    before, after = (re.findall(r"\w+|.", line.text) for line in (old, new))
    opening = _common_prefix(before, after)
    same = len(opening)
    closing = _common_prefix(before[same:][::-1], after[same:][::-1])
    start = len("".join(opening))
    end = len("".join(closing))
    if (start + end) * 3 < min(len(old.text), len(new.text)):
        return old, new
    return marked(old, start, len(old.text) - end, "lost"), marked(new, start, len(new.text) - end, "gained")


def _common_prefix(one: list[str], other: list[str]) -> list[str]:
    return [word for word, _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))]
