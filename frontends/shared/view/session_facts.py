"""What `/status` says."""

from inspan.bus import VERSION
from inspan.bus.model.modes import MODES
from inspan.common.ids import short_id
from inspan.frontends.shared.formatting import count, dollars, short_path
from inspan.frontends.shared.view.labels import describe_placement, loaded_resources
from inspan.frontends.shared.view.session_view import SessionView


def status_facts(view: SessionView) -> list[tuple[str, str]]:
    """What the session works with, as names and values."""
    state = view.session.state
    model = view.model
    facts = {
        "Version": VERSION,
        "Session": f"{short_id(state.id)}, {state.status}" + ", not saved" * state.header.ephemeral,
        "Folder": short_path(state.config.cwd),
        "Branch": view.workspace and view.workspace.branch,
        "Tools run": describe_placement(state) or "in that folder, with your rights",
        "Mode": MODES[view.session.mode].label,
        "Model": str(model.ref) if model else "none; /login saves a key",
        "Thinking": model and model.reasoning and (state.thinking or "off"),
        "Context": model and f"{count(view.tokens or 0)} of {count(model.context_window)} tokens",
        "Cost": dollars(state.totals.usage.cost.total),
        "Settings": short_path(str(view.connection.agent_dir.settings)),
    }
    loaded = loaded_resources(view.session.catalog, state.config.cwd)
    facts |= {kind.title(): ", ".join(names) for kind, names in loaded.items()}
    return [(what, value) for what, value in facts.items() if isinstance(value, str) and value]
