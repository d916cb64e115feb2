"""Keeps one result from filling the model's context."""

import os

from msgspec.structs import replace

from inspan.bus.conversation import Image, Text, text_of
from inspan.bus.tools import ToolResult

MAX_CHARACTERS = 50_000


def fitted(result: ToolResult) -> ToolResult:
    """Long text loses its middle, and is kept whole in a file."""
    if len(text := text_of(result.content)) <= MAX_CHARACTERS:
        return result
    from tempfile import mkstemp

    try:
        descriptor, path = mkstemp(".txt", "inspan-result-")
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
        whole = f"all of it is in {path}"
    except OSError as error:
        whole = f"it could not be saved: {error.strerror}"
    half, images = MAX_CHARACTERS // 2, (block for block in result.content if isinstance(block, Image))
    short = f"{text[:half]}\n\n[{len(text) - 2 * half:,} characters are left out here; {whole}]\n\n{text[-half:]}"
    return replace(result, content=(Text(short), *images), structured_content=None)
