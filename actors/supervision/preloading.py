"""What a supervisor loads before it forks, so that the work is done once and its memory is shared among the actors."""

import gc
from importlib import import_module

from inspan.bus.codec import decoder

_FOR_ALL = ("actors.threads", "bus.messages.gateway", "store.projections.messages")
_FOR_ALL_BUT_GATEWAY = (
    "bus.call_ledger",
    "bus.messages.commands",
    "bus.messages.compactor",
    "bus.messages.deletion",
    "bus.messages.store",
    "bus.messages.tasks",
    "bus.messages.workspace_queries",
    "bus.messages.workspace_sync",
    "runtime.packages",
    "store.projections.cut_points",
    "store.projections.fold",
    "store.projections.tasks",
    "store.search.recall",
)


def preload_for_all() -> None:
    _import(_FOR_ALL)
    gc.freeze()


def preload_for_all_but_gateway() -> None:
    """The gateway is the slowest to start and needs none of this, so it is forked first and loads on another core."""
    from inspan.bus.model.entries import KnownEntry
    from inspan.bus.model.records import Record
    from inspan.bus.model.state import SessionState

    _import(_FOR_ALL_BUT_GATEWAY)
    for shape in (KnownEntry, Record, SessionState):
        decoder(shape)
    gc.freeze()


def _import(modules: tuple[str, ...]) -> None:
    for name in modules:
        import_module(f"inspan.{name}")
