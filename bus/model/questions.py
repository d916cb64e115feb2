"""What an extension asks the user. It is part of the log, so a released field keeps its name and meaning."""

from typing import Literal

from inspan.bus.codec import JsonStruct

MessageFormat = Literal["text", "markdown", "command", "diff", "json"]


class Question(JsonStruct, frozen=True):
    """A dialog that an extension puts to the user."""

    id: str
    method: Literal["select", "confirm", "input", "editor"]
    title: str
    message: str = ""
    options: tuple[str, ...] = ()
    text: str = ""  # an input's placeholder, or what an editor starts with
    expires: int | None = None  # Unix milliseconds
    call_id: str | None = None  # the tool call that waits for it
    format: MessageFormat = "text"  # of the message
    free_text: bool = False  # it takes the user's own words for the model, such as a message that is sent meanwhile
    yes: str | None = None  # the options of a selection that these answers stand for
    no: str | None = None
