"""Deletes journals that are too old or take too much room, and the content that only they needed."""

import os
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from inspan.actors.executor.rewind import journal
from inspan.actors.executor.rewind.folder_limits import read_limits
from inspan.actors.executor.rewind.index_file import IndexFile
from inspan.actors.executor.rewind.journal import Step, time_of
from inspan.actors.executor.rewind.legacy import legacy_blobs
from inspan.actors.executor.snapshots.objects import ObjectStore, locked
from inspan.bus.model.snapshots import SnapshotSettings
from inspan.common.errors import InspanError

_DAY_SECONDS = 86_400
_LEGACY_FILES = ("index", "refs/latest", "refs/kept", "packed-refs")


def expire_all(agent_dir: Path, variables: Mapping[str, str]) -> None:
    """Deletes what is past each folder's own limits, at most once a day."""
    for lock in agent_dir.glob("snapshots/*/lock"):
        with suppress(OSError, InspanError):
            stamp = lock.with_name("pruned")
            if (stamp if stamp.exists() else lock).stat().st_mtime < time.time() - _DAY_SECONDS:
                with locked(lock.parent):
                    _expire(ObjectStore(lock.parent, variables), read_limits(agent_dir, lock.parent))


def expired_until(directory: Path) -> int:
    """The time of the latest turn whose snapshots have expired."""
    with suppress(OSError, ValueError):
        return int((directory / "pruned").read_text())
    return 0


def journals(directory: Path) -> list[Path]:
    """A history's journal files, oldest first."""
    return sorted([*directory.glob("turns/*"), *directory.glob("changes/*")], key=lambda path: time_of(path.name))


def collect_garbage(objects: ObjectStore) -> None:
    """Deletes all content that neither a journal nor the index names. The caller holds the lock."""
    directory = objects.directory
    index = IndexFile(directory).load_if_changed()
    assert index
    if not (index.scanned_ns or journals(directory)):
        for path in directory.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name not in ("lock", "pruned"):
                path.unlink()
        return
    blobs = {entry.version.blob for entry in index.entries.values() if entry.version.blob}
    for path in journals(directory):
        blobs |= legacy_blobs(path) if path.parent.name == "changes" else journal.blobs_of(journal.read(path))
    for name in _LEGACY_FILES:
        (directory / name).unlink(missing_ok=True)
    objects.create()
    objects.keep_only(blobs)


def _expire(objects: ObjectStore, limits: SnapshotSettings) -> None:
    directory = objects.directory
    oldest = time.time() - limits.keep_days * _DAY_SECONDS
    kept = journals(directory)
    count = sum(time_of(path.name) < oldest * 1000 for path in kept)
    for path in (*directory.glob("entries"), *directory.glob("sessions/*")):
        if count == len(kept) and path.stat().st_mtime < oldest:
            path.unlink()
    _expire_losses(directory / "losses", int(oldest * 1e9))
    while True:
        horizon = max([expired_until(directory), *(time_of(path.name) for path in kept[:count])])
        (directory / "pruned").write_text(str(horizon))
        for path in kept[:count]:
            path.unlink()
        kept = kept[count:]
        collect_garbage(objects)
        if not kept or _megabytes(directory) <= 2 * limits.max_megabytes:
            return
        count = (len(kept) + 1) // 2


def _expire_losses(path: Path, oldest_ns: int) -> None:
    if path.exists():
        draft = path.with_suffix(".part")
        draft.unlink(missing_ok=True)
        journal.append(
            str(draft), [each for each in journal.read(path) if isinstance(each, Step) and each.at_ns > oldest_ns]
        )
        os.replace(draft, path)


def _megabytes(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.glob("objects/pack/*")) >> 20
