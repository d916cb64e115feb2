"""Calls of the `sleep` tool. No worker runs them: the time to wake is in the log, so it outlasts any restart."""

from inspan.actors.coordinator.core.sleep_tool import local_time, wake_time
from inspan.actors.coordinator.core.transitions.state_machine import SessionMachine
from inspan.bus.model.records import TimerStarted
from inspan.bus.model.tools import ToolResult
from inspan.common.errors import InspanError


def await_wake(machine: SessionMachine, index: int) -> ToolResult | None:
    """The call's result, once its time has come, steering has arrived, or the run is aborted."""
    call = machine.run.calls[index]
    utc_offset = machine.run_context.utc_offset
    if machine.run.aborted_at:
        return ToolResult.aborted("The user cancelled the sleep.")
    if call.wakes_at is None:
        try:
            machine.log(TimerStarted(index, wake_time(call.arguments, machine.world.now, utc_offset)))
        except InspanError as error:
            return ToolResult.error(str(error))
        return None
    is_steered = any(queued.lane == "steer" for queued in machine.state.queue)
    if not (machine.wait_until(call.wakes_at) or is_steered):
        return None
    now = f"It is now {local_time(machine.world.now, utc_offset)}."
    if machine.world.now < call.wakes_at:
        return ToolResult.text(f"{now} A message ended the sleep before {local_time(call.wakes_at, utc_offset)}.")
    return ToolResult.text(now)
