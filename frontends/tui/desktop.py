"""The machine that the person sits at: its clipboard, editor, signals and notices."""

import asyncio
import os
import shlex
import signal
import sys
from base64 import b64encode
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from inspan.bus.conversation import Image, as_blocks
from inspan.bus.errors import InspanError
from inspan.bus.media import sniff_image
from inspan.bus.text import one_line, printable
from inspan.frontends.cli.prompts import gather
from inspan.frontends.tui.figures import several

if TYPE_CHECKING:
    from inspan.frontends.tui.app import Inspan

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")
_CLIPBOARD_SECONDS = 3
_MAC_IMAGE = "ObjC.import('AppKit'); $.NSFileHandle.fileHandleWithStandardOutput.writeData($.NSPasteboard.generalPasteboard.dataForType('public.png'))"  # noqa: E501
_CLIPBOARDS = {  # what to look for in the environment: how to copy, to paste an image, and to paste text
    "WAYLAND_DISPLAY": (["wl-copy"], ["wl-paste", "-t", "image/png"], ["wl-paste", "-n", "-t", "text"]),
    "DISPLAY": tuple(["xclip", "-selection", "clipboard", *rest] for rest in ([], ["-o", "-t", "image/png"], ["-o"])),
}
_MAC_CLIPBOARD = (["pbcopy"], ["osascript", "-l", "JavaScript", "-e", _MAC_IMAGE], ["pbpaste"])


def on_signal(app: "Inspan", number: int) -> None:
    """Leaving this way detaches. Ctrl+C in a program that has the terminal is meant for that program."""
    if number != signal.SIGINT or not app.lent_out:
        app.exit(return_code=128 + number)


def suspend(app: "Inspan") -> None:
    app.action_suspend_process()


def notify(app: "Inspan", news: str) -> None:
    if app.preferences.notify == "desktop":
        text = one_line(news, 120)
        rxvt = os.environ.get("TERM", "").startswith(("foot", "rxvt")) or "VTE_VERSION" in os.environ
        app.emit(f"\x1b]777;notify;inspan;{text}\x07" if rxvt else f"\x1b]9;inspan: {text}\x07")
    if app.preferences.notify != "off":
        app.emit("\a")


def copy(app: "Inspan", text: str) -> None:
    """Through the terminal, which also works over ssh, and through the desktop, as some terminals refuse."""
    app.copy_to_clipboard(text := printable(text))
    app.flash(f"Copied {several(len(text), 'character')}")
    if programs := _clipboard():
        app.spawn(_run(programs[0], text.encode()))


async def paste(app: "Inspan") -> None:
    for program in _clipboard()[1:]:
        if (data := await _run(program)) and (mime_type := sniff_image(data)):
            return _attach(app, Image(b64encode(data).decode(), mime_type))
        if data:
            return take_paste(app, data.decode(errors="replace"))
    raise InspanError("Nothing could be read from the clipboard (Linux needs wl-paste or xclip); try /image PATH.")


def take_paste(app: "Inspan", text: str) -> None:
    """A file that is dropped on a terminal arrives as its pasted path."""
    if len(text) < 4096 and text.strip(" '\"\r\n").lower().endswith(_IMAGE_SUFFIXES) and text.lstrip("'\"")[0] == "/":
        with suppress(InspanError):
            return attach_image(app, text)
    return app.editor.put(app.editor.attachments.pasted(text))


def attach_image(app: "Inspan", typed: str) -> None:
    names = [typed.strip()]
    with suppress(ValueError):
        names += [" ".join(shlex.split(typed))]
    paths = (os.path.abspath(os.path.expanduser(name)) for name in names)
    if not (path := next(filter(os.path.isfile, paths), None)):
        raise InspanError(f"There is no file {typed.strip()!r}; give the path of an image, as in /image shot.png.")
    if not (
        images := [part for part in as_blocks(gather([f"@{path}"], piped=False)[0].content) if isinstance(part, Image)]
    ):
        raise InspanError(f"{path} is not a PNG, JPEG, GIF, WebP or BMP image; mention other files with @.")
    _attach(app, images[0])


async def edit_outside(app: "Inspan") -> None:
    import tempfile

    editor = app.preferences.external_editor or os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory(prefix="inspan-") as folder:
        (path := Path(folder, "prompt.md")).write_text(app.editor.attachments.with_pastes(app.editor.text), "utf-8")
        if status := await lend_terminal(app, "/bin/sh", "-c", f'{editor} "$1"', "sh", str(path)):
            raise InspanError(f"`{editor}` ended with status {status}, so the draft is as it was; see $EDITOR.")
        with suppress(FileNotFoundError):
            app.editor.set(app.editor.attachments.held(path.read_text("utf-8-sig", "replace").removesuffix("\n")))


async def lend_terminal(app: "Inspan", *command: str) -> int:
    """The session is followed meanwhile."""
    app.lent_out = True
    with app.suspend():
        status = await (await asyncio.create_subprocess_exec(*command)).wait()
    app.lent_out = False
    return status


def _attach(app: "Inspan", image: Image) -> None:
    app.editor.put(app.editor.attachments.image(image) + " ")
    if app.seat.model and "image" not in app.seat.model.input:
        app.flash("This model cannot see images")


def _clipboard() -> tuple[list[str], ...]:
    if sys.platform == "darwin":
        return _MAC_CLIPBOARD
    return next((programs for variable, programs in _CLIPBOARDS.items() if os.environ.get(variable)), ())


async def _run(program: list[str], given: bytes | None = None) -> bytes:
    """What it prints, or nothing if it fails. One that copies stays behind, so its output is not waited for."""
    import subprocess

    output = subprocess.PIPE if given is None else subprocess.DEVNULL
    try:
        done = await asyncio.to_thread(
            subprocess.run,
            program,
            input=given or b"",
            stdout=output,
            stderr=subprocess.DEVNULL,
            timeout=_CLIPBOARD_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return b""
    return b"" if done.returncode else done.stdout or b""
