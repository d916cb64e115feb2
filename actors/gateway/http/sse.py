"""Server-sent events, from bytes that may be split anywhere.

Only CR and LF end a line. That rules out text-based line readers, which also split on U+2028.
"""

from typing import Protocol

from inspan.actors.gateway.response.failures import ProviderFailure

MAX_EVENT_BYTES = 64 << 20
_LINE_FEED = ord("\n")  # quicker to look for as a number than as bytes


class Splitter(Protocol):
    """Cuts a response's body into events, each of them JSON. An API names the one for its framing."""

    def feed(self, chunk: bytes) -> list[bytes]: ...

    def finish(self) -> list[bytes]: ...


class EventSplitter:
    """Gives the data of each event. Its name is dropped: every API repeats that in the data."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._ended_on_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._ended_on_cr:
            chunk = chunk.removeprefix(b"\n")
        self._ended_on_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        searched = max(0, len(self._partial) - 1)
        self._partial += chunk
        end = self._partial.rfind(b"\n\n", searched)
        if end < 0:
            if len(self._partial) > MAX_EVENT_BYTES:
                raise ProviderFailure("other", f"The stream holds an event of over {MAX_EVENT_BYTES >> 20} MiB.")
            return []
        events = bytes(self._partial[:end]).split(b"\n\n")
        del self._partial[: end + 2]
        return [data for event in events if (data := _data(event))]

    def finish(self) -> list[bytes]:
        """Returns what is left at the end of the stream. The last event need not have a blank line after it."""
        return self.feed(b"\r\r")


def _data(event: bytes) -> bytes:
    head, _, value = event.partition(b"data: ")
    only_named = not head or (head.endswith(b"\n") and head.startswith(b"event:") and b"\nd" not in head)
    if only_named and _LINE_FEED not in value:
        return value  # one line of data, as nearly always
    event = event.removeprefix(b"\xef\xbb\xbf").strip()
    if event.startswith((b"{", b"[", b"<")):  # not an event: Gemini's bare errors, or a web page
        return event
    return b"\n".join(line[5:].removeprefix(b" ") for line in event.split(b"\n") if line.startswith(b"data:"))
