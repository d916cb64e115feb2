"""What each command does at once. A refusal is raised before anything is logged."""

from collections.abc import Container
from typing import Literal

import msgspec
from msgspec.structs import replace

from inspan.actors.coordinator.core.config import with_mode
from inspan.actors.coordinator.core.effects import RestoreFiles
from inspan.actors.coordinator.core.events import AbortScope, CommandReceived
from inspan.actors.coordinator.core.refusals import WorkspaceUnavailable, require_idle
from inspan.actors.coordinator.core.transitions import (
    checks,
    compaction,
    extension_commands,
    loop,
    setup,
    waits,
)
from inspan.actors.coordinator.core.transitions.state_machine import SessionMachine
from inspan.bus.codec import encode
from inspan.bus.messages import commands
from inspan.bus.model import entries
from inspan.bus.model.conversation import Image, Message, as_blocks
from inspan.bus.model.inputs import Input
from inspan.bus.model.limits import MAX_LOGGED_BYTES, refuse_excess
from inspan.bus.model.placement import is_move_note
from inspan.bus.model.records import (
    AbortAsked,
    Accepted,
    Configured,
    Dequeued,
    JobEnded,
    JobStarted,
    Queued,
    RunStarted,
    ShellsStopped,
    ShellStarted,
)
from inspan.bus.model.snapshots import TurnId
from inspan.bus.model.state import SessionState
from inspan.bus.model.tree_jobs import TreeJob
from inspan.common.errors import InspanError
from inspan.store.projections.messages import EDITABLE, edited, message_in

MAX_QUEUED = 1000
Disposition = Literal["started", "queued", "handled"]
_APPENDABLE = (
    entries.SessionInfoEntry,
    entries.LabelEntry,
    entries.ContextEditEntry,
    entries.UsageEntry,
    entries.CustomEntry,
)


def apply(machine: SessionMachine, received: CommandReceived) -> Disposition:
    """Log what the command does at once. A repeat of one that was accepted does nothing."""
    command = received.id
    if command in machine.accepted:
        return _disposition(machine.state, command) if isinstance(received.action, commands.Submit) else "handled"
    action = _after_aborts(received.action, received.overtaken_by)
    refuse_excess(action, "That")
    disposition: Disposition = "handled"
    match action:
        case commands.Submit():
            disposition = _submit(machine, command, action)
        case commands.Resume():
            disposition = _resume(machine, action)
        case commands.Abort():
            _abort(machine, action.only)
        case commands.ClearQueue():
            _clear_queue(machine)
        case commands.SetModel():
            setup.log_model_choice(machine)
        case commands.SetMode() if action.mode != machine.state.config.mode:
            machine.log(Configured(with_mode(machine.state.config, action.mode)))
            extension_commands.withdraw_questions_of_gates(machine)
        case commands.AppendEntry():
            _append_entry(machine, action.entry)
        case commands.Compact():
            require_idle(machine.state)
            _require_model(machine)
            compaction.start_manual(machine, command, action.instructions)
        case commands.Navigate():
            _navigate(machine, command, action)
        case commands.RunUserCommand():
            if not machine.executor:
                raise WorkspaceUnavailable(machine.state)
            machine.log(ShellStarted(command, action.command, action.excluded, machine.executor))
        case commands.Invoke():
            extension_commands.invoke(machine, command, action)
        case commands.AnswerQuestion():
            extension_commands.answer(machine, action)
        case commands.Wake():
            _require_room(machine.state, action.message)
            waits.wake(machine, command, action.message)
        case commands.SetWait():
            waits.set_wait(machine, action)
        case commands.Notify() if action.notification:
            machine.log(action.notification)
    machine.log(Accepted(command))
    machine.accepted[command] = None
    return disposition


def _submit(machine: SessionMachine, command: str, submit: commands.Submit) -> Disposition:
    state = machine.state
    answer = extension_commands.answer_in(state, submit)
    if answer and not any(isinstance(block, Image) for block in as_blocks(submit.message.content)):
        machine.log(answer)
        return "handled"
    busy = bool(state.run and not state.run.aborted_at) or bool(loop.waiting(machine, "prompt"))
    lane = submit.when_busy if busy or not submit.wake else "prompt"
    if lane is None:
        raise InspanError("The session is busy; send the message as steering or as a follow-up.")
    _require_room(state, submit.message)
    if lane == "prompt":
        _require_model(machine)
    machine.log(Queued(Input(command, lane, submit.message, submit.detach and lane != "steer")))
    if answer:  # it cannot hold the images, so the message goes to the model as well
        machine.log(answer)
    if lane == "prompt" and not state.run:
        machine.log(RunStarted(submit.detach))
    return _disposition(machine.state, command)


def _require_room(state: SessionState, message: Message) -> None:
    if len(state.queue) >= MAX_QUEUED:
        raise InspanError(f"The session already has {MAX_QUEUED} queued messages; wait, or clear the queue.")
    if state.queue and len(encode((state.queue, message))) > MAX_LOGGED_BYTES:
        raise InspanError(f"The queue would pass its limit of {MAX_LOGGED_BYTES >> 20} MiB; wait, or clear it.")


def _disposition(state: SessionState, command: str) -> Disposition:
    return "queued" if any(queued.id == command and queued.lane != "prompt" for queued in state.queue) else "started"


def _resume(machine: SessionMachine, resume: commands.Resume) -> Disposition:
    if machine.state.run:
        return "queued"
    needs_reply = machine.branch.awaits_reply
    stalled = machine.state.unsynced or (machine.state.lease and machine.state.settled.paused)  # a run syncs it back
    is_unfit = not needs_reply and checks.schema_problem(machine) is not None  # the schema is newer than the answer
    if not (needs_reply or is_unfit or machine.state.queue or stalled or checks.is_unmet(machine)):
        return "handled"
    _require_model(machine)
    machine.log(RunStarted(resume.detach, needs_reply or is_unfit))
    if is_unfit:
        checks.reject_unfit_answer(machine)
    return "started"


def _clear_queue(machine: SessionMachine) -> None:
    if removed := tuple(queued.id for queued in machine.state.queue if not is_move_note(queued.id)):
        machine.log(Dequeued(removed, delivered=False))


def abort_if_unattended(machine: SessionMachine) -> None:
    """Abort what a script started, once its last frontend has left."""
    if not machine.run_context.caller or machine.world.attended or extension_commands.is_detached(machine):
        return
    if machine.state.run or machine.state.invocations:
        _abort(machine, None)
    elif (last_run := machine.state.last_run) and not last_run.detached:
        waits.cancel(machine)
    if not all(shell.stopped_at for shell in machine.state.shells):
        _abort(machine, "shell")


def _abort(machine: SessionMachine, only: AbortScope) -> None:
    state = machine.state
    run = state.run
    if only == "shell" and state.shells:
        machine.log(ShellsStopped())
    elif only == "retry" and run and run.stage == "backoff":
        loop.cancel_retry(machine)
    elif only is None:
        compaction.drop_background_summary(machine)
        extension_commands.abort(machine)
        waits.cancel(machine)
        if state.job and RestoreFiles(state.job.work) not in machine.wanted:  # files are not left half restored
            machine.log(JobEnded(state.job, aborted=True))
        if run and not run.aborted_at:
            loop.deliver(machine, loop.waiting(machine, "prompt"))  # kept, but not answered
            machine.log(AbortAsked())


def _after_aborts(action: commands.Action, aborts: Container[AbortScope]) -> commands.Action:
    """What is left of a command once aborts that were sent after it have been applied before it.

    Whatever they would have stopped must not start now.
    """
    match action:
        case commands.Submit() if None in aborts and action.when_busy:
            return replace(action, wake=False)
        case commands.Submit() | commands.Resume() | commands.Invoke() | commands.Compact() | commands.Navigate():
            stopped = None in aborts
        case commands.RunUserCommand():
            stopped = "shell" in aborts
        case _:
            stopped = False
    if stopped:
        raise InspanError("It was aborted before it began; send it again if you still want it.")
    return action


def _navigate(machine: SessionMachine, command: str, navigate: commands.Navigate) -> None:
    require_idle(machine.state)
    if navigate.summarise:
        _require_model(machine)
    job = TreeJob(
        work=command,
        reason="move",
        instructions=navigate.instructions,
        leaf=navigate.leaf,
        summarise=navigate.summarise,
        files=TurnId(command, machine.world.now) if navigate.files else None,
        undoes=navigate.undoes,
        include=navigate.include,
    )
    machine.log(JobStarted(job))


def _append_entry(machine: SessionMachine, entry: entries.KnownEntry) -> None:
    if not isinstance(entry, _APPENDABLE):
        raise InspanError("Only a name, a label, a context edit, usage or custom data can be added this way.")
    if isinstance(entry, entries.ContextEditEntry):
        _check_edit(machine, entry)
    machine.append_entry(entry)


def _check_edit(machine: SessionMachine, edit: entries.ContextEditEntry) -> None:
    if machine.state.job:
        raise InspanError("The context cannot be edited while it is being summarised; try again afterwards.")
    ids = [entry.id for entry in machine.branch.entries]
    target = message_in(machine.branch.entries[ids.index(edit.target_id)]) if edit.target_id in ids else None
    if not isinstance(target, EDITABLE):
        raise InspanError(f"{edit.target_id!r} is not a user, assistant, tool or custom message in the context.")
    try:
        edited(target, edit.replacement)
    except msgspec.ValidationError as error:
        raise InspanError(f"The new content does not suit that message: {error}.") from error
    background = machine.state.background_summary
    if background and ids.index(edit.target_id) < ids.index(background.started.first_kept):
        compaction.drop_background_summary(machine, even_if_done=True)


def _require_model(machine: SessionMachine) -> None:
    if problem := machine.run_context.problem:
        raise InspanError(problem.message, problem.code)
