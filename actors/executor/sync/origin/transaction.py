"""Changes a checkout's files, index and refs, all of them or none.

The changes and the old content are saved in a journal first, and the refs are changed last. Until they are, a failure
is rolled back at once, and a kill by the next transaction in that checkout.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from inspan.actors.executor.snapshots.versions import Change
from inspan.actors.executor.snapshots.writer import CHANGED, write_changes
from inspan.actors.executor.sync.origin.commit import PreparedCommit
from inspan.actors.executor.sync.origin.repository import Repository
from inspan.actors.executor.sync.trees import listed
from inspan.common.atomic_write import replace_file
from inspan.common.errors import InspanError
from inspan.common.file_lock import temporary_lock


class _Journal(Struct, frozen=True):
    changes: list[Change]
    old_refs: dict[str, str | None]
    new_refs: dict[str, str | None]
    commit: PreparedCommit | None


class ApplyTransaction:
    """A journalled change to a checkout's files, index and refs."""

    def __init__(self, repository: Repository, folder: Path) -> None:
        self.store = repository.new_store(folder / "git")  # for the content of both sides of each change
        self._repository = repository
        self._root = os.fsencode(repository.top)
        self._journal = folder / "journal"

    def commit(
        self,
        changes: list[Change],
        refs: dict[str, str | None],
        old_refs: dict[str, str],
        prepared: PreparedCommit | None,
    ) -> dict[bytes, str]:
        """Makes the changes. Returns the paths that could not be written, with why; if any, nothing has changed."""
        repository = self._repository
        journal = _Journal(changes, {name: old_refs.get(name) for name in refs}, refs, prepared)
        replace_file(self._journal, [msgspec.msgpack.encode(journal)])
        try:
            failed = write_changes(self._root, changes, self.store, repository.caller.umask, all_or_nothing=True)
            if failed:
                return failed
            if prepared:
                repository.update_index(prepared.new_index)
                repository.advance_head(prepared.parent, prepared.commit, refs)
            else:
                repository.update_refs(refs)
            self._journal.unlink()
        except InspanError as error:
            raise InspanError(f"Nothing was applied, as {error}") from error
        finally:
            self.roll_back()
        return {}

    def roll_back(self) -> None:
        """Undoes the journal's changes, unless they were all made. What the user has changed since stays as it is."""
        if not self._journal.exists():
            return
        journal = msgspec.msgpack.decode(self._journal.read_bytes(), type=_Journal)
        found = self._repository.read_refs(*journal.old_refs)
        if not any(found.get(name) == new != journal.old_refs[name] for name, new in journal.new_refs.items() if new):
            self._restore_files(journal.changes)
            if journal.commit:
                self._restore_index(journal.commit)
        self._journal.unlink()

    def _restore_files(self, changes: list[Change]) -> None:
        backwards = [each.reversed() for each in changes]
        failed = write_changes(self._root, backwards, self.store, self._repository.caller.umask)
        for change in backwards:
            reason = failed.get(change.path, CHANGED)
            if reason != CHANGED and change.after and change.after.blob:  # the journal may have its only copy
                raise InspanError(
                    f"An apply was cut short, and {listed([change.path])} cannot be put back: {reason}. "
                    "Fix that, and apply again."
                )

    def _restore_index(self, prepared: PreparedCommit) -> None:
        index = self._repository.read_index() or {}
        ours = (path for path, entry in prepared.new_index.items() if index.get(path) == entry)
        self._repository.update_index({path: prepared.old_index[path] for path in ours})


@contextmanager
def transaction(repository: Repository, agent_dir: Path) -> Iterator[ApplyTransaction]:
    """Opens a transaction, after rolling back any that was cut short. A checkout has one at a time."""
    journals = agent_dir / "applying"
    folder = journals / hashlib.sha256(os.fsencode(repository.top)).hexdigest()[:16]
    journals.mkdir(0o700, parents=True, exist_ok=True)
    with temporary_lock(folder.with_suffix(".lock")):
        _remove_unless_needed(folder)  # a kill may have left it half removed
        folder.mkdir(0o700, exist_ok=True)
        try:
            opened = ApplyTransaction(repository, folder)
            opened.roll_back()
            yield opened
        finally:
            _remove_unless_needed(folder)


def _remove_unless_needed(folder: Path) -> None:
    """Removes a transaction's folder, unless it has a journal to roll back."""
    if not (folder / "journal").exists():
        shutil.rmtree(folder, ignore_errors=True)
