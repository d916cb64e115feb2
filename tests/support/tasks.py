"""Tasks for a `Harness`, as `inspan ps` shows them."""

from support.fleet import wait_for


def start(harness, prompt, *flags):
    """Starts a task in a worktree, and returns its id."""
    return harness.run("--worktree", "--detach", *flags, prompt).stdout.strip()


def task(harness, session):
    return next(row for row in harness.json("ps", "--all") if row["id"] == session)


def until(harness, session, **fields):
    """The task, once it has these fields."""

    def matching():
        row = task(harness, session)
        return row if fields.items() <= row.items() else None

    return wait_for(matching, f"a task with {fields}")


def open_tasks(harness):
    """The states of this project's rows in `inspan ps`, by title."""
    return {row["title"]: row["state"] for row in harness.json("ps") if row["cwd"] == str(harness.project)}
