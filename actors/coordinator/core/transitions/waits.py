"""What an idle agent is waiting for, such as a background job, and waking it when that ends.

A wait keeps the session and its extension host open with nobody attached. A run that is woken goes on counting from
the one before, so no chain of jobs gets past a limit.
"""

from inspan.actors.coordinator.core.redaction import masked
from inspan.actors.coordinator.core.transitions.state_machine import SessionMachine
from inspan.bus.messages.commands import SetWait
from inspan.bus.model.conversation import CustomMessage
from inspan.bus.model.inputs import Input, Lane
from inspan.bus.model.records import Queued, RunStarted, WaitEnded, WaitStarted


def advance(machine: SessionMachine) -> None:
    state = machine.state
    world = machine.world
    if not state.waits:
        return
    seconds = machine.run_context.settings.unattended.max_wait_seconds
    is_alone = not (state.busy or world.attended)
    is_overdue = is_alone and seconds and machine.wait_until(state.updated + seconds * 1000)
    for wait in state.waits:
        if wait.worker != world.extension_host:
            _give_up(
                machine, wait, "It was lost in a restart of inspan or of its extensions.", wakes=not world.attended
            )
        elif is_overdue:
            _give_up(machine, wait, f"It was given up after {seconds} seconds with nobody attached.", wakes=False)


def set_wait(machine: SessionMachine, action: SetWait) -> None:
    if action.subject is not None:
        machine.log(WaitStarted(action.key, action.subject, machine.world.extension_host))
    elif any(wait.key == action.key for wait in machine.state.waits):
        machine.log(WaitEnded(action.key))


def cancel(machine: SessionMachine) -> None:
    for wait in machine.state.waits:
        machine.log(WaitEnded(wait.key, cancelled=True))


def wake(machine: SessionMachine, input_id: str, message: CustomMessage) -> None:
    """Queue a message that the model should act on. An agent that was stopped or is paused only finds it later."""

    def queue(lane: Lane) -> None:
        shown = masked(message, machine.run_context.secrets)  # it may hold a command's output
        machine.log(Queued(Input(input_id, lane, shown, is_news=True)))

    state = machine.state
    last_run = state.last_run
    if state.run:
        queue("aside" if state.run.aborted_at else "steer")
    elif last_run and last_run.can_wake and not state.landing.is_closed:
        queue("prompt")
        machine.log(RunStarted(last_run.detached, continues=True))
    else:
        queue("aside")


def _give_up(machine: SessionMachine, wait: WaitStarted, reason: str, *, wakes: bool) -> None:
    text = f"The wait for {wait.subject} is over. {reason}"
    message = CustomMessage("wait", text, display=True, timestamp=machine.world.now)
    if wakes:
        wake(machine, machine.new_work_id(), message)
    else:
        machine.log(Queued(Input(machine.new_work_id(), "aside", message)))
    machine.log(WaitEnded(wait.key))
