"""A choice with something to read first, such as a command to approve or the diff of a rewind."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from inspan.common.text import pluralise
from inspan.frontends.tui.dialogs.base import WHEEL_LINES, Option, Picker, draw_option
from inspan.frontends.tui.render.lines import BLANK, Line, fit

Body = Callable[[int], list[Line]]  # for a width
_PAGES = {"tui.select.pageUp": -1, "tui.select.pageDown": 1}


class PreviewPicker(Picker[Option]):
    """A text that scrolls, above a list of options."""

    wraps = False  # Up, pressed to scroll or for an earlier prompt, must not land on the option that allows most

    def __init__(self, title: str, body: Body, options: Sequence[Option]) -> None:
        super().__init__(title, lambda _: options, draw_option(options), searchable=False)
        self.items = options
        self._body = lru_cache(maxsize=1)(body)
        self._first = 0
        self._page = 0  # a page is 0 lines while all of the body is in view

    def lines(self, width: int, height: int) -> list[Line]:
        body = self._body(width)
        choices = super().lines(width, max(3, height // 2) if body else height) if self.items else []
        room = max(2, height - len(choices) - 1)
        self._page = room - 1 if len(body) > room else 0
        if self._page:
            self._first = max(0, min(self._first, len(body) - self._page))
            below = len(body) - self._first - self._page
            where = f"↓ {pluralise(below, 'more line')}" if below else f"↑ {pluralise(self._first, 'earlier line')}"
            body = [*body[self._first :][: self._page], fit([(f"  {where} (pgup, pgdn)", "warning")], width)]
        return [*body, BLANK, *choices] if body and choices else body + choices

    def scroll(self, step: int) -> None:
        """Scrolls the text. The wheel never moves the choice."""
        self._first += step * WHEEL_LINES

    def act(self, action: str) -> bool:
        if action in _PAGES:
            self._first += _PAGES[action] * self._page
            return bool(self._page)
        return super().act(action)
