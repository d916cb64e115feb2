"""Where the money went, and what fills the context."""

import json
import random

import pytest

from inspan.bus.messages.store_admin import ReadSpending
from inspan.bus.model.entries import read_entry
from inspan.frontends.shared.reports.cost import CostBreakdown, session_spending
from inspan.store.projections.branch import Branch
from inspan.store.projections.context_usage import context_parts
from inspan.store.projections.spending import spending_of
from support.store import Story, call, random_story

READ, WRITE, OUTPUT = 1e-6, 10e-6, 50e-6
MINUTE = 60_000


def usage(read, written):
    cost = {"input": 0, "output": 100 * OUTPUT, "cacheRead": read * READ, "cacheWrite": written * WRITE}
    return {"output": 100, "cacheRead": read, "cacheWrite": written, "cost": cost | {"total": sum(cost.values())}}


def request(story, read, written, *blocks, model="m"):
    made_by = {"api": "anthropic-messages", "provider": "rig", "model": model}
    return story.message("assistant", content=list(blocks), usage=usage(read, written), stopReason="stop", **made_by)


def entries(story):
    return [read_entry(json.dumps(entry).encode()) for entry in story.entries]


def breakdown(story):
    return CostBreakdown.of(spending_of(entries(story)))


def cached_story(session="story"):
    story = Story(session)
    story.user("go")
    request(story, 0, 50_000)
    request(story, 50_000, 10_000)
    return story


def wait(story, minutes=6):
    story.at += minutes * MINUTE


def prune(story, tokens=20_000):
    story.add("context_edit", targetId="story-1", replacement=None, pruned={"tokens": tokens})


def test_new_tokens_and_rounding_are_no_miss():
    story = cached_story()
    request(story, 59_000, 30_000)
    assert breakdown(story).misses == []


def test_a_provider_that_never_caches_has_no_misses():
    story = Story()
    for _ in range(3):
        story.message("assistant", content=[], usage={"input": 90_000, "cost": {"input": 1, "total": 1}})
    assert breakdown(story).misses == []


@pytest.mark.parametrize(
    ("cause", "change"),
    [
        ("pause", wait),
        ("unknown", lambda story: None),
        ("instructions", lambda story: story.message("system", content="", sections={"rules": "new"})),
        ("tools", lambda story: story.message("system", content="", toolsRemoved=[{"name": "bash"}])),
        ("thinking", lambda story: story.add("thinking_level_change", thinkingLevel="high")),
        ("compaction", lambda story: story.compact("summary", "story-1")),
        ("context_edit", lambda story: story.add("context_edit", targetId="story-1", replacement=None)),
        ("unknown", lambda story: story.add("context_edit", targetId=story.leaf, replacement=None)),  # a retry
        ("branch", lambda story: setattr(story, "leaf", "story-1")),
    ],
)
def test_a_miss_has_its_cause_and_the_price_of_what_was_sent_again(cause, change):
    story = cached_story()
    change(story)
    request(story, 0, 65_000)
    request(story, 65_000, 100)
    (miss,) = breakdown(story).misses
    assert (miss.cause, miss.tokens, miss.cost) == (cause, 60_000, pytest.approx(60_000 * WRITE))


def test_another_model_is_the_cause_whatever_else_changed():
    story = cached_story()
    wait(story)
    request(story, 0, 65_000, model="other")
    assert [miss.cause for miss in breakdown(story).misses] == ["model"]


def test_a_refresh_is_counted_apart_and_ends_a_pause():
    story = cached_story()
    wait(story, 4)
    story.add("usage", kind="cache_warm", provider="rig", model="m", usage=usage(60_000, 0))
    wait(story, 4)
    request(story, 0, 65_000)
    assert breakdown(story).by_purpose["refresh"] == pytest.approx(60_000 * READ + 100 * OUTPUT)
    assert [miss.cause for miss in breakdown(story).misses] == ["unknown"]


@pytest.mark.parametrize("cold", [False, True])
@pytest.mark.parametrize("later_turns", [0, 30])
def test_what_pruning_saved_is_the_difference_from_the_same_session_without_it(cold, later_turns):
    def played(pruned):
        story = cached_story()
        if cold:
            wait(story)
        if pruned:
            prune(story, pruned)
        read = 0 if cold else 5_000 if pruned else 60_000
        request(story, read, 61_000 - pruned - read)
        for turn in range(1, later_turns + 1):
            request(story, 60_000 - pruned + 1000 * turn, 1000)
        return breakdown(story)

    with_pruning, without = played(20_000), played(0)
    assert with_pruning.saved_by_pruning == pytest.approx(without.cost.total - with_pruning.cost.total)
    assert [miss.cause for miss in with_pruning.misses] == ["pause" if cold else "pruning"]


def test_a_compaction_ends_what_pruning_saves():
    story = cached_story()
    prune(story)
    request(story, 5_000, 36_000)
    before = breakdown(story).saved_by_pruning
    story.compact("summary", story.leaf)
    request(story, 5_000, 1000)
    assert breakdown(story).saved_by_pruning == before


def test_the_index_goes_on_after_a_restart_and_agrees_with_the_sessions_own_report(own_store):
    story = cached_story()
    prune(story)
    request(story, 5_000, 36_000)
    own_store.load(story)
    own_store.ask(ReadSpending())
    own_store.restart()
    for _ in range(2):
        wait(story)
        request(story, 0, 42_000)
    own_store.load(story)
    indexed = CostBreakdown.of(own_store.ask(ReadSpending()))
    own = CostBreakdown.of(own_store.wait(session_spending(own_store.link, "story")))
    assert [miss.cause for miss in indexed.misses] == ["pruning", "pause", "pause"]
    assert indexed.misses == own.misses
    assert indexed.saved_by_pruning == pytest.approx(own.saved_by_pruning)
    assert indexed.cost.cache_write == pytest.approx(own.cost.cache_write)


def test_the_parts_of_the_context_have_their_kinds_and_calls():
    story = Story()
    tool = {"name": "read", "description": "d" * 400, "parameters": {}}
    story.message("system", content="", sections={"project_context": "a" * 800, "rules": "r" * 40}, toolsAdded=[tool])
    picture = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    story.message("user", content=[{"type": "text", "text": "look"}, picture])
    story.message("assistant", content=[call("c", "read", path="big.py")])
    story.result("c", "x" * 40_000, "read")
    parts = {part.kind: part for part in context_parts(Branch(entries(story)))}
    kinds = ["Instruction files", "System prompt", "Tool declarations", "Your messages", "Images", "Tool calls"]
    assert list(parts) == [*kinds, "Tool results"]
    assert parts["Tool results"].about.arguments == {"path": "big.py"}
    assert parts["Tool results"].tokens == pytest.approx(10_000, rel=0.01)


@pytest.mark.parametrize("seed", range(20))
def test_any_history_has_parts_that_add_up_to_its_size(seed):
    story = random_story(random.Random(seed))
    story.user("last")
    branch = Branch(entries(story))
    parts = context_parts(branch)
    assert sum(part.tokens for part in parts) == branch.tokens
    assert len(spending_of(entries(story))) == sum("usage" in entry.get("message", {}) for entry in story.entries)
