"""A session's state is the fold of its records. The coordinator, the store and every frontend use this one."""

from collections.abc import Sequence

from msgspec.structs import replace

from inspan.bus.model import records as facts
from inspan.bus.model.conversation import AssistantMessage, BashMessage, ToolResultMessage, Usage, UserMessage, text_of
from inspan.bus.model.entries import (
    CACHE_WARM,
    BranchSummaryEntry,
    CompactionEntry,
    Entry,
    MessageEntry,
    ModelChangeEntry,
    SessionInfoEntry,
    ThinkingLevelEntry,
    UsageEntry,
    usage_of,
)
from inspan.bus.model.models import ModelRef
from inspan.bus.model.records import Fact, Record
from inspan.bus.model.state import (
    LINE_WIDTH,
    BackgroundSummary,
    Call,
    LastRun,
    Run,
    SessionState,
    Spent,
    Totals,
    UserAnswer,
    UserShell,
)
from inspan.common.ids import short_entry_id
from inspan.common.prompt_markup import prompt_line
from inspan.common.text import one_line
from inspan.store.projections.fold_landing import CONCERNING_LANDING, fold_landing
from inspan.store.projections.fold_workspace import CONCERNING_FILES, fold_workspace

_PROBLEM_WIDTH = 1000


def fold(state: SessionState | None, record: Record) -> SessionState:
    """The state after one more record. `state` is None before the first."""
    fact = record.fact
    if state is None:
        assert isinstance(fact, facts.Created), "a log begins with its header"
        return SessionState(fact, fact.config, record.seq, record.at, background=fact.background)
    run = state.run and _fold_run(state.run, fact, record.at)
    state = replace(state, seq=record.seq, updated=state.updated if _is_refresh(fact) else record.at, run=run)
    if isinstance(fact, CONCERNING_FILES):
        state = fold_workspace(state, fact)
    elif isinstance(fact, CONCERNING_LANDING):
        state = fold_landing(state, fact)
    match fact:
        case facts.Added():
            return with_entries(state, (fact.entry,))
        case facts.Queued():
            return replace(state, queue=(*state.queue, fact.input))
        case facts.Dequeued():
            gone = set(fact.inputs)
            return replace(state, queue=tuple(waiting for waiting in state.queue if waiting.id not in gone))
        case facts.RunStarted():
            started = _started(fact, record.seq, state.last_run)
            return replace(state, run=started, settled=facts.Settled(), reply_problem=None, check=None)
        case facts.TurnStarted() if state.background and run and run.turns == 1 and not run.unattended_since:
            return replace(state, background=False)
        case facts.Settled():
            last_run = _ended(run, fact, record.seq) if run else None
            return replace(state, run=None, settled=fact, last_run=last_run)
        case facts.CheckFinished() if fact.result:
            return replace(state, check=fact.result)
        case facts.AnswerRejected():
            return replace(state, reply_problem=one_line(fact.problem, _PROBLEM_WIDTH))
        case facts.WaitStarted():
            return replace(state, waits=(*(wait for wait in state.waits if wait.key != fact.key), fact))
        case facts.WaitEnded():
            if fact.cancelled and state.last_run:
                state = replace(state, last_run=replace(state.last_run, can_wake=False))
            return replace(state, waits=tuple(wait for wait in state.waits if wait.key != fact.key))
        case facts.Configured():
            is_same_check = state.check and fact.config.check and state.check.command == fact.config.check.command
            return replace(state, config=fact.config, check=state.check if is_same_check else None)
        case facts.LeafMoved():
            model = fact.model or state.model
            thinking = fact.thinking or state.thinking
            state = replace(state, reply_problem=None, check=None)  # they were of the branch that is left
            return replace(state, leaf=fact.leaf, model=model, thinking=thinking, background_summary=None)
        case facts.Registered():
            others = tuple(registered for registered in state.registrations if registered.registrant != fact.registrant)
            is_empty = fact == facts.Registered(fact.registrant)
            return replace(state, registrations=others if is_empty else (*others, fact))
        case facts.Asked():
            return replace(state, questions=(*state.questions, fact))
        case facts.Answered():
            return _with_answer(state, fact)
        case facts.Invoked():
            return replace(state, invocations=(*state.invocations, fact))
        case facts.InvocationEnded():
            return replace(state, invocations=tuple(each for each in state.invocations if each.work != fact.work))
        case facts.JobStarted():
            return replace(state, job=fact.job)
        case facts.JobEnded():
            return replace(state, job=None)
        case facts.SummarySpent():
            return replace(state, summary_spent=fact if fact.usage != Usage() else None)
        case facts.BackgroundSummaryStarted():
            return replace(state, background_summary=BackgroundSummary(fact))
        case facts.BackgroundSummaryEnded() if state.background_summary:
            return replace(state, background_summary=BackgroundSummary(state.background_summary.started, fact))
        case facts.ShellsStopped():
            stopped = (replace(shell, stopped_at=shell.stopped_at or record.at) for shell in state.shells)
            return replace(state, shells=tuple(stopped))
        case facts.ShellStarted():
            return replace(state, shells=(*state.shells, UserShell(fact)))
        case facts.ShellFinished():
            shells = (UserShell(s.started, fact) if s.started.work == fact.work else s for s in state.shells)
            return replace(state, shells=tuple(shells))
    return state


def _with_answer(state: SessionState, answered: facts.Answered) -> SessionState:
    """Closes a question. If it was about a call, the call keeps the answer."""
    asked = next((each for each in state.questions if each.question.id == answered.question), None)
    state = replace(state, questions=tuple(each for each in state.questions if each is not asked))
    if not (state.run and asked and asked.question.free_text and isinstance(answered.value, str)):
        return state
    question = asked.question
    # Before a call starts, only a refusal counts. If an approval is lost, the user is asked again.
    is_refusal = answered.value == question.no or answered.value not in question.options
    answer = UserAnswer(question.title, answered.value, asked.asker, state.config.mode)
    calls = (
        replace(call, answer=answer) if _may_be_about(asked, call) and (call.dispatched or is_refusal) else call
        for call in state.run.calls
    )
    return replace(state, run=replace(state.run, calls=tuple(calls)))


def _is_refresh(fact: Fact) -> bool:
    """Whether it only keeps the prompt cache warm, which must not make a session the latest one."""
    return isinstance(fact, facts.Added) and isinstance(fact.entry, UsageEntry) and fact.entry.kind == CACHE_WARM


def with_entries(state: SessionState, entries: Sequence[Entry]) -> SessionState:
    """The state once `entries` are added, the last at `state.seq`. An import passes thousands at a time."""
    totals = state.totals
    usage = totals.usage
    messages = totals.messages
    users = totals.user_messages
    replies = totals.assistant_messages
    calls = totals.tool_calls
    results = totals.tool_results
    reply_problem = state.reply_problem
    spoken: list[UserMessage | AssistantMessage] = []
    for entry in entries:
        if spent := usage_of(entry):
            usage += spent
        if not isinstance(entry, MessageEntry):
            state = _with_bookkeeping(state, entry)
            continue
        messages += 1
        match message := entry.message:
            case AssistantMessage():
                replies += 1
                calls += len(message.tool_calls)
                reply_problem = message.problem if state.run else None
                spoken.append(message)
            case ToolResultMessage():
                results += 1
            case UserMessage():
                users += 1
                spoken.append(message)
                if not state.first_line:
                    state = replace(state, first_line=prompt_line(text_of(message.content), LINE_WIDTH))
            case BashMessage() if held := next((shell for shell in state.shells if shell.finished), None):
                state = replace(state, shells=tuple(shell for shell in state.shells if shell is not held))
    leaf = entries[-1].id
    lines = (one_line(text_of(said.content), LINE_WIDTH) for said in reversed(spoken))
    return replace(
        state,
        leaf=leaf,
        has_foreign_ids=state.has_foreign_ids or leaf != short_entry_id(state.id, state.seq),
        last_line=next(filter(None, lines), state.last_line),
        reply_problem=reply_problem and one_line(reply_problem, _PROBLEM_WIDTH),
        totals=Totals(usage, messages, users, replies, calls, results),
    )


def _with_bookkeeping(state: SessionState, entry: Entry) -> SessionState:
    if state.summary_spent and _holds_cost_of(state.summary_spent, entry):
        state = replace(state, summary_spent=None)
    match entry:
        case ModelChangeEntry():
            return replace(state, model=ModelRef(entry.provider, entry.model_id))
        case ThinkingLevelEntry():
            return replace(state, thinking=entry.thinking_level)
        case SessionInfoEntry():
            return replace(state, name=" ".join((entry.name or "").split()) or None)
        case CompactionEntry():
            return replace(state, background_summary=None)
    return state


def _started(fact: facts.RunStarted, seq: int, last_run: LastRun | None) -> Run:
    run = Run(seq, fact.detached, needs_reply=fact.needs_reply)
    if not (fact.continues and last_run):
        return run
    return replace(
        run, turns=last_run.spent.turns, cost=last_run.spent.cost, unattended_since=last_run.unattended_since
    )


def _ended(run: Run, fact: facts.Settled, seq: int) -> LastRun:
    can_wake = not (fact.aborted or fact.paused)
    return LastRun(seq, run.detached, Spent(run.turns, run.cost), run.unattended_since, can_wake)


def _holds_cost_of(spent: facts.SummarySpent, entry: Entry) -> bool:
    if isinstance(entry, UsageEntry):
        return entry.kind == spent.kind
    return isinstance(entry, CompactionEntry | BranchSummaryEntry) and entry.usage is not None


def _fold_run(run: Run, fact: Fact, at: int) -> Run:
    match fact:
        case facts.Added():
            return _run_with_entry(run, fact.entry)
        case facts.AttendanceChanged():
            return replace(run, unattended_since=None if fact.attended else Spent(run.turns, run.cost))
        case facts.TurnStarted():
            return replace(run, turns=run.turns + 1)
        case facts.ModelAsked():
            cut = run.interrupted_requests + 1 if run.stage == "asking" else 0
            return replace(run, stage="asking", request=fact.work, interrupted_requests=cut, checked=False)
        case facts.CallOpened():
            return _with_call(run, fact.index, opened=True)
        case facts.CallDispatched():
            return _with_call(run, fact.index, dispatched=fact, answer=None)
        case facts.TimerStarted():
            return _with_call(run, fact.index, wakes_at=fact.until)
        case facts.Asked():
            calls = (_with_question(call) if _may_be_about(fact, call) else call for call in run.calls)
            return replace(run, calls=tuple(calls))
        case facts.CallFinished():
            return _with_call(run, fact.index, finished=fact)
        case facts.TurnEnded():
            return replace(run, stage="turn", needs_reply=fact.needs_reply, calls=(), written=0)
        case facts.AgentStarted():
            return replace(run, stage="turn", replied=False, needs_reply=run.needs_reply or fact.needs_reply)
        case facts.AgentEnded():
            return replace(run, stage="closing")
        case facts.RetryScheduled():
            return replace(run, stage="backoff", needs_reply=True, retries=fact.attempt, retry_at=at + fact.delay_ms)
        case facts.RetryEnded():
            waiting = run.stage == "backoff"
            return replace(
                run, retries=0, stage="closing" if waiting else run.stage, needs_reply=run.needs_reply and not waiting
            )
        case facts.JobStarted() if fact.job.will_retry:
            return replace(run, overflowed=True)
        case facts.JobEnded() if fact.job.will_retry and fact.result:
            return replace(run, stage="start", needs_reply=True, compacted_turn=run.turns)
        case facts.JobEnded() if fact.job.reason != "move":
            futile = run.futile_compactions + 1 if fact.futile else 0
            return replace(run, compacted_turn=run.turns, futile_compactions=futile)
        case facts.Queued() if fact.input.detach:
            return replace(run, detached=True)
        case facts.WorkspaceLeased() | facts.CopyTakenOver() | facts.LeaseLost():
            return replace(run, leased=isinstance(fact, facts.WorkspaceLeased))
        case facts.CheckStarted():
            return replace(run, checking=fact)
        case facts.CheckFinished() if fact.result:
            return replace(run, checking=None, checked=True, check_attempts=fact.result.attempt, lost_checks=0)
        case facts.CheckFinished():
            return replace(run, checking=None, lost_checks=run.lost_checks + 1)
        case facts.AnswerRejected():
            return replace(run, rejected_answers=fact.attempt)
        case facts.AbortAsked():
            return replace(run, aborted_at=at)
    return run


def _run_with_entry(run: Run, entry: Entry) -> Run:
    if (spent := usage_of(entry)) and spent.cost.total:
        run = replace(run, cost=run.cost + spent.cost.total)
    message = entry.message if isinstance(entry, MessageEntry) else None
    match message:
        case AssistantMessage():
            calls = () if message.failed else tuple(map(Call, message.tool_calls))
            overflowed = run.overflowed and message.stop_reason in ("error", "length")
            return replace(run, stage="tools", replied=True, calls=calls, written=0, overflowed=overflowed)
        case ToolResultMessage():
            return replace(run, written=run.written + 1)
        case UserMessage():
            return replace(run, overflowed=False, check_attempts=0, rejected_answers=0)
    return run


def _may_be_about(asked: facts.Asked, call: Call) -> bool:
    """A hook's question names its call. A tool's does not, so it may be from any that its asker is running."""
    is_there = call.dispatched.worker == asked.asker if call.dispatched else asked.question.call_id is not None
    return is_there and not call.finished and asked.question.call_id in (None, call.asked.id)


def _with_question(call: Call) -> Call:
    """The call once there is a new question about it, which shows that any earlier answer has been dealt with."""
    return replace(call, answer=None, asked_user=bool(call.dispatched))


def _with_call(run: Run, index: int, **changes: object) -> Run:
    return replace(run, calls=(*run.calls[:index], replace(run.calls[index], **changes), *run.calls[index + 1 :]))
