"""Rewind, which navigates and also restores the files: previewing it, doing it, and undoing it."""

from inspan.bus.messages.commands import Navigate, PreviewRewind
from inspan.bus.messages.store import ReadPage
from inspan.bus.model.entries import read_entry
from inspan.bus.model.snapshots import Restoration, Selection
from inspan.bus.model.state import SessionState
from inspan.common.errors import InspanError
from inspan.common.text import quoted_path
from inspan.frontends.client.actions import Later, navigate, pick, require_success
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.session import Session
from inspan.store.projections.tree import prompt_in

WHY_UNCERTAIN = "changed during a long or interrupted command, or beside another session's, so perhaps by someone else"
_NOTHING_TO_UNDO = "There is no rewind to undo."


async def prompts(session: Session, count: int) -> list[tuple[str, str]]:
    """The entry id and text of the latest prompts on the current branch, latest first."""
    return await prompts_of(session.connection, session.state, count)


async def prompts_of(connection: Connection, state: SessionState, count: int) -> list[tuple[str, str]]:
    """`prompts`, for a session that is not open."""
    found: list[tuple[str, str]] = []
    leaf = state.leaf
    while leaf and len(found) < count:
        page = await connection.store.ask(ReadPage(state.id, leaf))
        entries = [read_entry(raw) for raw in page.entries]
        found += [(entry.id, text) for entry in reversed(entries) if (text := prompt_in(entry)) is not None]
        leaf = entries[0].parent_id if page.more else None
    return found[:count]


async def preview(session: Session, entry_id: str) -> Restoration:
    """What `rewind` would do to the files, with a diff. As in `navigate`, a prompt stands for just before it."""
    leaf, _ = await pick(session, entry_id)
    return await session.connection.coordinator.ask(PreviewRewind(session.id, leaf))


async def preview_or_note(session: Session, entry_id: str) -> Restoration:
    """Like `preview`, but a failure is a note. The conversation can move even while the workspace is out of reach."""
    try:
        return await preview(session, entry_id)
    except InspanError as error:
        return Restoration(notes=(f"The files cannot be restored: {error}",))


async def rewind(
    session: Session, entry_id: str, include: Selection | None = None
) -> Later[tuple[str | None, Restoration]]:
    """`navigate` with the files. The result is the prompt's text, and what became of them."""

    async def result() -> tuple[str | None, Restoration]:
        return await moved, _latest(session)

    moved = await navigate(session, entry_id, files=True, include=include)
    return result()


def can_undo(session: Session) -> bool:
    return session.state.rewound is not None


async def preview_undo(session: Session) -> Restoration:
    if not (rewound := session.state.rewound):
        raise InspanError(_NOTHING_TO_UNDO)
    return await session.connection.coordinator.ask(PreviewRewind(session.id, rewound.left, rewound.turn))


async def undo(session: Session) -> Restoration:
    """Takes the conversation and the files back to where the last rewind found them. Twice is a redo."""
    if not (rewound := session.state.rewound):
        raise InspanError(_NOTHING_TO_UNDO)
    await require_success(await session.job(Navigate(rewound.left, files=True, undoes=rewound.turn)))
    return _latest(session)


def summary(restoration: Restoration) -> list[str]:
    """Lines for a person, without the diff or the uncertain files."""
    lines = [change.label for change in restoration.files]
    if not (lines or restoration.conflicts or restoration.unrestored or restoration.uncertain):
        lines.append("No file changes.")
    return lines + omissions(restoration)


def omissions(restoration: Restoration) -> list[str]:
    """Lines on what stays as it is, whatever the person picks."""
    conflicts = map(quoted_path, restoration.conflicts)
    lines = [f"conflict {path} (changed by someone else since; left as it is)" for path in conflicts]
    lines += [f"not restored {quoted_path(each.path)} ({each.reason})" for each in restoration.unrestored]
    return [*lines, *restoration.notes]


def _latest(session: Session) -> Restoration:
    assert session.state.rewound
    return session.state.rewound.restoration
