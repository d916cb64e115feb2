"""Keeps the provider keys that the gateway knows out of tool output, and their masks out of files."""

import re
import zlib
from collections.abc import Sequence
from typing import Any, Literal, TypeVar, get_origin

from msgspec import Struct
from msgspec.structs import fields, replace

from inspan.bus.codec import JsonStruct, encode
from inspan.bus.model.conversation import FileStamp, Image
from inspan.common.json_values import JsonObject

S = TypeVar("S", bound=JsonStruct)
_SHORTEST_PREFIX = 8  # characters of a key's start; fewer could be any word
_RANDOM_KEY = re.compile(r"[\w-]{24,}", re.ASCII)  # half of any other secret, such as a URL, may be ordinary text


def masked(value: S, secrets: Sequence[str]) -> S:
    """A copy with each key replaced by its mask, in text and in free-form data. It is as valid as the original."""
    encoded = encode(value) if secrets else b""
    present = [secret for secret in secrets if any(encode(part)[1:-1] in encoded for part in _shortest_parts(secret))]
    for secret in sorted(present, key=len, reverse=True):
        value = _mask_in(value, secret)
    return value


def _shortest_parts(secret: str) -> tuple[str, str]:
    """The shortest start and end of a secret that are masked. A tool that cuts its output can leave only part of it."""
    length = (len(secret) + 1) // 2 if _RANDOM_KEY.fullmatch(secret) else len(secret)
    return secret[:length], secret[-length:]


def _mask_in_text(text: str, secret: str) -> str:
    mask = _mask(secret).decode()
    start, end = _shortest_parts(secret)
    for length in range(len(secret), len(start) - 1, -1):
        if start not in text and end not in text:
            break
        text = text.replace(secret[:length], mask).replace(secret[-length:], mask)
    return text


def _mask_in(value: Any, secret: str) -> Any:
    match value:
        case str():
            return _mask_in_text(value, secret)
        case int() | float() if secret in (digits := encode(value).decode()):
            return _mask_in(digits, secret)
        case dict():
            return {_mask_in(name, secret): _mask_in(item, secret) for name, item in value.items()}
        case list() | tuple():
            return type(value)(_mask_in(item, secret) for item in value)
        case Image() | FileStamp():  # base64 and a checksum: a match is chance, and a mask would corrupt them
            return value
        case Struct():
            return replace(value, **{name: _mask_in(getattr(value, name), secret) for name in _open_fields(value)})
    return value


def _open_fields(value: Struct) -> list[str]:
    """The names of the fields that may take a mask: not a declared number, nor one of a fixed set of words."""
    return [
        field.name
        for field in fields(value)
        if field.type is Any
        or not (isinstance(getattr(value, field.name), int | float) or get_origin(field.type) is Literal)
    ]


def masked_across_pieces(before: str, text: str, secrets: Sequence[str]) -> str:
    """A piece of output with parts of keys masked: one may have begun `before` the piece, or go on after it."""
    for secret in secrets:
        lead = before[1 - len(secret) :]
        mask = _mask(secret).decode()
        joined = lead + text
        beginnings = (
            length for length in range(len(secret) - 1, _SHORTEST_PREFIX - 1, -1) if joined.endswith(secret[:length])
        )
        if begun := next(beginnings, 0):
            text = text[:-begun] + mask
        start = joined.find(secret)
        if 0 <= start < len(lead):
            text = mask + text[start + len(secret) - len(lead) :]
    return text


def holds_mask(arguments: JsonObject, secrets: Sequence[str]) -> bool:
    text = encode(arguments) if secrets else b""
    return any(_mask(secret) in text for secret in secrets)


def _mask(secret: str) -> bytes:
    """A key's placeholder. It depends on the key, so text that merely talks about masks is never taken for one."""
    return b"[hidden key %04x]" % (zlib.crc32(secret.encode()) & 0xFFFF)
