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
from contextlib import suppress
from itertools import count
from pathlib import Path

from inspan.actors.executor.git.command import Git, create_directory, require_minimum_version, without_programs_in
from inspan.actors.executor.git.layout import is_object_id
from inspan.actors.executor.snapshots.objects import locked
from inspan.actors.executor.sync import trees
from inspan.actors.executor.sync.copies.environment import WorktreeEnvironment
from inspan.actors.executor.sync.copies.working_copy import WorkingCopy
from inspan.actors.executor.sync.packs import PackFiles
from inspan.bus.messages.workspace_sync import (
    ChangesImported,
    CreateCopy,
    ExportChanges,
    ExportedChanges,
    ReleaseCopy,
    ReuseCopy,
)
from inspan.bus.model.caller import Caller
from inspan.bus.model.placement import Checkpoint, SyncedCopy
from inspan.common.errors import InspanError
from inspan.common.file_lock import lock

_MAX_RELEASED_COPIES = 8
_OFFERED_COMMITS = 64
_CACHE_SECONDS = 30 * 86_400


class _TrackedCopy:
    """A copy, and how many of its changes have reached the origin."""

    def __init__(self, copy: WorkingCopy, checkpoint: Checkpoint) -> None:
        self.copy = copy
        self.exported = checkpoint
        self.changes = self.changes_exported = self.changes_imported = 0
        self.released_at: float | None = None

    @property
    def is_synced(self) -> bool:
        return self.changes == self.changes_imported

    def holds(self, path: str) -> bool:
        return path.startswith(f"{self.copy.folder}/")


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
        self._cache.mkdir(0o700, parents=True, exist_ok=True)
        self._held = lock(self.folder.with_suffix(".lock"), wait=True)
        self.folder.mkdir(0o700)

    @property
    def unsynced(self) -> bool:
        return not all(tracked.is_synced for tracked in list(self._by_session.values()))

    def note_change(self, cwd: str) -> None:
        """Notes that the copy which holds `cwd` may have changed. A child session works in its parent's."""
        for tracked in list(self._by_session.values()):
            tracked.changes += tracked.holds(cwd)

    def environment_at(self, cwd: str) -> WorktreeEnvironment | None:
        return next(
            (tracked.copy.environment for tracked in list(self._by_session.values()) if tracked.holds(cwd)), None
        )

    def reuse(self, request: ReuseCopy) -> tuple[str, ...] | str:
        """The session's folder, if its copy here is current. Or else the commits that are cached for a new one."""
        tracked = self._by_session.get(request.session)
        is_current = tracked and (request.unsynced or (tracked.is_synced and tracked.exported == request.copy.latest))
        if tracked and is_current and tracked.copy.work.is_dir():
            tracked.released_at = None
            return self._ready(tracked.copy, request)
        self._sweep()
        refs = (self._history(request.copy) / "refs/held").glob("*")
        held = sorted((ref for ref in refs if is_object_id(ref.name)), key=os.path.getmtime, reverse=True)  # no locks
        return tuple(ref.name for ref in held[:_OFFERED_COMMITS])

    def create(self, request: CreateCopy) -> str:
        caller = without_programs_in(request.copy.origin, request.caller) if request.caller else self._own_caller
        require_minimum_version(caller.variables.get("PATH", os.defpath))
        self.remove(request.session)
        history = Path(request.exported_origin.objects or self._update_cache(request))
        folder = self.folder / str(next(self._numbers))
        try:
            copy = WorkingCopy(folder, request, history, caller, self._agent_dir)
            copy.check_out(self.packs)
            cwd = self._ready(copy, request)
        except BaseException:
            _remove_tree(folder)
            raise
        self._by_session[request.session] = _TrackedCopy(copy, request.copy.latest)
        return cwd

    def export_changes(self, request: ExportChanges) -> ExportedChanges:
        tracked = self._by_session.get(request.session)
        if not tracked or not tracked.copy.work.is_dir():
            raise InspanError("The workspace is no longer on this executor.", "stale")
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
                self.remove(notice.session)
        spare = (
            (each.released_at, session)
            for session, each in list(self._by_session.items())
            if each.released_at and each.is_synced
        )
        for _, session in sorted(spare)[:-_MAX_RELEASED_COPIES]:
            self.remove(session)

    def remove(self, session: str) -> None:
        if tracked := self._by_session.pop(session, None):
            _remove_tree(tracked.copy.folder)

    def close(self) -> None:
        _remove_tree(self.folder)
        self.folder.with_suffix(".lock").unlink(missing_ok=True)

    def _ready(self, copy: WorkingCopy, request: CreateCopy | ReuseCopy) -> str:
        """Prepares a copy for a run, and returns the session's folder in it."""
        if request.caller:
            copy.prepare_for(request.caller, sandboxed=request.sandboxed)
        return os.path.normpath(copy.work / request.copy.subfolder)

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
                _remove_tree(path.with_suffix(""))
                path.unlink(missing_ok=True)
                os.close(held)
        for history in self._cache.iterdir() if not self._by_session else ():
            with suppress(FileNotFoundError):
                if (history / "HEAD").stat().st_mtime < time.time() - _CACHE_SECONDS:
                    _remove_tree(history)


def delete_copies(agent_dir: Path, sessions: Collection[str]) -> None:
    """Removes these sessions' copies, whichever of this machine's executors has them. It can be repeated."""
    for owner in agent_dir.glob("workspaces/*/*/session"):
        with suppress(FileNotFoundError):
            if owner.read_text() in sessions:
                for part in owner.parent.iterdir():  # before the name, so that a repeat finds what a crash has left
                    _remove_tree(part)
                _remove_tree(owner.parent)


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
