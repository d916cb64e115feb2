"""Moving through the transcript, and folding it."""

from dataclasses import dataclass

from inspan.frontends.shared.transcript.blocks import Prompt
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.transcript.viewport import Position, Viewport


@dataclass(kw_only=True)
class ScrollActions:
    """The keys that move and fold the transcript."""

    view: SessionView
    notices: Notices
    viewport: Viewport

    def page_up(self) -> None:
        self.viewport.scroll(-max(1, self.viewport.height - 2))

    def page_down(self) -> None:
        self.viewport.scroll(max(1, self.viewport.height - 2))

    def to_end(self) -> None:
        self.viewport.top = None

    async def to_start(self) -> None:
        while self.view.timeline.earlier:
            self.notices.flash("Reading the history…")
            await self.view.read_earlier()
        self.notices.flash("")
        self.viewport.top = Position(self.view.timeline.indexes.start)

    async def previous_prompt(self) -> None:
        timeline = self.viewport.timeline
        rows = self.viewport.rows()
        top = rows[0].position if rows else Position(0)
        index = top.block + (top.line > 1)  # a prompt whose start is scrolled off counts as a previous one
        while timeline is self.view.timeline and (index > timeline.indexes.start or timeline.earlier):
            if index <= timeline.indexes.start:
                await self.view.read_earlier()
                continue
            index -= 1
            if isinstance(timeline[index], Prompt):
                self.viewport.top = Position(index)
                return

    def next_prompt(self) -> None:
        timeline = self.viewport.timeline
        top = self.viewport.top
        later = range(top.block + 1, timeline.indexes.stop) if top else ()
        self.viewport.top = next((Position(index) for index in later if isinstance(timeline[index], Prompt)), None)

    def fold_tools(self) -> None:
        self.viewport.tools_unfolded = not self.viewport.tools_unfolded

    def fold_thinking(self) -> None:
        self.viewport.thinking_unfolded = not self.viewport.thinking_unfolded
        self.notices.flash("Thinking is shown" if self.viewport.thinking_unfolded else "Thinking is folded")
