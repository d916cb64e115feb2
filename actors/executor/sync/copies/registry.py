"""The copies that one executor has. They end with it: the origin has all that counts.

cache/PROJECT    history from other machines, shared by this machine's executors so that it is sent once
EXECUTOR/NUMBER  a copy
"""

import hashlib
import os
import shutil
import stat
import time
from collections.abc import Collection
from concurrent.futures import Future, wait
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from inspan.actors.executor.git.command import Git, create_directory, require_minimum_version, without_programs_in
from inspan.actors.executor.git.layout import is_object_id
from inspan.actors.executor.rewind.history import directory_of
from inspan.actors.executor.snapshots.objects import locked
from inspan.actors.executor.sync import trees
from inspan.actors.executor.sync.copies.environment import WorktreeEnvironment
from inspan.actors.executor.sync.copies.ports import PortRange, reserve_ports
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
)
from inspan.bus.model.caller import Caller
from inspan.bus.model.placement import SyncedCopy
from inspan.common.errors import InspanError
from inspan.common.file_lock import lock, wait_for_lock

_MAX_RELEASED_COPIES = 8
_REMOVAL_SECONDS = 1
_OFFERED_COMMITS = 64
_CACHE_SECONDS = 30 * 86_400


class _TrackedCopy:
    """A copy, and how many of its changes have reached the origin."""

    def __init__(self, copy: WorkingCopy, request: CreateCopy, ports: PortRange | None) -> None:
        self.copy = copy
        self.ports = ports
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

    def release_ports(self) -> None:
        if self.ports:
            self.ports.release()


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
        self._by_session: dict[str, _TrackedCopy] = {}  # by session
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
        self._sweep()
        refs = (self._history(request.copy) / "refs/held").glob("*")
        held = sorted((ref for ref in refs if is_object_id(ref.name)), key=os.path.getmtime, reverse=True)  # no locks
        return tuple(ref.name for ref in held[:_OFFERED_COMMITS])

    def create(self, request: CreateCopy) -> str:
        caller = without_programs_in(request.copy.origin, request.caller) if request.caller else self._own_caller
        require_minimum_version(caller.variables.get("PATH", os.defpath))
        history = Path(request.exported_origin.objects or self._update_cache(request))
        folder, inherited = self._folder_for(request)
        tracked = None
        try:
            copy = WorkingCopy(folder, request, history, caller, self._agent_dir)
            copy.create_repository(self.packs)
            tracked = _TrackedCopy(copy, request, reserve_ports(request.session))
            is_fresh = request.copy.latest == request.copy.base  # so the checkout can describe it meanwhile
            if request.exported_origin.is_large and is_fresh and not request.sandboxed and self._may_fill_later:
                tracked.filling = POOL.submit(self._fill_later, tracked, request, inherited)
            else:
                self._fill(copy, request, inherited)
        except BaseException:
            _remove_tree(folder)
            if tracked:
                tracked.release_ports()
            raise
        self._by_session[request.session] = tracked
        return _session_folder(copy, request)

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
        folders = _copies_of(self._agent_dir, [session])
        wait([POOL.submit(_remove_copy, self._agent_dir, folder) for folder in folders], _REMOVAL_SECONDS)

    def close(self) -> None:
        for session in list(self._by_session):
            self._remove(session)
        _remove_tree(self.folder)
        self.folder.with_suffix(".lock").unlink(missing_ok=True)

    def _remove(self, session: str) -> None:
        if copy := self._forget(session):
            _remove_copy(self._agent_dir, copy.folder)

    def _forget(self, session: str) -> WorkingCopy | None:
        if not (tracked := self._by_session.pop(session, None)):
            return None
        wait(filter(None, [tracked.filling]))
        tracked.release_ports()
        return tracked.copy

    def _filled(self, session: str) -> _TrackedCopy:
        """The session's copy, once it has all its files."""
        tracked = self._by_session.get(session)
        if not (tracked and tracked.is_usable()):
            raise InspanError("The workspace is no longer on this executor.", "stale")
        return tracked

    def _holder_of(self, cwd: str) -> _TrackedCopy | None:
        return next((tracked for tracked in list(self._by_session.values()) if tracked.holds(cwd)), None)

    def _folder_for(self, request: CreateCopy) -> tuple[Path, Inheritance | None]:
        """Where a new copy goes. It takes the place of the session's last, as the model will go on using that path."""
        old = self._by_session.get(request.session)
        if not (old and old.is_synced and old.is_usable()):
            self._remove(request.session)
            return self.folder / str(next(self._numbers)), None
        self._forget(request.session)
        inherited = old.copy.set_aside()
        # A sandbox would still have the old folder mounted at that path.
        return self.folder / str(next(self._numbers)) if request.sandboxed else old.copy.folder, inherited

    def _fill(self, copy: WorkingCopy, request: CreateCopy, inherited: Inheritance | None) -> None:
        try:
            copy.fill(self.packs, inherited)
            _prepare(copy, request)
        finally:
            if inherited:
                _remove_tree(inherited.work.parent)

    def _fill_later(self, tracked: _TrackedCopy, request: CreateCopy, inherited: Inheritance | None) -> None:
        """If this fails, the copy counts as lost. The next is filled at once, so that its error pauses the run."""
        try:
            self._fill(tracked.copy, request, inherited)
        except (InspanError, OSError) as error:
            self._may_fill_later = False
            _remove_tree(tracked.copy.folder)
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

    def _sweep(self) -> None:
        """Removes what killed executors have left behind, and the history of projects long unused."""
        for path in self.folder.parent.glob("*.lock"):
            if (held := lock(path)) is not None:
                for folder in path.with_suffix("").glob("*"):
                    _remove_copy(self._agent_dir, folder)
                _remove_tree(path.with_suffix(""))
                path.unlink(missing_ok=True)
                os.close(held)
        for history in self._cache.iterdir() if not self._by_session else ():
            with suppress(FileNotFoundError):
                if (history / "HEAD").stat().st_mtime < time.time() - _CACHE_SECONDS:
                    _remove_tree(history)


def _prepare(copy: WorkingCopy, request: CreateCopy | ReuseCopy) -> None:
    if request.caller:
        copy.prepare_for(request.caller, sandboxed=request.sandboxed)


def _session_folder(copy: WorkingCopy, request: CreateCopy | ReuseCopy) -> str:
    return os.path.normpath(copy.work / request.copy.subfolder)


def delete_copies(agent_dir: Path, sessions: Collection[str]) -> None:
    """Removes these sessions' copies, whichever of this machine's executors has them. It can be repeated."""
    for folder in _copies_of(agent_dir, sessions):
        _remove_copy(agent_dir, folder)


def _copies_of(agent_dir: Path, sessions: Collection[str]) -> list[Path]:
    folders = []
    for owner in agent_dir.glob("workspaces/*/*/session"):
        with suppress(FileNotFoundError):
            if owner.read_text() in sessions:
                folders.append(owner.parent)
    return folders


def _remove_copy(agent_dir: Path, folder: Path) -> None:
    """Removes a copy with its snapshots for rewind, which are of no use in any other folder."""
    _remove_tree(directory_of(agent_dir, os.path.realpath(folder / "work")))
    for part in folder.glob("*/"):  # before the session's name, so that a repeat finds what a crash has left
        _remove_tree(part)
    _remove_tree(folder)


def _remove_tree(folder: Path) -> None:
    """Removes a folder, also where a command has made parts of it read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir():
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                with suppress(OSError):
                    if not path.is_symlink():
                        path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)
