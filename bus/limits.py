"""The limits that more than one process enforces. `docs/limits.md` lists them all.

Whatever is logged is later decoded and sent on by other processes, inside other messages. So it is held to limits
well within theirs: what only just passes one of them would fail in the next, each time the session is opened.
"""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import astuple

from inspan.bus.errors import InspanError
from inspan.bus.wire import encode

MAX_NESTING = 100
MAX_LINE_BYTES = 64 << 20  # from a program or an editor
MAX_LOGGED_BYTES = 64 << 20  # as JSON: of one command, of a session's queue, and of the results of one reply's calls
MAX_REPLY_CHARACTERS = 16 << 20
MAX_CALLS = 256  # in one reply
MAX_BLOCKS = 1024  # likewise, with its stretches of text and thinking


def is_too_deep(value: object, limit: int = MAX_NESTING) -> bool:
    """Lists and dicts count. Structs and tuples, which our own types wrap around them, do not."""
    level = [value]
    for _ in range(limit + 1):
        if not (groups := _lists_and_dicts(level)):
            return False
        level = [child for group in groups for child in group]
    return True


def _lists_and_dicts(values: list[object]) -> list[Iterable[object]]:
    groups: list[Iterable[object]] = []
    while values:
        if (value := values.pop()) is None or type(value) is str:  # as most are
            continue
        if isinstance(value, (dict, list)):
            groups.append(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, (Struct, tuple)):
            values += astuple(value) if isinstance(value, Struct) else value
    return groups


def refuse_deep(value: object, what: str) -> None:
    if is_too_deep(value):
        raise InspanError(f"{what} is nested over {MAX_NESTING} deep; flatten it, or give it as text.")


def refuse_excess(value: object, what: str) -> None:
    """For a value from outside that is about to be logged."""
    refuse_deep(value, what)
    if len(encode(value)) > MAX_LOGGED_BYTES:
        raise InspanError(f"{what} is over the limit of {MAX_LOGGED_BYTES >> 20} MiB; put it in a file instead.")


def reply_excess(characters: int = 0, blocks: int = 0, calls: int = 0) -> str | None:
    """Why a reply of that size is stopped, if it is."""
    for count, limit, unit in (
        (characters, MAX_REPLY_CHARACTERS, "characters"),
        (calls, MAX_CALLS, "tool calls"),
        (blocks, MAX_BLOCKS, "blocks"),
    ):
        if count > limit:
            return f"The reply passed the limit of {limit:,} {unit} and was stopped; ask for the work in smaller steps."
    return None
