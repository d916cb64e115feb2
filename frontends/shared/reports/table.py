"""A report's tables, and their form as lines of text."""

from collections.abc import Sequence
from typing import NamedTuple

from inspan.bus.model.conversation import Span, View

_BAR_COLUMNS = 16


class Row(NamedTuple):
    """A label with its figures, which line up in columns."""

    label: str
    figures: tuple[str, ...]
    share: float | None = None  # of the whole, from 0 to 1, to draw as a bar
    note: str = ""


class Table(NamedTuple):
    """Rows under a title. With no rows, the title is a sentence of its own."""

    title: str
    rows: Sequence[Row] = ()


def as_view(tables: Sequence[Table]) -> View:
    """The tables as aligned lines, with a blank one between two tables."""
    lines: list[tuple[Span, ...]] = []
    for table in tables:
        lines += [(), (Span(table.title, "bold" if table.rows else ""),)]
        label_width = max((len(row.label) for row in table.rows), default=0)
        widths = [max(map(len, column)) for column in zip(*(row.figures for row in table.rows), strict=True)]
        for row in table.rows:
            figures = "  ".join(figure.rjust(width) for figure, width in zip(row.figures, widths, strict=True))
            bar = "■" * round((row.share or 0) * _BAR_COLUMNS)
            text = f"  {row.label:{label_width}}  {figures}  "
            lines.append((Span(text), Span(bar, "accent"), Span(row.note, "muted")))
    return tuple(lines[1:])
