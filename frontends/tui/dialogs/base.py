"""What takes the editor's place for a moment. A dialog is plain data and lines; `DialogManager` shows one and waits."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Generic, Literal, NamedTuple, TypeVar

from inspan.common.callbacks import do_nothing
from inspan.common.fuzzy import best_first
from inspan.frontends.shared.view.attachments import Attachments
from inspan.frontends.tui.render.lines import BLANK, MARGIN, Line, Span, fit

T = TypeVar("T")
CONFIRM = "tui.select.confirm"
CANCEL = "tui.select.cancel"
WHEEL_LINES = 3
Draw = Callable[[T, int], Sequence[Span]]  # an item, and the width that it has
Finder = Callable[[str], Sequence[T] | Awaitable[Sequence[T]]]


class Dialog:
    """A question that is answered with a line of text, and the base of other dialogs."""

    def __init__(
        self,
        title: str,
        *,
        text: str = "",
        about: str = "",
        placeholder: str = "",
        field: Literal["text", "secret", "none"] = "text",
        keys: Mapping[str, str] | None = None,
    ) -> None:
        """`keys` are the actions that end it, each with a word for the hint."""
        self.title = title
        self.text = text
        self.about = about
        self.placeholder = placeholder
        self.field = field
        self.keys = {CONFIRM: "confirm", **(keys or {}), CANCEL: "cancel"}
        self.attachments: Attachments | None = None  # with these, the field takes several lines and long pastes
        self.on_typed: Callable[[str], object] = do_nothing
        self.ended: asyncio.Future[str] = asyncio.Future()

    def lines(self, width: int, height: int) -> list[Line]:
        return []

    def typed(self, text: str) -> Awaitable[object] | None:
        """Takes the field's new text. Returns work to run in the background, if there is any."""
        self.text = text
        self.on_typed(text)
        return None

    def scroll(self, step: int) -> None:
        """Handles a turn of the mouse wheel."""

    def act(self, action: str) -> bool:
        """Handles an action, and says whether it was one of this dialog's."""
        if action in self.keys and not self.ended.done():
            self.ended.set_result(action)
        return action in self.keys


class Picker(Dialog, Generic[T]):
    """A list to search and choose from."""

    wraps = True  # a step past either end goes to the other

    def __init__(
        self,
        title: str,
        find: Finder[T],
        draw: Draw[T],
        *,
        start: Callable[[T], object] | None = None,
        text: str = "",
        about: str = "",
        searchable: bool = True,
        keys: Mapping[str, str] | None = None,
        empty: str = "Nothing matches.",
    ) -> None:
        """`find` gives the items for what has been typed. The cursor starts on the first that `start` holds for."""
        keys = {CONFIRM: "choose", **(keys or {})}
        field: Literal["text", "none"] = "text" if searchable else "none"
        super().__init__(title, text=text, about=about, placeholder="Type to search", field=field, keys=keys)
        self.items: Sequence[T] = ()
        self.cursor = 0
        self.start = start
        self.empty = empty
        self.active = True  # it has the keys
        self.below: list[list[Span]] = []
        self.on_move: Callable[[T], object] = do_nothing
        self._find = find
        self._draw = draw
        self._rows = 1
        self._awaited: Awaitable[Sequence[T]] | None = None  # the latest search, until it is answered
        self._deferred: list[str] = []  # keys that were pressed meanwhile

    @property
    def item(self) -> T | None:
        return self.items[self.cursor] if self.items else None

    def lines(self, width: int, height: int) -> list[Line]:
        """The list, which does not shrink as the search narrows, so that the screen holds still."""
        below = [fit([("  ", ""), *spans], width) for spans in self.below[: height // 2]]
        self._rows = max(1, min(max(self._rows, len(self.items)), height - len(below)))
        lines = draw_list(self.items, self.cursor, self._rows, width, self._draw, self.active)
        lines = lines or [fit([("  " + ("…" if self._awaited else self.empty), "muted")], width)]
        return [*lines, *[BLANK] * (self._rows - len(lines)), *below]

    def typed(self, text: str) -> Awaitable[object] | None:
        async def await_items(pending: Awaitable[Sequence[T]]) -> None:
            items: Sequence[T] = ()
            try:
                items = await pending
            finally:
                if self._awaited is pending:
                    self._set_items(items)

        self.start = self.start if text == self.text or not text else None
        self.text = text
        found = self._find(text)
        if isinstance(found, Awaitable):
            self._awaited = found
            return await_items(found)
        self._set_items(found)
        return None

    def act(self, action: str) -> bool:
        steps = {"up": -1, "down": 1, "pageUp": -self._rows, "pageDown": self._rows}
        step = steps.get(action.removeprefix("tui.select."))
        if self._awaited and action != CANCEL and (step or action in self.keys):
            self._deferred.append(action)
        elif step and self.items:
            index = self.cursor + step
            wraps = self.wraps and abs(step) == 1
            self.cursor = index % len(self.items) if wraps else max(0, min(index, len(self.items) - 1))
            self.on_move(self.items[self.cursor])
        elif self.items or action != CONFIRM:
            return super().act(action)
        return True

    def scroll(self, step: int) -> None:
        if 0 <= self.cursor + step < len(self.items):
            self.act("tui.select.down" if step > 0 else "tui.select.up")

    def _set_items(self, items: Sequence[T]) -> None:
        starts = (index for index, item in enumerate(items) if self.start and self.start(item))
        self.items = items
        self.cursor = next(starts, 0) if self.start else 0
        self._awaited = None
        if items:
            self.on_move(items[self.cursor])
        while self._deferred:
            self.act(self._deferred.pop(0))


class Option(NamedTuple):
    """One choice in a list."""

    label: str
    help: str = ""
    value: str = ""


def option_picker(
    title: str, options: Sequence[Option], *, about: str = "", current: str | None = None, searchable: bool = False
) -> Picker[Option]:
    """A picker of options. A long one can always be searched."""
    return Picker(
        title,
        lambda typed: best_first(typed, options, lambda option: f"{option.help}/{option.label}"),
        draw_option(options),
        start=lambda option: option.value == current,
        about=about,
        searchable=searchable or len(options) > 7,
    )


def draw_option(options: Sequence[Option]) -> Draw[Option]:
    size = min(44, max((len(option.label) for option in options), default=0)) + 2
    return lambda option, _: [(f"{option.label} ".ljust(size), ""), (option.help, "muted")]


def draw_list(items: Sequence[T], cursor: int, rows: int, width: int, draw: Draw[T], active: bool = True) -> list[Line]:
    """Draws the items around the cursor."""
    first = max(0, min(cursor - rows // 2, len(items) - rows))
    lines = []
    for index in range(first, min(first + rows, len(items))):
        selected = active and index == cursor
        mark = ("▸ ", "accent") if selected else MARGIN
        fill = "band bold" if selected else "" if active else "muted"
        counter = [(f"{cursor + 1}/{len(items)} ", "muted")] if index == cursor and len(items) > rows else []
        lines.append(fit([mark, *draw(items[index], width - 2)], width, counter, fill))
    return lines
