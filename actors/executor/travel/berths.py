"""The travelling workspaces that one executor has. They end with it: the origin has all that counts.

cache/PROJECT            history, shared by a machine's executors so that it is sent once
EXECUTOR/BERTH/work      a checkout that the model may use git in
EXECUTOR/BERTH/git       our own view of its files, which nothing in the checkout can configure
EXECUTOR/BERTH/snapshots for rewind
"""

import hashlib
import os
import shutil
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

from inspan.actors.executor.git import Git, create_directory
from inspan.actors.executor.snapshots.archive import locked
from inspan.actors.executor.snapshots.scanning import TooLarge, scan
from inspan.actors.executor.travel.origin import commit_of, is_id
from inspan.actors.executor.travel.parcels import Parcels
from inspan.bus.errors import InspanError
from inspan.bus.home import lock
from inspan.bus.places import Checkpoint, Travelling
from inspan.bus.rewinding import SnapshotSettings
from inspan.bus.text import well_formed
from inspan.bus.travel import Arrive, Inbound, Landed, PackBack, Reclaim, Vacate

_LIMITS = SnapshotSettings(max_files=500_000, max_megabytes=2048, max_file_megabytes=256)
_VACANT_BERTHS = 8
_OFFERED_COMMITS = 64
_CACHE_SECONDS = 30 * 86_400


class _Berth:
    def __init__(self, folder: Path, git: Git, checkpoint: Checkpoint) -> None:
        self.folder, self.git = folder, git
        self.packed: Checkpoint | None = checkpoint  # None while the index is ahead of any commit
        self.changes = self.changes_packed = self.changes_landed = 0
        self.vacant_since: float | None = None

    @property
    def is_home(self) -> bool:
        return self.changes == self.changes_landed


class Berths:
    def __init__(self, folder: Path, variables: dict[str, str]) -> None:
        self._cache, self._own, self._variables = folder / "cache", folder / os.urandom(4).hex(), variables
        self._berths: dict[str, _Berth] = {}  # by session
        self._numbers = count(1)
        self._cache.mkdir(0o700, parents=True, exist_ok=True)
        self._held = lock(self._own.with_suffix(".lock"), wait=True)
        self._own.mkdir(0o700)
        self.parcels = Parcels(self._own)

    @property
    def unreturned(self) -> bool:
        return not all(berth.is_home for berth in list(self._berths.values()))

    def note_change(self, cwd: str) -> None:
        """By folder, since a child session works in its parent's."""
        for berth in list(self._berths.values()):
            berth.changes += cwd.startswith(f"{berth.folder}/")

    def reclaim(self, request: Reclaim) -> tuple[str, ...] | str:
        berth = self._berths.get(request.session)
        if berth and (request.unreturned or (berth.is_home and berth.packed == request.place.latest)):
            berth.vacant_since = None
            return self._folder_of(berth, request.place)
        self._sweep()
        refs = (ref for ref in (self._history(request.place) / "refs/held").glob("*") if is_id(ref.name))  # no locks
        held = sorted(refs, key=os.path.getmtime, reverse=True)
        return tuple(ref.name for ref in held[:_OFFERED_COMMITS])

    def arrive(self, request: Arrive) -> str:
        place, folder = request.place, self._own / str(next(self._numbers))
        work, ours, theirs = folder / "work", folder / "git", folder / "work/.git"
        self._remove(request.session)
        history = request.outbound.objects or self._stock(request)
        for directory in (ours, theirs):
            _create(directory, request)
        (theirs / "objects/info/alternates").write_text(f"{history}\n")
        (ours / "objects/info/alternates").write_text(f"{history}\n{theirs}/objects\n")
        git = Git.private(ours, str(work), self._variables)
        git.run("read-tree", "--reset", "-u", place.latest.commit)
        self._furnish(theirs, request)
        if len(place.base.commit) == 40 and not git.run("ls-files", ":(glob)**/.gitattributes"):
            # The files are byte for byte what git has, so the first snapshot for rewind need not read them.
            (folder / "snapshots/objects/info").mkdir(parents=True)
            for name in ("index", "objects/info/alternates"):
                shutil.copy2(ours / name, folder / "snapshots" / name)
        (work / place.within).mkdir(parents=True, exist_ok=True)
        berth = self._berths[request.session] = _Berth(folder, git, place.latest)
        return self._folder_of(berth, place)

    def pack(self, request: PackBack) -> Inbound:
        if not (berth := self._berths.get(request.session)):
            raise InspanError("The workspace is no longer on this executor.", "stale")
        with locked(berth.folder):  # an earlier request may still be at it
            return self._pack(berth, request.place)

    def _pack(self, berth: _Berth, place: Travelling) -> Inbound:
        git, known, changes = berth.git, berth.packed, berth.changes
        berth.packed = None
        try:
            changed, skipped, _ = scan(git, _LIMITS, None)
        except TooLarge as error:
            raise InspanError(f"The workspace's changes are too large to send back ({error}).") from error
        head = Git.private(berth.folder / "work/.git", None, self._variables).resolve("HEAD")
        head = head if head and is_id(head) else place.latest.head
        inbound = Inbound(place.latest)
        if changed or known != place.latest or head != place.latest.head:
            inbound = self._commit(git, place, head)
        berth.packed, berth.changes_packed = inbound.checkpoint, changes
        left = ", ".join(well_formed(os.fsdecode(path)) for path in sorted(skipped)[:5])
        warning = f"Not sent back, being unreadable or over {_LIMITS.max_file_megabytes} MB: {left}." if left else None
        return Inbound(inbound.checkpoint, inbound.parcel, warning)

    def landed(self, notice: Landed) -> None:
        if berth := self._berths.get(notice.session):
            berth.changes_landed = berth.changes_packed

    def vacate(self, notice: Vacate) -> None:
        if berth := self._berths.get(notice.session):
            berth.vacant_since = time.monotonic()
            if not berth.is_home and (notice.given_up or "").startswith(f"{berth.folder}/"):
                self._remove(notice.session)
        spare = (
            (each.vacant_since, session)
            for session, each in list(self._berths.items())
            if each.vacant_since and each.is_home
        )
        for _, session in sorted(spare)[:-_VACANT_BERTHS]:
            self._remove(session)

    def close(self) -> None:
        shutil.rmtree(self._own, ignore_errors=True)

    def _stock(self, request: Arrive) -> Path:
        """Adds what has come to the project's history, and returns where its objects are."""
        place, history = request.place, self._history(request.place)
        _create(history, request)
        cache = Git.private(history, None, self._variables)
        self.parcels.open(cache, request.outbound.parcel)
        for commit in {place.base.commit, place.latest.commit, *filter(None, [place.base.head])}:
            if not (history / "refs/held" / commit).exists():
                cache.attempt("update-ref", f"refs/held/{commit}", commit)  # another executor may be doing the same
        return history / "objects"

    def _commit(self, git: Git, place: Travelling, head: str | None) -> Inbound:
        tree = git.line("write-tree")
        if head == place.latest.head and tree == git.resolve(f"{place.latest.commit}^{{tree}}"):
            return Inbound(place.latest)
        # On top of the user's own uncommitted changes, unless the model has made commits.
        commit = commit_of(git, tree, place.base.commit if head == place.base.head else head, "Changes by the agent")
        git.run("update-ref", "refs/tip", commit)
        parcel = self.parcels.pack(git, ["refs/tip"], [place.latest.commit, place.base.commit])
        return Inbound(Checkpoint(commit, head), parcel)

    def _furnish(self, directory: Path, request: Arrive) -> None:
        """So that `git status` shows there what it showed at the origin, and `git commit` works."""
        (directory / "HEAD").write_text(f"ref: refs/heads/inspan/{request.name}\n")
        with (directory / "config").open("a") as config:
            config.write("[user]\nname = inspan\nemail = inspan@localhost\n")
        if head := request.place.latest.head:
            git = Git.private(directory, str(directory.parent), self._variables)
            git.run("update-ref", "HEAD", head)
            git.run("read-tree", head)

    def _folder_of(self, berth: _Berth, place: Travelling) -> str:
        return os.path.normpath(berth.folder / "work" / place.within)

    def _history(self, place: Travelling) -> Path:
        return self._cache / hashlib.sha256(place.origin.encode()).hexdigest()[:16]

    def _remove(self, session: str) -> None:
        if berth := self._berths.pop(session, None):
            shutil.rmtree(berth.folder, ignore_errors=True)

    def _sweep(self) -> None:
        """What executors that were killed have left behind, and the history of projects long unseen."""
        for path in self._own.parent.glob("*.lock"):
            if (held := lock(path)) is not None:
                shutil.rmtree(path.with_suffix(""), ignore_errors=True)
                path.unlink(missing_ok=True)
                os.close(held)
        for history in self._cache.iterdir() if not self._berths else ():
            with suppress(FileNotFoundError):
                if (history / "HEAD").stat().st_mtime < time.time() - _CACHE_SECONDS:
                    shutil.rmtree(history, ignore_errors=True)


def _create(directory: Path, request: Arrive) -> None:
    create_directory(directory, "sha1" if len(request.place.base.commit) == 40 else "sha256")
    if request.outbound.shallow:
        (directory / "shallow").write_text(request.outbound.shallow)
