"""Where a session's tools run, and how its workspace gets there and back.

A travelling workspace takes a seat on an executor for each run. What the calls of one reply changed is
sent home while the model thinks, and the next calls that change anything wait for that. So when a machine
is lost, `state.unreturned` names exactly what went with it.
"""

from msgspec.structs import replace

from inspan.actors.coordinator.core.effects import Failed, FinishRecording, Furnish, Moor, SendHome
from inspan.actors.coordinator.core.machine import Machine
from inspan.bus.conversation import CustomMessage
from inspan.bus.errors import InspanError
from inspan.bus.places import MOVE_NOTE, Shared, Travelling
from inspan.bus.records import Displaced, FilesRecorded, Input, Moored, Queued, Returned, Warned
from inspan.bus.state import SessionState

_MOVED = "Not run: the workspace moved to another machine after you wrote this call. Read the note that follows."


class Absent(InspanError):
    pass


def advance(machine: Machine) -> None:
    state, standing = machine.state, machine.world.standing
    if not isinstance(state.config.place, Travelling):
        return
    run, mooring = state.run, state.mooring
    if run and any(call.dispatched and not call.finished for call in run.calls):
        return  # they end by themselves, if need be as lost
    if mooring and state.unreturned:
        _send_home(machine, mooring)
    elif mooring and run and standing != "here" and not (run.moored and standing == "away"):
        _displace(machine, mooring)
    if machine.state is state and run and not (run.moored or run.aborted_at):
        _moor(machine)


def is_ready(machine: Machine) -> bool:
    """Whether the session has its workspace, and a kit that was gathered there."""
    state, executor = machine.state, machine.world.executor
    if not state.config.place:
        return True
    if not executor or (isinstance(state.config.place, Travelling) and not machine.run.moored):
        return False
    if machine.kit.site != (site := (executor, state.folder)):
        machine.outcome(Furnish(" ".join(site)))
    return machine.kit.site == site


def may_start(machine: Machine, *, changes: bool) -> bool:
    return is_ready(machine) and not (changes and _is_sending(machine))


def refusal(machine: Machine) -> str | None:
    """Why the last reply's calls are not to run. After a move they may rest on files and paths that are no more."""
    if not machine.state.config.place:
        return None
    if any(map(is_note, machine.state.queue)):
        return _MOVED
    problem = machine.kit.problem.message if machine.kit.problem else obstacle(machine)
    return f"Not run: {problem}" if problem and not is_ready(machine) else None


def is_note(queued: Input) -> bool:
    return queued.id.startswith(MOVE_NOTE)


def obstacle(machine: Machine) -> str | None:
    """Why the workspace could not be brought to an executor, or home."""
    if isinstance(machine.state.config.place, Shared) and machine.world.standing == "lost":
        return "The machine that had its parent session's workspace is gone."
    for effect, answer in machine.answers.items():
        if isinstance(effect, Moor | SendHome) and isinstance(answer, Failed) and not answer.lost:
            way = "to an executor" if isinstance(effect, Moor) else "home"
            return f"Its workspace could not be sent {way}. {answer.message}"
    return None


def absence(state: SessionState) -> Absent:
    cure = "the next prompt takes it to one" if isinstance(state.config.place, Travelling) else "see `inspan status`"
    return Absent(f"No executor has this session's folder at the moment; {cure}.")


def is_recorded(machine: Machine) -> bool:
    """Waits until the changes so far are filed for rewind, so that nobody's later ones are taken for them."""
    state = machine.state
    if not state.unrecorded:
        return True
    effect = FinishRecording(f"{machine.run.request}/recorded")
    problem = machine.stoppable(effect, machine.run.aborted_at) if machine.world.executor else ""
    if problem is None:
        return False
    problem = "" if isinstance(problem, Failed) else problem
    if problem and not state.told_of_snapshots:
        machine.log(Warned(problem))
    machine.log(FilesRecorded(incomplete=bool(problem)))
    return True


def may_settle(machine: Machine) -> bool:
    """An aborted run does not wait for a machine that is out of reach. Its changes follow when they can."""
    given_up = machine.run.aborted_at and machine.world.standing == "away"
    return is_recorded(machine) and not (_is_sending(machine) and not given_up)


def _is_sending(machine: Machine) -> bool:
    return bool(machine.state.unreturned) and not obstacle(machine)


def _send_home(machine: Machine, mooring: Moored) -> None:
    state, standing = machine.state, machine.world.standing
    if not state.run and standing in ("away", "lost"):
        return  # nothing presses, and it may yet come back
    count, since = len(state.unreturned), state.run.since if state.run else 0
    sent = machine.outcome(SendHome(f"{since}/{count}", mooring.worker))
    if standing == "lost" or (isinstance(sent, Failed) and sent.lost):
        _displace(machine, mooring)
    elif sent and not isinstance(sent, Failed):
        machine.log(Returned(sent.checkpoint, count))
        if sent.warning:
            machine.log(Warned(sent.warning))


def _displace(machine: Machine, mooring: Moored) -> None:
    state = machine.state
    if state.unreturned or (state.run and state.run.moored):
        text = _account(mooring.host, state.unreturned)
        note = CustomMessage("workspace", text, display=True, timestamp=machine.world.now)
        machine.log(Queued(Input(f"{MOVE_NOTE}-{state.seq}", "steer" if state.unreturned else "aside", note)))
    machine.log(Displaced())


def _moor(machine: Machine) -> None:
    mooring = machine.state.mooring
    moored = machine.outcome(Moor(str(machine.run.since), mooring.worker if mooring else None))
    if isinstance(moored, Moored):
        machine.log(moored)
        machine.world = replace(machine.world, executor=moored.worker, standing="here")  # it has just answered


def _account(host: str, missing: tuple[str, ...]) -> str:
    calls = "".join(f"\n- {call}" for call in missing)
    effects = f"The effects of these calls are missing, so repeat what you still need:{calls}\n" if missing else ""
    return (
        f"The machine {host} is no longer available, so the workspace is restored in another folder from its last "
        f"snapshot. {effects}The changes of all {'other ' * bool(missing)}calls are there. Files that git ignores, "
        "anything outside the workspace, and background processes did not come along."
    )
