"""Changes to a file as tinted lines of code, with the words that differ marked."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from inspan.frontends.shared.highlight import highlighted, language_of
from inspan.frontends.tui.render.lines import BLANK, MARGIN, Line, indent, marked, rows, wrap

_NUMBERED = re.compile(r"([-+ ])( *\d+) (.*)", re.DOTALL)
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")


class DiffRow(NamedTuple):
    """One line of a diff."""

    sign: str  # `+`, `-` or a space; nothing for a row that is not the file's own
    text: str
    number: str = ""


def draw_rows(changes: Sequence[DiffRow], path: str, width: int) -> list[Line]:
    signs = "".join(row.sign or " " for row in changes)
    texts = [Line(tuple(span for part in rows([(row.text, "")]) for span in part)).text for row in changes]
    code = [Line(tuple(row)) for row in rows(highlighted("\n".join(texts), language_of(path)))]
    for swap in re.finditer(r"(-+)(\++)", signs):
        if len(swap[1]) == len(swap[2]):
            for old in range(*swap.span(1)):
                new = old + len(swap[1])
                code[old], code[new] = _mark_changed_words(code[old], code[new])
    lines = []
    for (sign, _, number), line in zip(changes, code, strict=False):
        fill, role = {"+": ("added", "success"), "-": ("removed", "error")}.get(sign, ("", "muted"))
        gutter = f"  {number} {sign or ' '} "
        note = line.text.replace("...", "⋮") if line.text.strip() == "..." else line.text
        spans = line.spans if sign else ((note, "muted"),)
        lines += indent(wrap(spans, width - len(gutter), words=False), (gutter, role), fill=fill)
    return lines


def parse_numbered(source: Sequence[str]) -> list[DiffRow]:
    """Reads the diff in an edit's result, whose lines carry their numbers."""
    changes = []
    for row in source:
        found = _NUMBERED.match(row)
        changes.append(DiffRow(sign=found[1], number=found[2], text=found[3]) if found else DiffRow("", row))
    return changes


def draw_patch(patch: str, width: int) -> list[Line]:
    """Draws a patch as git writes it, file by file."""
    lines: list[Line] = []
    for part in re.split(r"(?m)^diff --git ", patch)[1:]:
        heading, *source = part.removesuffix("\n").split("\n")
        path = heading[len(heading) // 2 + 1 :].strip('"').removeprefix("b/")  # it is there twice
        lines += [BLANK, *indent(wrap([(path, "code bold")], width - 2), MARGIN)]
        lines += draw_rows(_hunks(source), path, width)
    return lines


def _hunks(source: Sequence[str]) -> list[DiffRow]:
    changes: list[DiffRow] = []
    old = new = -1
    for line in source:
        if hunk := _HUNK.match(line):
            changes += [DiffRow("", "  ...")] if changes else []
            old = int(hunk[1])
            new = int(hunk[2])
        elif old >= 0 and (sign := line[:1]) in ("+", "-", " "):
            changes.append(DiffRow(sign, line[1:], f"{old if sign == '-' else new:4}"))
            old += sign != "+"
            new += sign != "-"
        elif line.startswith(("Binary files", "new mode")):
            changes.append(DiffRow("", line))
    return changes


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
