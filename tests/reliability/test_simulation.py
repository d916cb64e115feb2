import inspect
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inspan.actors.coordinator.core.pruning import selection
from inspan.actors.coordinator.core.transitions import (
    checks,
    commands,
    compaction,
    extension_commands,
    loop,
    placement,
    tool_calls,
    user_shell,
    waits,
)
from inspan.bus.model import records as facts
from inspan.store.projections import cut_points, fold
from support.simulation import simulate


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.randoms(use_true_random=False))
def test_the_invariants_hold_under_any_schedule(chance):
    simulate(chance, steps=80)


def schedules(at_least, rare, *arguments, **options):
    """The facts of seeded schedules. More are run until each rare fact has come, as a new step reshuffles them."""
    seen = []
    for seed in range(10 * at_least):
        more = [record.fact for record in simulate(random.Random(seed), *arguments, **options)]
        seen += more
        rare = [matches for matches in rare if not any(map(matches, more))]
        if not rare and seed + 1 >= at_least:
            break
    return seen


def test_seeded_schedules_reach_the_hard_cases():
    def compacts_by_hand(fact):
        return isinstance(fact, facts.JobEnded) and fact.result and fact.job.reason == "manual"

    seen = schedules(200, [compacts_by_hand, lambda fact: fact == facts.RunStarted(True, continues=True)])
    installed = {fact.job.reason for fact in seen if isinstance(fact, facts.JobEnded) and fact.result}
    assert installed == {"manual", "threshold", "overflow"}
    assert any(isinstance(fact, facts.BackgroundSummaryEnded) and fact.summary for fact in seen)
    assert {facts.RetryScheduled, facts.LeafMoved, facts.ShellsStopped, facts.AbortAsked} <= set(map(type, seen))
    assert {facts.WorkspaceLeased, facts.SyncedBack, facts.CopyTakenOver, facts.LeaseLost} <= set(map(type, seen))
    assert {facts.ChangesApplied, facts.WorkspaceUpdated, facts.Discarded, facts.SetupFailed} <= set(map(type, seen))
    assert any(isinstance(fact, facts.Queued) and "are missing" in fact.input.message.content for fact in seen)
    assert {fact.error is None for fact in seen if isinstance(fact, facts.InvocationEnded)} == {True, False}
    checked = {fact.result and fact.result.passed for fact in seen if isinstance(fact, facts.CheckFinished)}
    assert checked == {True, False, None}
    assert {1, 2} <= {fact.attempt for fact in seen if isinstance(fact, facts.AnswerRejected)}
    assert facts.TimerStarted in map(type, seen) and facts.RunStarted(True, continues=True) in seen
    answers = {(fact.value, fact.unheard) for fact in seen if isinstance(fact, facts.Answered)}
    assert {(True, False), ("listed", False), (None, False), (None, True)} <= answers
    assert any(str(value).startswith("command") for value, _ in answers), "no message was taken for an answer"


def costly_schedules():
    def removes_a_call(fact):
        return (
            isinstance(fact, facts.Added) and bool(getattr(fact.entry, "pruned", None)) and not fact.entry.replacement
        )

    return schedules(15, [removes_a_call], 300, is_costly=True)


def test_schedules_with_a_costly_model_reach_pruning_and_refreshes():
    entries = [fact.entry for fact in costly_schedules() if isinstance(fact, facts.Added)]
    assert {bool(entry.replacement) for entry in entries if getattr(entry, "pruned", None)} == {True, False}
    assert {"cache_warm", "compaction"} <= {getattr(entry, "kind", None) for entry in entries}


def test_a_planted_bug_in_pruning_is_caught(monkeypatch):
    plant(monkeypatch, selection, "max(_RECENT_RESULTS, ", "max(1, ")
    with pytest.raises(AssertionError, match="a recent result was pruned"):
        costly_schedules()


def plant(monkeypatch, module, right, wrong):
    """Swaps the code inside each function, so that it also changes where it was imported by name."""
    source = inspect.getsource(module)
    mutant = {"__name__": "mutant"}
    assert source.count(right) == 1
    exec(source.replace(right, wrong), mutant)
    for name, function in mutant.items():
        if inspect.isfunction(function) and function.__module__ == "mutant":
            monkeypatch.setattr(getattr(module, name), "__code__", function.__code__)


BUGS = {
    "a call ran twice": (tool_calls, "RunCall(sent.work, sent.worker,", "RunCall(sent.work, machine.executor,"),
    "twice": (commands, "if command in machine.accepted:", "if False:"),
    "input was lost": (fold, "if waiting.id not in gone", "if False"),
    "blocked or cut off": (loop, 'cut_short=reply.stop_reason == "length"', "cut_short=False"),
    "blocked": (tool_calls, "if decision.block is not None:", "if False:"),
    "between a call and its result": (user_shell, "elif not (state.run or state.job):", "elif not state.job:"),
    "a cut parted": (cut_points, "if not _answers_calls(item.message)]", "]"),
    "after an abort": (tool_calls, "if machine.run.aborted_at:", "if False:"),
    "did not run alone": (tool_calls, "registered.changes_run_alone for", "False for"),
    "two summaries": (compaction, '    elif job and job.reason != "move":', '    if job and job.reason != "move":'),
    "waits for nothing": (loop, "elif machine.wait_until(machine.run.retry_at):", "elif machine.world.now < 0:"),
    "before its record was on the disk": (tool_calls, "sent.index, durable)", "sent.index, False)"),
    "lost in silence": (placement, "_move_note(lease.machine, state.unsynced)", "_move_note(lease.machine, ())"),
    "though their copy was there": (placement, 'if worker == "":', "if worker is not None:"),
    "before it had synced back": (placement, "not (_is_syncing(machine) and not given_up)", "True"),
    "without a lease": (placement, "and not machine.run.leased)", "and False)"),
    "note of a move": (commands, "if not is_move_note(queued.id)", ""),
    "extension command ran twice": (extension_commands, "invoked.worker,", "machine.world.extension_host,"),
    "reported as done": (extension_commands, "InvocationEnded(invoked.work, error)", "InvocationEnded(invoked.work)"),
    "outlived its extension host": (extension_commands, "asked.asker != machine.world.extension_host", "False"),
    "not counted once": (compaction, "state.summary_spent.attempt != progress.fact.attempt", "False"),
    "never expire": (extension_commands, "machine.wait_until(question.expires)", "False"),
    "waits for a script": (extension_commands, "elif machine.world.scripted and", "elif False and"),
    "a check ran twice": (checks, "started.work, started.worker,", "started.work, machine.executor,"),
    "without passing its check": (loop, "elif checks.is_due(machine):", "elif False:"),
    "woke an agent that was stopped": (waits, "elif last_run and last_run.can_wake and", "elif last_run and"),
    "a wait outlived": (waits, "if wait.worker != world.extension_host:", "if False:"),
    "does not fit": (extension_commands, "value not in question.options", "False"),
}


FIRST_SEEDS = {"lost in silence": 870, "a check ran twice": 536}  # known to show these rare ones, to save time


@pytest.mark.parametrize("symptom", BUGS)
def test_a_planted_bug_is_caught(monkeypatch, symptom):
    plant(monkeypatch, *BUGS[symptom])
    first = FIRST_SEEDS.get(symptom, 0)
    for seed in range(first, first + 3000):
        try:
            simulate(random.Random(seed))
        except AssertionError as error:  # in some schedules it breaks another invariant first
            if symptom in str(error):
                return
    pytest.fail("no schedule showed it")
