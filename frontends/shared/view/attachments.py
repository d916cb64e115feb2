"""Long pastes and images in a draft. A short marker stands for each in the editor."""

import re

from inspan.bus.model.conversation import Image, UserMessage, as_blocks, text_of
from inspan.common.text import pluralise, printable
from inspan.frontends.shared.typed_prompt import collapse_skill

MARKER = re.compile(r"\[(?:paste #\d+: [\d,]+ \w+|image #\d+)\]")
_PASTE_LINES = 10
_PASTE_CHARACTERS = 1000
_EDITABLE_CHARACTERS = 20_000
_LINE_BREAKS = "\u2028\u2029"  # the editor would turn these into line feeds


class Attachments:
    """The pastes and images of an editor, by their markers."""

    def __init__(self) -> None:
        self._marked: dict[str, str | Image] = {}

    def pasted(self, text: str) -> str:
        """What to put in the editor for a paste: the text, or a marker if it is long."""
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        is_long = text.count("\n") >= _PASTE_LINES or len(text) > _PASTE_CHARACTERS
        return self._paste(text) if is_long else self.held(text)

    def held(self, text: str) -> str:
        """The text itself if the editor can show it safely and quickly, and else a marker for it."""
        plain = printable(text) == text and not any(mark in text for mark in _LINE_BREAKS)
        return text if plain and len(text) <= _EDITABLE_CHARACTERS else self._paste(text)

    def image(self, image: Image) -> str:
        marker = f"[image #{len(self._marked) + 1}]"
        self._marked[marker] = image
        return marker

    def of_message(self, message: UserMessage) -> str:
        """A message as a draft to edit again."""
        images = (self.image(part) for part in as_blocks(message.content) if isinstance(part, Image))
        return " ".join(filter(None, (self.held(collapse_skill(text_of(message.content))[0]), *images)))

    def with_pastes(self, text: str) -> str:
        """The text with each paste in place of its marker."""

        def expand(marker: re.Match[str]) -> str:
            paste = self._marked.get(marker[0])
            return paste if isinstance(paste, str) else marker[0]

        return MARKER.sub(expand, text)

    def opened(self, text: str) -> tuple[str, tuple[Image, ...]]:
        """The whole text, and the images whose markers are still in it."""
        images = {}
        for marker in MARKER.findall(text):
            if isinstance(image := self._marked.get(marker), Image):
                images[marker] = image
        text = MARKER.sub(lambda found: "" if found[0] in images else found[0], text)
        return self.with_pastes(text.strip()), tuple(images.values())

    def _paste(self, text: str) -> str:
        lines = text.rstrip("\n").count("\n") + 1
        size = pluralise(lines, "line") if lines > 1 else pluralise(len(text), "character")
        marker = f"[paste #{len(self._marked) + 1}: {size}]"
        self._marked[marker] = text
        return marker
