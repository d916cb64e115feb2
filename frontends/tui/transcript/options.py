"""How a block is to be drawn."""

from typing import NamedTuple


class DrawOptions(NamedTuple):
    """All that a block's lines depend on, besides the block."""

    width: int
    unfolded: bool
    expand_key: str = ""
    elapsed_ms: int | None = None  # of what is still running
    question: str | None = None  # the message of the open question, for what is still running

    def narrowed(self, cells: int) -> "DrawOptions":
        return self._replace(width=self.width - cells)
