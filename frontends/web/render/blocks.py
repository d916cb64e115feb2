"""A block of a transcript as one element. `_RENDERERS` has a function for each kind."""

from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlencode

from htpy import Element, Node, Renderable, button, div, fragment, img, p, span

from inspan.bus.model.conversation import Image
from inspan.common.text import one_line, pluralise, printable
from inspan.frontends.shared.spans import Span, joined
from inspan.frontends.shared.transcript import blocks
from inspan.frontends.shared.transcript.blocks import Block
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
from inspan.frontends.shared.transcript.tool_summary import call_details, call_status, call_subject, shell_details
from inspan.frontends.web.render.diffs import unified
from inspan.frontends.web.render.text import extension_view, listing, markdown, spans
from inspan.frontends.web.render.widgets import action_button, icon, link_button, session_address

_PROMPT_LINES = 15
_FOLDED_COLUMNS = 1000
_UNFOLDED_COLUMNS = 100_000
_NOTE_CHARACTERS = 20_000


class BlockOptions(NamedTuple):
    """All that a block's element depends on, besides the block."""

    session: str
    key: str
    unfolded: bool
    elapsed_ms: int | None  # of what is still running
    question: str | None  # the message of the open question, for a call that is running


def render_block(block: Block, options: BlockOptions) -> Renderable:
    return _RENDERERS[type(block)](block, options)


def images_of(block: Block) -> list[Image]:
    if isinstance(block, blocks.ToolCallBlock) and block.result:
        return [each for each in block.result.content if isinstance(each, Image)]
    return list(block.images) if isinstance(block, blocks.Prompt) else []


def _prompt(prompt: blocks.Prompt, options: BlockOptions) -> Element:
    lines, hidden = _lines(prompt.text, _PROMPT_LINES, options)
    point = session_address(options.session, "at", entry=prompt.entry)
    label = "Rewind or fork from this prompt"
    return div(".block.prompt")[
        p(".verbatim")[printable(lines)],
        _more(hidden, "more", options),
        prompt.skill
        and (listing(prompt.skill, role="muted") if options.unfolded else _toggle("Show the skill", options)),
        _pictures(prompt, options),
        link_button(icon("rewind"), point, "button quiet point", aria_label=label, title=label),
    ]


def _thought(thought: blocks.Thought, options: BlockOptions) -> Renderable:
    body = options.unfolded and markdown(thought.text)
    if thought.head:
        return div(".block.thought.continued")[body] if body else fragment[None]
    opening = "" if options.unfolded else one_line(thought.text.strip().partition("\n")[0].strip("*# "), 200)
    return div(".block.thought")[_heading([span(".title")["Thinking"], span(".subject")[opening]], options), body]


def _note(note: blocks.Note, _: BlockOptions) -> Element:
    text = [(note.text[:_NOTE_CHARACTERS], note.role)]
    return div(".block.note")[span(aria_hidden="true")[spans([(note.mark, note.role)])], p(".verbatim")[spans(text)]]


def _collapsible(block: blocks.Collapsible, options: BlockOptions) -> Element:
    heading = _heading(span(".title")[printable(block.title)], options)
    return div(".block.summary")[heading, options.unfolded and markdown(block.text)]


def _call(call: blocks.ToolCallBlock, options: BlockOptions) -> Element:
    sections = call_body(call, unfolded=options.unfolded, question=options.question)
    title = [span(".title")[printable(call.name)], span(".subject")[spans(call_subject(call))]]
    details = call_details(call, options.elapsed_ms)
    return _tool(call_status(call), title, details, sections, options, _pictures(call, options))


def _shell(shell: blocks.ShellBlock, options: BlockOptions) -> Element:
    ran = shell.ran
    status = "running" if not ran else "interrupted" if ran.cancelled else "failed" if ran.exit_code else "done"
    title = [span(".title")["!"], span(".subject")[printable(shell.command)]]
    return _tool(status, title, shell_details(shell, options.elapsed_ms), [shell_body(shell)], options, None)


def _tool(
    status: str, title: Node, details: list[list[Span]], sections: list[Section], options: BlockOptions, pictures: Node
) -> Element:
    mark = span(class_=["dot", status], role="img", aria_label=status)
    body = list(filter(None, (_section(section, options) for section in sections)))
    heading = _heading([mark, title, span(".details")[spans(joined(details))]], options)
    return div(".block.tool")[heading, bool(body) and div(".body")[body], pictures]


def _section(section: Section, options: BlockOptions) -> list[Node]:
    match section:
        case Excerpt(text, keep, role, language):
            lines, hidden = _lines(text, keep, options)
            shown: list[Node] = [listing(lines, language, role)] if lines else []
            if not hidden:
                return shown
            return [*shown, _more(hidden, "more", options)] if keep > 0 else [_more(hidden, "earlier", options), *shown]
        case EditDiff(path, rows, hidden):
            return [unified(rows, path), _more(hidden, "more", options)]
        case ExtensionView(view):
            in_view = view[: MAX_LINES if options.unfolded else VIEW_LINES]
            return [extension_view(in_view), _more(len(view) - len(in_view), "more", options)] if view else []


def _lines(text: str, keep: int, options: BlockOptions) -> tuple[str, int]:
    """The part of a text that is shown, and how many lines are left out or cut short."""
    lines, hidden = excerpt_lines(text, keep, unfolded=options.unfolded)
    columns = _UNFOLDED_COLUMNS if options.unfolded else _FOLDED_COLUMNS
    cut = [line if len(line) <= columns else f"{line[:columns]}…" for line in lines]
    return "\n".join(cut), hidden + sum(len(line) > columns for line in lines)


def _heading(content: Node, options: BlockOptions) -> Element:
    is_open = "true" if options.unfolded else "false"
    return action_button([content, icon("fold")], "toggle", {"key": options.key}, style="fold", aria_expanded=is_open)


def _more(hidden: int, which: str, options: BlockOptions) -> Node:
    if not hidden:
        return None
    text = pluralise(hidden, f"{which} line")
    return p(".more")[f"{text} left out"] if options.unfolded else _toggle(text, options)


def _toggle(text: str, options: BlockOptions) -> Element:
    return action_button(text, "toggle", {"key": options.key}, style="more")


def _pictures(block: Block, options: BlockOptions) -> Node:
    """The script fetches each image over the socket when it comes into view, as an address would need only a cookie."""
    pictures = [
        button(".picture", type="button", aria_label=f"Image {number + 1}: enlarge")[
            img(alt="", data_image=urlencode({"key": options.key, "number": number}))
        ]
        for number in range(len(images_of(block)))
    ]
    return div(".pictures")[pictures] if pictures else None


_RENDERERS: dict[type[Block], Callable[[Any, BlockOptions], Renderable]] = {
    blocks.Prompt: _prompt,
    blocks.Prose: lambda prose, _: div(class_=["block", "reply", not prose.gap and "continued"])[markdown(prose.text)],
    blocks.Thought: _thought,
    blocks.Note: _note,
    blocks.Collapsible: _collapsible,
    blocks.ExtensionEntry: lambda entry, _: div(".block.extension")[extension_view(entry.view[:MAX_LINES])],
    blocks.ToolCallBlock: _call,
    blocks.ShellBlock: _shell,
}
