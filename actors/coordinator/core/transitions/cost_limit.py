"""`--max-cost`, which is never ignored in silence: it holds, or the user is told why it cannot."""

from inspan.actors.coordinator.core.transitions.state_machine import SessionMachine
from inspan.bus.model.records import Notified


def reason_to_pause(machine: SessionMachine) -> str | None:
    limit = machine.state.config.max_cost
    run = machine.run
    model = machine.run_context.model
    if not limit:
        return None
    if run.cost >= limit:
        return f"It has spent ${run.cost:.2f}, and the limit is ${limit:.2f} (--max-cost)."
    if model.billing == "unknown":
        return (
            f"--max-cost cannot be enforced, because {model.ref} has no known price. "
            'Give it a "cost" in models.json ({} if it is free), or lift the limit with --max-cost 0.'
        )
    if model.billing == "metered" and run.turns and _last_reply_went_uncounted(machine):
        return (
            f"--max-cost cannot be enforced, because {model.provider} reported no token usage. "
            "Lift the limit with --max-cost 0, and use --max-turns instead."
        )
    return None


def warn_if_free(machine: SessionMachine) -> None:
    """Warn in a run's first turn that --max-cost cannot stop a free model, if no other limit would."""
    config = machine.state.config
    model = machine.run_context.model
    if config.max_cost and not config.max_turns and model.billing == "free" and machine.run.turns == 1:
        machine.log(Notified(f"{model.ref} is free, so it never reaches --max-cost; --max-turns limits its runs."))


def unattended(machine: SessionMachine) -> tuple[int, float] | None:
    """The turns and the cost since the last frontend left."""
    run = machine.run
    before = run.unattended_since
    return (run.turns - before.turns, run.cost - before.cost) if before else None


def budget(machine: SessionMachine) -> float | None:
    """The dollars that the run may still spend, if there is a limit."""
    run = machine.state.run
    limit = machine.state.config.max_cost
    unattended_limit = machine.run_context.settings.unattended.max_cost
    left = [limit - (run.cost if run else 0)] if limit else []
    if run and unattended_limit and machine.run_context.model.billing == "metered" and (alone := unattended(machine)):
        left.append(unattended_limit - alone[1])
    return min(left, default=None)


def _last_reply_went_uncounted(machine: SessionMachine) -> bool:
    reply = machine.branch.last_reply
    return bool(reply and not reply.failed and not (reply.usage.context_tokens or reply.usage.cost.total))
