"""Tells a scanner which paths have changed, so that it need not look at the others.

An answer must have every change that was made before the question. The kernel queues an inotify event within the
system call that causes it, so reading the queue dry is enough and no event can come late.
"""

import os
import re
import select
import sys
from pathlib import Path
from typing import Protocol

# On other file systems, such as NFS, FUSE and a container's shared folders, files also change behind the kernel's back.
_LOCAL_FILE_SYSTEMS = {b"ext2", b"ext3", b"ext4", b"xfs", b"btrfs", b"f2fs", b"zfs", b"bcachefs", b"tmpfs", b"overlay"}


class Watcher(Protocol):
    """A source of the paths that have changed in a folder."""

    def watch(self, folder: bytes, descriptor: int) -> None:
        """Starts watching a folder. It is called before the folder is listed."""

    def changed(self) -> set[bytes] | None:
        """The paths that have changed since the last call, or None if it cannot tell."""

    def wait(self, seconds: float) -> bool:
        """Waits until `changed` has something to tell, and says whether it has."""

    def close(self) -> None: ...


def start_watcher(root: bytes) -> Watcher | None:
    """A watcher for `root`, or None where none can be trusted."""
    try:
        if sys.platform == "linux" and is_local(root, Path("/proc/self/mountinfo").read_bytes()):
            return InotifyWatcher()
    except OSError:  # the user has too many inotify instances
        pass
    return None


def is_local(root: bytes, mountinfo: bytes) -> bool:
    """Whether the folder, and all that is mounted within it, is on local file systems."""
    kinds = {}
    for line in mountinfo.splitlines():
        place = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), line.split(b" ")[4])
        kinds[place.rstrip(b"/") + b"/"] = line.partition(b" - ")[2].split(b" ")[0]
    folder = root.rstrip(b"/") + b"/"
    holder = max((place for place in kinds if folder.startswith(place)), key=len, default=None)
    within = [place for place in kinds if place.startswith(folder)]
    return holder is not None and all(kinds[place] in _LOCAL_FILE_SYSTEMS for place in (holder, *within))


class InotifyWatcher:
    """The watcher for Linux."""

    def __init__(self) -> None:
        from inotify_simple import INotify, flags

        self._inotify = INotify(nonblocking=True)
        self._poll = select.poll()
        self._poll.register(self._inotify, select.POLLIN)
        self._folders: dict[int, bytes] = {}  # by watch descriptor, which a folder keeps when it is moved
        self._is_complete = True
        content = flags.MODIFY | flags.CLOSE_WRITE | flags.ATTRIB
        self._wanted = content | flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO | flags.EXCL_UNLINK
        self._events_lost = flags.Q_OVERFLOW | flags.UNMOUNT
        self._watch_ended = flags.IGNORED

    def watch(self, folder: bytes, descriptor: int) -> None:
        if not self._is_complete:
            return
        try:
            self._folders[self._inotify.add_watch(f"/proc/self/fd/{descriptor}", self._wanted)] = folder
        except OSError:  # max_user_watches is reached, and the user's editor needs them more
            self.close()

    def changed(self) -> set[bytes] | None:
        if not self._is_complete:
            return None
        paths = set()
        is_reliable = True
        for event in self._inotify.read(timeout=0):
            folder = self._folders.get(event.wd)
            if event.mask & self._events_lost:
                is_reliable = False
            elif event.mask & self._watch_ended:
                self._folders.pop(event.wd, None)
                is_reliable = is_reliable and folder != b""  # no watched folder reports the root's return
            elif event.name and folder is not None:
                paths.add(os.path.join(folder, os.fsencode(event.name)))
        return paths if is_reliable else None

    def wait(self, seconds: float) -> bool:
        return self._is_complete and bool(self._poll.poll(seconds * 1000))

    def close(self) -> None:
        self._is_complete = False
        self._inotify.close()
