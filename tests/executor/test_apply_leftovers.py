"""What a killed apply leaves in the agent directory."""

import hashlib

from inspan.frontends.testing.scripted_model import call, say
from support.fleet import bash
from support.machines import make_checkout


def test_a_half_removed_transaction_does_not_fail_the_next_apply(harness):
    make_checkout(harness.project)
    harness.model.play(call(bash("echo new >made")), say("done"))
    harness.run("--worktree", "-p", "go")
    name = hashlib.sha256(bytes(harness.project)).hexdigest()[:16]
    leftover = harness.agent_dir.path / "applying" / name / "git"
    leftover.mkdir(parents=True)
    (leftover / "HEAD").write_text("ref: refs/heads/main\n")
    harness.run("apply")
    assert (harness.project / "made").read_text() == "new\n"
    assert not leftover.exists()
