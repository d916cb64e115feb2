"""Markdown as lines. HTML is shown as it was written, and a link shows where it leads."""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node

from inspan.frontends.shared.highlight import highlighted
from inspan.frontends.tui.render.lines import BLANK, Line, Span, indent, joined, width_of, wrap

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_EMPHASIS = {"strong": "bold", "em": "italic", "s": "strike", "link": "link"}
_TASKS = {"[ ] ": "☐ ", "[x] ": "☑ "}
_NARROWEST_COLUMN = 6


def render(text: str, width: int) -> list[Line]:
    return _stack(Node(_PARSER.parse(text)).children, width)


def _stack(nodes: Sequence[Node], width: int, *, tight: bool = False) -> list[Line]:
    lines: list[Line] = []
    for node in nodes:
        lines += [BLANK] if lines and not tight else []
        lines += _BLOCKS[node.type](node, width)
    return lines


def _inline(node: Node, role: str = "") -> Iterator[Span]:
    for child in node.children:
        if child.type in ("softbreak", "hardbreak"):
            yield "\n", role
        elif child.type == "code_inline":
            yield child.content, f"{role} code"
        elif child.type == "text":
            yield child.content, role
        elif _is_dunder_name(child):
            yield f"__{child.children[0].content}__", role
        else:
            spans = list(_inline(child, f"{role} {_EMPHASIS.get(child.type, '')}"))
            yield from spans
            address = str(child.attrs.get("href") or child.attrs.get("src") or "")
            if address and address.removeprefix("mailto:") != "".join(text for text, _ in spans):
                yield f" ({address})", "muted"


def _is_dunder_name(node: Node) -> bool:
    """Whether it is a name such as `__init__`, which Markdown takes for bold text."""
    is_one_word = (
        len(node.children) == 1 and node.children[0].type == "text" and node.children[0].content.isidentifier()
    )
    return is_one_word and node.markup == "__"


def _code(node: Node, width: int) -> list[Line]:
    spans = highlighted(node.content.removesuffix("\n"), next(iter(node.info.split()), ""))
    return indent(wrap(spans, width - 2), ("│ ", "rule"), ("│ ", "rule"))


def _quote(node: Node, width: int) -> list[Line]:
    return indent(_stack(node.children, width - 2), ("┃ ", "rule"), ("┃ ", "rule"), "italic")


def _list(node: Node, width: int) -> list[Line]:
    lines: list[Line] = []
    tight = all(child.hidden for item in node.children for child in item.children if child.type == "paragraph")
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        marker = f"{number}. " if node.type == "ordered_list" else "• "
        words = next((inner.token for inner in item.walk() if inner.type == "text"), None)
        if words and node.type == "bullet_list" and words.content[:4] in _TASKS:
            marker = _TASKS[words.content[:4]]
            words.content = words.content[4:]
        first, *rest = indent(_stack(item.children, width - len(marker), tight=tight) or [BLANK], (marker, "accent"))
        lines += [*([BLANK] if lines and not tight else []), first._replace(margin=0), *rest]
    return lines


def _table(node: Node, width: int) -> list[Line]:
    cells = [row.children for part in node.children for row in part.children]
    table = [[list(_inline(cell, "bold" if cell.type == "th" else "")) for cell in row] for row in cells]
    sizes = [max(2, *map(width_of, column)) for column in zip(*table, strict=True)]
    room = width - 3 * (len(sizes) - 1)
    if sum(min(size, _NARROWEST_COLUMN) for size in sizes) > room:
        return [line for row in table for line in wrap(joined(row, (" │ ", "rule")), width)]
    cap = next(cap for cap in range(width, 0, -1) if sum(min(size, cap) for size in sizes) <= room)
    sizes = [min(size, cap) for size in sizes]
    aligns = [str(cell.attrs.get("style", "")) for cell in cells[0]]
    lines = []
    for row in table:
        for parts in zip_longest(*map(wrap, row, sizes), fillvalue=BLANK):
            lines.append(Line(tuple(joined(map(_padded, parts, sizes, aligns), (" │ ", "rule")))))
        if row is table[0]:
            lines.append(Line((("─┼─".join("─" * size for size in sizes), "rule"),)))
    return lines


def _padded(line: Line, size: int, align: str) -> list[Span]:
    spans = [*line.spans[:-1], *((text.rstrip(" "), role) for text, role in line.spans[-1:])]
    spare = size - width_of(spans)
    before = spare if align.endswith("right") else spare // 2 if align.endswith("center") else 0
    return [(" " * before, ""), *spans, (" " * (spare - before), "")]


_BLOCKS: dict[str, Callable[[Node, int], list[Line]]] = {
    "paragraph": lambda node, width: wrap(_inline(node), width),
    "heading": lambda node, width: wrap(_inline(node, "heading" if node.tag in ("h1", "h2") else "bold"), width),
    "fence": _code,
    "code_block": _code,
    "blockquote": _quote,
    "bullet_list": _list,
    "ordered_list": _list,
    "table": _table,
    "hr": lambda _, width: [Line((("─" * min(width, 40), "rule"),))],
}
