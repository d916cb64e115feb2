"""What is checked each time that the model thinks it has finished: `--output-schema`, and then `--check`.

The schema is checked at the end of the turn, before a follow-up is taken. The check is a command that runs where the
tools do.

Like a tool call, an attempt is logged before it is sent, so a restarted coordinator gets its result and does not run it
again. One whose executor is lost says nothing about the work, and is repeated.
"""

from inspan.actors.coordinator.core.effects import Failed, RunUserShell
from inspan.actors.coordinator.core.redaction import masked
from inspan.actors.coordinator.core.transitions import placement
from inspan.actors.coordinator.core.transitions.state_machine import SessionMachine
from inspan.bus.messages.executor import ShellResult
from inspan.bus.model.checks import CheckResult
from inspan.bus.model.conversation import CustomMessage, text_of
from inspan.bus.model.records import AgentStarted, AnswerRejected, CheckFinished, CheckStarted
from inspan.common.text import fenced

_KEPT_CHARACTERS = 4000  # of the output, in the session's state; the model gets as much as of any command
_MAX_LOST = 2  # a check that keeps killing its executor must not be repeated for ever
_FIX_IT = "The work is not done until it passes. Fix the cause, and do not weaken or bypass the check."
_ANSWER_AGAIN = "Answer again, with only the JSON that fits the schema."


def reject_unfit_answer(machine: SessionMachine) -> bool:
    """Tell the model if its answer does not fit the output schema. Returns whether it is to answer again."""
    schema = machine.state.config.output_schema
    problem = schema_problem(machine)
    if not (schema and problem) or machine.run.aborted_at:
        return False
    attempt = machine.run.rejected_answers + 1
    machine.log(AnswerRejected(attempt, problem))
    _tell_model(machine, f"{problem}\n\n{_ANSWER_AGAIN}")
    return attempt <= schema.rounds


def schema_problem(machine: SessionMachine) -> str | None:
    """Why the model's last reply, if it is a finished answer, does not fit the output schema."""
    schema = machine.state.config.output_schema
    if not (schema and (reply := machine.branch.last_reply)):
        return None
    return None if reply.tool_calls or reply.problem else schema.read(text_of(reply.content)).problem


def is_due(machine: SessionMachine) -> bool:
    """Whether the model has given a finished answer that the check has yet to run on."""
    if not machine.state.config.check or machine.run.checked:
        return False
    reply = machine.branch.last_reply
    return reply is not None and not reply.problem


def is_unmet(machine: SessionMachine) -> bool:
    """Whether an idle session's work has yet to pass its check."""
    state = machine.state
    return bool(state.config.check and machine.branch.last_reply and not (state.check and state.check.passed))


def start(machine: SessionMachine) -> None:
    check = machine.state.config.check
    if check and placement.await_dispatch(machine, changes=True) and machine.executor:
        seconds = machine.run_context.settings.check_timeout_seconds
        deadline = machine.world.now + seconds * 1000 if seconds else None
        machine.log(CheckStarted(machine.new_work_id(), machine.executor, check.command, deadline))


def await_result(machine: SessionMachine, started: CheckStarted) -> None:
    """Log how the attempt ended, once it has. A failure goes back to the model while there are rounds left."""
    run = machine.run
    timed_out_at = started.deadline if started.deadline and machine.wait_until(started.deadline) else 0
    effect = RunUserShell(started.work, started.worker, started.command)
    answer = machine.request_stoppable(effect, run.aborted_at or timed_out_at)
    if answer is None:
        return
    is_lost = isinstance(answer, Failed) and answer.lost and not timed_out_at
    if run.aborted_at or (is_lost and run.lost_checks < _MAX_LOST):
        machine.log(CheckFinished(None))
        return
    ending = _ending(answer, timed_out=bool(timed_out_at))
    ran = masked(answer, machine.run_context.secrets) if isinstance(answer, ShellResult) else None
    output = ran.output.rstrip() if ran else ""
    passed = ran is not None and ran.exit_code == 0
    result = CheckResult(started.command, run.check_attempts + 1, passed, ending, output[-_KEPT_CHARACTERS:])
    machine.log(CheckFinished(result))
    if result.passed:
        return
    _tell_model(machine, _failure_text(result, output, ran.full_output_path if ran else None))
    check = machine.state.config.check
    if ran and check and result.attempt <= check.rounds:  # no model can mend a check that could not be run
        machine.log(AgentStarted(needs_reply=True))


def _tell_model(machine: SessionMachine, failure: str) -> None:
    machine.append_message(CustomMessage("check", failure, display=True, timestamp=machine.world.now))


def _ending(answer: ShellResult | Failed, *, timed_out: bool) -> str:
    if isinstance(answer, ShellResult) and answer.exit_code is not None:
        return f"exited with status {answer.exit_code}"
    if timed_out:
        return "ran out of time (checkTimeoutSeconds)"
    return f"could not be run ({answer.message.removesuffix('.')})" if isinstance(answer, Failed) else "was killed"


def _failure_text(result: CheckResult, output: str, full_output_path: str | None) -> str:
    shown = fenced(output) if output else "It printed nothing."
    more = f"\nAll of its output is in {full_output_path}." if full_output_path else ""
    return f"{result.problem}\n\n{shown}{more}\n\n{_FIX_IT}"
