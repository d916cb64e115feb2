"""Which session `-c`, `rewind`, `diff` and `apply` take when none is named."""

import shlex

import pytest

from inspan.frontends.testing.scripted_model import call, say
from support.fleet import INSPAN, bash, wait_for
from support.machines import make_checkout, obedient


@pytest.fixture
def harness(harness):
    make_checkout(harness.project)
    harness.model.follow(obedient)
    return harness


def run_batch(harness):
    (harness.root / "tasks").write_text("touch by-task")
    (row,) = harness.json("batch", harness.root / "tasks")
    return row["session"]


def run_detached_worktree(harness):
    session = harness.run("--worktree", "--detach", "touch by-task").stdout.strip()
    wait_for(lambda: not harness.json("ps", "--active"), "the task to end")
    return session


def first_prompt_of_continued(harness):
    harness.run("-c", "-p", "true")
    return harness.model.requests[-1].texts("user")[0]


@pytest.mark.parametrize("run_task", [run_batch, run_detached_worktree])
def test_the_users_own_session_is_preferred_to_a_later_background_task(harness, run_task):
    harness.run("--session-id", f"own-{run_task.__name__}", "-p", "touch mine")
    task = run_task(harness)
    assert harness.run("rewind", "--dry-run").stdout.startswith(f"Session own-{run_task.__name__}\n")
    assert first_prompt_of_continued(harness) == "touch mine"
    harness.run("--session", task, "-p", "true")
    assert first_prompt_of_continued(harness) == "touch by-task"


def test_a_background_task_is_taken_when_the_folder_has_nothing_else(harness):
    run_detached_worktree(harness)
    assert first_prompt_of_continued(harness) == "touch by-task"


@pytest.mark.parametrize("flag", ["--detach", "--worktree"])
def test_a_session_that_is_only_detached_or_only_in_a_worktree_is_the_users_own(harness, flag):
    harness.run("-p", "touch earlier")
    harness.run(flag, "-p", "touch later")
    wait_for(lambda: not harness.json("ps", "--active"), "the run to end")
    assert first_prompt_of_continued(harness) == "touch later"


def test_diff_and_apply_name_their_session_apart_from_their_output(harness):
    task = run_batch(harness)
    for command in ("diff", "apply"):
        said = harness.run(command)
        assert f"Session {task}: touch by-task" in said.stderr and "Session" not in said.stdout
    assert harness.json("diff", task)


def test_continuing_from_a_tool_takes_no_session_that_waits_for_that_tool(harness):
    def script(request):
        (prompt,) = request.texts("user")
        if results := request.texts("tool"):
            return say(f"{prompt} {results[0]}")
        inner = {"outer": "middle", "middle": "inner"}.get(prompt)
        return call(bash(shlex.join([INSPAN, "-c", "-p", inner]))) if inner else say(prompt)

    harness.model.follow(script)
    assert harness.run("-p", "outer").stdout.split() == ["outer", "middle", "inner"]
    assert len(harness.json("sessions")) == 3


def test_a_tool_can_go_on_with_a_session_that_it_started(harness):
    harness.run("-p", f"{INSPAN} -p 'echo one' && {INSPAN} -c -p 'echo two'")
    assert ["echo one", "echo two"] in [request.texts("user") for request in harness.model.requests]


def test_a_tool_that_names_its_own_session_is_refused_unless_it_does_not_wait(harness):
    own = f"{INSPAN} --session $INSPAN_SESSION_ID"
    harness.run("-p", f"{own} -p 'touch waited'; {INSPAN} rewind --yes; {own} --detach 'touch queued'")
    (said, *_) = harness.model.requests[-1].texts("tool")
    assert "--detach" in said and "no sessions" in said
    assert (harness.project / "queued").exists() and not (harness.project / "waited").exists()
