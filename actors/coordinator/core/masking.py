"""Keeps the provider keys that the gateway knows out of tool output, and their masks out of files."""

import zlib
from collections.abc import Sequence
from typing import TypeVar

from inspan.bus.conversation import JsonObject, Shape
from inspan.bus.wire import decoder, encode

S = TypeVar("S", bound=Shape)
_TELLING = 8  # characters of a key's start; fewer could be any word


def masked(value: S, secrets: Sequence[str]) -> S:
    if not secrets:
        return value
    hidden = plain = encode(value)
    for secret in sorted(secrets, key=len, reverse=True):
        hidden = hidden.replace(encode(secret)[1:-1], _mask(secret))
    result: S = value if hidden == plain else decoder(type(value)).decode(hidden)
    return result


def masked_at_the_seams(before: str, text: str, secrets: Sequence[str]) -> str:
    """Output is shown in pieces, so a key may have begun `before` this one, or go on after it."""
    for secret in secrets:
        lead, mask = before[1 - len(secret) :], _mask(secret).decode()
        joined = lead + text
        beginnings = (length for length in range(len(secret) - 1, _TELLING - 1, -1) if joined.endswith(secret[:length]))
        if begun := next(beginnings, 0):
            text = text[:-begun] + mask
        if 0 <= (start := joined.find(secret)) < len(lead):
            text = mask + text[start + len(secret) - len(lead) :]
    return text


def holds_mask(arguments: JsonObject, secrets: Sequence[str]) -> bool:
    text = encode(arguments) if secrets else b""
    return any(_mask(secret) in text for secret in secrets)


def _mask(secret: str) -> bytes:
    """Particular to the key, so that text which merely talks about masks is never mistaken for one."""
    return b"[hidden key %04x]" % (zlib.crc32(secret.encode()) & 0xFFFF)
