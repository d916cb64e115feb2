"""Tool calls and `!` commands as lines. `BODIES` says what each tool shows under its heading."""

from collections.abc import Callable

from inspan.bus.model.conversation import View
from inspan.frontends.shared.diff import parse_numbered
from inspan.frontends.shared.formatting import pluralise
from inspan.frontends.shared.highlight import highlighted, language_of
from inspan.frontends.shared.transcript.blocks import ShellBlock, ToolCallBlock
from inspan.frontends.shared.transcript.tool_summary import (
    CallStatus,
    call_details,
    call_output,
    call_status,
    call_subject,
    long_arguments,
    shell_details,
)
from inspan.frontends.tui.render.lines import MARGIN, Line, Span, draw_view, indent, joined, wrap
from inspan.frontends.tui.transcript.diffs import draw_rows
from inspan.frontends.tui.transcript.options import DrawOptions

_MAX_LINES = 5000  # even when unfolded
_MAX_COLUMNS = 2000
_VIEW_LINES = 20
_BAR = ("  │ ", "rule")
_MARKS: dict[CallStatus, Span] = {
    "pending": ("○ ", "muted"),
    "running": ("● ", "accent"),
    "done": ("● ", "success"),
    "failed": ("✗ ", "error"),
    "interrupted": ("■ ", "warning"),
}


def draw_call(call: ToolCallBlock, options: DrawOptions) -> list[Line]:
    result = call.result
    subject = [(call.name, "bold"), (" ", ""), *call_subject(call)]
    heading = _heading(_MARKS[call_status(call)], subject, call_details(call, options.elapsed_ms), options)
    if result and result.view is not None:
        body = _extension_view(result.view, options)
    elif result and result.is_error and call.name != "bash":
        body = _output(call, options)
    else:
        body = BODIES.get(call.name, _other)(call, options)
    return heading + body + _barred(preview(call.additions, options.narrowed(4), 8))


def draw_shell(shell: ShellBlock, options: DrawOptions) -> list[Line]:
    details = shell_details(shell, options.elapsed_ms)
    heading = _heading(("! ", "shell bold"), [(shell.command, "shell")], details, options)
    return heading + _barred(preview(shell.text, options.narrowed(4), -20))


def preview(text: str, options: DrawOptions, keep: int, role: str = "", language: str = "") -> list[Line]:
    """The first `keep` lines or, if it is negative, the last; and how many more there are."""
    source = text.strip("\n").rstrip().split("\n") if text and not text.isspace() else []
    limit = _MAX_LINES if options.unfolded else abs(keep) + (len(source) == abs(keep) + 1)
    columns = max(_MAX_COLUMNS * 50 if options.unfolded else 0, limit * options.width)
    shown = [
        line.rstrip("\r").rpartition("\r")[2][:columns] for line in (source[:limit] if keep > 0 else source[-limit:])
    ]
    spans = highlighted("\n".join(shown), language) if language else [("\n".join(shown), role)]
    lines = wrap(spans, options.width) if shown else []
    hidden = len(source) - len(shown) + max(0, len(lines) - limit)
    more = _more(hidden, "more" if keep > 0 else "earlier", options)
    return [*lines[:limit], *more] if keep > 0 else [*more, *lines[-limit:]]


def _more(hidden: int, which: str, options: DrawOptions) -> list[Line]:
    key = f" ({options.expand_key})" if options.expand_key and not options.unfolded else ""
    return [Line(((f"… {pluralise(hidden, f'{which} line')}{key}", "muted"),))] if hidden > 0 else []


def _heading(mark: Span, subject: list[Span], details: list[list[Span]], options: DrawOptions) -> list[Line]:
    lines = wrap([*subject, *([("  ", ""), *joined(details)] if details else [])], options.width - 3)
    if len(lines) > 5 and not options.unfolded:
        lines = [*lines[:3], *_more(len(lines) - 4, "more", options), lines[-1]]
    return indent(lines, mark)


def _barred(lines: list[Line]) -> list[Line]:
    return indent(lines, _BAR, _BAR)


def _output(call: ToolCallBlock, options: DrawOptions, keep: int = 8) -> list[Line]:
    role = "error" if call.result and call.result.is_error and call.name != "bash" else "muted"
    return _barred(preview(call_output(call), options.narrowed(4), keep, role))


def _file(text: object, call: ToolCallBlock, options: DrawOptions) -> list[Line]:
    language = language_of(str(call.arguments.get("path", "")))
    return _barred(preview(str(text), options.narrowed(4), 10, language=language))


def _diff(call: ToolCallBlock, options: DrawOptions) -> list[Line]:
    if not call.diff:  # an extension has replaced the result
        return _output(call, options)
    source = call.diff.split("\n")
    shown = source[: _MAX_LINES if options.unfolded else 40]
    lines = draw_rows(parse_numbered(shown), str(call.arguments.get("path")), options.width)
    return lines + indent(_more(len(source) - len(shown), "more", options), MARGIN)


def _extension_view(view: View, options: DrawOptions) -> list[Line]:
    lines = draw_view(view[:_MAX_LINES], options.width - 4)
    shown = lines if options.unfolded else lines[:_VIEW_LINES]
    return _barred([*shown, *_more(len(lines) - len(shown), "more", options)])


def _other(call: ToolCallBlock, options: DrawOptions) -> list[Line]:
    """The body of an extension's tool call. Its longer arguments, such as a plan, stand above its output.

    While the call asks the user something they are shown whole, unless the question itself shows them.
    """
    texts = long_arguments(call)
    inner = options.narrowed(4)
    if call.result:
        lines = [line for text in texts for line in preview(text, inner, 8)]
    elif options.question is not None:
        lines = [line for text in texts if text != options.question for line in wrap([(text, "")], inner.width)]
    else:
        lines = []
    return _barred(lines) + _output(call, options)


BODIES: dict[str, Callable[[ToolCallBlock, DrawOptions], list[Line]]] = {
    "bash": lambda call, options: _output(call, options, -5),
    "read": lambda call, options: _file(call.output, call, options) if options.unfolded else [],
    "write": lambda call, options: _file(call.arguments.get("content", ""), call, options),
    "edit": _diff,
}
