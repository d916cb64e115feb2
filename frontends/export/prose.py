"""Renders a reply's Markdown with comrak. Its output escapes all text, so any tag in it is one that it wrote.

The terminal UI uses markdown-it-py instead, and neither can do both jobs. The UI needs a syntax tree, which comrak's
binding does not give. An export renders every reply at once: on 547 real replies (166 kB), comrak takes 4 ms of CPU
time and markdown-it-py 70 ms.
"""

import re

import comrak

_MAX_CELLS = 100_000  # short rows are filled out, so a small text can make a vast table
_SYNTAX = comrak.ExtensionOptions()
_ESCAPING = comrak.RenderOptions()
_SYNTAX.table = _SYNTAX.strikethrough = _ESCAPING.hardbreaks = _ESCAPING.escape = True


def marked_up(text: str) -> str | None:
    """The text as HTML, with its images and links as they are; its own HTML is escaped. None for a vast table."""
    lines = text.split("\n")
    if len(lines) * max(line.count("|") for line in lines) > _MAX_CELLS:
        return None
    return comrak.render_markdown(text, _SYNTAX, render_options=_ESCAPING)


def as_html(text: str) -> str | None:
    """Like `marked_up`, but also None if the text has an image or an unsafe link."""
    page = marked_up(text)
    return None if page is None or re.search('<img |<a href="(data:|")', page, re.IGNORECASE) else page


def is_contained(text: str) -> bool:
    """Whether it has no HTML or image, and leaves no fence open that would swallow what follows."""
    page = comrak.render_markdown(f"{text}\n\n---")
    return page.endswith("<hr />\n") and not re.search("<img |<!-- raw HTML omitted -->", page)
