"""Takes up what a session is set up with: its configuration, its run context, and registered tools and hooks."""

from msgspec.structs import replace

from inspan.actors.coordinator.core.events import ConfigChosen, ModelResolved
from inspan.actors.coordinator.core.run_context import RunContext
from inspan.actors.coordinator.core.transitions.state_machine import SessionMachine
from inspan.bus.model.entries import ModelChangeEntry, ThinkingLevelEntry
from inspan.bus.model.records import Configured, Notified, Registered

_FORMER_SECRETS = 8  # a token outlives its replacement, and may have been renewed since the model was resolved


def use_context(machine: SessionMachine, run_context: RunContext) -> None:
    """Replace the run context, and log those of its warnings that are new."""
    for warning in run_context.warnings:
        if warning not in machine.run_context.warnings:
            machine.log(Notified(warning))
    machine.run_context = replace(run_context, secrets=_with_former(machine, run_context.secrets))


def use_model(machine: SessionMachine, resolved: ModelResolved) -> None:
    secrets = _with_former(machine, resolved.secrets)
    machine.run_context = replace(
        machine.run_context, model=resolved.model, thinking=resolved.thinking, secrets=secrets
    )


def add_secrets(machine: SessionMachine, secrets: tuple[str, ...]) -> None:
    newest_first = dict.fromkeys((*secrets, *machine.run_context.secrets))
    machine.run_context = replace(machine.run_context, secrets=tuple(newest_first))


def _with_former(machine: SessionMachine, secrets: tuple[str, ...]) -> tuple[str, ...]:
    former = [secret for secret in machine.run_context.secrets if secret not in secrets]
    return *secrets, *former[:_FORMER_SECRETS]


def configure(machine: SessionMachine, chosen: ConfigChosen) -> None:
    if chosen.config != machine.state.config:
        machine.log(Configured(chosen.config))
    if chosen.names_model or not (machine.state.model or machine.run_context.problem):
        log_model_choice(machine)


def register(machine: SessionMachine, registered: Registered) -> None:
    """Log a registration, unless the log has it already."""
    logged = (each for each in machine.state.registrations if each.registrant == registered.registrant)
    if registered != next(logged, Registered(registered.registrant)):
        machine.log(registered)


def log_model_choice(machine: SessionMachine) -> None:
    """Log the run context's model and thinking level, where they are not what the log last said."""
    model = machine.run_context.model
    thinking = machine.run_context.thinking
    if model.id and model.ref != machine.state.model:
        machine.append_entry(ModelChangeEntry(model.provider, model.id))
    if model.id and thinking != machine.state.thinking:
        machine.append_entry(ThinkingLevelEntry(thinking))
