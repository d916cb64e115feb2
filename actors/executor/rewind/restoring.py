"""Previews or carries out a rewind, and names all that it cannot restore."""

import os
import stat
import time
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from inspan.actors.executor.fs.no_follow import parents
from inspan.actors.executor.rewind import journal
from inspan.actors.executor.rewind.data_loss_guard import keep_copies_of_unrestored, keep_last_copies
from inspan.actors.executor.rewind.history import FolderHistory
from inspan.actors.executor.rewind.journal import Planned, Step, journal_name
from inspan.actors.executor.rewind.planning import RewindPlan, plan
from inspan.actors.executor.rewind.steps import read_steps
from inspan.actors.executor.snapshots.objects import shortened
from inspan.actors.executor.snapshots.versions import Change, Version
from inspan.actors.executor.snapshots.writer import CHANGED, check_changes, write_changes
from inspan.bus.model.snapshots import (
    FileChange,
    Restoration,
    RewindPath,
    Selection,
    SnapshotSettings,
    TurnId,
    Unrestored,
)
from inspan.common.errors import InspanError
from inspan.common.text import well_formed

_LISTED_PER_FOLDER = 10  # more ignored files than this are named by their folder


class FileRewind:
    """One rewind of a folder's files. Its methods block."""

    def __init__(
        self, history: FolderHistory, cwd: str, route: RewindPath, limits: SnapshotSettings, umask: int
    ) -> None:
        self._history = history
        self._cwd = cwd
        self._route = route
        self._limits = limits
        self._umask = umask
        self._prefix = history.prefix

    def preview(self) -> Restoration:
        with self._history.locked():
            restoration, changes, left = self._plan(Selection())
            return replace(restoration, diff=self._diff(changes), uncertain_diff=self._diff(left))

    def restore(self, session: str, as_turn: TurnId, include: Selection) -> Restoration:
        """Restores the files.

        Records its changes under `as_turn` before it makes them: so it can be undone, and a repeat finishes it.
        """
        history = self._history
        name = journal_name(as_turn)
        with history.locked():
            records = journal.read(history.directory / "turns" / name)
            if records and isinstance(records[-1], Planned):
                restoration = records[-1].restoration
                changes = [record.change for record in records if isinstance(record, Step)]
            else:
                restoration, changes, _ = self._plan(include)
                steps = [Step(change, "rewind", time.time_ns()) for change in changes]
                (history.directory / "turns" / name).unlink(missing_ok=True)
                history.register(session, name)
                history.append(name, [*steps, Planned(restoration)])
            with history.own_changes(self._limits, [change.path for change in changes]):
                failed = write_changes(b"/", changes, history.objects, self._umask)
        if not failed:
            return restoration
        late = RewindPlan({change.path: change for change in changes})
        _drop_failed(late, failed)
        named = self._report(late, (), ())
        conflicts = (*restoration.conflicts, *named.conflicts)
        unrestored = (*restoration.unrestored, *named.unrestored)
        return replace(restoration, files=named.files, conflicts=conflicts, unrestored=unrestored)

    def _plan(self, include: Selection) -> tuple[Restoration, list[Change], list[Change]]:
        """The report, the changes to make, and the uncertain ones that are left."""
        history = self._history
        if history.has_index:
            with suppress(OSError, InspanError):  # then a command that was cut short has no steps, and is named
                history.scan(self._limits)
        found = read_steps(history, self._cwd, self._route, self._umask)
        planned = plan(found.steps, history.objects, found.other_stores)
        deletions = [each for each in journal.read(history.directory / "losses") if isinstance(each, Step)]
        keep_last_copies(planned, found.undone, deletions, history.objects, self._name)
        left = [planned.changes.pop(path) for path in self._not_chosen(planned, include)]
        picked = {path for path in planned.uncertain if self._name(path) in include.paths}
        _drop_impossible(planned, history)
        while keep_copies_of_unrestored(planned, found.undone, picked, self._name):
            _drop_impossible(planned, history)
        _add_missing_folders(planned, self._umask)
        ignored = {step.change.path for step in found.steps if _is_ignored_folder(step.change)}
        restoration = replace(self._report(planned, left, ignored), notes=found.notes)
        return restoration, list(planned.changes.values()), left

    def _not_chosen(self, planned: RewindPlan, include: Selection) -> set[bytes]:
        """The uncertain paths that the user has not chosen. A folder goes with any file in it that is restored."""
        if include.all:
            return set()
        picked = set(include.paths)
        left = {path for path in planned.uncertain if self._shown(planned.changes[path]) not in picked}
        holders = {folder for path in planned.changes.keys() - left for folder in parents(path)}
        return {path for path in left if not (path in holders and _is_folder(planned.changes[path]))}

    def _report(self, planned: RewindPlan, left: Collection[Change], ignored: Collection[bytes]) -> Restoration:
        return Restoration(
            files=self._listed(planned.changes.values()),
            conflicts=tuple(map(self._name, sorted(planned.conflicts))),
            uncertain=self._listed(left),
            unrestored=self._unrestored(planned.unrestored, ignored),
        )

    def _listed(self, changes: Collection[Change]) -> tuple[FileChange, ...]:
        """The changes as they are shown. A folder that comes or goes with its contents is not listed itself."""
        holders = {folder for change in changes for folder in parents(change.path)}
        listed = []
        for change in sorted(changes, key=lambda change: change.path):
            if change.before and change.after:
                listed.append(FileChange(self._shown(change), "modify"))
            elif not (_is_folder(change) and change.path in holders):
                listed.append(FileChange(self._shown(change), "create" if change.after else "delete"))
        return tuple(listed)

    def _unrestored(self, reasons: dict[bytes, str], ignored: Collection[bytes]) -> tuple[Unrestored, ...]:
        entries = self._history.scanner.index.entries

        def is_ignored(folder: bytes) -> bool:
            entry = entries.get(folder.removeprefix(self._prefix))
            return folder in ignored or bool(entry and entry.version.skipped == "ignored")

        tops = {path: next(filter(is_ignored, reversed([path, *parents(path)])), path) for path in reasons}
        counts = Counter(tops.values())
        listed = {}
        for path, reason in sorted(reasons.items()):
            top = tops[path]
            if counts[top] > _LISTED_PER_FOLDER:
                listed[f"{self._name(top)}/"] = f"git ignores it, so {counts[top]:,} changes in it have no snapshot"
            else:
                listed[self._name(path)] = reason
        return tuple(Unrestored(path, reason) for path, reason in listed.items())

    def _diff(self, changes: Iterable[Change]) -> str:
        relative = [replace(change, path=change.path.removeprefix(self._prefix).lstrip(b"/")) for change in changes]
        return shortened(self._history.objects.diff_text(relative))

    def _shown(self, change: Change) -> str:
        return self._name(change.path) + "/" * _is_folder(change)

    def _name(self, path: bytes) -> str:
        return well_formed(os.fsdecode(path.removeprefix(self._prefix)))


def _drop_impossible(planned: RewindPlan, history: FolderHistory) -> None:
    """Leaves out what the writer would refuse, and the deletion of folders in which something stays."""
    _drop_failed(planned, check_changes(b"/", planned.changes.values(), history.objects))
    needed = _holders(planned)
    for path in sorted(planned.changes, reverse=True):
        change = planned.changes[path]
        if _is_folder(change) and not change.after:
            with suppress(OSError):
                inside = [planned.changes.get(bytes(each)) for each in Path(os.fsdecode(path)).iterdir()]
                if path in needed or not all(each and not each.after for each in inside):
                    del planned.changes[path]
                    planned.uncertain.discard(path)


def _add_missing_folders(planned: RewindPlan, umask: int) -> None:
    """Adds to the plan the needed folders that someone else has deleted, so that undoing removes them."""
    for path in _holders(planned):
        change = planned.changes.get(path)
        if (change and not change.after) or not (change or os.path.lexists(path)):
            folder = Version(stat.S_IFDIR | 0o777 & ~umask)
            planned.changes[path] = Change(path, change.before if change else None, folder)


def _holders(planned: RewindPlan) -> set[bytes]:
    """The folders that the restored files will be in."""
    return {folder for path, change in planned.changes.items() if change.after for folder in parents(path)}


def _drop_failed(planned: RewindPlan, failed: dict[bytes, str]) -> None:
    for path, reason in failed.items():
        planned.leave(path, reason)
        if reason == CHANGED:
            del planned.unrestored[path]
            planned.conflicts.add(path)


def _is_folder(change: Change) -> bool:
    return all(version.is_folder for version in (change.before, change.after) if version)


def _is_ignored_folder(change: Change) -> bool:
    return any(each and each.is_folder and each.skipped == "ignored" for each in (change.before, change.after))
