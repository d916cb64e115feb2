"""A scanner's index on disk, shared by a machine's executors: frames of updates, each after its length."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from inspan.actors.executor.fs.no_follow import read_or_empty
from inspan.actors.executor.snapshots.walk import IndexEntry, ScanIndex
from inspan.common.file_cache import file_signature

_LENGTH_BYTES = 4
_MIN_UPDATES = 1000  # before the file is rewritten
_DECODER = msgspec.msgpack.Decoder(tuple[int, dict[bytes, IndexEntry | None]])


class IndexFile:
    """The file that holds a folder's index. Its caller holds the folder's lock."""

    def __init__(self, directory: Path) -> None:
        self.path = bytes(directory / "entries")
        self._signature: tuple[int, ...] | None = None  # as this process last saw it
        self._updates = 0

    def load_if_changed(self) -> ScanIndex | None:
        """The index, or None if nobody else has written or deleted it. One never saved has no `scanned_ns`."""
        signature = file_signature(self.path)
        if signature == self._signature:
            return None
        index = ScanIndex()
        data = memoryview(read_or_empty(self.path))
        start = self._updates = 0
        with suppress(msgspec.DecodeError):  # cut short by a crash
            while start < len(data):
                end = start + _LENGTH_BYTES + int.from_bytes(data[start : start + _LENGTH_BYTES])
                scanned_ns, updates = _DECODER.decode(data[start + _LENGTH_BYTES : end])
                index.update(updates, scanned_ns)
                self._updates += len(updates)
                start = end
        if start < len(data):
            os.truncate(self.path, start)
        self._signature = file_signature(self.path)
        return index

    def save(self, index: ScanIndex, updates: Mapping[bytes, IndexEntry | None]) -> None:
        if self._signature and not updates:
            return
        self._signature = None  # so that a failure here has the file read again
        self._updates += len(updates)
        if self._updates > 2 * len(index.entries) + _MIN_UPDATES:
            with open(self.path + b".part", "wb") as file:
                file.write(_frame(index.scanned_ns, index.entries))
            os.replace(self.path + b".part", self.path)
            self._updates = len(index.entries)
        else:
            with open(self.path, "ab") as file:
                file.write(_frame(index.scanned_ns, updates))
        self._signature = file_signature(self.path)

    def forget(self) -> None:
        """Has the next load read the file, since the index in memory is ahead of what was recorded."""
        self._signature = None


def _frame(scanned_ns: int, updates: Mapping[bytes, IndexEntry | None]) -> bytes:
    body = msgspec.msgpack.encode((scanned_ns, updates))
    return len(body).to_bytes(_LENGTH_BYTES) + body
