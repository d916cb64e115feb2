"""Fetches a page, through its redirects, as text or an image."""

import asyncio
import base64
import sys
from asyncio.subprocess import DEVNULL, PIPE
from pathlib import Path

from msgspec import Struct

from inspan.bundled.webtools.download import Download, get_checked, parse_url
from inspan.bundled.webtools.settings import WebSettings
from inspan.extension import Context, Image, ToolError

_MAX_REDIRECTS = 10
_ERROR_CHARACTERS = 1000
_HTML = ("text/html", "application/xhtml+xml")
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_CONVERTER = Path(__file__).with_name("convert_html.py")


class Page(Struct, frozen=True):
    """What a URL led to."""

    url: str
    content: str | Image


async def fetch_page(given: str, settings: WebSettings, ctx: Context, *, keeps_to_host: bool) -> Page:
    url = parse_url(given)
    for _ in range(_MAX_REDIRECTS + 1):
        download = await get_checked(url, settings, ctx)
        if not download.location:
            return Page(str(url), await _content(download, str(url)))
        target = parse_url(download.location, url)
        if keeps_to_host and target.host != url.host:
            return Page(str(url), f"This redirects to another host. To follow it, fetch {target}")
        url = target
    raise ToolError(f"It redirects more than {_MAX_REDIRECTS} times.")


async def _content(download: Download, url: str) -> str | Image:
    if download.status >= 300:
        said = await _text(download, url) or ""
        raise ToolError(f"{url} answered {download.status} {download.reason}\n\n{said[:_ERROR_CHARACTERS]}".strip())
    if download.media_type in _IMAGES:
        return Image(data=base64.b64encode(download.body).decode(), mime_type=download.media_type)
    text = await _text(download, url)
    if text is None:
        kind = download.media_type or "binary"
        raise ToolError(f"{url} is not text or an image: it is {kind}, {len(download.body):,} bytes.")
    return text


async def _text(download: Download, url: str) -> str | None:
    """None if it is not text."""
    try:
        text = download.body.decode(download.charset or "utf-8-sig", "replace")
    except (LookupError, ValueError) as error:
        raise ToolError(f"{url} is in an unknown character set, {download.charset!r}.") from error
    if download.media_type in _HTML:
        return await _markdown(download, url)
    return None if "\0" in text or download.media_type == "application/pdf" else text


async def _markdown(download: Download, url: str) -> str:
    command = (sys.executable, "-E", "-P", _CONVERTER, url, download.charset or "")
    converter = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
    try:
        markdown, _ = await converter.communicate(download.body)
    finally:
        if converter.returncode is None:
            converter.kill()
            await converter.wait()
    if converter.returncode:
        raise ToolError(f"The HTML of {url} could not be converted to Markdown.")
    return markdown.decode()
