"""A session's state in words."""

from pathlib import PurePath

from inspan.bus.messages.session_ui import SessionCatalog
from inspan.bus.model.models import Model
from inspan.bus.model.placement import PinnedFolder, SyncedCopy
from inspan.bus.model.state import SessionState
from inspan.frontends.shared.formatting import count, short_path
from inspan.store.projections.tasks import has_own_workspace


def shown_name(state: SessionState) -> str | None:
    """What to call the session beside its transcript: its name or, for a task, its title."""
    return state.title if has_own_workspace(state) and not state.blank else state.name


def describe_placement(state: SessionState) -> str:
    """Where the session's tools run; empty if that is its own folder, with the user's rights."""
    placement = state.config.placement
    sandbox = state.config.sandbox
    words = ["sandboxed" + " with network" * sandbox.network] if sandbox else []
    if isinstance(placement, PinnedFolder):
        words.append(f"on {placement.machine}")
    elif isinstance(placement, SyncedCopy):
        machine = state.lease.machine if state.lease else placement.label
        words.append(f"in a copy on {machine}" if placement.label else "in a worktree")
    elif placement:
        words.append("in its parent's copy")
    return " ".join(words)


def describe_model(model: Model) -> tuple[str, str, str]:
    """A model's context window, its prices for input and output if it has any, and its abilities."""
    cost = model.cost
    price = f"${cost.input:.3g} / ${cost.output:.3g}" if cost.input or cost.output else ""
    features = ["thinking"] * model.reasoning + ["images"] * ("image" in model.input)
    return count(model.context_window), price, " ".join(features)


def loaded_resources(catalog: SessionCatalog, cwd: str) -> dict[str, list[str]]:
    """The names of the session's resources by kind, for the top of the transcript."""
    names = {
        "instructions": [short_path(path.removeprefix(f"{cwd}/")) for path in catalog.instructions],
        "extensions": [PurePath(path).stem for path in catalog.extensions],
        "skills": [each.name.removeprefix("skill:") for each in catalog.commands if each.source == "skill"],
        "prompts": [f"/{each.name}" for each in catalog.commands if each.source == "prompt"],
        "themes": [theme.name for theme in catalog.themes],
    }
    return {kind: found for kind, found in names.items() if found}
