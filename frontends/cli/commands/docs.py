"""`inspan docs`: the manual that is installed with inspan."""

import re
from pathlib import Path

import click

from inspan.common.errors import InspanError
from inspan.frontends.cli.tables import show_table

_FOLDER = Path(__file__).resolve().parents[3] / "docs"


def _pages() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_FOLDER.glob("*.md"))}


def _complete_page(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    return [name for name in _pages() if name.startswith(typed)]


@click.command()
@click.argument("page", required=False, shell_complete=_complete_page)
def docs(page: str | None) -> None:
    """Read a page of the manual. With no PAGE, list the pages.

    \b
      inspan docs
      inspan docs settings
    """
    pages = _pages()
    if page is None:
        show_table(("PAGE", "TITLE"), [(name, _title(path)) for name, path in pages.items()])
        click.echo("\nIf you are new here, start with `inspan docs tutorial`.")
    elif path := pages.get(page.lower().removesuffix(".md")):
        click.echo_via_pager(path.read_text("utf-8").rstrip())
    else:
        raise InspanError(f"The manual has no page {page!r}; `inspan docs` lists them.")


def _title(path: Path) -> str:
    heading = re.search(r"^# (.*)", path.read_text("utf-8"), re.MULTILINE)
    return heading[1] if heading else ""
