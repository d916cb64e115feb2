"""A block as lines. `DRAWERS` has a function for each kind."""

from collections.abc import Callable
from typing import Any

from inspan.common.text import pluralise, printable
from inspan.frontends.shared.transcript import blocks
from inspan.frontends.shared.transcript.blocks import Block
from inspan.frontends.tui.render.lines import BLANK, MARGIN, Line, draw_view, fit, indent, joined, wrap
from inspan.frontends.tui.transcript import tools
from inspan.frontends.tui.transcript.options import DrawOptions

_NAMES_SHOWN = 8


def draw(block: Block, options: DrawOptions) -> list[Line]:
    lines = DRAWERS[type(block)](block, options)
    return [BLANK, *lines] if lines and block.gap else lines


def markdown(text: str, width: int) -> list[Line]:
    from inspan.frontends.tui.transcript.markdown import render  # an empty session does not need the parser

    return render(printable(text), width)


def _banner(banner: blocks.Banner, options: DrawOptions) -> list[Line]:
    hints = joined([(key, ""), (f"\xa0{what}".replace(" ", "\xa0"), "muted")] for key, what in banner.hints if key)
    lines = indent(wrap([("inspan", "heading"), (f" {banner.text}\n", "muted"), *hints], options.width - 2), MARGIN)
    size = max([10, *map(len, banner.loaded)]) + 2
    for kind, names in banner.loaded.items():
        shown = names if options.unfolded else names[:_NAMES_SHOWN]
        more = f" and {len(names) - len(shown)} more" if len(shown) < len(names) else ""
        listed = wrap([(", ".join(shown), ""), (more, "muted")], options.width - size - 3)
        lines += indent(listed, (f"  {kind:{size}}", "muted"))
    return lines


def _prompt(prompt: blocks.Prompt, options: DrawOptions) -> list[Line]:
    lines = tools.preview(prompt.text, options.narrowed(3), 15)
    lines += [Line(((f"▣ {pluralise(len(prompt.images), 'image')}", "muted"),))] if prompt.images else []
    if prompt.skill and options.unfolded:
        lines += [BLANK, *wrap([(prompt.skill, "muted")], options.width - 3)]
    return indent(lines, ("› ", "accent bold"), fill="band")


def _thought(thought: blocks.Thought, options: DrawOptions) -> list[Line]:
    if options.unfolded:
        lines = markdown(thought.text, options.width - 3)
        return indent(lines, MARGIN if thought.head else ("∴ ", "muted"), fill="thinking")
    opening = thought.text.strip().partition("\n")[0].strip("*# ")
    return [] if thought.head else [fit([("∴ Thinking  ", "muted"), (opening, "thinking")], min(options.width, 100))]


def _note(note: blocks.Note, options: DrawOptions) -> list[Line]:
    return indent(wrap([(note.text[:20_000], note.role)], options.width - 3), (f"{note.mark} ", note.role))


def _collapsible(block: blocks.Collapsible, options: DrawOptions) -> list[Line]:
    hint = f"  {options.expand_key} shows it" if options.expand_key and not options.unfolded else ""
    title = fit([("◆ ", "shell"), (block.title, "shell"), (hint, "muted")], options.width)
    if not options.unfolded:
        return [title]
    return [title, *indent(markdown(block.text, options.width - 5), ("  │ ", "rule"), ("  │ ", "rule"))]


DRAWERS: dict[type[Block], Callable[[Any, DrawOptions], list[Line]]] = {
    blocks.Banner: _banner,
    blocks.Prompt: _prompt,
    blocks.Prose: lambda prose, options: indent(markdown(prose.text, options.width - 3), MARGIN),
    blocks.Thought: _thought,
    blocks.Note: _note,
    blocks.Collapsible: _collapsible,
    blocks.ExtensionEntry: lambda drawn, options: indent(draw_view(drawn.view, options.width - 3), ("◇ ", "shell")),
    blocks.ToolCallBlock: tools.draw_call,
    blocks.ShellBlock: tools.draw_shell,
}
