"""Keeps a rewind from taking away what may be the last copy of something that has no snapshot.

After `gzip data.csv` or `mv .env old/`, the new file looks like the session's own work. Nothing shows what a command
made a file from, so once content with no snapshot is lost, any file that a command made in time could hold it.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress

from msgspec import Struct

from inspan.actors.executor.rewind.journal import Step
from inspan.actors.executor.rewind.planning import MISSING, RewindPlan
from inspan.actors.executor.snapshots.objects import ObjectStore
from inspan.actors.executor.snapshots.versions import Change, Version

_MOVED_IN = "it is older than the command that brought it here, so it may be the only copy"


class _Loss(Struct, frozen=True):
    path: bytes
    size: int | None  # None for a folder
    has_only_grown: bool = False  # like a log, which most likely has all that it had


def keep_last_copies(
    plan: RewindPlan,
    undone: Sequence[Step],
    deletions: Sequence[Step],
    objects: ObjectStore,
    name: Callable[[bytes], str],
) -> None:
    """Takes out of the plan each change that may destroy the last copy of something.

    `undone` are the steps being taken back, as they happened. `deletions` are all that scans have seen.
    """
    losses = _Losses(plan, undone, deletions)
    restored = {change.after.blob for change in plan.changes.values() if change.after}
    moved_blobs = {step.change.after.blob for step in undone if step.change.moved_in and step.change.after}
    by_path: dict[bytes, list[Step]] = defaultdict(list)
    for step in undone:
        if step.source == "command" and step.change.after:
            by_path[step.change.path].append(step)
    for path, steps in by_path.items():
        change = plan.changes.get(path)
        now = change.before if change else None
        if not (change and now and now.is_file and _size(path)) or now.blob in restored:
            continue
        was_moved_in = now.blob in moved_blobs or any(step.change.moved_in for step in steps)
        is_deletion = not (change.after and change.after.is_file)
        if is_deletion:
            original, is_doubtful = losses.in_new_file(path, steps[0].at_ns)
        else:
            original = losses.in_overwritten_file(steps, objects)
            is_doubtful = was_moved_in
        if original:
            plan.leave(path, f"it may be the last copy of {name(original)}")
        elif was_moved_in and is_deletion:
            plan.leave(path, _MOVED_IN)
        elif is_doubtful:
            plan.uncertain.add(path)


class _Losses:
    """The content with no snapshot that is no longer where it was."""

    def __init__(self, plan: RewindPlan, undone: Sequence[Step], deletions: Sequence[Step]) -> None:
        self._losses = [loss for path, version in plan.wanted.items() if (loss := _loss(plan, path, version))]
        self._losses += [_Loss(step.change.path, None) for step in undone if _deletes_repository(step)]
        self._losses.sort(key=lambda loss: (loss.has_only_grown, loss.path))
        self._by_size = {loss.size: loss.path for loss in self._losses if loss.size}
        self._gone = [
            step for step in deletions if _has_content(step.change.before) and not os.path.lexists(step.change.path)
        ]

    def in_new_file(self, path: bytes, made_ns: int) -> tuple[bytes | None, bool]:
        """The lost file that this one may hold. If there is none, whether there is still reason for doubt."""
        size = _size(path)
        if size in self._by_size:
            return self._by_size[size], True
        if self._losses and not self._losses[0].has_only_grown:
            return self._losses[0].path, True
        # Editors and builds delete ignored files all day, so outside the rewound turns it takes a likeness.
        is_doubtful = bool(self._losses)
        for step in self._gone:
            assert step.change.before
            _, lost_size, modified_ns = _parse_stamp(step.change.before)
            if modified_ns <= made_ns <= step.at_ns:
                if lost_size == size or os.path.basename(step.change.path) in os.path.basename(path):
                    return step.change.path, True
                is_doubtful = True
        return None, is_doubtful

    def in_overwritten_file(self, steps: list[Step], objects: ObjectStore) -> bytes | None:
        """The lost file that an overwritten one may hold.

        Overwriting a file is the usual thing, so it takes evidence: a move, or as many bytes as were lost.
        """
        if not self._losses:
            return None
        changes = [step.change for step in steps]
        for amount in _amounts(changes, objects):
            if amount in self._by_size:
                return self._by_size[amount]
        is_unexplained = any(change.moved_in or (change.after and change.after.skipped) for change in changes)
        return self._losses[0].path if is_unexplained else None


def keep_copies_of_unrestored(
    plan: RewindPlan, undone: Sequence[Step], picked: Collection[bytes], name: Callable[[bytes], str]
) -> bool:
    """Keeps the files that commands made, if one that they deleted or damaged is not going to be restored.

    Says whether it has kept any more. Files that the user has `picked` go all the same.
    """
    restored = {change.after.blob for change in plan.changes.values() if change.after}
    deleted = {step.change.path for step in undone if not (step.change.after and step.change.after.is_file)}
    not_restored = {
        version.blob: path
        for path, version in sorted(plan.wanted.items())
        if version.is_file
        and version.blob
        and version.blob not in restored
        and path not in plan.changes
        and path not in plan.as_wanted
    }
    lost = next(
        (path for path in not_restored.values() if path in deleted or plan.unrestored.get(path) == MISSING), None
    )
    made = {step.change.path for step in undone if step.source == "command"}
    count = len(plan.changes)
    for path, change in list(plan.changes.items()):
        now = change.before
        if path not in made or path in picked or not (now and now.is_file) or now.blob in restored:
            continue
        is_deletion = not (change.after and change.after.is_file)
        original = not_restored.get(now.blob) or (lost if is_deletion else None)
        if original and _size(path):
            plan.leave(path, f"it may be the last copy of {name(original)}")
    return len(plan.changes) < count


def _loss(plan: RewindPlan, path: bytes, wanted: Version) -> _Loss | None:
    if path not in plan.unrestored or not _has_content(wanted):
        return None
    if not wanted.is_file:
        return _Loss(path, None)
    inode, size, modified_ns = _parse_stamp(wanted)
    with suppress(OSError):
        status = os.lstat(path)
        if (inode, size, modified_ns) == (status.st_ino, status.st_size, status.st_mtime_ns):
            return None  # only its mode has changed
        return _Loss(path, size, status.st_ino == inode and status.st_size > size)
    return _Loss(path, size)


def _amounts(changes: list[Change], objects: ObjectStore) -> Iterator[int]:
    """How many bytes each change put into a file, if it overwrote the file or if it appended."""
    for change in changes:
        blobs = [version.blob if version else "" for version in (change.before, change.after)]
        contents = objects.get(filter(None, blobs))
        before, after = (len(contents.get(blob, b"")) for blob in blobs)
        yield after
        yield after - before


def _parse_stamp(version: Version) -> tuple[int, int, int]:
    """The inode, size and modification time of a skipped file."""
    inode, size, modified_ns = map(int, version.stamp.split(":"))
    return inode, size, modified_ns


def _has_content(version: Version | None) -> bool:
    """Whether it stands for content that has no snapshot. A folder that was listed has none of its own."""
    if not version or version.skipped in (None, "special", "head") or not version.stamp:
        return False
    return version.is_folder or (version.is_file and _parse_stamp(version)[1] != 0)


def _deletes_repository(step: Step) -> bool:
    return bool(step.change.before and step.change.before.skipped == "head" and not step.change.after)


def _size(path: bytes) -> int:
    try:
        return os.lstat(path).st_size
    except OSError:
        return 0
