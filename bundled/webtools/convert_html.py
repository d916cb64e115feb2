"""A program that reads HTML on stdin, and prints its main content as Markdown. Its arguments: URL and charset.

It is a process of its own so that a page that takes a parser too long can be stopped.
"""

import sys
from contextlib import suppress
from urllib.parse import urljoin

from html_to_markdown import ConversionOptions, PreprocessingOptions, convert
from selectolax.lexbor import LexborHTMLParser, LexborNode

_NOT_CONTENT = (
    "script, style, template, svg, iframe, dialog, button, select, nav, [hidden], [role=navigation], [role=search], "
    "[role=banner], [role=contentinfo], body > footer, img[src^='data:']"
)
_HEADING_BUTTONS = ":is(h1, h2, h3, h4, h5, h6, dt) button"  # as in a list of questions that unfold
_OPTIONS = ConversionOptions(
    extract_metadata=False,
    compact_tables=True,
    preprocessing=PreprocessingOptions(remove_forms=False),  # some sites put the whole page in a form
)


def markdown_of(html: str | bytes, url: str) -> str:
    page = LexborHTMLParser(html, encoding=True)
    title = page.css_first("head > title")
    mains = page.css("main:not([hidden]), [role=main]")
    content = mains[0] if len(mains) == 1 else page.body
    if content is None:
        return ""
    for node in content.css(_HEADING_BUTTONS):
        node.unwrap()
    for node in reversed(content.css(_NOT_CONTENT)):  # children go before their parents
        if node != content:
            node.decompose()
    if base := page.css_first("base[href]"):
        with suppress(ValueError):
            url = urljoin(url, base.attributes["href"])
    _tidy_links(content, url)
    converted = convert(content.html or "", _OPTIONS)
    heading = f"Title: {' '.join(title.text().split())}" if title else ""
    warnings = dict.fromkeys(f"[{warning.message}]" for warning in converted.warnings)
    return "\n\n".join(filter(None, (heading, (converted.content or "").strip(), *warnings)))


def _tidy_links(content: LexborNode, url: str) -> None:
    """Makes links absolute. Those in code or to the page itself become text, and a heading's `¶` or `#` goes."""
    for node in reversed(content.css("a[href^='#']")):
        if not any(map(str.isalnum, node.text())):
            node.decompose()
    for selector in ("pre a", "a[href^='#']"):
        for node in content.css(selector):
            node.unwrap()
    for selector, attribute in (("a[href]", "href"), ("img[src]", "src")):
        for node in content.css(selector):
            if "title" in node.attributes:
                del node.attrs["title"]
            with suppress(ValueError):
                node.attrs[attribute] = urljoin(url, node.attributes[attribute])


if __name__ == "__main__":
    page_url, charset = sys.argv[1:]
    data = sys.stdin.buffer.read()
    source = data.decode(charset, "replace").removeprefix("\ufeff") if charset else data
    sys.stdout.buffer.write(markdown_of(source, page_url).encode())
