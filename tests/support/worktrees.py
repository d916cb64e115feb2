"""Shorthand for tests in which a model works in a worktree of the harness's project."""

import subprocess

from support.machines import make_checkout, obedient

LINES = "".join(f"line {number}\n" for number in range(1, 21))


def prepare_checkout(harness, **files):
    """Gives the harness a user whom git knows, a checkout with the file `text`, and a model that runs its prompts."""
    harness.model.follow(obedient)
    (harness.root / "home/.gitconfig").write_text("[user]\nname = User\nemail = user@localhost\n")
    make_checkout(harness.project, text=LINES, **files)
    return harness


def sh(harness, script):
    done = subprocess.run(["sh", "-ec", script], cwd=harness.project, env=harness.env, capture_output=True, text=True)
    assert not done.returncode, done
    return done.stdout


def work(harness, commands, *options):
    """Starts the session `NAME` of the project, or goes on with it."""
    return harness.run("--worktree", *options, "--session-id", harness.project.name, "-p", commands)


def branch(harness):
    return f"inspan/{harness.project.name}"


def replacing(old, new, name="text"):
    return f"sed 's/^{old}$/{new}/' {name} > .new && cat .new > {name} && rm .new"


def read(harness, name):
    return (harness.project / name).read_bytes().decode()
