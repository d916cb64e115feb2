"""What is shown under the heading of a tool call or a `!` command. `BODIES` has the tools with a look of their own."""

from collections.abc import Callable
from typing import NamedTuple

from inspan.bus.model.conversation import View
from inspan.frontends.shared.diff import DiffRow, parse_numbered
from inspan.frontends.shared.highlight import language_of
from inspan.frontends.shared.transcript.blocks import ShellBlock, ToolCallBlock
from inspan.frontends.shared.transcript.tool_summary import call_output, long_arguments

MAX_LINES = 5000  # even when unfolded
VIEW_LINES = 20  # of an extension's view, while it is folded
_DIFF_LINES = 40


class Excerpt(NamedTuple):
    """Text of which a folded block shows the first `keep` lines or, if that is negative, the last."""

    text: str
    keep: int
    role: str = ""
    language: str = ""


class EditDiff(NamedTuple):
    """The rows of an edit, and how many more it has."""

    path: str
    rows: list[DiffRow]
    hidden: int


class ExtensionView(NamedTuple):
    """A result as its extension wants it shown."""

    view: View


Section = Excerpt | EditDiff | ExtensionView


def call_body(call: ToolCallBlock, *, unfolded: bool, question: str | None = None) -> list[Section]:
    """The sections of a call. `question` is the message of the question that it waits on, if any."""
    result = call.result
    sections: list[Section]
    if result and result.view is not None:
        sections = [ExtensionView(result.view)]
    elif result and result.is_error and call.name != "bash":
        sections = [_output(call)]
    elif call.name in BODIES:
        sections = BODIES[call.name](call, unfolded)
    else:
        sections = [*_arguments(call, question), _output(call)]
    return [*sections, Excerpt(call.additions, 8)]


def shell_body(shell: ShellBlock) -> Excerpt:
    return Excerpt(shell.text, -20)


def excerpt_lines(text: str, keep: int, *, unfolded: bool) -> tuple[list[str], int]:
    """The lines of an excerpt, and how many are left out. A carriage return starts its line again."""
    source = text.strip("\n").rstrip().split("\n") if text and not text.isspace() else []
    limit = MAX_LINES if unfolded else abs(keep) + (len(source) == abs(keep) + 1)
    shown = [line.rstrip("\r").rpartition("\r")[2] for line in (source[:limit] if keep > 0 else source[-limit:])]
    return shown, len(source) - len(shown)


def _output(call: ToolCallBlock, keep: int = 8) -> Excerpt:
    role = "error" if call.result and call.result.is_error and call.name != "bash" else "muted"
    return Excerpt(call_output(call), keep, role)


def _file(text: object, call: ToolCallBlock) -> Excerpt:
    return Excerpt(str(text), 10, language=language_of(str(call.arguments.get("path", ""))))


def _edit(call: ToolCallBlock, unfolded: bool) -> list[Section]:
    if not call.diff:  # an extension has replaced the result
        return [_output(call)]
    source = call.diff.split("\n")
    shown = source[: MAX_LINES if unfolded else _DIFF_LINES]
    return [EditDiff(str(call.arguments.get("path")), parse_numbered(shown), len(source) - len(shown))]


def _arguments(call: ToolCallBlock, question: str | None) -> list[Excerpt]:
    """The longer arguments of an extension's tool, such as a plan.

    While the call asks the user something they are shown whole, unless the question itself shows them.
    """
    if call.result:
        return [Excerpt(text, 8) for text in long_arguments(call)]
    if question is None:
        return []
    return [Excerpt(text, MAX_LINES) for text in long_arguments(call) if text != question]


# Each is also told whether the call is unfolded.
BODIES: dict[str, Callable[[ToolCallBlock, bool], list[Section]]] = {
    "bash": lambda call, _: [_output(call, -5)],
    "read": lambda call, unfolded: [_file(call.output, call)] if unfolded else [],
    "write": lambda call, _: [_file(call.arguments.get("content", ""), call)],
    "edit": _edit,
}
