"""A screen as slots of keyed parts, and the difference between two screens."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from htpy import Renderable

from inspan.frontends.web.protocol import Held, SlotChange


class Part(NamedTuple):
    """One element of a slot, which is sent again as a whole when it changes."""

    key: str
    digest: str
    html: str


Slots = Mapping[str, Sequence[Part]]  # by the id of their element in the page


def part(key: str, element: Renderable) -> Part:
    html = "".join(element.iter_chunks())
    return Part(key, hashlib.blake2b(html.encode(), digest_size=6).hexdigest(), html)


class Screen:
    """What one tab holds, as far as the server has told it."""

    def __init__(self, held: Held) -> None:
        self._digests = {slot: dict(parts) for slot, parts in held.items()}
        self._shown: dict[str, Sequence[Part]] = {}

    def update(self, slots: Slots) -> dict[str, SlotChange]:
        """Returns what the tab needs in order to show these slots, and takes it as sent."""
        changes = {}
        for slot, parts in slots.items():
            if parts == self._shown.get(slot):
                continue
            before = self._digests.get(slot)
            after = {each.key: each.digest for each in parts}
            missing = [each for each in parts if not before or before.get(each.key) != each.digest]
            is_reordered = before is None or list(before) != list(after)
            if missing or is_reordered:
                changes[slot] = SlotChange([*missing], list(after) if is_reordered else None)
            self._digests[slot] = after
            self._shown[slot] = parts
        return changes
