"""A transcript as parts. A tab holds only a window of it, so a session's length costs the browser nothing."""

from itertools import islice
from typing import NamedTuple, Protocol

from htpy import button

from inspan.bus.model.conversation import Image
from inspan.common.errors import InspanError
from inspan.common.ids import now_ms
from inspan.common.lru import LruCache
from inspan.frontends.client.session import Session
from inspan.frontends.shared.transcript.blocks import Block, Thought, ToolCallBlock
from inspan.frontends.shared.transcript.timeline import Timeline
from inspan.frontends.web.frames import Part, part
from inspan.frontends.web.protocol import Cursor
from inspan.frontends.web.render.blocks import BlockOptions, images_of, render_block

_STEP = 60  # blocks, at first and each time that the user scrolls to an end of the window
_MAX_BLOCKS = 360
_CACHED_BLOCKS = 2000
_PAGES_TO_RESTORE = 20
_EARLIER = part("earlier", button(".load", type="button", data_action="earlier", data_visible=True)["Earlier messages"])
_LATER = part("later", button(".load.later", type="button", data_action="later", data_visible=True)["Later messages"])


class History(Protocol):
    """A timeline that can be extended backwards, as that of a `SessionView` can."""

    session: Session
    timeline: Timeline

    async def read_earlier(self) -> None: ...


class _Rendered(NamedTuple):
    block: Block
    revision: int
    options: BlockOptions
    part: Part


class Transcript:
    """The rendered blocks of a history. A block is rendered once, however many tabs show it."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._blocks: LruCache[tuple[int, bool], _Rendered] = LruCache(_CACHED_BLOCKS)
        self._windows: dict[tuple[range, frozenset[str]], list[Part]] = {}

    def changed(self) -> None:
        self._windows.clear()

    def parts(self, indexes: range, opened: frozenset[str]) -> list[Part]:
        """These blocks, of which those with the `opened` keys are unfolded."""
        if (indexes, opened) not in self._windows:
            self._windows[indexes, opened] = [self._part(index, opened) for index in indexes]
        return self._windows[indexes, opened]

    def key(self, index: int) -> str:
        """A block's name. That of a logged one is the same in any process, so a tab can say where it was."""
        block = self.history.timeline[index]
        return f"{block.entry}/{block.place}" if block.entry else f"live/{index}"

    def find(self, key: str) -> int | None:
        return next((index for index in self.history.timeline.indexes if self.key(index) == key), None)

    def _part(self, index: int, opened: frozenset[str]) -> Part:
        block = self.history.timeline[index]
        key = self.key(index)
        if isinstance(block, Thought):  # its pieces fold together, and are in view for as long as they stream
            head = block.head or block
            unfolded = not head.entry or f"{head.entry}/{head.place}" in opened
        else:
            unfolded = (key in opened) != bool(block.unfolded)
        state = self.history.session.state
        elapsed_ms = (now_ms() - block.started) // 1000 * 1000 if block.started else None
        question = state.questions[0].question.message if state.questions and _is_unfinished(block) else None
        options = BlockOptions(state.id, key, unfolded, elapsed_ms, question)
        known = self._blocks.get((index, unfolded))
        if not (known and known[:3] == (block, block.revision, options)):
            known = _Rendered(block, block.revision, options, part(key, render_block(block, options)))
            self._blocks[index, unfolded] = known
        return known.part


class Window:
    """The stretch of a transcript that one tab holds, and what the user has unfolded there."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._history = transcript.history
        self._opened = frozenset[str]()
        self.to_end()

    async def restore(self, cursor: Cursor) -> None:
        """Goes back to where a tab was when it lost its connection."""
        self._opened = frozenset(cursor.opened)
        if not cursor.first or cursor.first.startswith("live/"):
            return
        for _ in range(_PAGES_TO_RESTORE):
            if (index := self._transcript.find(cursor.first)) is not None:
                self._start = index
                return
            await self._history.read_earlier()

    def to_end(self) -> None:
        self._timeline = self._history.timeline
        self._start = self._timeline.indexes.stop - _STEP

    async def earlier(self) -> None:
        start = self._indexes.start - _STEP
        if start < self._timeline.indexes.start:
            await self._history.read_earlier()
        self._start = start

    def later(self) -> None:
        self._start = min(self._indexes.start + _STEP, max(self._start, self._timeline.indexes.stop - _MAX_BLOCKS // 2))

    def toggle(self, key: str) -> None:
        self._opened ^= {key}

    def image(self, key: str, number: int) -> Image:
        index = self._transcript.find(key)
        images = [] if index is None else images_of(self._history.timeline[index])
        if number not in range(len(images)):
            raise InspanError("That image is no longer in the transcript.")
        return images[number]

    def parts(self) -> list[Part]:
        shown = self._indexes
        known = self._timeline.indexes
        has_earlier = shown.start > known.start or self._timeline.earlier is not None
        parts = self._transcript.parts(shown, self._opened)
        return [*[_EARLIER] * has_earlier, *parts, *[_LATER] * (shown.stop < known.stop)]

    def cursor(self, seq: int | None) -> Cursor:
        shown = self._indexes
        return Cursor(seq, self._transcript.key(shown.start) if shown else "", tuple(sorted(self._opened)))

    @property
    def _indexes(self) -> range:
        if self._timeline is not self._history.timeline:  # the session has gone to another branch
            self.to_end()
        known = self._timeline.indexes
        start = max(self._start, known.start)
        if known.stop - start <= _MAX_BLOCKS:
            return range(start, known.stop)
        # The later pieces of a thought may be folded away, and a window of those alone would not fill the screen.
        counted = (index for index in range(start, known.stop) if not _continues_a_thought(self._timeline[index]))
        return range(start, next(islice(counted, _MAX_BLOCKS, None), known.stop))


def _continues_a_thought(block: Block) -> bool:
    return isinstance(block, Thought) and block.head is not None


def _is_unfinished(block: Block) -> bool:
    return isinstance(block, ToolCallBlock) and not block.result
