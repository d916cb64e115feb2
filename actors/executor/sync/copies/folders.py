"""The folders of this machine's copies, under `workspaces/`: who has each, and removing them.

EXECUTOR.lock         held by the executor that made the folder, for as long as it lives
EXECUTOR/NUMBER       a copy. It stays there when another executor takes it over
EXECUTOR/NUMBER.lock  held by the executor that has the copy now
"""

import os
import shutil
import stat
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from inspan.actors.executor.rewind.history import directory_of
from inspan.actors.executor.sync.copies.state import STATE_FILE, read_state
from inspan.common.file_lock import lock

KEEP_SECONDS = 30 * 86_400
_LOCK_ATTEMPTS = 60
_LOCK_PAUSE_SECONDS = 0.05


def lock_copy(folder: Path) -> int | None:
    """Takes a copy's lock, waiting a little for an executor that is exiting. None if another keeps it."""
    for _ in range(_LOCK_ATTEMPTS):
        if (held := lock(folder.with_suffix(".lock"))) is not None:
            return held
        time.sleep(_LOCK_PAUSE_SECONDS)
    return None


def copies_of(agent_dir: Path, sessions: Collection[str]) -> list[Path]:
    folders = []
    for owner in agent_dir.glob("workspaces/*/*/session"):
        with suppress(FileNotFoundError):
            if owner.read_text() in sessions:
                folders.append(owner.parent)
    return folders


def delete_copies(agent_dir: Path, sessions: Collection[str]) -> None:
    """Removes these sessions' copies, whichever of this machine's executors has them. It can be repeated."""
    for folder in copies_of(agent_dir, sessions):
        remove_copy(agent_dir, folder)


def sweep(agent_dir: Path, replaced: str) -> None:
    """Removes what ended executors have left and nobody will take over. The session `replaced` gets a new copy."""
    for path in agent_dir.glob("workspaces/*.lock"):
        if (held := lock(path)) is None:
            continue
        try:
            for folder in path.with_suffix("").glob("*/"):
                if not _may_be_taken_over(folder, replaced):
                    _remove_unless_locked(agent_dir, folder)
            remove_executor_folder(path.with_suffix(""))
        finally:
            os.close(held)


def remove_executor_folder(folder: Path) -> None:
    """Removes an ended executor's folder, unless it still has a copy, or the lock of one that is being made anew."""
    if not any(folder.glob("*/session")) and not any(map(_is_locked, folder.glob("*.lock"))):
        remove_tree(folder)
        folder.with_suffix(".lock").unlink(missing_ok=True)


def remove_copy(agent_dir: Path, folder: Path) -> None:
    """Removes a copy with its snapshots for rewind, which are of no use in any other folder."""
    (folder / STATE_FILE).unlink(missing_ok=True)  # first, so that half a copy is never taken over
    remove_tree(directory_of(agent_dir, os.path.realpath(folder / "work")))
    for part in folder.glob("*/"):  # before the session's name, so that a repeat finds what a crash has left
        remove_tree(part)
    remove_tree(folder)
    folder.with_suffix(".lock").unlink(missing_ok=True)


def remove_tree(folder: Path) -> None:
    """Removes a folder, also where a command has made parts of it read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir():
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                with suppress(OSError):
                    if not path.is_symlink():
                        path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)


def _may_be_taken_over(folder: Path, replaced: str) -> bool:
    with suppress(FileNotFoundError):
        is_recent = (folder / STATE_FILE).stat().st_mtime > time.time() - KEEP_SECONDS
        state = read_state(folder)
        return is_recent and state is not None and state.session != replaced
    return False


def _remove_unless_locked(agent_dir: Path, folder: Path) -> None:
    if (held := lock(folder.with_suffix(".lock"))) is not None:
        try:
            remove_copy(agent_dir, folder)
        finally:
            os.close(held)


def _is_locked(path: Path) -> bool:
    if (held := lock(path)) is not None:
        os.close(held)
    return held is None
