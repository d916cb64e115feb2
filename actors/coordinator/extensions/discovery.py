"""Which extensions a session gets. An executor finds a project's; the rest are on the fleet's own disk."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from inspan.bus.messages.extensions import LoadPlan
from inspan.bus.model.bundled import BUNDLED
from inspan.bus.model.resources import ExtensionSource, Resources, ResourceSet
from inspan.bus.model.settings import Settings
from inspan.common.agent_dir import AgentDir
from inspan.runtime.packages import ResourceRoot, extensions_in, is_switched_off, is_switched_on
from inspan.runtime.settings_files import merged_settings, read_settings


def plan_for(
    agent_dir: AgentDir, user_home: str, named: Resources, settings: Settings, found: ResourceSet, *, trusted: bool
) -> LoadPlan | None:
    """What the extension host is to load, in order. None if there are no extensions, and so no host."""
    sources = [source for path in named.extensions for source in _named(path)]
    if "extensions" not in named.without:
        own = read_settings(agent_dir) if found.settings else settings
        sources += [
            *found.extensions,
            *ResourceRoot(agent_dir.path, own, "user", agent_dir.path, user_home).extensions(),
        ]
        # Only the user can switch off the user's rules, and a project's hold in any case.
        has_rules = found.settings.get("approvals") is not None or is_switched_on("approvals", own, has_servers=False)
        sources += [ExtensionSource("approvals", "bundled")] if has_rules else []
        has_servers = found.mcp or os.path.exists(agent_dir.path / "mcp.json")
        sources += (
            [ExtensionSource("mcp", "bundled")] if has_servers and not is_switched_off("mcp", own, settings) else []
        )
    if not sources:
        return None
    once: dict[str, ExtensionSource] = {}
    for source in sorted(sources, key=_rank):
        if source.path != "mcp" or "mcp" not in named.without:
            once.setdefault(source.path if source.scope == "bundled" else os.path.realpath(source.path), source)
    deadline = settings.extension_timeout_ms / 1000
    merged = merged_settings(agent_dir, found.settings)
    return LoadPlan(tuple(once.values()), merged, found.mcp, named, trusted, deadline) if once else None


def with_sources(plan: LoadPlan, added: Sequence[ExtensionSource]) -> LoadPlan:
    return replace(plan, sources=tuple(sorted((*plan.sources, *added), key=_rank)))


def _named(path: str) -> list[ExtensionSource]:
    """The extensions at a path that the user named. One that is gone stays in the plan, so that the host reports it."""
    if path in BUNDLED:
        return [ExtensionSource(path, "bundled")]
    return [ExtensionSource(str(each), "flag") for each in extensions_in(Path(path)) or [Path(path)]]


def _rank(source: ExtensionSource) -> int:
    """The order of loading. Bundled extensions come last, so their hooks judge a call as others have left it."""
    return list(BUNDLED).index(source.path) if source.scope == "bundled" else -1
