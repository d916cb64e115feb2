"""Reads the journals of the turns between two places in a session, as steps to take and notes on what they lack."""

import glob
import heapq
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from inspan.actors.executor.rewind import journal
from inspan.actors.executor.rewind.history import FolderHistory, directory_of
from inspan.actors.executor.rewind.journal import CallEnded, Record, Step, Unrecorded, Writing, journal_name, time_of
from inspan.actors.executor.rewind.legacy import legacy_steps
from inspan.actors.executor.rewind.retention import expired_until
from inspan.actors.executor.snapshots.checkout import Checkout
from inspan.actors.executor.snapshots.objects import ObjectStore
from inspan.actors.executor.snapshots.reading import read_version
from inspan.actors.executor.snapshots.versions import Change, Version
from inspan.bus.model.snapshots import RewindPath, TurnId
from inspan.common.atomic_write import TEMPORARY_NAMES, is_temporary
from inspan.common.text import well_formed

_EXPIRED = "The oldest of these changes have expired, so the files that they touched stay as they are."
_CUT_SHORT = "A command was cut short by a crash and its changes are unknown, so they stay as they are."


class RewindSteps(Struct, frozen=True):
    """The steps between two places in a session."""

    steps: list[Step]  # in the order and direction to take them
    undone: list[Step]  # those that are taken back, as they happened
    notes: tuple[str, ...]
    other_stores: list[ObjectStore]
    is_incomplete: bool  # some of the turns' changes are unknown


def read_steps(history: FolderHistory, cwd: str, route: RewindPath, umask: int) -> RewindSteps:
    """Reads the steps of a rewind.

    Looks in the histories of all folders above `cwd` too, since `git init` or `rm -r .git` changes the root.
    """
    start = Path(os.path.realpath(cwd))
    candidates = {directory_of(history.agent_dir, str(root)): bytes(root) for root in (start, *start.parents)}
    roots = {directory: root for directory, root in candidates.items() if directory.exists()}
    notes: list[str] = []

    def steps_of(turn: TurnId, *, undo: bool) -> list[Step]:
        journals = []
        for directory, root in roots.items():
            journals.append(legacy_steps(directory / "changes" / journal_name(turn), root, umask, undo=undo))
            journals.append(list(_steps(journal.read(directory / "turns" / journal_name(turn)), notes)))
        return list(heapq.merge(*journals, key=lambda step: step.at_ns))  # each keeps its order if the clock jumps

    undone = _with_outcomes([step for turn in route.undo for step in steps_of(turn, undo=True)])
    steps = [replace(step, change=step.change.reversed()) for step in reversed(undone)]
    steps += _with_outcomes([step for turn in route.redo for step in steps_of(turn, undo=False)])
    variables = history.scanner.variables
    notes += _gaps(route, list(roots))
    is_incomplete = bool(notes)
    notes += _head_notes([step.change for step in steps if _is_head(step)], variables)
    others = [ObjectStore(directory, variables) for directory in roots if directory != history.directory]
    steps = [step for step in steps if not (_is_head(step) or _restores_draft(step))]
    return RewindSteps(steps, undone, tuple(dict.fromkeys(notes)), others, is_incomplete)


def _steps(records: list[Record], notes: list[str]) -> Iterator[Step]:
    doubts = {record.call: record.doubt for record in records if isinstance(record, CallEnded)}
    has_steps = {record.call for record in records if isinstance(record, Step)}
    for record in records:
        match record:
            case Step(call=""):
                yield record
            case Step():
                yield replace(record, doubt=record.doubt or doubts.get(record.call, "crash"))
            case Writing() if record.call not in doubts and record.call not in has_steps:
                yield from _interrupted_write(record)
            case Unrecorded():
                notes.append(f"What commands changed stays as it is, because {record.cause}.")


def _interrupted_write(record: Writing) -> Iterator[Step]:
    """The steps of a write that a crash cut short: the file, the folders made for it, and any draft."""
    drafts = glob.glob(os.path.join(glob.escape(os.path.dirname(record.path)), TEMPORARY_NAMES))
    for path in (*record.new_folders, *drafts, record.path):
        with suppress(OSError):
            now = read_version(b"/", path)
            change = Change(path, record.before if path == record.path else None, now[0] if now else None)
            yield Step(change, "file tool", record.at_ns, doubt="crash")


def _with_outcomes(steps: list[Step]) -> list[Step]:
    """The steps, where an interrupted write ends in what the next step on its path found there."""
    found: dict[bytes, Version | None] = {}
    result = []
    for step in reversed(steps):
        change = step.change
        if step.doubt == "crash" and not step.call and change.path in found:
            change = replace(change, after=found[change.path])
        result.append(replace(step, change=change))
        found[change.path] = change.before
    return result[::-1]


def _gaps(route: RewindPath, directories: Sequence[Path]) -> Iterator[str]:
    names = {journal_name(turn) for turn in (*route.undo, *route.redo)}
    if any(marker.read_text() in names for directory in directories for marker in directory.glob("running/*")):
        yield _CUT_SHORT
    horizon = max(map(expired_until, directories), default=0)
    if any(turn.at <= horizon for turn in (*route.undo, *route.redo)):
        yield _EXPIRED
    missing = sum(turn.at > horizon and not _was_recorded(turn, directories) for turn in route.changing)
    if missing:
        cause = "snapshots were off or have been deleted, or the files were elsewhere"
        yield f"There is no snapshot for {missing} of these turns, so their changes stay as they are: {cause}."


def _was_recorded(turn: TurnId, directories: Sequence[Path]) -> bool:
    for directory in directories:
        if (directory / "turns" / journal_name(turn)).exists():
            return True
        # Version 0.1.0 left no journal for a turn that changed nothing.
        if (directory / "changes").exists():
            return all(turn.at < time_of(path.name) for path in directory.glob("turns/*"))
    return False


def _head_notes(changes: list[Change], variables: Mapping[str, str]) -> Iterator[str]:
    for path, wanted in {change.path: change.after for change in changes}.items():
        top = os.path.dirname(path)
        now = Checkout(top, variables).head() if os.path.lexists(path) else None
        where = well_formed(os.fsdecode(top))
        if now and not wanted:
            yield f"The git repository in {where} is new, and stays."
        elif wanted and not now:
            yield f"The git repository in {where} was deleted or moved, and has no snapshot."
        elif wanted and now != wanted.stamp:
            yield f"HEAD has moved in {where}, and rewind leaves it there: it was {wanted.stamp}, and is now {now}."


def _is_head(step: Step) -> bool:
    return any(version and version.skipped == "head" for version in (step.change.before, step.change.after))


def _restores_draft(step: Step) -> bool:
    """Whether it would bring back the temporary file of a killed write, which a command has deleted since."""
    return step.change.after is not None and is_temporary(step.change.path)
