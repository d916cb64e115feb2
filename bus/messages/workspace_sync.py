"""What executors are asked to make a synced copy of a checkout, and to sync its changes back.

The origin is the user's checkout. The coordinator carries the git packs between the two executors.
"""

from typing import Any

from inspan.bus.codec import JsonStruct
from inspan.bus.model.caller import Caller
from inspan.bus.model.changes import Applied, ChangeSize, Diff, MergeConflict
from inspan.bus.model.placement import Checkpoint, SyncedCopy
from inspan.bus.transport.wire import Notification, Request

CHUNK_BYTES = 512 << 10  # small enough that a slow link still gets its heartbeats through
MAX_PACK_BYTES = 4 << 30


class Pack(JsonStruct, frozen=True):
    """A git pack and its first chunk. The rest, if any, stays with the executor that made it until it is read."""

    id: str
    size: int
    start: bytes


class ReadPack(Request[bytes], frozen=True):
    """Reads one chunk of a pack."""

    id: str
    offset: int


class WritePack(Request[None], frozen=True):
    """Delivers one chunk of a pack."""

    id: str
    offset: int
    data: bytes


# To an executor on the fleet's machine, which has the user's checkout


class SnapshotOrigin(Request[SyncedCopy], frozen=True):
    """Records a checkout as it is now, as the base of a synced copy."""

    cwd: str
    caller: Caller
    label: str | None


class _AtOrigin(JsonStruct, frozen=True):
    """A request about one session's synced copy, to the executor that has the origin."""

    name: str  # of the branch, after `inspan/`
    copy: SyncedCopy
    caller: Caller


class ExportedOrigin(JsonStruct, frozen=True):
    """What another executor needs to make a synced copy."""

    history: Pack | None = None  # the checkout at the base checkpoint; None if nothing of it is lacking
    changes: Pack | None = None  # what the session has made of it, which no cache may keep
    shallow: str = ""  # where a shallow clone's history ends
    objects: str | None = None  # the origin's own, for a copy on its machine
    hidden: tuple[bytes, ...] = ()  # files that are not as committed only because of a sparse checkout or a filter
    settings: dict[str, str] = {}  # those that git needs to judge the files as it does at the origin
    extra_files: tuple[bytes, ...] = ()  # the ignored paths that are to be copied too
    extra_archive: Pack | None = None  # has those, for another machine
    is_large: bool = False  # so a copy on this machine takes a noticeable time to fill


class ExportOrigin(Request[ExportedOrigin], _AtOrigin, frozen=True):
    """Packs what the other side lacks to make a synced copy."""

    known_commits: tuple[str, ...] | None  # commits that the other side has; None if it is this machine
    sandboxed: bool = False
    extra_patterns: tuple[str, ...] = ()  # as in the setting `worktree.copy`


class ImportedChanges(JsonStruct, frozen=True):
    """The answer to `ImportChanges`."""

    notes: tuple[str, ...]  # on whatever the branch lacks
    unapplied: ChangeSize


class ImportChanges(Request[ImportedChanges], _AtOrigin, frozen=True):
    """Puts the copy's latest checkpoint on the origin's branch."""

    previous: str
    pack: Pack | None


class DiffCopy(Request[Diff], _AtOrigin, frozen=True):
    """Asks for the session's changes as a diff."""

    unapplied: bool = False


class CommitOptions(JsonStruct, frozen=True):
    """What the message of a commit is made from."""

    title: str  # what the task was
    message: str | None = None  # the user's own


class ApplyOutcome(JsonStruct, frozen=True):
    """The answer to `ApplyToOrigin`."""

    result: Applied | MergeConflict
    is_complete: bool = False  # all that the session made is committed, so its refs and its copy can go


class ApplyToOrigin(Request[ApplyOutcome], _AtOrigin, frozen=True):
    """Merges the session's changes into the checkout's files, and deletes its branch."""

    commit: CommitOptions | None = None
    again: bool = False  # also what has been applied before
    allow_markers: bool = False


class MergedCopy(JsonStruct, frozen=True):
    """The answer to `MergeWithOrigin`."""

    copy: SyncedCopy
    unapplied: ChangeSize
    conflicts: tuple[str, ...]


class MergeWithOrigin(Request[MergedCopy], _AtOrigin, frozen=True):
    """Makes the checkout as it is now the copy's base, with the changes that are not applied yet merged onto it."""


class RenewCopy(Request[SyncedCopy], _AtOrigin, frozen=True):
    """Asks what a closed copy's next run starts from: a new snapshot, unless it was applied and its refs are there."""


class CloseTask(Request[tuple[str, ...]], _AtOrigin, frozen=True):
    """Removes a task's branch and refs, and its copies on this machine. The answer names anything that stays."""

    session: str


class PackSkills(Request[tuple[dict[str, tuple[bool, bytes]], tuple[str, ...]]], frozen=True):
    """Reads skills for another machine.

    The answer has each skill's files, under `NUMBER/` and with whether they are executable, and any warnings.
    """

    paths: tuple[str, ...]


# To the executor that has the copy, or is to have it


class UnpackSkills(Request[str], frozen=True):
    """Writes the files that `PackSkills` read. The answer is the folder that they are in."""

    files: dict[str, tuple[bool, bytes]]


class ReuseCopy(Request[tuple[str, ...] | str], frozen=True):
    """Asks whether the session's copy is still there as it was last synced back.

    The answer is its folder if so, and otherwise the commits that the executor has.
    """

    session: str
    copy: SyncedCopy
    unsynced: bool  # it is known to have changed since
    caller: Caller | None = None  # only for a worktree
    sandboxed: bool = False


class TakeOverCopy(Request[bool], frozen=True):
    """Asks an executor to take over the copy that a dead one has left on its machine. The answer is whether it has."""

    session: str
    copy: SyncedCopy
    folder: str  # the session's, in that copy
    unsynced: bool  # it may have changed since it was last synced back
    caller: Caller | None = None  # only for a worktree
    sandboxed: bool = False


class CreateCopy(Request[str], frozen=True):
    """Makes a synced copy at its latest checkpoint. The answer is the session's folder.

    A large one may still be filling then. Calls to it wait, but the model can be asked meanwhile.
    """

    session: str
    name: str
    copy: SyncedCopy
    exported_origin: ExportedOrigin
    caller: Caller | None = None  # only for a worktree
    sandboxed: bool = False
    has_rewind: bool = False  # the session's changes will be recorded in snapshots


class IsSetUp(Request[bool], frozen=True):
    """Asks whether the setup command has succeeded in the session's copy."""

    session: str


class MarkSetUp(Request[None], frozen=True):
    """Says that the setup command has succeeded. The ignored files that it made are not the model's."""

    session: str


class ExportedChanges(JsonStruct, frozen=True):
    """A new checkpoint of a synced copy, and the objects that the origin needs for it."""

    checkpoint: Checkpoint
    pack: Pack | None = None
    warning: str | None = None  # these two are added from the origin's answer
    unapplied: ChangeSize | None = None


class ExportChanges(Request[ExportedChanges], frozen=True):
    """Makes a checkpoint of a synced copy and packs it, to be synced back."""

    session: str
    copy: SyncedCopy


class ChangesImported(Notification, frozen=True):
    """Says that the changes which were last exported are safe at the origin."""

    session: str


class ReleaseCopy(Notification, frozen=True):
    """Says that the session's run is over, so its copy may be removed when room is needed."""

    session: str
    given_up: str | None = None  # the folder, if what has not been synced back from it is no longer wanted


class RemoveCopy(Notification, frozen=True):
    """Says that the session's copy is no longer wanted, as its work was committed or discarded."""

    session: str


MESSAGES: tuple[Any, ...] = (
    *(ReadPack, WritePack),
    *(SnapshotOrigin, ExportOrigin, ImportChanges, PackSkills),
    *(DiffCopy, ApplyToOrigin, MergeWithOrigin, RenewCopy, CloseTask),
    *(UnpackSkills, ReuseCopy, CreateCopy, ExportChanges, ChangesImported, ReleaseCopy, RemoveCopy),
    *(TakeOverCopy, IsSetUp, MarkSetUp),
)
