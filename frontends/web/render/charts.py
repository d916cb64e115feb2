"""Figures as bars and tables. A bar's size is an SVG attribute, as the content policy allows no inline style."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from htpy import Element, Node, div, g, h2, li, p, rect, section, span, svg, table, tbody, td, th, title, tr, ul

from inspan.common.text import printable
from inspan.frontends.shared.reports.table import Row, Table

_HEIGHT = 100
_FEWEST_COLUMNS = 12  # so that two or three are not drawn as slabs


class Column(NamedTuple):
    """One bar of a chart, with a value for each series."""

    label: str
    values: Sequence[float]


def stacked_bars(name: str, series: Sequence[str], columns: Sequence[Column], show: Callable[[float], str]) -> Element:
    """A chart with a legend that has the total of each series. `show` puts a value into words."""
    highest = max(sum(column.values) for column in columns) or 1
    totals = [sum(values) for values in zip(*(column.values for column in columns), strict=True)]
    bars = []
    for place, column in enumerate(columns):
        top = float(_HEIGHT)
        pieces: list[Node] = [rect(".slot", x=place, y=0, width=1, height=_HEIGHT)]
        for number, value in enumerate(column.values):
            height = _HEIGHT * value / highest
            top -= height
            if value > 0:
                size = {"x": f"{place + 0.12:.2f}", "y": f"{top:.2f}", "width": "0.76", "height": f"{height:.2f}"}
                pieces.append(rect(size, class_=f"series-{number}"))
        bars.append(g[title[f"{column.label}: {show(sum(column.values))}"], pieces])
    box = f"0 0 {max(len(columns), _FEWEST_COLUMNS)} {_HEIGHT}"
    legend = (
        li[span(class_=f"swatch series-{number}"), printable(label), span(".muted")[show(total)]]
        for number, (label, total) in enumerate(zip(series, totals, strict=True))
    )
    return section(".card.chart")[
        h2[name],
        div(".axis")[span[show(highest)]],
        svg(viewBox=box, preserveAspectRatio="none", role="img", aria_label=name)[bars],
        div(".axis")[span[columns[0].label], len(columns) >= _FEWEST_COLUMNS and span[columns[-1].label]],
        ul(".legend")[legend],
    ]


def report(shown: Table) -> Element:
    if not shown.rows:
        return p(".card.muted")[shown.title]
    return section(".card")[h2[shown.title], table(".report")[tbody[map(_row, shown.rows)]]]


def _row(row: Row) -> Element:
    bar = None
    if row.share is not None:
        bar = svg(".share", aria_hidden="true")[rect(width=f"{row.share:.1%}", height="100%", rx=3)]
    figures = (td(".figure")[figure] for figure in row.figures)
    return tr[th(scope="row")[printable(row.label)], figures, td(".rest")[bar, printable(row.note)]]
