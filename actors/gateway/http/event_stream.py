"""AWS's binary event stream, from bytes that may be split anywhere.

botocore can read it too, but a user with a bearer token has no other need of that library.
"""

import struct
import zlib

from inspan.actors.gateway.response.failures import ProviderFailure
from inspan.bus.codec import encode

_PRELUDE = struct.Struct(">III")  # the frame's length, its headers' length, and the CRC32 of those two
_CRC_BYTES = 4
_MAX_FRAME_BYTES = 32 << 20
_VALUE_BYTES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # by a header's type; the others give their length
_DAMAGED = "The response is not the event stream that was expected, or it is damaged."


class FrameSplitter:
    """Gives each frame as the JSON object `{"its type": its payload}`. An exception is a `failure`."""

    def __init__(self) -> None:
        self._partial = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        self._partial += chunk
        events = []
        while len(self._partial) >= _PRELUDE.size:
            length, header_bytes, checksum = _PRELUDE.unpack_from(self._partial)
            fits = _PRELUDE.size + header_bytes + _CRC_BYTES <= length <= _MAX_FRAME_BYTES
            if checksum != zlib.crc32(self._partial[:8]) or not fits:
                raise ProviderFailure("transient", _DAMAGED)
            if len(self._partial) < length:
                break
            events.append(_event(bytes(self._partial[:length]), header_bytes))
            del self._partial[:length]
        return events

    def finish(self) -> list[bytes]:
        """Nothing: a frame that was cut off has no use."""
        return []


def _event(frame: bytes, header_bytes: int) -> bytes:
    if zlib.crc32(frame[:-_CRC_BYTES]) != int.from_bytes(frame[-_CRC_BYTES:]):
        raise ProviderFailure("transient", _DAMAGED)
    payload_at = _PRELUDE.size + header_bytes
    headers = _headers(frame[_PRELUDE.size : payload_at])
    payload = frame[payload_at:-_CRC_BYTES] or b"{}"
    if headers.get(":message-type") == "event":
        return b"{%b:%b}" % (encode(headers.get(":event-type", "")), payload)
    name = headers.get(":exception-type") or headers.get(":error-code")
    detail = encode(headers[":error-message"]) if ":error-message" in headers else payload
    return b'{"failure":{"type":%b,"error":%b}}' % (encode(name), detail)


def _headers(data: bytes) -> dict[str, str]:
    headers = {}
    try:
        while data:
            name_end = 1 + data[0]
            start = name_end + 1
            size = _VALUE_BYTES.get(data[name_end])
            if size is None:
                size = int.from_bytes(data[start : start + 2])
                start += 2
            headers[data[1:name_end].decode(errors="replace")] = data[start : start + size].decode(errors="replace")
            data = data[start + size :]
    except IndexError:
        raise ProviderFailure("transient", _DAMAGED) from None
    return headers
