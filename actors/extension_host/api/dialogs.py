"""The part of an extension's context that faces the user. All of it is data, for any frontend to show."""

import asyncio
from collections.abc import Sequence
from typing import Any, Literal, get_args

from msgspec.structs import replace

from inspan.actors.extension_host.api.events import Drawing, as_view
from inspan.actors.extension_host.api.extension import Extension
from inspan.actors.extension_host.guarded_call import GuardedCall
from inspan.actors.extension_host.host import ExtensionHost
from inspan.bus.messages.commands import AnswerQuestion
from inspan.bus.messages.extensions import AskQuestion
from inspan.bus.messages.session_ui import Widget
from inspan.bus.model.questions import MessageFormat, Question
from inspan.bus.model.records import Answered, Notified
from inspan.bus.transport.loop import ignore_result
from inspan.common.ids import now_ms
from inspan.common.text import one_line, well_formed
from inspan.frontends.client.session import new_id

_LINE_WIDTH = 400


class Dialogs:
    """The methods of `Context` that ask the user something or show something."""

    def __init__(self, host: ExtensionHost, extension: Extension, guard: GuardedCall, call_id: str | None) -> None:
        self._host = host
        self._extension = extension
        self._guard = guard
        self._call_id = call_id

    async def confirm(
        self, title: str, message: str = "", *, format: MessageFormat = "text", timeout: float | None = None
    ) -> bool:
        """Asks a yes-or-no question; False unless someone says yes. `format` tells frontends how to draw `message`."""
        return (await self.ask("confirm", title, message=message, format=format, timeout=timeout)).value is True

    async def select(
        self,
        title: str,
        options: Sequence[str],
        message: str = "",
        *,
        format: MessageFormat = "text",
        timeout: float | None = None,
    ) -> str | None:
        return _text(await self.ask("select", title, message=message, format=format, options=options, timeout=timeout))

    async def input(self, title: str, placeholder: str = "", *, timeout: float | None = None) -> str | None:
        return _text(await self.ask("input", title, text=placeholder, timeout=timeout))

    async def editor(self, title: str, text: str = "", *, timeout: float | None = None) -> str | None:
        return _text(await self.ask("editor", title, text=text, timeout=timeout))

    async def ask(
        self,
        method: Literal["select", "confirm", "input", "editor"],
        title: str,
        *,
        message: str = "",
        format: MessageFormat = "text",
        options: Sequence[str] = (),
        text: str = "",
        timeout: float | None = None,
        free_text: bool = False,
        yes: str | None = None,
        no: str | None = None,
    ) -> Answered:
        """Asks any kind of question. `unheard` tells a script, where nobody can answer, from a dismissal.

        With `free_text`, a selection also takes the user's own words, for which `text` is the placeholder.
        It marks the answer, an input's too, as meant for the model, which gets it even if the extension then fails.
        `yes` and `no` are the options that those answers stand for.
        """
        host = self._host
        expires = None if timeout is None else now_ms() + round(timeout * 1000)
        if method == "select" and not options:
            raise ValueError("a selection needs at least one option")
        if any(option not in options for option in (yes, no) if option):
            raise ValueError("`yes` and `no` must be among the options")
        formats = get_args(MessageFormat)
        if format not in formats:
            raise ValueError(f"a message's format is one of {', '.join(formats)}, not {format!r}")
        question = Question(
            new_id(),
            method,
            _clean(title),
            message=_clean(message),
            options=tuple(map(_clean, options)),
            text=_clean(text),
            expires=expires,
            call_id=self._call_id,
            format=format,
            free_text=free_text and method in ("select", "input"),
            yes=yes and _clean(yes),
            no=no and _clean(no),
        )
        if not host.can_ask:
            return Answered(question.id, unheard=True)
        try:
            with self._guard.paused():
                return await host.coordinator.ask(AskQuestion(host.session, host.incarnation, question))
        except asyncio.CancelledError:
            ignore_result(host.act(AnswerQuestion(question.id)))  # withdraws it, unless it has been closed already
            raise

    def notify(self, message: str, level: Literal["info", "warning", "error"] = "info") -> None:
        self._notify(Notified(_clean(message), level, self._extension.path))

    def set_editor_text(self, text: str) -> None:
        self._notify(Notified(_clean(text), "draft", self._extension.path))

    def set_status(self, key: str, text: str | None) -> None:
        """Shows a few words in the footer. None clears them."""
        statuses = _with(self._host.display.statuses, key, one_line(_clean(text), _LINE_WIDTH) if text else None)
        self._host.show(replace(self._host.display, statuses=statuses))

    def set_widget(self, key: str, drawing: Drawing | None, *, below: bool = False) -> None:
        """Shows lines above the editor, or below it. None clears them."""
        widget = Widget(as_view(drawing), "belowEditor" if below else "aboveEditor") if drawing else None
        self._host.show(replace(self._host.display, widgets=_with(self._host.display.widgets, key, widget)))

    def set_title(self, title: str | None) -> None:
        self._host.show(replace(self._host.display, title=title and one_line(_clean(title), _LINE_WIDTH)))

    def _notify(self, notification: Notified) -> None:
        self._host.call_on_loop(lambda: self._host.notify(notification))


def _clean(text: object) -> str:
    return well_formed(str(text))


def _text(answered: Answered) -> str | None:
    return answered.value if isinstance(answered.value, str) else None


def _with(shown: dict[str, Any], key: str, value: object) -> dict[str, Any]:
    return {name: each for name, each in (shown | {key: value}).items() if each is not None}
