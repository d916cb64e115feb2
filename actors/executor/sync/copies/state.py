"""What an executor knows about a copy besides its files. It is saved beside them, so that another can take it over.

Only a copy that has all its files has a saved state. It holds nothing of the caller's environment but paths.
"""

from pathlib import Path

import msgspec
from msgspec import Struct, field

from inspan.actors.executor.sync.copies.environment import EnvironmentState
from inspan.actors.executor.sync.copies.ignored_files import IgnoredState
from inspan.bus.model.placement import SyncedCopy
from inspan.common.atomic_write import write_atomically
from inspan.common.system import boot_id

STATE_FILE = "state"


class CopyState(Struct):
    """The state of one `WorkingCopy`."""

    session: str
    name: str  # of the branch, after `inspan/`
    place: SyncedCopy  # as it was when the copy was made
    umask: int
    boot: str = field(default_factory=boot_id)
    is_set_up: bool = False
    links: dict[str, str] = {}  # the blobs of links that were led into the copy, with the ones they had
    initial_files: frozenset[bytes] = frozenset()
    initial_folders: frozenset[bytes] = frozenset()
    supplied_folders: set[bytes] = set()  # those that are there only for ignored files that were supplied
    origin_notes: tuple[str, ...] = ()
    not_kept: set[bytes] = set()  # the model's ignored paths that no checkpoint has
    ignored: IgnoredState = field(default_factory=IgnoredState)
    environment: EnvironmentState = field(default_factory=EnvironmentState)


def save_state(folder: Path, state: CopyState) -> None:
    write_atomically(folder / STATE_FILE, [msgspec.msgpack.encode(state)], new_mode=0o600, keep_metadata=False)


def read_state(folder: Path) -> CopyState | None:
    """None unless the copy is whole. After a reboot it may not be, as its files were never synced to the disk."""
    try:
        state = msgspec.msgpack.decode((folder / STATE_FILE).read_bytes(), type=CopyState)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    return state if state.boot == boot_id() and (folder / "work").is_dir() else None
