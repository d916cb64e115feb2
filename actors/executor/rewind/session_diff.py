"""What a session has changed in a folder that it works in directly, from the snapshots that are kept for rewind."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from inspan.actors.executor.rewind.history import FolderHistory
from inspan.actors.executor.rewind.journal import Step
from inspan.actors.executor.rewind.planning import plan
from inspan.actors.executor.rewind.steps import read_steps
from inspan.actors.executor.snapshots.diffing import diff_trees
from inspan.actors.executor.snapshots.versions import Change, Tree
from inspan.bus.model.changes import Diff
from inspan.bus.model.snapshots import RewindPath
from inspan.common.text import one_line, well_formed

_LISTED_PATHS = 10


def session_diff(history: FolderHistory, cwd: str, route: RewindPath, umask: int) -> Diff:
    """The diff of the turns in `route.undo`. It ends in the files as they are now, so its line numbers hold.

    Where someone has since changed the same lines, it ends in the file as the session left it.
    """
    prefix = history.prefix

    def relative(path: bytes) -> bytes:
        return path.removeprefix(prefix).lstrip(b"/")

    def listed(paths: set[bytes]) -> str:
        names = [one_line(well_formed(os.fsdecode(path.removeprefix(prefix))), 200) for path in sorted(paths)]
        more = f" and {len(names) - _LISTED_PATHS:,} more" if len(names) > _LISTED_PATHS else ""
        return ", ".join(names[:_LISTED_PATHS]) + more

    with history.locked():
        found = read_steps(history, cwd, route, umask)
        undoing = plan(found.steps, history.objects, found.other_stores)
        changes = [change.reversed() for change in undoing.changes.values()]
        changes += [_as_left(path, found.undone) for path in undoing.conflicts]
        old: Tree = {relative(change.path): change.before for change in changes if change.before}
        new: Tree = {relative(change.path): change.after for change in changes if change.after}
        diff = diff_trees(history.objects.git, history.objects.write_tree(old), history.objects.write_tree(new))
    remarks = {
        "Changed again since, and shown as the session left them": undoing.conflicts,
        "Changed during a long command or beside another session's, so perhaps by someone else": undoing.uncertain,
        "Changed too, but without a snapshot, as when git ignores them": set(undoing.unrestored),
    }
    notes = [f"{remark}: {listed(paths)}." for remark, paths in remarks.items() if paths]
    if found.is_incomplete:
        notes.append("Some turns have no snapshots, so their changes are not shown.")
    return replace(diff, notes=tuple(notes))


def _as_left(path: bytes, steps: Sequence[Step]) -> Change:
    own = [step.change for step in steps if step.change.path == path]
    return Change(path, own[0].before, own[-1].after)
