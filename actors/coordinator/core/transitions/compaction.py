"""When to compact, and installing the summary. The compactor writes it.

A run that nears the threshold has a summary made in the background. At the threshold that is
installed at once, if what it covers is unchanged and it frees enough room.
"""

from collections.abc import Sequence
from typing import Literal

from inspan.actors.coordinator.core.effects import Failed, Summarise
from inspan.actors.coordinator.core.events import SummaryProgressed
from inspan.actors.coordinator.core.transitions import hooks, pruning
from inspan.actors.coordinator.core.transitions.state_machine import SessionMachine
from inspan.bus.messages.compactor import Summarised
from inspan.bus.model.conversation import AssistantMessage, Usage
from inspan.bus.model.entries import CompactionEntry
from inspan.bus.model.inputs import Input
from inspan.bus.model.records import (
    BackgroundSummaryEnded,
    BackgroundSummaryStarted,
    JobEnded,
    JobStarted,
    Notified,
    SummarySpent,
)
from inspan.bus.model.tree_jobs import Compacted, Summary, TreeJob
from inspan.common.errors import InspanError
from inspan.store.projections.cut_points import Cut, find_cut, tokens_from
from inspan.store.projections.messages import estimate_tokens

_BACKGROUND_FROM = 0.75  # of the threshold
_BACKGROUND_MUST_LEAVE = 0.85
_MAX_FUTILE = 3
_ADVICE = "Use a model with a larger window, shorten the instruction files, or start a new session."


def advance(machine: SessionMachine) -> None:
    if (spent := machine.state.summary_spent) and not _is_under_way(machine, spent.work):
        machine.count_usage(spent.kind, spent.usage)
    background_summary = machine.state.background_summary
    job = machine.state.job
    if background_summary and not background_summary.ended:
        _await_background_summary(machine, background_summary.started)
    elif job and job.reason != "move":
        _await_summary(machine, job)


def start_if_full(machine: SessionMachine, coming: Sequence[Input] = ()) -> bool:
    """Start a compaction if the context with the `coming` input is over the threshold, and pruning cannot help.

    Returns whether it did.
    """
    run = machine.run
    threshold = _threshold(machine)
    room = threshold - sum(estimate_tokens(queued.message) for queued in coming)
    if not _enabled(machine) or machine.branch.tokens <= room:
        return False
    pruning.prune_if_due(machine, is_nearly_full=True)
    if machine.branch.tokens <= room:
        return False
    if run.compacted_turn == run.turns or run.futile_compactions >= _MAX_FUTILE:
        return False
    if machine.branch.prompt_tokens >= threshold:
        if not run.futile_compactions:
            _give_up(machine, "threshold", "The system prompt and tools alone leave no room in the context.")
        return False
    if cut := _cut(machine):
        machine.log(JobStarted(TreeJob(machine.new_work_id(), "threshold", first_kept=cut.first_kept)))
    return cut is not None


def after_agent(machine: SessionMachine, reply: AssistantMessage) -> None:
    """Recover from an overflow, once; otherwise check the threshold."""
    model = machine.run_context.model
    if not _enabled(machine) or (reply.provider, reply.model) != (model.provider, model.id):
        return
    refused = reply.stop_reason == "error" and reply.error_kind == "overflow"
    cut_short = reply.stop_reason == "length" and reply.usage.output < model.max_tokens
    cut_short = cut_short and machine.branch.tokens + model.max_tokens > _threshold(machine) and bool(_cut(machine))
    if (refused or cut_short) and machine.run.overflowed:
        _give_up(machine, "overflow", "The context still overflows after a compaction.")
    elif refused or cut_short:
        machine.drop_last_reply()
        # The provider has just shown that our estimate is too low, so a part of it is the safer measure.
        if cut := _cut(machine, at_most=(machine.branch.estimated - machine.branch.prompt_tokens) // 2):
            machine.log(
                JobStarted(TreeJob(machine.new_work_id(), "overflow", first_kept=cut.first_kept, will_retry=True))
            )
    elif reply.usage.prompt_tokens > model.context_window and (cut := _cut(machine)):
        machine.log(JobStarted(TreeJob(machine.new_work_id(), "overflow", first_kept=cut.first_kept)))
    else:
        start_if_full(machine)


def start_manual(machine: SessionMachine, work: str, instructions: str | None) -> None:
    if not (cut := _cut(machine)):
        raise InspanError("There is nothing to compact: the conversation is no longer than the part that is kept.")
    machine.log(JobStarted(TreeJob(work, "manual", instructions, cut.first_kept)))


def is_near(machine: SessionMachine) -> bool:
    """Whether the context is close enough to the threshold for a summary to be written ahead."""
    return _enabled(machine) and machine.branch.tokens > _BACKGROUND_FROM * _threshold(machine)


def start_background_summary_if_near(machine: SessionMachine) -> None:
    wanted = machine.run_context.settings.compaction.background and not machine.state.background_summary
    near = wanted and is_near(machine)
    if near and not hooks.registrants_of(machine, "session_before_compact"):  # a hook may have no use for it
        cut = _cut(machine)
        if cut and cut.first_kept and _frees_enough(machine, cut.first_kept, _BACKGROUND_FROM):
            machine.log(BackgroundSummaryStarted(machine.new_work_id(), cut.first_kept))


def drop_background_summary(machine: SessionMachine, *, even_if_done: bool = False) -> None:
    background_summary = machine.state.background_summary
    if background_summary and (even_if_done or not background_summary.ended):
        machine.log(BackgroundSummaryEnded(None))


def log_progress(machine: SessionMachine, progress: SummaryProgressed) -> None:
    """Log what a summary has spent, or the retry of one that the session is waiting for."""
    state = machine.state
    if isinstance(progress.fact, SummarySpent) and _is_under_way(machine, progress.work):
        if state.summary_spent and state.summary_spent.attempt != progress.fact.attempt:
            machine.count_usage(state.summary_spent.kind, state.summary_spent.usage)
        machine.log(progress.fact)
    elif state.job and state.job.work == progress.work:
        machine.log(progress.fact)


def _is_under_way(machine: SessionMachine, work: str) -> bool:
    job = machine.state.job
    background = machine.state.background_summary
    is_awaited = job is not None and job.work == work
    return is_awaited or (background is not None and background.started.work == work and not background.ended)


def as_summarised(answer: Summarised | Failed) -> Summarised:
    return Summarised(None, answer.message) if isinstance(answer, Failed) else answer


def _await_background_summary(machine: SessionMachine, background_summary: BackgroundSummaryStarted) -> None:
    job = machine.state.job
    if (job and job.reason != "threshold") or not (
        machine.state.run or machine.began_since_load(background_summary.work)
    ):
        drop_background_summary(machine)
    elif answer := machine.request_effect(Summarise(background_summary.work, background_summary.first_kept)):
        done = as_summarised(answer)
        machine.count_usage("compaction", done.usage)
        machine.log(BackgroundSummaryEnded(done.summary))


def _await_summary(machine: SessionMachine, job: TreeJob) -> None:
    background_summary = machine.state.background_summary
    ready_summary = (
        background_summary.ended.summary
        if background_summary and background_summary.ended and job.reason == "threshold"
        else None
    )
    if not (decision := hooks.before_compaction(machine, job)):
        return
    if decision.cancel:
        machine.log(JobEnded(job, aborted=True))
    elif decision.summary:
        _install(machine, job, decision.summary, job.first_kept, None)
    elif (
        background_summary
        and ready_summary
        and _frees_enough(machine, background_summary.started.first_kept, _BACKGROUND_MUST_LEAVE)
    ):
        _install(machine, job, ready_summary, background_summary.started.first_kept, None)
    elif answer := machine.request_effect(Summarise(job.work, job.first_kept, job.instructions)):
        done = as_summarised(answer)
        if done.summary:
            _install(machine, job, done.summary, job.first_kept, done.usage)
        else:
            machine.count_usage("compaction", done.usage)
            _end(machine, JobEnded(job, error_message=f"Compaction failed: {done.error}", futile=True))


def _install(
    machine: SessionMachine, job: TreeJob, summary: Summary, first_kept: str | None, usage: Usage | None
) -> None:
    branch = machine.branch
    first_kept = first_kept or machine.next_entry_id
    tokens_before = branch.tokens
    system_prompt = branch.prompt.checkpoint(machine.world.now)
    machine.append_entry(
        CompactionEntry(
            summary.summary,
            first_kept,
            tokens_before,
            system_prompt,
            details=summary.details,
            usage=usage,
            from_hook=summary.from_hook,
            pinned=branch.pinned_before(first_kept),
        )
    )
    result = Compacted(summary.summary, first_kept, tokens_before, branch.tokens, usage=usage, details=summary.details)
    _end(machine, JobEnded(job, result, futile=branch.tokens > _threshold(machine)))


def _end(machine: SessionMachine, ended: JobEnded) -> None:
    machine.log(ended)
    run = machine.state.run
    if ended.futile and run and run.futile_compactions == _MAX_FUTILE:
        machine.log(Notified(f"{_MAX_FUTILE} compactions in a row made no room, so this run tries no more. {_ADVICE}"))


def _give_up(machine: SessionMachine, reason: Literal["threshold", "overflow"], why: str) -> None:
    machine.log(JobEnded(TreeJob(machine.new_work_id(), reason), error_message=f"{why} {_ADVICE}", futile=True))


def _enabled(machine: SessionMachine) -> bool:
    return machine.run_context.settings.compaction.enabled and not machine.run_context.problem


def _threshold(machine: SessionMachine) -> int:
    return machine.run_context.settings.compaction.sizes(machine.run_context.model)[0]


def _cut(machine: SessionMachine, at_most: int | None = None) -> Cut | None:
    threshold, keep = machine.run_context.settings.compaction.sizes(machine.run_context.model)
    keep = keep if at_most is None else min(keep, at_most)
    return find_cut(machine.branch, keep, max(threshold - machine.branch.prompt_tokens, keep))


def _frees_enough(machine: SessionMachine, first_kept: str, share: float) -> bool:
    return machine.branch.prompt_tokens + tokens_from(machine.branch, first_kept) < share * _threshold(machine)
