"""Scans the user's checkout for a new copy. The last scans are remembered, so the next reads only what has changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from weakref import WeakValueDictionary

from inspan.actors.executor.snapshots.scanner import Scanner
from inspan.actors.executor.snapshots.walk import ScanIndex, TooLarge
from inspan.actors.executor.sync import checkpoints
from inspan.actors.executor.sync.origin.repository import Repository
from inspan.actors.executor.sync.trees import TreeEntries
from inspan.common.errors import InspanError
from inspan.common.lru import LruCache

_REMEMBERED_CHECKOUTS = 2


class CheckoutScans:
    """An executor's latest scans of checkouts."""

    def __init__(self) -> None:
        self._guard = Lock()
        self._locks: WeakValueDictionary[str, Lock] = WeakValueDictionary()
        self._indexes: LruCache[str, ScanIndex] = LruCache(_REMEMBERED_CHECKOUTS)

    @contextmanager
    def scan(self, repository: Repository, committed: TreeEntries) -> Iterator[Scanner]:
        """A scanner that has just scanned the checkout. The content of all its files is in the repository's store.

        `committed` is a tree of the repository. Only its content is sure to be there, so all other files are read anew.
        """
        top = repository.top
        stored = set() if repository.is_partial else {entry.id for entry in committed.values()}
        with self._guard:
            lock = self._locks.setdefault(top, Lock())
        with lock:  # tasks that start together take turns, and all but the first have little to do
            with self._guard:
                index = self._indexes.pop(top, None) or ScanIndex()
            entries = index.entries.items()
            unsure = [path for path, entry in entries if entry.version.blob and entry.version.blob not in stored]
            index.update(dict.fromkeys(unsure), index.scanned_ns)
            scanner = Scanner(top, repository.store, repository.caller.variables)
            scanner.start_from(index)
            try:
                scanner.refresh(checkpoints.LIMITS, stored=stored)
            except TooLarge as error:
                raise InspanError(f"The checkout at {top} cannot be copied, as {error}; ignore some.") from error
            yield scanner
            with self._guard:
                self._indexes[top] = index
