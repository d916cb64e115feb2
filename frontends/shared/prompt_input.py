"""Makes messages of arguments, files and piped input, and keeps one that could not be sent."""

import os
import select
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

from inspan.bus.model.conversation import Image, UserMessage, text_of
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.common.media import sniff_image
from inspan.common.prompt_markup import file_element
from inspan.common.text import saved_text
from inspan.frontends.client.session import MAX_PROMPT_BYTES, user_message
from inspan.frontends.shared.blocking import warn

_SILENCE_SECONDS = 2
_KEPT_PROMPTS = 20


def read_messages(words: Sequence[str], *, piped: bool) -> list[UserMessage]:
    """Makes the messages to send. The first message is piped input, then each `@file`, then the first of the rest."""
    files = [word[1:] for word in words if names_a_file(word)]
    texts = [word for word in words if word.strip() and not names_a_file(word)]
    parts = [_piped_input().strip()] if piped else []
    images = []
    for path in (os.path.abspath(os.path.expanduser(name)) for name in files):
        data = _read(path)
        if mime_type := sniff_image(data):
            from base64 import b64encode

            images.append(Image(b64encode(data).decode(), mime_type))
        text = None if mime_type else _attached_text(data, path).removesuffix("\n")
        parts.append(file_element(path, text))
    first = "\n\n".join(filter(None, (*parts, *texts[:1])))
    return [user_message(first, tuple(images)), *map(user_message, texts[1:])] if first else []


def read_text(path: str) -> str:
    return saved_text(_read(path), path)


@contextmanager
def save_unsent_on_error(agent_dir: AgentDir, unsent: list[UserMessage]) -> Iterator[None]:
    """On an error, saves what is still in `unsent` to a file, as piped input cannot be typed again."""
    try:
        yield
    except InspanError as error:
        if not unsent:
            raise
        try:
            path = _save(agent_dir, "\n\n".join(text_of(message.content) for message in unsent))
        except OSError:
            raise error from None
        raise InspanError(f"{error} (Your prompt is saved in {path}.)", error.code) from error


def _save(agent_dir: AgentDir, text: str) -> str:
    from inspan.common.atomic_write import replace_file

    folder = agent_dir.path / "unsent"
    folder.mkdir(0o700, exist_ok=True)
    for old in sorted(folder.iterdir())[: 1 - _KEPT_PROMPTS]:
        old.unlink(missing_ok=True)
    path = folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.txt"
    replace_file(path, [text.encode()])
    return str(path)


def names_a_file(word: str) -> bool:
    """Whether a word is an `@file`, and not a sentence that starts with a mention."""
    return word.startswith("@") and len(word) > 1 and (len(word.split()) == 1 or os.path.exists(word[1:]))


def warn_if_silent(warning: str) -> None:
    """Prints `warning` if stdin stays silent for a while, as a pipe that nothing writes to does."""
    if not select.select([0], (), (), _SILENCE_SECONDS)[0]:
        warn(warning)


def _piped_input() -> str:
    if sys.stdin.isatty():
        return ""
    warn_if_silent("Waiting for piped input to end; if there is none, add `</dev/null`.")
    return _attached_text(_bounded(sys.stdin.buffer, "The piped input"), "The piped input")


def _attached_text(data: bytes, name: str) -> str:
    """Decodes attached text. Stray bytes in a diff or log become U+FFFD; data with NULs too is refused."""
    return saved_text(data, name, errors="strict" if b"\0" in data else "replace")


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return _bounded(file, path)
    except OSError as error:
        raise InspanError(f"Cannot read {path}: {error.strerror}.") from error


def _bounded(stream: BinaryIO, name: str) -> bytes:
    data = stream.read(MAX_PROMPT_BYTES + 1)
    if len(data) > MAX_PROMPT_BYTES:
        raise InspanError(f"{name} is over the limit of {MAX_PROMPT_BYTES >> 20} MiB; give the model its path instead.")
    return data
