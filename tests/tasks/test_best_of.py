"""`--best-of`: one prompt in several workspaces, and picking one."""

import pytest

from inspan.frontends.testing.scripted_model import call, say
from support.fleet import bash
from support.machines import git, make_checkout
from support.tasks import open_tasks, task, until

WORK = {
    "scripted": "seq 3 > README",
    "terse": "echo 1 > README",
    "wrong": "echo no > README",
    "slow": "sleep 69",
    "idle": "true",
}


@pytest.fixture(autouse=True)
def models(harness):
    make_checkout(harness.project)
    harness.offer(*({"id": name} for name in WORK if name != "scripted"))
    harness.model.follow(lambda asked: say("Done.") if asked.texts("tool") else call(bash(WORK[asked.json["model"]])))


def test_the_outcomes_are_laid_side_by_side_and_one_is_picked(harness):
    check = ("--check", "grep -q 1 README", "--check-rounds", "0")
    shown = harness.run("--best-of", "3", "--models", "wrong,scripted,terse", *check, "count").stdout
    terse, longer, wrong = harness.json("compare")
    assert [row["model"] for row in (terse, longer, wrong)] == ["test/terse", "test/scripted", "test/wrong"]
    assert [row["check"]["passed"] for row in (terse, longer, wrong)] == [True, True, False]
    assert "1 file +3 -1" in shown and "passed" in shown and "failed" in shown
    assert (harness.project / "README").read_text() == "hello\n"
    harness.run("pick", longer["id"])
    assert (harness.project / "README").read_text() == "1\n2\n3\n"
    assert [task(harness, row["id"])["state"] for row in (terse, longer, wrong)] == [
        "discarded",
        "applied",
        "discarded",
    ]
    assert not open_tasks(harness) and git(harness.project, "branch").split() == ["*", "main"]


def test_a_conflict_discards_nothing_and_a_pick_stops_those_at_work(harness):
    terse, slow = harness.run("--best-of", "2", "--models", "terse,slow", "--detach", "count").stdout.split()
    until(harness, terse, state="ready to review")
    until(harness, slow, activity="bash sleep 69")
    assert "at work" in harness.refused("pick", slow)
    (harness.project / "README").write_text("mine\n")
    assert "merge conflict" in harness.refused("pick", terse)
    assert task(harness, terse)["conflicts"] == ["README"] and task(harness, slow)["state"] == "working"
    (harness.project / "README").write_text("hello\n")
    harness.run("pick", terse)
    assert not open_tasks(harness) and not harness.pids("sleep 69")


def test_picking_one_that_changed_nothing_does_not_discard_the_work_of_the_others(harness):
    harness.run("--best-of", "2", "--models", "idle,terse", "count")
    terse, idle = harness.json("compare")
    assert "changed no files" in harness.refused("pick", idle["id"])
    assert task(harness, terse["id"])["state"] == "ready to review"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--best-of", "1", "go"), "from 2"),
        (("--best-of", "2", "--models", "terse,no-such-model", "go"), "no-such-model"),
        (("--best-of", "2", "--models", "terse,slow,wrong", "go"), "--best-of 3"),
        (("--best-of", "2", "-c", "go"), "new, saved sessions"),
        (("compare",), "no open tasks"),
        (("pick", "nothing"), "no session"),
    ],
)
def test_bad_input_is_refused_before_any_request(harness, words, cause):
    assert cause in harness.refused(*words)
    assert not harness.model.requests and not open_tasks(harness)
