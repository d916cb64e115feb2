"""The user's `!` commands. They run beside the agent; a result waits until it cannot split a call from its own."""

from inspan.actors.coordinator.core.effects import Failed, RunUserShell
from inspan.actors.coordinator.core.machine import Machine
from inspan.actors.coordinator.core.masking import masked
from inspan.bus.conversation import BashMessage
from inspan.bus.records import ShellFinished
from inspan.bus.state import UserShell
from inspan.bus.tools import ShellResult

_UNKNOWN = "The process running this command was lost, so its outcome is unknown."


def advance(machine: Machine) -> None:
    state = machine.state
    for shell in state.shells:
        if not shell.finished:
            _await(machine, shell)
        elif not (state.run or state.job):
            machine.say(shell.finished.held)


def _await(machine: Machine, shell: UserShell) -> None:
    started = shell.started
    result = machine.stoppable(RunUserShell(started.work, started.worker, started.command), shell.stopped_at)
    if isinstance(result, Failed):
        result = ShellResult(_UNKNOWN if result.lost else result.message, bool(shell.stopped_at), truncated=False)
    if result:
        message = BashMessage(
            started.command,
            masked(result, machine.kit.secrets).output,
            result.cancelled,
            result.truncated,
            result.exit_code,
            result.full_output_path,
            result.full_output_error,
            started.excluded,
            timestamp=machine.world.now,
        )
        machine.log(ShellFinished(started.work, message))
