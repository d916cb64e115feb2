"""A command's output, in flat memory: its two ends stay here, and the whole goes to a spill file.

Output stays bytes until someone looks at it, so a flood costs a count of its lines and a write.
"""

import asyncio
import codecs
import errno
import os
import re
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from inspan.actors.executor.truncation import CONTINUATION_BYTES, WINDOW_BYTES, Excerpt, keep_ends, keep_tail
from inspan.actors.executor.workspace import explain
from inspan.actors.threads import POOL, in_thread
from inspan.bus.messages.executor import Workspace
from inspan.common.spill import MAX_FILE_BYTES, open_spill
from inspan.common.text import LINE_START_ESCAPE, UNFINISHED_ESCAPE, printable, well_formed

_END_BYTES = 512 << 10
_LONGEST_ESCAPE = 4096


class OutputCapture:
    """The output of one command, collected as it comes."""

    def __init__(self, workspace: Workspace, agent_dir: Path | None = None) -> None:
        self.spill_path: str | None = None
        self.spill_error: str | None = None
        self._folder = os.path.join(workspace.cwd, workspace.caller.variables.get("TMPDIR") or "/tmp")
        self._agent_dir = agent_dir
        self._session = workspace.session
        self._spill: BinaryIO | None = None
        self._saving: Future[None] | None = None  # the latest write to the spill file
        self._head = b""  # set once the output has outgrown memory
        self._tail = bytearray()
        self._size = self._line_feeds = 0

    @property
    def overflowed(self) -> bool:
        return self._size > 2 * _END_BYTES

    def add(self, chunk: bytes) -> asyncio.Future[None] | None:
        """Adds output. If the spill file is slow, returns a future to wait for before adding more."""
        earlier = self._saving  # one write goes on beside the reading
        self._size += len(chunk)
        self._line_feeds += chunk.count(b"\n")
        self._tail += chunk
        if self.overflowed:
            self._save_in_order(chunk if self._head else bytes(self._tail))
            self._head = self._head or bytes(self._tail[:_END_BYTES])
            del self._tail[:-_END_BYTES]
        return asyncio.wrap_future(earlier) if earlier and not earlier.done() else None

    def so_far(self) -> str:
        text, _ = codecs.utf_8_decode(self._tail[-WINDOW_BYTES:], "replace", False)
        return keep_tail(as_displayed(text)).content

    async def finish(self) -> Excerpt:
        """What of the output fits a result, as a terminal would show it. If cut, the spill file is complete."""
        total_lines = self._line_feeds + (self._tail[-1:] != b"\n")
        end = as_displayed(self._tail.decode(errors="replace"))
        if self.overflowed:
            whole_lines = self._head[: self._head.rfind(b"\n") + 1] or self._head
            start = as_displayed(whole_lines.decode(errors="replace"))
        elif not (kept := keep_tail(end)).truncated:
            return Excerpt(kept)
        else:
            start = end
            self._save_in_order(bytes(self._tail))
        if self._saving:
            await asyncio.wrap_future(self._saving)
        if self._spill:
            await in_thread(self._spill.close)
        return keep_ends(start, end, total_lines, self._size)

    def both_ends(self) -> str:
        """All of the output up to 1 MiB; of more than that, the start and the end."""
        if not self.overflowed:
            return self._tail.decode(errors="replace")
        head, _ = codecs.utf_8_decode(self._head, "replace", False)
        tail = self._tail.lstrip(CONTINUATION_BYTES).decode(errors="replace")
        return f"{head}\n[{self._size - 2 * _END_BYTES} bytes left out]\n{tail}"

    def _save_in_order(self, data: bytes) -> None:
        def save() -> None:
            if previous:
                previous.result()
            self._save(data)

        previous = self._saving
        self._saving = POOL.submit(save)

    def _save(self, data: bytes) -> None:
        if self.spill_error:
            return
        try:
            if not self._spill:
                self._spill = open_spill(self._folder, "bash", self._agent_dir, self._session)
                self.spill_path = well_formed(self._spill.name)
            if self._size > MAX_FILE_BYTES:
                raise OSError(errno.EFBIG, f"it is over the limit of {MAX_FILE_BYTES >> 30} GiB")
            self._spill.write(data)
            self._spill.flush()
        except OSError as error:
            self.spill_path = None
            self.spill_error = explain(error)
            if self._spill:  # half a log on a full disk helps nobody
                with suppress(OSError), self._spill:
                    os.unlink(self._spill.name)


def as_displayed(output: str) -> str:
    """Output as a terminal leaves it: no escape codes, and of a line that was redrawn only the last state."""
    if "\x1b" in output:
        output = re.sub(LINE_START_ESCAPE, "\r", split_unfinished(output)[0])
    if "\b" in output:
        output = re.sub("[^\n\b]\b", "", output)  # how manual pages spell bold
    if "\r" in output:
        output = "\n".join(map(_last_state, output.split("\n")))
    return printable(output.replace("\0", "\u2400"))  # the names from `find -print0` must stay apart


def _last_state(line: str) -> str:
    states = map(printable, reversed(line.split("\r")))
    return next((state for state in states if state.strip()), "") if "\r" in line.rstrip("\r") else line


def split_unfinished(text: str) -> tuple[str, str]:
    """Splits off an escape sequence at the end whose rest has not been read yet."""
    unfinished = re.compile(UNFINISHED_ESCAPE).search(text, max(0, len(text) - _LONGEST_ESCAPE))
    return (text[: unfinished.start()], unfinished[0]) if unfinished else (text, "")
