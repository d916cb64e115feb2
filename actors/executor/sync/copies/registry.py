"""The copies that one executor has: those that it has made, and those that it has taken over from one that died.

`workspaces/cache/PROJECT` has history from other machines. This machine's executors share it, so that it is sent once.
"""

import hashlib
import os
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from inspan.actors.executor.git.command import Git, create_directory, require_minimum_version, without_programs_in
from inspan.actors.executor.git.layout import is_object_id
from inspan.actors.executor.snapshots.objects import locked
from inspan.actors.executor.sync import trees
from inspan.actors.executor.sync.copies import folders
from inspan.actors.executor.sync.copies.environment import WorktreeEnvironment
from inspan.actors.executor.sync.copies.ports import PortRange, reserve_ports
from inspan.actors.executor.sync.copies.state import CopyState, read_state
from inspan.actors.executor.sync.copies.working_copy import Inheritance, WorkingCopy
from inspan.actors.executor.sync.packs import PackFiles
from inspan.actors.executor.workspace import explain
from inspan.actors.threads import POOL
from inspan.bus.messages.workspace_sync import (
    ChangesImported,
    CreateCopy,
    ExportChanges,
    ExportedChanges,
    ReleaseCopy,
    ReuseCopy,
    TakeOverCopy,
)
from inspan.bus.model.caller import Caller
from inspan.bus.model.placement import SyncedCopy
from inspan.common.errors import InspanError
from inspan.common.file_lock import wait_for_lock

_MAX_RELEASED_COPIES = 8
_REMOVAL_SECONDS = 1
_OFFERED_COMMITS = 64


class _TrackedCopy:
    """A copy, and how many of its changes have reached the origin."""

    def __init__(self, copy: WorkingCopy, request: CreateCopy | TakeOverCopy, held: int) -> None:
        """`held` is the descriptor of the copy's lock."""
        self.copy = copy
        self.held = held
        self.ports: PortRange | None = None
        self.original_folder = os.path.normpath(os.path.join(request.copy.origin, request.copy.subfolder))
        self.filling: Future[None] | None = None
        self.exported = request.copy.latest
        self.changes = self.changes_exported = self.changes_imported = 0
        self.released_at: float | None = None

    @property
    def is_synced(self) -> bool:
        return self.changes == self.changes_imported

    def holds(self, path: str) -> bool:
        return path.startswith(f"{self.copy.folder}/")

    def is_usable(self) -> bool:
        """Whether its files are there. It waits while they are being written."""
        return not (self.filling and self.filling.exception()) and self.copy.work.is_dir()

    def close(self) -> None:
        if self.ports:
            self.ports.release()
        os.close(self.held)


class FillingCopy(NamedTuple):
    """A copy whose files are still being written."""

    filled: Future[None]
    original_folder: str  # the session's folder in the user's checkout


class CopyRegistry:
    """This executor's synced copies, by session, and its cache of projects' git history."""

    def __init__(self, agent_dir: Path, own_caller: Caller) -> None:
        """`own_caller` stands in for the user's, which another machine is never sent."""
        folder = agent_dir / "workspaces"
        self.folder = folder / os.urandom(4).hex()
        self.packs = PackFiles(self.folder)
        self._agent_dir = agent_dir
        self._own_caller = own_caller
        self._cache = folder / "cache"
        self._by_session: dict[str, _TrackedCopy] = {}
        self._numbers = count(1)
        self._may_fill_later = True
        self._cache.mkdir(0o700, parents=True, exist_ok=True)
        self._held = wait_for_lock(self.folder.with_suffix(".lock"))
        self.folder.mkdir(0o700)

    @property
    def unsynced(self) -> bool:
        return not all(tracked.is_synced for tracked in list(self._by_session.values()))

    def note_change(self, cwd: str) -> None:
        """Notes that the copy which holds `cwd` may have changed. A child session works in its parent's."""
        for tracked in list(self._by_session.values()):
            tracked.changes += tracked.holds(cwd)

    def environment_at(self, cwd: str) -> WorktreeEnvironment | None:
        tracked = self._holder_of(cwd)
        return tracked.copy.environment if tracked else None

    def port_variables_at(self, cwd: str) -> dict[str, str]:
        tracked = self._holder_of(cwd)
        return tracked.ports.variables if tracked and tracked.ports else {}

    def filling_at(self, cwd: str) -> FillingCopy | None:
        tracked = self._holder_of(cwd)
        if tracked and tracked.filling and not tracked.filling.done():
            return FillingCopy(tracked.filling, tracked.original_folder)
        return None

    def reuse(self, request: ReuseCopy) -> tuple[str, ...] | str:
        """The session's folder, if its copy here is current. Or else the commits that are cached for a new one."""
        tracked = self._by_session.get(request.session)
        is_current = tracked and (request.unsynced or (tracked.is_synced and tracked.exported == request.copy.latest))
        if tracked and is_current and tracked.is_usable():
            tracked.released_at = None
            _prepare(tracked.copy, request)
            return _session_folder(tracked.copy, request)
        self._sweep(request.session)
        refs = (self._history(request.copy) / "refs/held").glob("*")
        held = sorted((ref for ref in refs if is_object_id(ref.name)), key=os.path.getmtime, reverse=True)  # no locks
        return tuple(ref.name for ref in held[:_OFFERED_COMMITS])

    def take_over(self, request: TakeOverCopy) -> bool:
        """Makes the copy that a dead executor has left this one's, as it stands. False if there is no such copy."""
        if not self._has_folder(request):
            self._take_over_from_disk(request)
        return self._has_folder(request)  # also if an earlier request was at it meanwhile

    def create(self, request: CreateCopy) -> str:
        caller = self._caller_for(request)
        require_minimum_version(caller.variables.get("PATH", os.defpath))
        history = Path(request.exported_origin.objects or self._update_cache(request))
        folder, held, inherited = self._folder_for(request)
        state = CopyState(request.session, request.name, request.copy, caller.umask)
        tracked = _TrackedCopy(WorkingCopy(folder, state, caller, self._agent_dir), request, held)
        try:
            tracked.copy.create_repository(request, history, self.packs)
            tracked.ports = reserve_ports(request.session)
            is_fresh = request.copy.latest == request.copy.base  # so the checkout can describe it meanwhile
            if request.exported_origin.is_large and is_fresh and not request.sandboxed and self._may_fill_later:
                tracked.filling = POOL.submit(self._fill_later, tracked, request, inherited)
            else:
                self._fill(tracked.copy, request, inherited)
        except BaseException:
            folders.remove_copy(self._agent_dir, folder)
            tracked.close()
            raise
        self._by_session[request.session] = tracked
        return _session_folder(tracked.copy, request)

    def is_set_up(self, session: str) -> bool:
        return self._filled(session).copy.is_set_up

    def mark_set_up(self, session: str) -> None:
        copy = self._filled(session).copy
        with locked(copy.folder):
            copy.mark_set_up()

    def export_changes(self, request: ExportChanges) -> ExportedChanges:
        tracked = self._filled(request.session)
        with locked(tracked.copy.folder):  # an earlier request may still be at it
            changes = tracked.changes
            exported_changes = tracked.copy.export_changes(request.copy, self.packs)
            tracked.exported = exported_changes.checkpoint
            tracked.changes_exported = changes
        return exported_changes

    def note_imported(self, notice: ChangesImported) -> None:
        if tracked := self._by_session.get(notice.session):
            tracked.changes_imported = tracked.changes_exported

    def release(self, notice: ReleaseCopy) -> None:
        if tracked := self._by_session.get(notice.session):
            tracked.released_at = time.monotonic()
            if not tracked.is_synced and tracked.holds(notice.given_up or ""):
                self._remove(notice.session)
        spare = (
            (each.released_at, session)
            for session, each in list(self._by_session.items())
            if each.released_at and each.is_synced
        )
        for _, session in sorted(spare)[:-_MAX_RELEASED_COPIES]:
            self._remove(session)

    def remove_everywhere(self, session: str) -> None:
        """Removes a session's copies on any of this machine's executors. Large ones go in the background."""
        self._forget(session)
        found = folders.copies_of(self._agent_dir, [session])
        wait([POOL.submit(folders.remove_copy, self._agent_dir, folder) for folder in found], _REMOVAL_SECONDS)

    def close(self, *, is_drained: bool = True) -> None:
        """Leaves the copies with unsynced changes to the next executor, and unless it `is_drained`, those in use."""
        left = set()
        for session, tracked in list(self._by_session.items()):
            if tracked.is_synced and (is_drained or tracked.released_at):
                self._remove(session)
            else:
                left.add(tracked.copy.folder)
                self._forget(session)
        for folder in set(self.folder.glob("*/")) - left:  # a thread may be half way through removing one
            folders.remove_copy(self._agent_dir, folder)
        folders.remove_executor_folder(self.folder)

    def _has_folder(self, request: TakeOverCopy) -> bool:
        tracked = self._by_session.get(request.session)
        return tracked is not None and tracked.holds(request.folder) and tracked.is_usable()

    def _take_over_from_disk(self, request: TakeOverCopy) -> None:
        found = folders.copies_of(self._agent_dir, [request.session])
        folder = next((each for each in found if Path(request.folder).is_relative_to(each)), None)
        if not folder or (held := folders.lock_copy(folder)) is None:
            return
        state = read_state(folder)
        if not state or state.place.base != request.copy.base:
            os.close(held)
            return
        self._remove(request.session)  # an outdated one, from when the session last ran here
        tracked = _TrackedCopy(WorkingCopy(folder, state, self._caller_for(request), self._agent_dir), request, held)
        tracked.changes = int(request.unsynced)
        tracked.ports = reserve_ports(request.session)
        self._by_session[request.session] = tracked
        _prepare(tracked.copy, request)
        if request.unsynced:
            with locked(folder):
                tracked.copy.remove_unfinished_writes()

    def _caller_for(self, request: CreateCopy | TakeOverCopy) -> Caller:
        return without_programs_in(request.copy.origin, request.caller) if request.caller else self._own_caller

    def _remove(self, session: str) -> None:
        if tracked := self._pop(session):
            try:
                folders.remove_copy(self._agent_dir, tracked.copy.folder)
            finally:
                tracked.close()

    def _forget(self, session: str) -> None:
        if tracked := self._pop(session):
            tracked.close()

    def _pop(self, session: str) -> _TrackedCopy | None:
        if tracked := self._by_session.pop(session, None):
            wait(filter(None, [tracked.filling]))
        return tracked

    def _filled(self, session: str) -> _TrackedCopy:
        """The session's copy, once it has all its files."""
        tracked = self._by_session.get(session)
        if not (tracked and tracked.is_usable()):
            raise InspanError("The workspace is no longer on this executor.", "stale")
        return tracked

    def _holder_of(self, cwd: str) -> _TrackedCopy | None:
        return next((tracked for tracked in list(self._by_session.values()) if tracked.holds(cwd)), None)

    def _folder_for(self, request: CreateCopy) -> tuple[Path, int, Inheritance | None]:
        """Where a new copy goes, and its lock. It takes the place of the last, as the model goes on using that path."""
        old = self._by_session.get(request.session)
        if not (old and old.is_synced and old.is_usable()):
            self._remove(request.session)
            return *self._new_folder(), None
        self._pop(request.session)
        try:
            inherited = old.copy.set_aside()
            if request.sandboxed:  # a sandbox would still have the old folder mounted at that path
                return *self._new_folder(), inherited
            return old.copy.folder, os.dup(old.held), inherited
        finally:
            old.close()

    def _new_folder(self) -> tuple[Path, int]:
        folder = self.folder / str(next(self._numbers))
        return folder, wait_for_lock(folder.with_suffix(".lock"))

    def _fill(self, copy: WorkingCopy, request: CreateCopy, inherited: Inheritance | None) -> None:
        try:
            copy.fill(request, self.packs, inherited)
            _prepare(copy, request)
        finally:
            if inherited:
                folders.remove_tree(inherited.work.parent)

    def _fill_later(self, tracked: _TrackedCopy, request: CreateCopy, inherited: Inheritance | None) -> None:
        """If this fails, the copy counts as lost. The next is filled at once, so that its error pauses the run."""
        try:
            self._fill(tracked.copy, request, inherited)
        except (InspanError, OSError) as error:
            self._may_fill_later = False
            folders.remove_copy(self._agent_dir, tracked.copy.folder)
            reason = explain(error) if isinstance(error, OSError) else error
            raise InspanError(f"The workspace could not be made: {reason}") from error

    def _update_cache(self, request: CreateCopy) -> Path:
        """Adds what has come to the project's history, and returns where its objects are."""
        base = request.copy.base
        history = self._history(request.copy)
        create_directory(history, trees.object_format(base.commit))
        if request.exported_origin.shallow:
            (history / "shallow").write_text(request.exported_origin.shallow)
        cache = Git.private(history, None, self._own_caller.variables)
        self.packs.open(request.exported_origin.history, cache)
        for commit in filter(None, {base.commit, base.head}):
            if not (history / "refs/held" / commit).exists():
                cache.attempt("update-ref", f"refs/held/{commit}", commit)  # another executor may be doing the same
        return history / "objects"

    def _history(self, place: SyncedCopy) -> Path:
        return self._cache / hashlib.sha256(place.origin.encode()).hexdigest()[:16]

    def _sweep(self, replaced: str) -> None:
        """Removes the copies that nobody will take over, and the history of projects long unused."""
        folders.sweep(self._agent_dir, replaced)
        for history in self._cache.iterdir() if not self._by_session else ():
            with suppress(FileNotFoundError):
                if (history / "HEAD").stat().st_mtime < time.time() - folders.KEEP_SECONDS:
                    folders.remove_tree(history)


def _prepare(copy: WorkingCopy, request: CreateCopy | ReuseCopy | TakeOverCopy) -> None:
    if request.caller:
        copy.prepare_for(request.caller, sandboxed=request.sandboxed)


def _session_folder(copy: WorkingCopy, request: CreateCopy | ReuseCopy) -> str:
    return os.path.normpath(copy.work / request.copy.subfolder)
