"""Moves the leaf, with a summary of the branch that is left and with the files, if asked. A failure moves nothing."""

from inspan.actors.coordinator.core.effects import Failed, FetchPath, RestoreFiles, SummariseAbandoned
from inspan.actors.coordinator.core.transitions import hooks
from inspan.actors.coordinator.core.transitions.compaction import as_summarised
from inspan.actors.coordinator.core.transitions.state_machine import SessionMachine
from inspan.bus.messages.compactor import Summarised
from inspan.bus.model.entries import BranchSummaryEntry
from inspan.bus.model.records import FilesRestored, JobEnded, LeafMoved
from inspan.store.projections.branch import Branch


def advance(machine: SessionMachine) -> None:
    job = machine.state.job
    if not job or job.reason != "move":
        return
    path = machine.request_effect(FetchPath(job.work, job.leaf))
    if path is None:
        return
    if isinstance(path, Failed):
        machine.log(JobEnded(job, error_message=path.message))
        return
    if not (decision := hooks.before_navigation(machine, job)):
        return
    if decision.cancel:
        machine.log(JobEnded(job, error_message="An extension cancelled the move."))
        return
    answer: Summarised | Failed | None = Summarised(decision.summary)
    if job.summarise and not decision.summary:
        answer = machine.request_effect(SummariseAbandoned(job.work, job.leaf, job.instructions))
    if answer is None:
        return
    done = as_summarised(answer)
    if done.error:
        machine.count_usage("branch_summary", done.usage)
        machine.log(JobEnded(job, error_message=f"The branch could not be summarised: {done.error}"))
        return
    if job.files:
        if (restored := machine.request_effect(RestoreFiles(job.work))) is None:
            return
        if isinstance(restored, Failed):
            machine.count_usage("branch_summary", done.usage)
            machine.log(JobEnded(job, error_message=restored.message))
            return
        machine.log(FilesRestored(job.files, machine.state.leaf, restored))
    left = machine.state.leaf or "root"
    machine.log(LeafMoved(job.leaf))
    machine.branch = Branch(path)
    if summary := done.summary:
        machine.append_entry(BranchSummaryEntry(left, summary.summary, summary.details, done.usage, summary.from_hook))
    machine.log(JobEnded(job))
