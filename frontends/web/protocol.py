"""The messages between a tab's script and the server, as JSON on the tab's WebSocket."""

from collections.abc import Sequence

from inspan.bus.codec import JsonStruct
from inspan.bus.model.conversation import Image, UserMessage, as_blocks, text_of
from inspan.frontends.client.session import MAX_PROMPT_BYTES
from inspan.frontends.shared.typed_prompt import collapse_skill
from inspan.frontends.shared.view.completion import Suggestion
from inspan.frontends.web.images import data_url

MAX_MESSAGE_BYTES = MAX_PROMPT_BYTES * 3 // 2  # images come as base64
SIGNED_OUT = 4401  # the code with which the socket of an unknown or revoked device is closed
Held = dict[str, list[tuple[str, str]]]  # by slot, the key and digest of each part on the screen


class Cursor(JsonStruct, frozen=True):
    """Where a tab is in its page. It brings this back when it reconnects, even to another server process."""

    seq: int | None = None  # of the session's log
    first: str = ""  # the key of the first block on the screen
    opened: tuple[str, ...] = ()  # what the user has unfolded; this alone also outlives a reload
    loaded: tuple[str, ...] = ()  # what has come into view


class Open(JsonStruct, frozen=True, tag="open"):
    """Asks for the page at an address, less what the tab already holds."""

    visit: int  # counts up, so that the tab can tell the frames of an earlier page
    address: str
    held: Held = {}
    cursor: Cursor = Cursor()


class Call(JsonStruct, frozen=True, tag="call"):
    """Runs an action of the page at an address. The tab repeats a message until it has the reply."""

    id: str
    address: str
    action: str
    fields: list[tuple[str, str]] = []
    seq: int | None = None  # of the tab's cursor when the call was first made
    at: int = 0  # that time, in Unix milliseconds
    in_outbox: bool = False  # so it waits for a fleet that is offline, where any other is refused


class Ack(JsonStruct, frozen=True, tag="ack"):
    """Says that a frame is on the screen."""


class Ping(JsonStruct, frozen=True, tag="ping"):
    """Asks for `Hello` again, to find out whether the connection is alive."""


FromTab = Open | Call | Ack | Ping


class Hello(JsonStruct, frozen=True, tag="hello"):
    """The server's first message after the handshake."""

    version: str  # of the script: a tab with another one loads itself again
    max_bytes: int  # of a message
    too_large: str  # what to tell the user of a larger one


class SlotChange(JsonStruct, frozen=True):
    """What differs in one region of the screen."""

    parts: list[tuple[str, str, str]]  # the key, digest and HTML of each that is new or has changed
    order: list[str] | None = None  # every key, unless they are as before


class Frame(JsonStruct, frozen=True, tag="frame"):
    """Brings a tab's screen up to date."""

    visit: int
    page: str  # its kind, for the style sheet
    title: str
    cursor: Cursor
    slots: dict[str, SlotChange]


class Draft(JsonStruct, frozen=True):
    """Text and images for the editor of a session."""

    session: str
    text: str
    images: tuple[str, ...] = ()  # data URLs

    @classmethod
    def of(cls, session: str, messages: Sequence[UserMessage]) -> "Draft":
        """Messages that were not sent, to edit again."""
        texts = (collapse_skill(text_of(message.content))[0] for message in messages)
        blocks = (block for message in messages for block in as_blocks(message.content))
        return cls(session, "\n\n".join(texts), tuple(data_url(block) for block in blocks if isinstance(block, Image)))


class Download(JsonStruct, frozen=True):
    """A file for the browser to save."""

    name: str
    text: str


class Reply(JsonStruct, frozen=True, tag="reply"):
    """What the tab is to do after a call or, without an `id`, of the server's own accord."""

    id: str = ""
    error: str = ""
    notice: str = ""
    go: str = ""  # an address
    draft: Draft | None = None
    copy: str = ""  # for the clipboard
    download: Download | None = None
    image: str = ""  # a data URL
    word: str = ""  # before the cursor, which a suggestion replaces
    suggestions: list[Suggestion] = []


class Alert(JsonStruct, frozen=True, tag="alert"):
    """Says that a session needs the user."""

    title: str
    text: str
    address: str


class FleetState(JsonStruct, frozen=True, tag="fleet"):
    """Says that the server cannot reach the fleet, or that it can again. A new socket starts with it in reach."""

    is_offline: bool


ToTab = Hello | Frame | Reply | Alert | FleetState
