"""Rows for people, or JSON for programs."""

import os
import shutil
from collections.abc import Sequence

import click

from inspan.bus.codec import encode
from inspan.common.text import one_line
from inspan.frontends.shared.blocking import write

json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def show_json(value: object) -> None:
    write(encode(value) + b"\n")


def show_table(
    headings: Sequence[str],
    rows: Sequence[Sequence[object]],
    right: Sequence[str] = (),
    details: Sequence[Sequence[str]] = (),
) -> None:
    """Prints aligned columns. `right` names those that hold numbers. In a terminal, the last is cut to fit.

    `details` has, for each row, printable lines to show under it in full.
    """
    cells = [list(headings), *([one_line(str(cell), 400) for cell in row] for row in rows)]
    widths = [max(_width(row[column]) for row in cells) for column in range(len(headings))]
    limit = shutil.get_terminal_size().columns if os.isatty(1) else None
    for index, row in enumerate(cells):
        columns = zip(row, widths, headings, strict=True)
        line = "  ".join(_padded(cell, size, right=name in right) for cell, size, name in columns).rstrip()
        line = f"{line[: limit - 1]}…" if limit and len(line) > limit else line
        click.echo(click.style(line, dim=True) if index == 0 else line)
        for detail in details[index - 1] if details and index else ():
            click.echo(" " * (widths[0] + 2) + detail)


def _padded(cell: str, size: int, *, right: bool) -> str:
    padding = " " * (size - _width(cell))
    return padding + cell if right else cell + padding


def _width(text: str) -> int:
    """How many columns of a terminal the text takes."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len  # slow to import

    return cell_len(text)
