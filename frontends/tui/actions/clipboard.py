"""Copying, pasting, and attaching images."""

import os
import shlex
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass

from inspan.bus.model.conversation import Image, as_blocks
from inspan.common.errors import InspanError
from inspan.common.media import sniff_image
from inspan.common.text import pluralise, printable
from inspan.frontends.client import actions
from inspan.frontends.shared.background import BackgroundWork
from inspan.frontends.shared.prompt_input import read_messages
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.input.editor import Editor
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.terminal import clipboard
from inspan.frontends.tui.terminal.control import Terminal

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")


@dataclass(kw_only=True)
class ClipboardActions:
    """Moves text and images between the app and the clipboard."""

    view: SessionView
    terminal: Terminal
    notices: Notices
    editor: Editor
    background: BackgroundWork

    def copy(self, text: str) -> None:
        """Copies through the terminal, which works over ssh, and through the desktop, as some terminals refuse."""
        text = printable(text)
        self.terminal.copy(text)
        self.notices.flash(f"Copied {pluralise(len(text), 'character')}")
        if programs := clipboard.find_programs():
            self.background.spawn(clipboard.run(programs.copy, text.encode()))

    async def copy_answer(self) -> None:
        answer = actions.last_answer(await self.view.session.branch())
        if not answer:
            raise InspanError("There is no answer to copy yet.")
        self.copy(answer)

    async def paste(self) -> None:
        """Pastes the desktop clipboard's image, or else its text."""
        programs = clipboard.find_programs()
        for program in (programs.paste_image, programs.paste_text) if programs else ():
            data = await clipboard.run(program)
            if not data:
                continue
            if mime_type := sniff_image(data):
                self._attach(Image(b64encode(data).decode(), mime_type))
            else:
                self.insert_paste(data.decode(errors="replace"))
            return
        raise InspanError("Nothing could be read from the clipboard (Linux needs wl-paste or xclip); try /image PATH.")

    def insert_paste(self, text: str) -> None:
        """Puts pasted text in the editor. An image's path is attached, as that is how a dropped file arrives."""
        if _is_image_path(text):
            with suppress(InspanError):
                self.attach_image(text)
                return
        self.editor.put(self.editor.attachments.pasted(text))

    def attach_image(self, typed: str) -> None:
        names = [typed.strip()]
        with suppress(ValueError):
            names += [" ".join(shlex.split(typed))]
        paths = (os.path.abspath(os.path.expanduser(name)) for name in names)
        path = next(filter(os.path.isfile, paths), None)
        if not path:
            raise InspanError(f"There is no file {typed.strip()!r}; give the path of an image, as in /image shot.png.")
        message = read_messages([f"@{path}"], piped=False)[0]
        images = [part for part in as_blocks(message.content) if isinstance(part, Image)]
        if not images:
            raise InspanError(f"{path} is not a PNG, JPEG, GIF, WebP or BMP image; mention other files with @.")
        self._attach(images[0])

    def _attach(self, image: Image) -> None:
        self.editor.put(self.editor.attachments.image(image) + " ")
        if self.view.model and "image" not in self.view.model.input:
            self.notices.flash("This model cannot see images")


def _is_image_path(text: str) -> bool:
    if len(text) >= 4096 or not text.lstrip("'\"").startswith("/"):
        return False
    return text.strip(" '\"\r\n").lower().endswith(_IMAGE_SUFFIXES)
