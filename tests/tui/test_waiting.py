"""What the terminal UI shows while the agent's work is checked, and while it waits."""

from inspan.frontends.testing.scripted_model import call, say
from support.fleet import GATED, wait_for


def test_a_sleep_a_check_and_a_job_are_shown_and_the_job_outlives_the_window(harness, tmux):
    job = call(("job_start", {"command": GATED}))
    harness.model.play(call(("sleep", {"seconds": 600})), job, say("Started."), say("Built."))
    window = tmux.inspan("--jobs", "--check", "until [ -e checked ]; do sleep 0.01; done", "go")
    window.see("Sleeping for another")
    window.send("now")
    window.see("Checking until")
    (harness.project / "checked").touch()
    window.see("The check passed", "Waiting for job")
    window.send("/quit")
    wait_for(lambda: not harness.json("ps")[0]["frontends"])
    harness.release()
    wait_for(lambda: not harness.json("ps"))
    assert "finished" in harness.model.requests[-1].texts("user")[-1]
