"""The requests about synced copies. Each is handled on a thread."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from inspan.actors.executor.sync import extra_files, skills, trees
from inspan.actors.executor.sync.copies.admission import CopyAdmission
from inspan.actors.executor.sync.copies.registry import CopyRegistry
from inspan.actors.executor.sync.origin import cleanup, transfer
from inspan.actors.executor.sync.origin.apply import apply_changes
from inspan.actors.executor.sync.origin.pending import PendingChanges
from inspan.actors.executor.sync.origin.repository import Repository, open_repository
from inspan.actors.executor.sync.origin.scanning import CheckoutScans
from inspan.actors.executor.sync.origin.transaction import ApplyTransaction, transaction
from inspan.actors.executor.sync.origin.update import merge_onto
from inspan.actors.executor.workspace import explain
from inspan.bus.messages import workspace_sync
from inspan.bus.model.caller import Caller
from inspan.bus.model.changes import Diff
from inspan.bus.model.placement import SyncedCopy
from inspan.common.errors import InspanError


class SyncRoutes:
    """The handlers of the messages in `workspace_sync`, for both the origin's side and the copy's."""

    def __init__(self, agent_dir: Path, own_caller: Caller | None = None) -> None:
        """`own_caller` is the environment of an executor that has joined from another machine."""
        self._agent_dir = agent_dir
        self._scans = CheckoutScans()
        self.copies = CopyRegistry(agent_dir, own_caller or Caller.of({"PATH": os.environ.get("PATH", os.defpath)}))
        self.admission = CopyAdmission(self.copies)
        self._handlers: dict[type, Callable[[Any], object]] = {
            workspace_sync.ReadPack: self.copies.packs.read,
            workspace_sync.WritePack: self.copies.packs.write,
            workspace_sync.SnapshotOrigin: self.snapshot_origin,
            workspace_sync.ExportOrigin: self.export_origin,
            workspace_sync.ImportChanges: self.import_changes,
            workspace_sync.DiffCopy: self.diff,
            workspace_sync.ApplyToOrigin: self.apply,
            workspace_sync.MergeWithOrigin: self.merge_with_origin,
            workspace_sync.RenewCopy: self.renew,
            workspace_sync.CloseTask: self.close_task,
            workspace_sync.PackSkills: skills.pack,
            workspace_sync.UnpackSkills: lambda request: skills.unpack(request, agent_dir / "carried"),
            workspace_sync.ReuseCopy: self.copies.reuse,
            workspace_sync.TakeOverCopy: self.copies.take_over,
            workspace_sync.CreateCopy: self.copies.create,
            workspace_sync.IsSetUp: lambda request: self.copies.is_set_up(request.session),
            workspace_sync.MarkSetUp: lambda request: self.copies.mark_set_up(request.session),
            workspace_sync.ExportChanges: self.copies.export_changes,
            workspace_sync.ChangesImported: self.copies.note_imported,
            workspace_sync.ReleaseCopy: self.copies.release,
            workspace_sync.RemoveCopy: lambda notice: self.copies.remove_everywhere(notice.session),
        }

    async def handle(self, message: object) -> object:
        try:
            return await asyncio.to_thread(self._handlers[type(message)], message)
        except OSError as error:
            raise InspanError(f"The workspace's files cannot be read or written: {explain(error)}.") from error

    def snapshot_origin(self, request: workspace_sync.SnapshotOrigin) -> SyncedCopy:
        with self._open(transfer.find_checkout(request.cwd), request.caller) as repository:
            cleanup.delete_expired_refs(repository)
            base = transfer.snapshot_origin(repository, self._scans, self._agent_dir)
            within = os.path.relpath(os.path.realpath(request.cwd), repository.top)
            return SyncedCopy(request.label, repository.top, within, base, base)

    def export_origin(self, request: workspace_sync.ExportOrigin) -> workspace_sync.ExportedOrigin:
        with self._open(request.copy.origin, request.caller) as repository:
            exported = transfer.export_origin(request, repository, self.copies.packs)
            if not request.extra_patterns:
                return exported
            root = os.fsencode(repository.top)
            committed = trees.read_entries(repository.git, request.copy.base.commit)
            with self._scans.scan(repository, committed) as scanner:
                paths = extra_files.find(root, request.extra_patterns, scanner.index, self._agent_dir)
        is_sent = paths and request.known_commits is not None
        archive = self.copies.packs.offer(partial(extra_files.pack, root, paths)) if is_sent else None
        return replace(exported, extra_files=paths, extra_archive=archive)

    def import_changes(self, request: workspace_sync.ImportChanges) -> workspace_sync.ImportedChanges:
        with self._open(request.copy.origin, request.caller) as repository:
            self.copies.packs.open(request.pack, repository.git)
            notes = transfer.import_changes(repository, request.name, request.copy, request.previous)
            return workspace_sync.ImportedChanges(notes, PendingChanges(repository, request.name, request.copy).size())

    def diff(self, request: workspace_sync.DiffCopy) -> Diff:
        with self._open(request.copy.origin, request.caller) as repository:
            return PendingChanges(repository, request.name, request.copy, everything=not request.unapplied).diff()

    def apply(self, request: workspace_sync.ApplyToOrigin) -> workspace_sync.ApplyOutcome:
        with self._open_for_changes(request.copy.origin, request.caller) as (repository, opened):
            return apply_changes(request, repository, opened)

    def merge_with_origin(self, request: workspace_sync.MergeWithOrigin) -> workspace_sync.MergedCopy:
        with self._open_for_changes(request.copy.origin, request.caller) as (repository, _):
            before = PendingChanges(repository, request.name, request.copy)
            place = merge_onto(repository, before, transfer.snapshot_origin(repository, self._scans, self._agent_dir))
            repository.update_refs(before.refs_for_update())
            transfer.import_changes(repository, request.name, place, request.copy.latest.commit)
            after = PendingChanges(repository, request.name, place)
            return workspace_sync.MergedCopy(place, after.size(), trees.all_shown(after.unresolved()))

    def renew(self, request: workspace_sync.RenewCopy) -> SyncedCopy:
        place = request.copy
        with self._open(place.origin, request.caller) as repository:
            applied = repository.read_refs("refs/inspan/*/applied").values()
            if place.closed == "applied" and place.latest.commit in applied:
                return place
            base = transfer.snapshot_origin(repository, self._scans, self._agent_dir)
            return replace(place, base=base, latest=base, closed=None)

    def close_task(self, request: workspace_sync.CloseTask) -> tuple[str, ...]:
        try:
            with self._open_for_changes(request.copy.origin, request.caller) as (repository, _):
                notes = cleanup.delete_task(repository, request.name)
        except InspanError as error:
            if error.code != "missing":
                raise
            notes = [
                f"The checkout is no longer at {request.copy.origin}, so it keeps the branch inspan/{request.name}."
            ]
        self.copies.remove_everywhere(request.session)
        return tuple(notes)

    @contextmanager
    def _open_for_changes(self, top: str, caller: Caller) -> Iterator[tuple[Repository, ApplyTransaction]]:
        """The repository, once no `apply` is under way in its checkout and none is left half done."""
        with self._open(top, caller) as repository, transaction(repository, self._agent_dir) as opened:
            yield repository, opened

    def _open(self, top: str, caller: Caller) -> AbstractContextManager[Repository]:
        return open_repository(top, caller, self.copies.folder)
