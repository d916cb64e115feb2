"""Tells the model the date and the state of its workspace, without changing what a provider has cached.

The system prompt's section is written once and then kept as it is. A later day is told in a message.
"""

from datetime import UTC, datetime

from inspan.actors.coordinator.core.system_prompt import tagged
from inspan.actors.coordinator.core.transitions.model_mistakes import REMINDER
from inspan.actors.coordinator.core.transitions.state_machine import SessionMachine
from inspan.bus.model.conversation import CustomMessage
from inspan.store.projections.system_prompt_patches import SystemPrompt

SECTION = "environment"


def is_described(machine: SessionMachine, folder: str) -> bool:
    """Whether the branch has the section already, and for this folder."""
    sent = machine.branch.prompt.sections
    return SECTION in sent and sent.get("cwd") == tagged("cwd", folder)


def with_environment(machine: SessionMachine, wanted: SystemPrompt) -> SystemPrompt:
    """The prompt with the section, which comes last as it differs most from one session to the next."""
    section = machine.branch.prompt.sections.get(SECTION)
    facts = machine.run_context.environment
    if facts and not is_described(machine, machine.state.folder):
        lines = ("As this conversation began:", f"Date: {_today(machine)}", *facts)
        section = tagged(SECTION, "\n".join(lines))
    if section is None or SECTION in wanted.sections:  # an extension's own section of that name wins
        return wanted
    return SystemPrompt(wanted.content, {**wanted.sections, SECTION: section}, wanted.tools)


def tell_new_date(machine: SessionMachine) -> None:
    """Say what day it is, if the context does not."""
    today = _today(machine)
    section = machine.branch.prompt.sections.get(SECTION, "")
    if "\nDate: " not in section or today in section:
        return
    notice = f"The date is now {today}."
    messages = (item.message for item in reversed(machine.branch.items))
    if not any(isinstance(message, CustomMessage) and message.content == notice for message in messages):
        machine.append_message(CustomMessage(REMINDER, notice, False, timestamp=machine.world.now))


def _today(machine: SessionMachine) -> str:
    local_seconds = machine.world.now // 1000 + machine.run_context.utc_offset
    return f"{datetime.fromtimestamp(local_seconds, UTC):%Y-%m-%d (%A)}"
