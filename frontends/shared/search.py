"""The search of all sessions, as a frontend asks for it and shows its hits."""

from inspan.bus.messages.store_admin import Hit


def query_while_typing(typed: str) -> str:
    """The query for what has been typed so far, whose last word may be unfinished."""
    return f"{typed}*" if typed[-1:].isalnum() else typed


def snippet_pieces(hit: Hit) -> list[tuple[str, bool]]:
    """A hit's snippet in pieces, each with whether it matched. The marks of two terms may overlap."""
    pieces = []
    done = 0
    for start, end in hit.marks:
        if end > done:
            pieces += [(hit.snippet[done:start], False), (hit.snippet[max(start, done) : end], True)]
            done = end
    return [*pieces, (hit.snippet[done:], False)]
