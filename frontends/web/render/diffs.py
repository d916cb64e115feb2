"""A diff's rows as lines of code."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from itertools import groupby

from htpy import Element, Node, div, p, section, span
from markupsafe import Markup

from inspan.common.text import pluralise, printable
from inspan.frontends.shared.diff import DiffRow
from inspan.frontends.shared.diff_highlight import highlight_rows
from inspan.frontends.shared.spans import Span
from inspan.frontends.web.render.text import spans

_KINDS = {"+": "added", "-": "removed", " ": "same", "": "aside"}
_HIGHLIGHTED_TOGETHER = 400  # rows; the highlighter leaves a very long text plain
_PREVIEW_COLUMNS = 500
_PIECE_ROWS = 200  # the style sheet has the height of so many
_LINE = Markup('<div class="line {kind}">{number}<code>{code}</code></div>')
_NUMBER = Markup('<span class="number">{}</span>')


def unified(rows: Sequence[DiffRow], path: str) -> Element:
    lines = (
        _line(row, code, _NUMBER.format(row.number or "")) for row, code in zip(rows, _code(rows, path), strict=True)
    )
    return div(".diff")[Markup().join(lines)]


def file_preview(path: str, rows: Sequence[DiffRow], most: int, details: list[Span]) -> Element:
    """The first rows of a file's diff, under its path. A very long one is cut short."""
    heading = div(".fold")[span(".subject")[printable(path)], span(".details")[spans(details)]]
    more = len(rows) > most and p(".more")[pluralise(len(rows) - most, "more line")]
    shown = [
        row if len(row.text) <= _PREVIEW_COLUMNS else row._replace(text=f"{row.text[:_PREVIEW_COLUMNS]}…")
        for row in rows[:most]
    ]
    return section(".file")[heading, unified(shown, path), more]


def side_by_side(
    rows: Sequence[DiffRow],
    path: str,
    *,
    old_numbers: dict[int, int],
    number: Callable[[int], Markup] | None,
    below: Mapping[int, Element],
) -> Element:
    """Old lines beside new ones. Where there is no room for that, the style sheet makes one column of it.

    `old_numbers` has the old number of each unchanged line, by its new one. `number` makes the element for the
    number of the row with an index, and `below` has what stands under any rows, by their index.
    """

    def lines_of(index: int) -> list[Node]:
        row = rows[index]
        gutter = number(index) if number and row.sign else _NUMBER.format(row.number or "")
        lines: list[Node] = [_line(row, code[index], gutter)]
        if row.sign == " ":
            old_number = _NUMBER.format(old_numbers.get(row.number or 0, ""))
            lines.insert(0, _LINE.format(kind="same old", number=old_number, code=code[index]))
        return lines

    code = _code(rows, path)
    runs: list[Node] = []
    for is_same, run in groupby(range(len(rows)), lambda index: rows[index].sign == " "):
        for piece in _cut_at(list(run), rows, below):
            lines = [lines_of(index) for index in piece]
            classes = ["run", not is_same and "change", len(piece) >= _PIECE_ROWS and "long"]
            runs += [div(class_=classes)[lines], [below.get(index) for index in piece]]
    return div(".diff.split")[runs]


def _cut_at(run: list[int], rows: Sequence[DiffRow], cuts: Container[int]) -> list[list[int]]:
    """A run of rows in pieces, each of which ends with a row that is in `cuts`, and the row beside that.

    A long run is also cut at intervals, so that the browser lays out only the pieces in view.
    """
    sides = Counter[bool]()
    levels = {}  # how far down each row stands on its side
    for index in run:
        is_old = rows[index].sign == "-"
        levels[index] = sides[is_old]
        sides[is_old] += 1
    ends = sorted({level for index, level in levels.items() if index in cuts or (level + 1) % _PIECE_ROWS == 0})
    pieces: list[list[int]] = [[] for _ in range(len(ends) + 1)]
    for index in run:
        pieces[bisect_left(ends, levels[index])].append(index)
    return list(filter(None, pieces))


def _code(rows: Sequence[DiffRow], path: str) -> list[Markup]:
    starts = range(0, len(rows), _HIGHLIGHTED_TOGETHER)
    return [spans(row) for start in starts for row in highlight_rows(rows[start : start + _HIGHLIGHTED_TOGETHER], path)]


def _line(row: DiffRow, code: Markup, number: Markup) -> Markup:
    return _LINE.format(kind=_KINDS[row.sign], number=number, code=code)
