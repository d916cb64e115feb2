"""Forgets changes that are too old or take too much room, and the folders that nobody works in any more."""

import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from inspan.actors.executor.git import Git
from inspan.actors.executor.snapshots.archive import locked, read_steps
from inspan.bus.errors import InspanError
from inspan.bus.rewinding import SnapshotSettings

_DAY_SECONDS = 86_400


def prune_all(folder: Path, limits: SnapshotSettings, variables: Mapping[str, str]) -> None:
    """Each archive is looked at once a day."""
    for directory in (head.parent for head in folder.glob("*/HEAD")):
        with suppress(OSError, InspanError):
            stamp = directory / "pruned"
            if (stamp if stamp.exists() else directory / "HEAD").stat().st_mtime < time.time() - _DAY_SECONDS:
                with locked(directory):
                    _prune(directory, limits, Git.private(directory, None, variables))


def pruned_until(directory: Path) -> int:
    """The time of the latest turn that has been forgotten."""
    with suppress(OSError, ValueError):
        return int((directory / "pruned").read_text())
    return 0


def _prune(directory: Path, limits: SnapshotSettings, git: Git) -> None:
    changes = sorted((directory / "changes").iterdir(), key=_time_of)
    oldest = time.time() - limits.keep_days * _DAY_SECONDS
    old = sum(_time_of(change) < oldest * 1000 for change in changes)
    while True:
        horizon = max([pruned_until(directory), *map(_time_of, changes[:old])])
        (directory / "pruned").write_text(str(horizon))
        for change in changes[:old]:
            change.unlink()
        changes = changes[old:]
        index = directory / "index"
        if not changes and not (index.exists() and index.stat().st_mtime > oldest):
            for name in ("HEAD", "index", "denied", "refs/latest", "refs/kept", "packed-refs"):
                (directory / name).unlink(missing_ok=True)
            shutil.rmtree(directory / "objects")
            return
        _collect_garbage(git, changes)
        if not changes or _megabytes(directory) <= 2 * limits.max_megabytes:
            return
        old = (len(changes) + 1) // 2


def _collect_garbage(git: Git, changes: list[Path]) -> None:
    """Git keeps what a ref reaches, so one tree lists every version that a step names."""
    steps = (step for change in changes for step in read_steps(change))
    blobs = {version.blob for step in steps for version in (step.before, step.after) if version}
    tree = git.line("mktree", feed="".join(f"100644 blob {blob}\t{blob}\n" for blob in blobs).encode())
    git.run("update-ref", "refs/kept", tree)
    git.run("-c", "gc.packRefs=false", "gc", "--quiet", "--prune=1.hour.ago")


def _time_of(change: Path) -> int:
    return int(change.name.partition("-")[0])


def _megabytes(directory: Path) -> int:
    return sum(path.stat().st_size for path in (directory / "objects" / "pack").iterdir()) >> 20
