"""Files that are only needed for a while, such as output too long for the model. Each new one clears out old ones.

A spill file is in its caller's TMPDIR, which is never logged. So the agent directory has a link to each, under
`spill/`, by which they are found when their session is deleted.
"""

import os
import re
import stat
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal

from inspan.common.ids import short_digest

MAX_FILE_BYTES = 1 << 30
_KEPT_BYTES = 2 << 30
_KEPT_FILES = 1000
_KEPT_SECONDS = 7 * 86_400
_NAME = r"inspan-(bash|result)-[0-9a-f]{16}\.log"


def open_spill(folder: str, kind: Literal["bash", "result"], agent_directory: Path | None, session: str) -> BinaryIO:
    """Creates a spill file in `folder`. A sandbox has no `agent_directory`, and its files end with it."""
    with suppress(OSError):
        _expire(folder)
    path = os.path.join(folder, f"inspan-{kind}-{os.urandom(8).hex()}.log")
    if agent_directory:  # first, so that no crash leaves a file unknown
        _link(_links_of(agent_directory, session), os.path.abspath(path))
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))


def delete_spill_files(
    agent_directory: Path, sessions: Iterable[str], others: Iterable[str], *, kept: Collection[str]
) -> None:
    """Removes the spill files that the sessions made, except those in `kept`, and the paths in `others`."""
    kept_names = {os.path.basename(path) for path in kept}
    for path in others:
        _remove_spill_file(path)
    for session in sessions:
        links = _links_of(agent_directory, session)
        for link in list(links.glob("*")):
            with suppress(FileNotFoundError):
                if link.name not in kept_names:
                    _remove_spill_file(os.readlink(link))
                link.unlink()
        with suppress(FileNotFoundError):
            links.rmdir()


def _links_of(agent_directory: Path, session: str) -> Path:
    return agent_directory / "spill" / short_digest(session.encode())


def _link(links: Path, path: str) -> None:
    links.mkdir(parents=True, exist_ok=True)
    known = list(links.iterdir())
    if len(known) > _KEPT_FILES:
        for link in known:
            if not link.exists():
                link.unlink(missing_ok=True)
    (links / os.path.basename(path)).symlink_to(path)


def _remove_spill_file(path: str) -> None:
    """Removes a file only if it is one of this user's spill files: the path may come from an imported session."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        if re.fullmatch(_NAME, os.path.basename(path)) and _is_own_file(os.lstat(path)):
            os.unlink(path)


def _is_own_file(found: os.stat_result) -> bool:
    return stat.S_ISREG(found.st_mode) and found.st_uid == os.getuid()


def _expire(folder: str) -> None:
    own = []
    for name in (name for name in os.listdir(folder) if name.startswith("inspan-") and re.fullmatch(_NAME, name)):
        path = os.path.join(folder, name)
        with suppress(FileNotFoundError):
            found = os.lstat(path)
            if _is_own_file(found):
                own.append((found.st_mtime, found.st_size, path))
    total = 0
    oldest = time.time() - _KEPT_SECONDS
    for count, (changed, size, path) in enumerate(sorted(own, reverse=True), 1):
        total += size
        if count >= _KEPT_FILES or total > _KEPT_BYTES or changed < oldest:
            with suppress(FileNotFoundError):
                os.unlink(path)
