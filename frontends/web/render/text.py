"""Text as HTML. Whatever a model, a file or a tool has written stays text, and makes the browser fetch nothing."""

import html
import re
from collections.abc import Iterable

from htpy import Element, button, code, div, p, pre
from markupsafe import Markup

from inspan.bus.model.conversation import View
from inspan.common.text import printable
from inspan.frontends.export.prose import marked_up
from inspan.frontends.shared.highlight import highlighted
from inspan.frontends.shared.spans import Span

# A role is a class of the style sheet. An extension may name any, so only these get through.
_ROLES = frozenset(
    (
        *("bold", "italic", "underline", "strike", "heading", "code", "muted", "accent", "success", "warning", "error"),
        *("shell", "keyword", "type", "number", "string", "name", "lost", "gained"),
    )
)
# comrak escapes all text, so each of these is a tag that it wrote.
_LISTING = re.compile(r'<pre><code(?: class="language-([^"]*)")?>([^<]*)</code></pre>')
_IMAGE = re.compile(r'<img src="([^"]*)" alt="([^"]*)"[^>]*>')
_LINK = re.compile(r'<a href="([^"]*)"[^>]*>')
_INLINE_CODE = re.compile(r"`([^`]+)`")
_BOLD = re.compile(r"\*\*(\w[^*]*)\*\*")
_EXTERNAL = re.compile(r"https?://|mailto:", re.IGNORECASE)


def spans(parts: Iterable[Span]) -> Markup:
    """Text with roles. It is joined by hand, as a diff has tens of thousands of spans."""
    pieces = []
    for text, roles in parts:
        escaped = html.escape(printable(text), quote=False)
        classes = " ".join(role for role in roles.split() if role in _ROLES)
        pieces.append(f'<span class="{classes}">{escaped}</span>' if classes else escaped)
    return Markup("".join(pieces))


def one_liner(text: str, role: str = "") -> Markup:
    """A line that may be a part of some Markdown, or an error that names a command. Code is set as code."""
    pieces = _INLINE_CODE.split(text)
    return spans(
        (piece, f"{role} code") if place % 2 else (_BOLD.sub(r"\1", piece), role) for place, piece in enumerate(pieces)
    )


def listing(text: str, language: str = "", role: str = "") -> Element:
    """Preformatted text, highlighted if its language is given."""
    return pre[code[spans(highlighted(printable(text), language) if language else [(text, role)])]]


def extension_view(view: View) -> Element:
    return div(".view")[(div[spans((span.text, span.style) for span in line) or "\n"] for line in view)]


def markdown(text: str) -> Element:
    """A reply's Markdown. An image becomes a link, as loading it would send its address, and any data in it, away."""
    text = printable(text)
    if (page := marked_up(text)) is None:
        return div(".prose")[p(".verbatim")[text]]
    page = _IMAGE.sub(r'<a href="\1">Image, not loaded: \2</a>', page)
    page = _LINK.sub(_link, page)
    return div(".prose")[Markup(_LISTING.sub(_code_block, page))]


def _link(found: re.Match[str]) -> str:
    """A link opens in a new tab, and shows where it leads. One to a relative address, which would be ours, is text."""
    target = found[1]
    if not _EXTERNAL.match(target):
        return "<a>"
    return f'<a href="{target}" title="{target}" target="_blank" rel="noopener noreferrer">'


def _code_block(found: re.Match[str]) -> str:
    source = html.unescape(found[2]).removesuffix("\n")
    return str(div(".listing")[button(".copy", type="button")["Copy"], listing(source, found[1] or "")])
