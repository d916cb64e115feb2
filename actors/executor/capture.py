"""A command's output, in flat memory: its two ends stay here, and the whole goes to a spill file.

Output stays bytes until someone looks at it, so a flood costs a count of its lines and a write.
"""

import codecs
import errno
import os
import re
from contextlib import suppress
from typing import BinaryIO

from msgspec.structs import replace

from inspan.actors.executor.truncation import WINDOW_BYTES, Truncation, keep_tail
from inspan.actors.executor.workspace import explain
from inspan.bus.spill import MAX_FILE_BYTES, open_spill
from inspan.bus.text import well_formed
from inspan.bus.tools import Workspace

_END_BYTES = 512 << 10
_LONGEST_ESCAPE = 4096
_UNFINISHED_ESCAPE = r"\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*\x1b?|[ -/]*)\Z"


class Capture:
    def __init__(self, workspace: Workspace) -> None:
        self.spill_path: str | None = None
        self.spill_error: str | None = None
        self._folder = os.path.join(workspace.cwd, workspace.caller.variables.get("TMPDIR") or "/tmp")
        self._spill: BinaryIO | None = None
        self._head = b""  # set once the output has outgrown memory
        self._tail = bytearray()
        self._size = self._line_feeds = 0

    @property
    def overflowed(self) -> bool:
        return self._size > 2 * _END_BYTES

    def add(self, chunk: bytes) -> None:
        self._size += len(chunk)
        self._line_feeds += chunk.count(b"\n")
        self._tail += chunk
        if self.overflowed:
            self._save(chunk if self._head else self._tail)
            self._head = self._head or bytes(self._tail[:_END_BYTES])
            del self._tail[:-_END_BYTES]

    def so_far(self) -> str:
        text, _ = codecs.utf_8_decode(self._tail[-WINDOW_BYTES:], "replace", False)
        return keep_tail(split_unfinished(text)[0]).content

    def finish(self) -> Truncation:
        """The tail that fits a result. If that is not everything, the spill file is complete."""
        kept = keep_tail(self._tail[-WINDOW_BYTES:].decode(errors="replace"))
        if not kept.truncated:
            return kept
        if not self.overflowed:
            self._save(self._tail)
        if self._spill:
            self._spill.close()
        return replace(kept, total_bytes=self._size, total_lines=self._line_feeds + (self._tail[-1:] != b"\n"))

    def both_ends(self) -> str:
        """All of the output up to 1 MiB; of more than that, the start and the end."""
        if not self.overflowed:
            return self._tail.decode(errors="replace")
        head, _ = codecs.utf_8_decode(self._head, "replace", False)
        tail = self._tail.lstrip(bytes(range(0x80, 0xC0))).decode(errors="replace")
        return f"{head}\n[{self._size - 2 * _END_BYTES} bytes left out]\n{tail}"

    def _save(self, data: bytes | bytearray) -> None:
        if self.spill_error:
            return
        try:
            if not self._spill:
                self._spill = open_spill(self._folder, "bash")
                self.spill_path = well_formed(self._spill.name)
            if self._size > MAX_FILE_BYTES:
                raise OSError(errno.EFBIG, f"it is over the limit of {MAX_FILE_BYTES >> 30} GiB")
            self._spill.write(data)
            self._spill.flush()
        except OSError as error:
            self.spill_path, self.spill_error = None, explain(error)
            if self._spill:  # half a log on a full disk helps nobody
                with suppress(OSError), self._spill:
                    os.unlink(self._spill.name)


def split_unfinished(text: str) -> tuple[str, str]:
    """Splits off an escape sequence at the end whose rest has not been read yet."""
    unfinished = re.compile(_UNFINISHED_ESCAPE).search(text, max(0, len(text) - _LONGEST_ESCAPE))
    return (text[: unfinished.start()], unfinished[0]) if unfinished else (text, "")
