"""Lines of text with roles, which is all that the screen is drawn from. A theme gives the roles their colours.

Nothing is ever parsed as markup, and `wrap` and `fit` drop control codes, so any text is safe to pass.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len, chop_cells, set_cell_size

from inspan.bus.model.conversation import View
from inspan.frontends.shared.spans import Span as Span
from inspan.frontends.shared.spans import clean, with_role
from inspan.frontends.shared.spans import joined as joined
from inspan.frontends.shared.spans import rows as rows

_WORD = re.compile(r" *[^ ]+ *| +")


class Line(NamedTuple):
    """One row of the screen."""

    spans: tuple[Span, ...] = ()
    fill: str = ""  # the role of the whole row
    margin: int = 0  # cells of decoration, which a copy leaves out
    continues: bool = False  # it is the rest of the line above

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.spans)


BLANK = Line()
MARGIN: Span = ("  ", "")


def width_of(spans: Iterable[Span]) -> int:
    return sum(cell_len(text) for text, _ in spans)


def wrap(spans: Iterable[Span], width: int) -> list[Line]:
    """Breaks at line feeds, then between words. Only a word that is wider than a line is cut."""
    return [line for row in rows(spans) for line in _wrap_row(row, max(width, 2))]


def draw_view(view: View, width: int) -> list[Line]:
    """The lines of what an extension has drawn. Its styles are roles."""
    return [line for row in view for line in wrap(((span.text, span.style) for span in row), width)]


def fit(spans: Iterable[Span], width: int, right: Sequence[Span] = (), fill: str = "") -> Line:
    """One row, with `right` at its far end. What is too long ends in an ellipsis, and the left gives way first."""
    right = _cut(right, width * 2 // 3)
    room = width - width_of(right)
    left = _cut(spans, room - 2 * bool(right))
    return Line((*left, (" " * (room - width_of(left)), ""), *right) if right else tuple(left), fill)


def indent(lines: Iterable[Line], first: Span, rest: Span | None = None, fill: str = "") -> list[Line]:
    """Puts a marker before the first line, and `rest` or else spaces before the others."""
    size = cell_len(first[0])
    rest = rest or (" " * size, "")
    return [
        Line((rest if index else first, *line.spans), fill or line.fill, line.margin + size, line.continues)
        for index, line in enumerate(lines)
    ]


def marked(line: Line, start: int, end: int, role: str) -> Line:
    """Adds a role to the characters from `start` up to `end`."""
    return line._replace(spans=tuple(with_role(line.spans, start, end, role)))


def _cut(spans: Iterable[Span], width: int) -> list[Span]:
    whole = [(clean(text[:2000]).replace("\n", " "), role) for text, role in spans]
    if width_of(whole) <= width:
        return whole
    kept: list[Span] = []
    for text, role in whole if width > 0 else ():
        if cell_len(text) >= width:
            return [*kept, (set_cell_size(text, width - 1) + "…", role)]
        kept.append((text, role))
        width -= cell_len(text)
    return kept


def _wrap_row(row: list[Span], width: int) -> Iterator[Line]:
    if width_of(row) <= width:
        yield Line(tuple(row))
        return
    text = "".join(text for text, _ in row)
    sizes = _between_words(text, width)
    waiting = row[::-1]
    for index, size in enumerate(sizes):
        spans = []
        wanted = size
        while wanted:
            text, role = waiting.pop()
            spans.append((text[:wanted], role))
            waiting += [(text[wanted:], role)] if len(text) > wanted else []
            wanted -= len(spans[-1][0])
        yield Line(tuple(spans), continues=index > 0)


def _between_words(text: str, width: int) -> Iterator[int]:
    """How many characters each line takes. Spaces may hang over the edge."""
    taken = used = 0
    for word in _WORD.findall(text):
        size = cell_len(word.rstrip(" "))
        if taken and used + size > width:
            yield taken
            taken = used = 0
        *full, last = chop_cells(word, width) if size > width else [word]
        yield from map(len, full)
        taken += len(last)
        used += cell_len(last)
    yield taken
