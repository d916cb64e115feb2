"""Tool calls and `!` commands as lines."""

from inspan.common.text import pluralise
from inspan.frontends.shared.highlight import highlighted
from inspan.frontends.shared.transcript.blocks import ShellBlock, ToolCallBlock
from inspan.frontends.shared.transcript.tool_bodies import (
    MAX_LINES,
    VIEW_LINES,
    EditDiff,
    Excerpt,
    ExtensionView,
    Section,
    call_body,
    excerpt_lines,
    shell_body,
)
from inspan.frontends.shared.transcript.tool_summary import (
    CallStatus,
    call_details,
    call_status,
    call_subject,
    shell_details,
)
from inspan.frontends.tui.render.lines import MARGIN, Line, Span, draw_view, indent, joined, wrap
from inspan.frontends.tui.transcript.diffs import draw_rows
from inspan.frontends.tui.transcript.options import DrawOptions

_MAX_COLUMNS = 2000
_BAR = ("  │ ", "rule")
_MARKS: dict[CallStatus, Span] = {
    "pending": ("○ ", "muted"),
    "running": ("● ", "accent"),
    "done": ("● ", "success"),
    "failed": ("✗ ", "error"),
    "interrupted": ("■ ", "warning"),
}


def draw_call(call: ToolCallBlock, options: DrawOptions) -> list[Line]:
    subject = [(call.name, "bold"), (" ", ""), *call_subject(call)]
    heading = _heading(_MARKS[call_status(call)], subject, call_details(call, options.elapsed_ms), options)
    sections = call_body(call, unfolded=options.unfolded, question=options.question)
    return heading + [line for section in sections for line in _section(section, options)]


def draw_shell(shell: ShellBlock, options: DrawOptions) -> list[Line]:
    details = shell_details(shell, options.elapsed_ms)
    heading = _heading(("! ", "shell bold"), [(shell.command, "shell")], details, options)
    return heading + _section(shell_body(shell), options)


def preview(text: str, options: DrawOptions, keep: int, role: str = "", language: str = "") -> list[Line]:
    """The first `keep` lines or, if it is negative, the last; and how many more there are."""
    columns = max(_MAX_COLUMNS * 50 if options.unfolded else 0, (abs(keep) + 1) * options.width)
    shown, hidden = excerpt_lines(text, keep, unfolded=options.unfolded)
    shown = [line[:columns] for line in shown]
    limit = MAX_LINES if options.unfolded else max(abs(keep), len(shown))
    spans = highlighted("\n".join(shown), language) if language else [("\n".join(shown), role)]
    lines = wrap(spans, options.width) if shown else []
    hidden += max(0, len(lines) - limit)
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


def _section(section: Section, options: DrawOptions) -> list[Line]:
    match section:
        case Excerpt(text, keep, role, language):
            return _barred(preview(text, options.narrowed(4), keep, role, language))
        case EditDiff(path, rows, hidden):
            return draw_rows(rows, path, options.width) + indent(_more(hidden, "more", options), MARGIN)
        case ExtensionView(view):
            lines = draw_view(view[:MAX_LINES], options.width - 4)
            shown = lines if options.unfolded else lines[:VIEW_LINES]
            return _barred([*shown, *_more(len(lines) - len(shown), "more", options)])
