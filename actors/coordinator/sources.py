"""Which extensions a session gets. A project's come with its survey; the rest are on the fleet's own disk."""

import os
from pathlib import Path

from inspan.bus.extensions import Plan
from inspan.bus.home import Home
from inspan.bus.packages import Shelf, extensions_in
from inspan.bus.resources import BUNDLED, Found, Resources, Source
from inspan.bus.settings import Settings, merged_settings, read_settings


def plan_for(
    home: Home, user_home: str, named: Resources, settings: Settings, found: Found, *, trusted: bool
) -> Plan | None:
    """None if there are no extensions, and so no host."""
    sources = [source for path in named.extensions for source in _named(path)]
    if "extensions" not in named.without:
        own = read_settings(home) if found.settings else settings
        sources += [*found.extensions, *Shelf(home.path, own, "user", home.path, user_home).extensions()]
        sources += [Source("approvals", "bundled")] if settings.approvals is not None else []
        has_servers = found.mcp or os.path.exists(home.path / "mcp.json")
        sources += [Source("mcp", "bundled")] if has_servers else []
    if not sources:
        return None
    once: dict[str, Source] = {}
    for source in sorted(sources, key=_rank):
        if source.path != "mcp" or "mcp" not in named.without:
            once.setdefault(source.path if source.scope == "bundled" else os.path.realpath(source.path), source)
    deadline, merged = settings.extension_timeout_ms / 1000, merged_settings(home, found.settings)
    return Plan(tuple(once.values()), merged, found.mcp, named, trusted, deadline) if once else None


def _named(path: str) -> list[Source]:
    """One that is gone stays in the plan, so that the host reports it."""
    if path in BUNDLED:
        return [Source(path, "bundled")]
    return [Source(str(each), "flag") for each in extensions_in(Path(path)) or [Path(path)]]


def _rank(source: Source) -> int:
    """The bundled gates come last, so they judge a call as other extensions have left it."""
    return BUNDLED.index(source.path) if source.scope == "bundled" else -1
