"""Where a session's tools run. These are part of the log, so a released field keeps its name and meaning."""

from typing import Literal

from msgspec import field

from inspan.bus.codec import JsonStruct

_REMOTE_PREFIX = "@"  # what the slot and incarnation of an executor on another machine start with
_MOVE_NOTE_PREFIX = "moved"  # what the id starts with of an input that tells the model that its workspace has moved
FLEET = "fleet"  # for `--on`: the fleet's own machine
HERE = "here"  # for `--on`: the session's own folder

# An executor that is away may yet come back; one that is draining takes no new calls.
ExecutorStatus = Literal["here", "draining", "away", "lost"]


class RemoteMachine(JsonStruct, frozen=True):
    """Another machine, as its executor describes it."""

    name: str
    labels: tuple[str, ...] = ()
    capacity: int = 1  # how many synced copies it works on at once
    key: str = ""  # the name of the key that it connected with, as the proxy verified it

    def matches(self, label: str) -> bool:
        return label.lower() in ("any", self.name.lower(), *map(str.lower, self.labels))


class Sandbox(JsonStruct, frozen=True):
    """The options of the sandbox that a session's tools run in."""

    network: bool = False

    @classmethod
    def from_flags(cls, sandbox: bool, allow_network: bool) -> "Sandbox | None":
        """The sandbox that `--sandbox` and `--allow-network` ask for. Either is enough."""
        return cls(allow_network) if sandbox or allow_network else None


class PinnedFolder(JsonStruct, frozen=True, tag="pinned"):
    """The placement of a workspace that is a folder on one remote machine."""

    machine: str = field(name="host")
    key: str  # another key's executor cannot take the session by taking the name
    path: str


class Checkpoint(JsonStruct, frozen=True):
    """The state of a synced copy's files at one moment, as git commits."""

    commit: str  # has every file, committed or not
    head: str | None  # the commit that was checked out, which is `commit` or one of its ancestors


class SyncedCopy(JsonStruct, frozen=True, tag="travelling"):
    """The placement of a workspace that is a copy of a git checkout, on whichever executor has room for it."""

    label: str | None  # None: on the fleet's own machine
    origin: str  # the top of the checkout
    subfolder: str = field(name="within")  # the session's folder, relative to that
    base: Checkpoint  # the checkout when the copy was made
    latest: Checkpoint  # the copy when it was last synced back
    # What has become of all of `latest`; `unused` if the setup failed before there were any changes. Unless it is
    # `applied`, the next run starts from the checkout as it is then
    closed: Literal["applied", "committed", "discarded", "unused"] | None = None

    @property
    def has_branch(self) -> bool:
        """Whether the origin has a branch with work that is yet to be taken."""
        return self.latest != self.base and not self.closed


class SharedCopy(JsonStruct, frozen=True, tag="shared"):
    """The placement of a child session that works in its parent's synced copy, where that is now."""

    worker: str
    path: str


Placement = PinnedFolder | SyncedCopy | SharedCopy


def remote_slot(key_id: str, name: str) -> str:
    """The slot of an executor on another machine. It names the key, so that no other key can take it."""
    return f"{_REMOTE_PREFIX}{key_id}.{name}"


def is_slot_of_key(slot: str, key_id: str) -> bool:
    return slot.startswith(remote_slot(key_id, ""))


def is_remote(worker: str) -> bool:
    """Whether a slot or an incarnation is that of an executor on another machine."""
    return worker.startswith(_REMOTE_PREFIX)


def move_note_id(seq: int) -> str:
    """The id of the input that tells the model that its workspace has moved to another machine."""
    return f"{_MOVE_NOTE_PREFIX}-{seq}"


def is_move_note(input_id: str) -> bool:
    return input_id.startswith(_MOVE_NOTE_PREFIX)
