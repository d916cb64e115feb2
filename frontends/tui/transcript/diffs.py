"""Changes to a file as tinted lines of code, with the words that differ marked."""

from collections.abc import Sequence

from inspan.frontends.shared.diff import DiffRow, parse_patch
from inspan.frontends.shared.diff_highlight import highlight_rows
from inspan.frontends.tui.render.lines import BLANK, MARGIN, Line, indent, wrap


def draw_rows(changes: Sequence[DiffRow], path: str, width: int) -> list[Line]:
    return [line for lines in draw_each_row(changes, path, width, number_width(changes)) for line in lines]


def number_width(changes: Sequence[DiffRow]) -> int:
    """The cells that the widest line number takes."""
    return len(str(max((row.number or 0 for row in changes), default=0) or ""))


def draw_each_row(changes: Sequence[DiffRow], path: str, width: int, digits: int) -> list[list[Line]]:
    """The lines of each row, which are several if it wraps."""
    drawn = []
    for (sign, _, number), spans in zip(changes, highlight_rows(changes, path), strict=False):
        fill, role = {"+": ("added", "success"), "-": ("removed", "error")}.get(sign, ("", "muted"))
        gutter = f"  {number or '':>{digits}} {sign or ' '} "
        drawn.append(indent(wrap(spans, width - len(gutter)), (gutter, role), fill=fill))
    return drawn


def draw_patch(patch: str, width: int) -> list[Line]:
    """Draws a patch as git writes it, file by file."""
    lines: list[Line] = []
    for file in parse_patch(patch):
        lines += [BLANK, *indent(wrap([(file.path, "code bold")], width - 2), MARGIN)]
        lines += draw_rows(file.rows, file.path, width)
    return lines
