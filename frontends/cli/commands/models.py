"""`inspan models`."""

import click

from inspan.bus.messages.gateway import ListModels, RefreshCatalogue
from inspan.bus.model.models import Model
from inspan.frontends.cli.arguments import SortedArguments
from inspan.frontends.cli.tables import json_flag, show_json, show_table
from inspan.frontends.shared.blocking import connected, show
from inspan.runtime.provider_help import GETTING_STARTED

_NUMBERS = ("CONTEXT", "OUTPUT", "$/M IN", "$/M OUT")


@click.command()
@click.argument("words", nargs=-1, metavar="[SEARCH]... | refresh")
@click.option("-a", "--all", "everything", is_flag=True, help="Include providers that have no key.")
@click.option("--url", metavar="URL", help="With refresh: a mirror of models.dev's api.json.")
@json_flag
@click.pass_obj
def models(given: SortedArguments, words: tuple[str, ...], everything: bool, url: str | None, as_json: bool) -> None:
    """List the models that you can use, with limits and prices. `refresh` downloads current ones from models.dev.

    \b
      inspan models sonnet
      inspan models --all --json qwen coder
      inspan models refresh
    """
    if words == ("refresh",) and not given.has_separator:
        return _refresh(url, as_json)
    if url:
        raise click.UsageError("--url goes with `inspan models refresh`.")
    search = " ".join(words)
    found = connected(
        lambda connection: connection.coordinator.ask(ListModels(connection.caller, search, usable_only=not everything))
    )
    if as_json:
        show_json(found)
    elif found:
        show_table(("MODEL", *_NUMBERS, "FEATURES"), [_row(model) for model in found], right=_NUMBERS)
    elif everything:
        show(f'No model matches "{search}". One that is not listed still works as --model provider/id.')
    else:
        show(f'No model that you can use matches "{search}"; --all searches the rest.' if search else GETTING_STARTED)
    return None


def _refresh(url: str | None, as_json: bool) -> None:
    done = connected(lambda connection: connection.coordinator.ask(RefreshCatalogue(connection.caller, url)))
    if as_json:
        show_json(done)
    else:
        show(f"Updated the limits and prices of {done.models} models; {done.added} are new.")


def _row(model: Model) -> tuple[str, ...]:
    prices = (f"{price:g}" if price else "-" for price in (round(model.cost.input, 3), round(model.cost.output, 3)))
    features = ["thinking"] * model.reasoning + ["images"] * ("image" in model.input)
    return str(model.ref), f"{model.context_window:,}", f"{model.max_tokens:,}", *prices, ", ".join(features)
