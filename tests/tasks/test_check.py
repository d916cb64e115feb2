"""`--check`: a run is done only once the command has succeeded."""

from inspan.frontends.testing.scripted_model import call, fail, say
from support.fleet import GATED, bash, json_lines, wait_for
from support.machines import Machine, invite, make_checkout, obedient
from support.sandbox import needs_bubblewrap
from support.tasks import open_tasks, start, until

CHECK = "echo run >> ran; test -e fixed || { echo 'fixed is missing'; exit 7; }"


def runs(harness):
    return len((harness.project / "ran").read_text().split())


def test_a_failure_goes_back_to_the_model_with_its_output(harness):
    harness.model.play(say("Done."), call(bash("touch fixed")), say("Now done."))
    assert harness.run("--check", CHECK, "-p", "go").stdout == "Now done.\n"
    told = harness.model.requests[1].texts("user")[-1]
    assert "status 7" in told and "\nfixed is missing\n" in told
    assert runs(harness) == 2 and not open_tasks(harness)


def test_one_that_still_fails_exits_1_and_is_listed_until_it_passes(harness):
    done = harness.run("--check", CHECK, "-p", "go", status=1)
    assert "The check failed" in done.stderr and "fixed is missing" in done.stderr
    assert len(harness.model.requests) == runs(harness) == 4
    assert open_tasks(harness) == {"go": "failed"}
    harness.model.play(call(bash("touch fixed")), say("Mended."))
    assert harness.run("-c", "-p").stdout == "Mended.\n"
    assert runs(harness) == 5 and not open_tasks(harness)


def test_json_mode_has_the_attempts_as_events_and_fails_too(harness):
    events = json_lines(harness.run("--mode", "json", "--check", CHECK, "--check-rounds", "0", "go", status=1).stdout)
    (result,) = [event["result"] for event in events if event["type"] == "check_end"]
    assert (result["passed"], result["output"]) == (False, "fixed is missing")
    harness.run("-c", "--check", "", "-p", "never mind")
    assert runs(harness) == 1


def test_a_check_can_be_added_to_work_that_is_done(harness):
    harness.run("-p", "go")
    harness.run("-c", "--check", CHECK, "--check-rounds", "0", "-p", status=1)
    assert len(harness.model.requests) == runs(harness) == 1


def test_it_does_not_run_after_a_failed_request_and_keeps_to_the_turn_limit(harness):
    harness.model.play(fail(400, "No."))
    harness.run("--check", CHECK, "-p", "go", status=1)
    assert not (harness.project / "ran").exists()
    harness.model.play(say("One."), say("Two."))
    harness.run("--check", CHECK, "--max-turns", "2", "-p", "go", status=3)


def test_a_check_that_hangs_runs_out_of_time(harness):
    harness.configure(checkTimeoutSeconds=1)
    done = harness.run("--check", "sleep 63", "--check-rounds", "0", "-p", "go", status=1)
    assert "ran out of time" in done.stderr and not harness.pids("sleep 63")


def test_stop_ends_the_check_and_the_task_is_not_ready(harness):
    make_checkout(harness.project)
    session = start(harness, "go", "--check", "sleep 64")
    until(harness, session, state="working", activity="check sleep 64")
    harness.run("stop", session)
    assert until(harness, session, state="paused")["check"] is None
    wait_for(lambda: not harness.pids("sleep 64"))


def test_rounds_without_a_check_are_refused(harness):
    assert "--check COMMAND" in harness.refused("--check-rounds", "2", "-p", "go")
    assert not harness.model.requests


def test_a_batch_checks_each_task_in_its_own_workspace(harness):
    make_checkout(harness.project, tasks="touch fixed\ntouch other\n")
    harness.model.follow(obedient)
    assert [row["state"] for row in harness.json("batch", "tasks")] == ["done", "done"]
    done = harness.run("batch", "tasks", "--check", "test -e fixed", "--check-rounds", "0", "--json", status=1)
    good, bad = json_lines(done.stdout)[0]
    assert (good["state"], bad["state"]) == ("done", "failed") and "The check failed" in bad["result"]
    assert open_tasks(harness) == {"touch fixed": "ready to review", "touch other": "failed"}


def test_it_outlasts_the_coordinator_and_is_repeated_after_the_executor(own_harness):
    harness = own_harness
    printing = harness.start("--check", GATED, "-p", "go")
    harness.wait_until_held()
    harness.kill("executor")
    wait_for(lambda: runs(harness) == 2)
    harness.kill("coordinator")
    harness.release()
    assert printing.wait() == 0
    assert runs(harness) == 2 and len(harness.model.requests) == 1


def test_it_runs_on_the_machine_that_has_the_workspace(own_harness):
    make_checkout(own_harness.project)
    Machine(own_harness, "box").join(invite(own_harness))
    own_harness.run("--on", "any", "--check", 'echo "$MACHINE${INSPAN_PORT:?}" > where', "-p", "go")
    assert "+box" in own_harness.run("diff").stdout and not (own_harness.project / "where").exists()


@needs_bubblewrap
def test_it_runs_in_the_sandbox_and_a_sandboxed_project_cannot_choose_the_notify_command(harness):
    private = harness.root / "home/private"
    private.write_text("HUSH")
    harness.configure(notifyCommand=f"touch {harness.root}/notified")
    (harness.project / ".inspan").mkdir()
    (harness.project / ".inspan/settings.json").write_text('{"notifyCommand": "touch escaped"}')
    flags = ("--sandbox", "--approve", "--check", f"cat {private}", "--check-rounds", "0")
    result = until(harness, harness.run(*flags, "--detach", "go").stdout.strip(), state="failed")["check"]
    assert "No such file" in result["output"]
    wait_for((harness.root / "notified").exists)
    assert not (harness.project / "escaped").exists()
