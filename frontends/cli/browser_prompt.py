"""Takes the user of a command through a sign-in in the browser."""

import asyncio
import os
from contextlib import suppress

from inspan.common.errors import InspanError
from inspan.common.oauth_redirect import RedirectListener, open_browser
from inspan.frontends.shared.blocking import show, warn


async def await_redirect(url: str, listener: RedirectListener) -> str:
    """Shows and opens `url`, and returns the address that the browser ends on, which may also be pasted."""
    loop = asyncio.get_running_loop()
    unfinished = b""

    def read_pasted() -> None:
        nonlocal unfinished
        data = os.read(0, 1 << 16)
        if not data:
            loop.remove_reader(0)
        *lines, unfinished = (unfinished + (data or b"\n")).split(b"\n")
        for line in filter(bytes.strip, lines):
            try:
                listener.accept(line.decode(errors="replace"))
            except InspanError as error:
                warn(str(error))

    show(f"Open this page to sign in:\n\n{url}\n")
    show("If your browser is on another machine, it will end on a page that cannot load. Paste that address here.")
    open_browser(url)
    with suppress(OSError):  # a file or /dev/null cannot be watched, and nothing is pasted into one
        loop.add_reader(0, read_pasted)
    try:
        return await listener.wait()
    finally:
        loop.remove_reader(0)
