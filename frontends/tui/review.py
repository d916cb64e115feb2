"""A choice with something to read first, such as a command to approve or the diff of a rewind."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache

import msgspec

from inspan.bus.state import SessionState
from inspan.frontends.tui.dialogs import WHEEL_LINES, Option, Picker, draw_option
from inspan.frontends.tui.figures import several
from inspan.frontends.tui.lines import BLANK, Line, Span, fit, indent, wrap
from inspan.frontends.tui.transcript import diffs
from inspan.frontends.tui.transcript.drawing import markdown
from inspan.frontends.tui.transcript.highlight import highlighted

Body = Callable[[int], list[Line]]  # for a width
_PAGES = {"tui.select.pageUp": -1, "tui.select.pageDown": 1}
_CHANGE = re.compile(r"/[^\n]+(?:\n+[-+] [^\n]*)+\n*")
_SWAP = re.compile(r"((?:\n- [^\n]*)*)((?:\n\+ [^\n]*)*)")
_MARGIN = ("  ", "")


class Review(Picker[Option]):
    def __init__(self, title: str, body: Body, options: Sequence[Option]) -> None:
        super().__init__(title, lambda _: options, draw_option(options), searchable=False)
        self.items, self._body = options, lru_cache(maxsize=1)(body)
        self._first = self._page = 0  # a page is 0 lines while all of the body is in view

    def lines(self, width: int, height: int) -> list[Line]:
        body = self._body(width)
        choices = super().lines(width, max(3, height // 2) if body else height) if self.items else []
        room = max(2, height - len(choices) - 1)
        self._page = room - 1 if len(body) > room else 0
        if self._page:
            self._first = max(0, min(self._first, len(body) - self._page))
            below = len(body) - self._first - self._page
            where = f"↓ {several(below, 'more line')}" if below else f"↑ {several(self._first, 'earlier line')}"
            body = [*body[self._first :][: self._page], fit([(f"  {where} (pgup, pgdn)", "warning")], width)]
        return [*body, *[BLANK] * bool(body and choices), *choices]

    def scroll(self, step: int) -> None:
        """The wheel never moves the choice."""
        self._first += step * WHEEL_LINES

    def act(self, action: str) -> bool:
        if action in _PAGES:
            self._first += _PAGES[action] * self._page
            return bool(self._page)
        return super().act(action)


def draw_message(message: str, state: SessionState, width: int) -> list[Line]:
    """A question's text. What it is shows from its form, or from the calls that are under way.

    Markdown leaves some characters out, so it is only for a plan, and never for what is about to run.
    """
    calls = [call for call in (state.run.calls if state.run else ()) if not call.finished]
    if not message:
        return []
    if any(
        call.asked.name == "submit_plan" and call.dispatched and call.arguments.get("plan") == message for call in calls
    ):
        return indent(markdown(message, width - 3), _MARGIN)
    if any(message.startswith(command) for call in calls if (command := str(call.arguments.get("command", "")))):
        return indent(wrap(highlighted(message, "bash"), width - 5, words=False), ("  $ ", "muted"))
    if _CHANGE.fullmatch(message):
        return _change(message.removeprefix(f"{state.folder}/"), width)
    return indent(wrap(_plain(message, width), width - 3), _MARGIN)


def _change(message: str, width: int) -> list[Line]:
    """A path, then each old text after `- ` and its new one after `+ `. Empty lines only stand between them."""
    path, changes = message.partition("\n")[0], list[diffs.Row]()
    for swap in filter(any, _SWAP.findall(re.sub(r"\n+", "\n", message))):
        changes += [diffs.Row("", "...")] if changes else []
        changes += diffs.between(*([line[2:] for line in side.split("\n")[1:]] for side in swap))
    return [*indent(wrap([(path, "code")], width - 3), _MARGIN), *diffs.draw_rows(changes, path, width)]


def _plain(message: str, width: int) -> list[Span]:
    with suppress(msgspec.DecodeError):  # formatting leaves its escapes as they are, so it hides nothing
        if message.startswith("{"):
            return highlighted(msgspec.json.format(message) if len(message) > width // 2 else message, "json")
    return [(message, "")]
