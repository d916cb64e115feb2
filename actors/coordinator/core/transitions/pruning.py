"""Logs a batch of pruning when one is due. The decision is in `core/pruning/`."""

from inspan.actors.coordinator.core.effects import STORE
from inspan.actors.coordinator.core.pruning.selection import Protected
from inspan.actors.coordinator.core.pruning.timing import MIN_CONTEXT_TOKENS, Situation, edits_due
from inspan.actors.coordinator.core.run_context import active_tools
from inspan.actors.coordinator.core.transitions.state_machine import SessionMachine
from inspan.store.search.recall import RECALL


def prune_if_due(machine: SessionMachine, *, is_nearly_full: bool) -> None:
    """Prune before a request. `is_nearly_full` says that a summary would be asked for otherwise."""
    run_context = machine.run_context
    if not run_context.settings.pruning or machine.branch.tokens < MIN_CONTEXT_TOKENS:
        return
    discovery = run_context.discovery
    instructions = [skill.path for skill in discovery.resources.skills] + [file.path for file in discovery.instructions]
    situation = Situation(
        run_context.model,
        run_context.settings,
        Protected(machine.state.folder, instructions),
        machine.world.now,
        spent=machine.state.totals.usage.cost.total,
        mid_task=machine.run.needs_reply,
        is_nearly_full=is_nearly_full,
    )
    edits = edits_due(machine.branch, situation)
    if edits and _could_recall(machine):
        for edit in edits:
            machine.append_entry(edit)


def _could_recall(machine: SessionMachine) -> bool:
    """Whether the model would have the tool: the user may have excluded it, or an extension taken its name."""
    state = machine.state
    tools = active_tools(machine.run_context, state.config, state.registrations, compacted=False, pruned=True)
    recall = tools.active.get(RECALL.name)
    return recall is not None and recall.worker == STORE
