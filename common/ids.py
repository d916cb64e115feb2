"""Ids, short names and timestamps. Those of sessions and entries have the forms that Pi's files use."""

import os
import time
import zlib

SESSION_ID = r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,126}[A-Za-z0-9])?"  # of one that a user or a file chose


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def iso_time(ms: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(ms // 1000)) + f".{ms % 1000:03}Z"


def new_session_id() -> str:
    return session_id_from(now_ms(), os.urandom(9))


def session_id_from(ms: int, entropy: bytes) -> str:
    """The UUIDv7 of a time and nine bytes."""
    digits = entropy.hex()
    return _dashed(f"{ms % (1 << 48):012x}7{digits[:3]}a{digits[3:]}")


def derived_session_id(first: str, number: int) -> str:
    """A UUIDv7 that depends only on another one and a number, and is `number` milliseconds later."""
    from hashlib import blake2b  # slow to import

    ms = int(first.replace("-", "")[:12], 16)
    return session_id_from(ms + number, blake2b(f"{first} {number}".encode(), digest_size=9).digest())


def short_id(session: str) -> str:
    """The short form of a session's id, for people to type. It is the end, as the start of a UUIDv7 is the time."""
    return session[-8:] if len(session) == 36 else session


def short_entry_id(session: str, seq: int) -> str:
    """An entry id of eight digits. It looks random, but an odd multiplier never maps two seqs to one id."""
    return f"{(seq * 0x9E3779B1 + zlib.crc32(session.encode())) & 0xFFFFFFFF:08x}"


def long_entry_id(session: str, seq: int, at: int) -> str:
    """An entry id as long as a UUID, for a session with imported entries, whose ids a short one could repeat."""
    name = f"{session} {at}".encode()
    return _dashed(f"{short_entry_id(session, seq)}{short_digest(name)}{seq:08x}")


def _dashed(digits: str) -> str:
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))


def short_digest(data: bytes) -> str:
    """A 16-digit checksum to name `data` by. It is not cryptographic, as hashlib takes too long to import."""
    return f"{zlib.crc32(data):08x}{zlib.adler32(data):08x}"
