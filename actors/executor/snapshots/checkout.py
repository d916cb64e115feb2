"""What a snapshot needs from a user's repository: HEAD, the tracked paths and the ignore files.

Git is never run in that repository, so none of its filters, hooks or other settings can take effect.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from inspan.actors.executor.fs.no_follow import parents, read_or_empty
from inspan.actors.executor.git.command import split
from inspan.actors.executor.git.config import MAX_RULES_BYTES, object_format_of
from inspan.actors.executor.git.index import temporary_git
from inspan.actors.executor.git.layout import common_directory, git_directory, read_head, read_ref
from inspan.common.file_cache import file_signature


class Checkout:
    """A folder that has a `.git`, which may be a file that names the git directory."""

    def __init__(self, top: bytes, variables: Mapping[str, str]) -> None:
        self._top = Path(os.fsdecode(top))
        self._variables = variables
        self._tracked: set[bytes] | None = None  # read only once something is found to be ignored
        self._tracked_folders: set[bytes] = set()
        self._index_signature: tuple[int, ...] = ()
        self._directory = self._common = self._top
        self.exclude = b""
        self.refresh()

    def refresh(self) -> bool:
        """Reads the repository again. Returns whether its ignore rules or tracked paths have changed."""
        self._directory = git_directory(self._top)
        self._common = common_directory(self._directory)
        exclude = self.exclude
        tracked = self._tracked
        self.exclude = read_or_empty(bytes(self._common / "info/exclude"), max_bytes=MAX_RULES_BYTES)
        if tracked is not None and file_signature(bytes(self._directory / "index")) != self._index_signature:
            self._read_index()
        return exclude != self.exclude or (tracked is not self._tracked and tracked != self._tracked)

    def head(self) -> str:
        """Where HEAD is, such as `main at 1a2b3c4d5e`."""
        head = read_head(self._directory)
        if head.commit:
            return f"detached at {head.commit[:10]}"
        if not head.ref:
            return "unknown"
        if tables := read_or_empty(bytes(self._common / "reftable/tables.list"), max_bytes=MAX_RULES_BYTES).split():
            return f"reftable {tables[-1].decode(errors='replace')[:60]}"
        commit = read_ref(self._common, head.ref)
        return f"{head.branch} at {commit[:10]}" if commit else f"{head.branch} with no commits"

    def tracks(self, path: bytes) -> bool:
        """Whether the index has this file or submodule."""
        tracked = self._read_index() if self._tracked is None else self._tracked
        return path in tracked

    def tracks_within(self, folder: bytes) -> bool:
        if self._tracked is None:
            self._read_index()
        return folder in self._tracked_folders

    def _read_index(self) -> set[bytes]:
        self._index_signature = file_signature(bytes(self._directory / "index"))
        self._tracked = set(self._list_index())
        self._tracked_folders = set()
        for folder in {path.rpartition(b"/")[0] for path in self._tracked}:
            self._tracked_folders.update((folder, *parents(folder)))
        return self._tracked

    def _list_index(self) -> list[bytes]:
        """Has git list a copy of the index, in an empty repository."""
        if not (index := read_or_empty(bytes(self._directory / "index"))):
            return []
        config = read_or_empty(bytes(self._common / "config"), max_bytes=MAX_RULES_BYTES)
        with temporary_git(self._variables, object_format_of(config), index=index) as git:
            with suppress(OSError):
                for part in self._directory.glob("sharedindex.*"):
                    (git.directory / part.name).write_bytes(read_or_empty(bytes(part)))
            # A sparse index is listed without the folders that it leaves out, which are not on disk either.
            return split(git.attempt("ls-files", "-z")[1])
