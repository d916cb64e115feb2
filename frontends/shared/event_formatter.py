"""Formats a session's events as coloured lines, for `tail` and the demo."""

import click

from inspan.bus.model.conversation import (
    AssistantMessage,
    BashMessage,
    CustomMessage,
    Message,
    UserMessage,
    View,
    lines_of,
    text_of,
)
from inspan.bus.model.entries import CustomEntry
from inspan.common.text import one_line, pluralise, printable
from inspan.frontends.client import events
from inspan.frontends.shared.formatting import edit_diff, lines_read
from inspan.store.projections.activity import describe_call

_PREVIEW_LINES = 5
_DIFF_LINES = 30
_WIDTH = 200
_DIFF_COLOURS = {"+": "green", "-": "red"}


class EventFormatter:
    """Turns one session's events into lines of text."""

    def __init__(self) -> None:
        self._unfinished = ""  # a line of the answer is shown once it is whole

    def format(self, event: events.Event) -> list[str]:
        match event:
            case events.MessageUpdate(block) if block.type in ("text_delta", "text_end"):
                *lines, self._unfinished = (self._unfinished + event.text).split("\n")
                return [*map(printable, lines), *(self._rest() if block.type == "text_end" else ())]
            case events.MessageEnd(message):
                return self._rest() + _message(message)
            case events.ToolExecutionStart():
                return [click.style(f"● {one_line(event.tool_name, 60)} ", "cyan") + describe_call(event.args)]
            case events.ToolExecutionEnd():
                return _result(event)
            case events.QueueUpdate(steering, follow_up) if steering or follow_up:
                return _note(f"queued: {' | '.join((*steering, *follow_up))}")
            case events.AutoRetryStart():
                return _note(f"retry {event.attempt} of {event.max_attempts} in {event.delay_ms / 1000:g} s", "yellow")
            case events.CheckStart(command):
                return _note(f"check: {command}")
            case events.CheckEnd(check) if check and check.passed:
                return _note("the check passed", "green")
            case events.CompactionEnd(result=result) if result:
                return _note(f"compacted {result.tokens_before:,} tokens to about {result.estimated_tokens_after:,}")
            case events.CompactionEnd(error_message=str(text)) | events.Notification(text):
                return _note(text, "yellow")
            case events.ExtensionError():
                return _note(event.error, "red")
            case events.ExtensionUiRequest(method="notify", message=str(text)):
                return _note(text)
            case events.ExtensionUiRequest(title=str(title)):
                return _note(f"asks: {title} {event.message or ''} {' / '.join(event.options or ())}", "yellow")
            case events.ExtensionUiResolved(value=value):
                return _note("no answer" if value is None else f"answered: {value}")
            case events.EntryAppended(CustomEntry(view=view)) if view:
                return _view_lines(view)
            case events.LeafChanged(leaf):
                return _note(f"moved to {leaf or 'the start'}")
            case events.AgentSettled(aborted, paused):
                return _note(f"paused: {paused}", "yellow") if paused else _note("aborted" if aborted else "done")
        return []

    def _rest(self) -> list[str]:
        rest = self._unfinished
        self._unfinished = ""
        return [printable(rest)] if rest else []


def _message(message: Message) -> list[str]:
    match message:
        case CustomMessage(display=True, view=view) if view:
            return _view_lines(view)
        case UserMessage() | CustomMessage(display=True):
            lines = printable(text_of(message.content)).split("\n")
            return [click.style(f"› {line}", bold=True) for line in _shortened(lines, _DIFF_LINES)]
        case BashMessage():
            return [click.style(f"! {one_line(message.command, _WIDTH)}", "magenta"), *_preview(message.output)]
        case AssistantMessage(stop_reason="error"):
            return _note(message.error_message or "the request failed", "red")
    return []


def _result(ended: events.ToolExecutionEnd) -> list[str]:
    details = ended.result.details
    text = text_of(ended.result.content)
    if ended.result.view:
        return _view_lines(ended.result.view)
    if diff := edit_diff(details):
        lines = _shortened(printable(diff).split("\n"), _DIFF_LINES)
        return [click.style(f"  {line[:_WIDTH]}", _DIFF_COLOURS.get(line[:1])) for line in lines]
    if ended.tool_name == "read" and not ended.is_error:
        return [click.style(f"  {lines_read(text, details)}", dim=True)]
    return _preview(text, "red" if ended.is_error else None)


def _view_lines(view: View) -> list[str]:
    return [f"  {printable(line)[:_WIDTH]}" for line in _shortened(lines_of(view), _DIFF_LINES)]


def _preview(text: str, colour: str | None = None) -> list[str]:
    lines = printable(text).rstrip().split("\n")
    return [click.style(f"  {line[:_WIDTH]}", colour, dim=not colour) for line in lines[-_PREVIEW_LINES:]]


def _shortened(lines: list[str], limit: int) -> list[str]:
    return lines if len(lines) <= limit else [*lines[:limit], f"… {pluralise(len(lines) - limit, 'more line')}"]


def _note(text: str, colour: str | None = None) -> list[str]:
    return [click.style(f"· {one_line(text, 400)}", colour, dim=not colour)]
