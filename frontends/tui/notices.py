"""The app's own messages to the user. The session's log does not have them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from inspan.bus.model.conversation import View, lines_of
from inspan.common.errors import InspanError
from inspan.common.installation import is_outdated
from inspan.frontends.shared.spans import Span
from inspan.frontends.shared.transcript.blocks import Block, ExtensionEntry, Note
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.terminal.frame_scheduler import FrameScheduler
from inspan.frontends.tui.transcript.viewport import Viewport

_FLASH_SECONDS = 3


class Notices:
    """Adds notes to the transcript, and flashes short texts above the editor."""

    def __init__(self, view: SessionView, viewport: Viewport, frames: FrameScheduler) -> None:
        self._view = view
        self._viewport = viewport
        self._frames = frames
        self._flash = ""
        self.flash_until = 0.0
        self.latest: Note | None = None  # until the next key; a full screen shows it, as it hides the transcript
        self.task_counts: list[Span] = []  # for the footer

    @property
    def flashing(self) -> str:
        """The text that is flashed at this moment, if any."""
        return self._flash if self.flash_until > time.monotonic() else ""

    def say(self, text: str, role: str = "muted", mark: str = "·") -> None:
        """Adds a note to the transcript, and scrolls to it."""
        self.latest = Note(text, role, mark)
        self._append(self.latest)

    def show(self, view: View) -> None:
        """Adds styled lines to the transcript, and scrolls to them."""
        self._append(ExtensionEntry("\n".join(lines_of(view)), view))

    def _append(self, block: Block) -> None:
        self._view.timeline.append(block)
        self._viewport.top = None
        self._frames.now()

    def warn(self, text: str) -> None:
        self.say(text, "warning", "!")

    def error(self, text: str) -> None:
        self.say(text, "error", "✗")

    def flash(self, text: str) -> None:
        self._flash = text
        self.flash_until = time.monotonic() + _FLASH_SECONDS
        self._frames.now()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Shows an expected error in the transcript, instead of letting it end the app."""
        try:
            yield
        except InspanError as error:
            self.error(str(error))
        except Exception:
            if not is_outdated():
                raise
            self.error("That needs a restart, as inspan has been upgraded. Quit, and run `inspan attach`.")
