"""A session's changes to files: reviewing them, and taking or dropping a task's. None of it needs attaching."""

from inspan.bus.messages import changes as requests
from inspan.bus.messages.commands import Command, Submit
from inspan.bus.model.changes import Applied, Commit, Diff, MergeConflict
from inspan.bus.model.conversation import CustomMessage
from inspan.common.ids import now_ms
from inspan.common.text import one_line, quoted_path
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.session import new_id

_LISTED_CONFLICTS = 100
_RESOLVE = """\
The user's checkout has changed, so your workspace was made anew from it, with your changes merged in and uncommitted. \
These paths have merge conflicts:

{paths}

Resolve each so that both the user's changes and yours keep their purpose. In a text file, the user's lines come after \
`<<<<<<< checkout` and yours before `>>>>>>> task`; remove all the markers. Where there is a `PATH.inspan-conflict`, \
PATH is as the user has it and that is your side; leave the right outcome at PATH, and delete `PATH.inspan-conflict`. \
Then check that the result works, and change nothing else."""


async def diff(connection: Connection, session: str, *, unapplied: bool = False) -> Diff:
    """What a task or an ordinary session has changed. With `unapplied`, only what the next `apply` would bring."""
    return await connection.coordinator.ask(requests.ShowChanges(session, connection.caller, unapplied))


async def apply(
    connection: Connection,
    session: str,
    *,
    commit: bool = False,
    message: str | None = None,
    again: bool = False,
    allow_markers: bool = False,
) -> Applied | MergeConflict:
    """Merges a task's changes into the user's files, all or none. With `commit` or a `message`, it commits them too."""
    commit = commit or message is not None
    request = requests.ApplyChanges(session, connection.caller, commit, message, again, allow_markers)
    return await connection.coordinator.ask(request)


async def resolve(connection: Connection, session: str) -> tuple[str, ...]:
    """Brings a task up to date with the checkout. If any paths conflict, it returns them and sets the agent to work."""
    conflicts = await update(connection, session)
    if conflicts:
        submit = Submit(resolve_prompt(conflicts), detach=True, verbatim=True)
        await connection.coordinator.ask(Command(session, new_id(), connection.caller, submit))
    return conflicts


async def update(connection: Connection, session: str) -> tuple[str, ...]:
    """The first half of `resolve`, for a caller that sends `resolve_prompt` itself."""
    return await connection.coordinator.ask(requests.UpdateWorkspace(session, connection.caller))


async def discard(connection: Connection, session: str) -> tuple[str, ...]:
    """Drops a task's workspace and branch, or dismisses a paused run. Returns notes on anything that stays."""
    return await connection.coordinator.ask(requests.DiscardChanges(session, connection.caller))


def resolve_prompt(conflicts: tuple[str, ...]) -> CustomMessage:
    lines = [f"- {path}" for path in conflicts[:_LISTED_CONFLICTS]]
    if len(conflicts) > _LISTED_CONFLICTS:
        lines.append(f"- and {len(conflicts) - _LISTED_CONFLICTS:,} more")
    return CustomMessage("workspace", _RESOLVE.format(paths="\n".join(lines)), display=True, timestamp=now_ms())


def summary(applied: Applied) -> list[str]:
    """Lines for a person."""
    lines = [change.label for change in applied.files]
    if applied.commit:
        lines.append(describe_commit(applied.commit))
    return [*(lines or ["No file changes."]), *applied.notes]


def describe_commit(commit: Commit) -> str:
    return f"Committed {commit.id[:10]} on {commit.branch or 'a detached HEAD'}: {commit.subject}"


def describe_unshown(found: Diff) -> list[str]:
    """Lines on the files that the text of a diff leaves out."""
    lines = []
    for file in found.files:
        name = f"{file.action} {quoted_path(file.path)}"
        if file.too_large:
            lines.append(f"{name} (+{file.added:,} -{file.removed:,}; too large to show)")
        elif file.beyond_git:
            lines.append(name + (f" (mode {' to '.join(file.modes)})" if file.modes else ""))
    return lines


def describe_conflict(conflict: MergeConflict) -> str:
    """A clause such as `a.py has a merge conflict`."""
    paths = one_line(", ".join(conflict.paths), 300)
    is_one = len(conflict.paths) == 1
    if conflict.markers:
        return f"{paths} still {'has' if is_one else 'have'} conflict markers in the task's workspace"
    return f"{paths} has a merge conflict" if is_one else f"{paths} have merge conflicts"
