"""What a transcript is made of. A block that changes counts up its `revision`, and is then drawn again."""

from dataclasses import dataclass, field

from inspan.bus.model.conversation import BashMessage, Image, ToolResultMessage, View, text_of
from inspan.common.json_values import JsonObject
from inspan.frontends.shared.formatting import edit_diff


@dataclass(eq=False, slots=True)
class Block:
    """One part of a transcript, which is drawn and folded as a whole."""

    text: str
    gap: bool = field(default=True, kw_only=True)  # a blank line goes before it
    unfolded: bool | None = field(default=None, kw_only=True)  # set by a click; None follows the keys
    started: int | None = field(default=None, kw_only=True)  # when, for as long as it runs
    revision: int = field(default=0, kw_only=True)
    entry: str = field(default="", kw_only=True)  # the id of the entry that it shows, if it shows one
    place: int = field(default=0, kw_only=True)  # among that entry's blocks

    @property
    def source(self) -> str:
        """What a search looks through."""
        return self.text


@dataclass(eq=False, slots=True)
class Banner(Block):
    """The top of a transcript: the version as its text, hints on keys, and what was loaded."""

    hints: tuple[tuple[str, str], ...] = ()
    loaded: dict[str, list[str]] = field(default_factory=dict)  # names, by the kind of resource


@dataclass(eq=False, slots=True)
class Prompt(Block):
    """A message of the user's."""

    images: tuple[Image, ...] = ()
    skill: str = ""  # what `/skill:name` put before the text


@dataclass(eq=False, slots=True)
class Prose(Block):
    """A piece of a reply."""


@dataclass(eq=False, slots=True)
class Thought(Block):
    """A piece of the model's thinking."""

    head: "Thought | None" = None  # the first piece, with which the others fold


@dataclass(eq=False, slots=True)
class Note(Block):
    """A line from the app, such as an error or a retry."""

    role: str = "muted"
    mark: str = "·"


@dataclass(eq=False, slots=True)
class Collapsible(Block):
    """Markdown that is folded under a title, such as a summary."""

    title: str = ""


@dataclass(eq=False, slots=True)
class ExtensionEntry(Block):
    """An entry as its extension wants it shown."""

    view: View = ()


@dataclass(eq=False, slots=True)
class ToolCallBlock(Block):
    """A tool call and its result. Its text is the latest output, until there is a result."""

    name: str = ""
    arguments: JsonObject = field(default_factory=dict)
    result: ToolResultMessage | None = None
    received: int = 0  # characters of arguments that are still arriving

    @property
    def output(self) -> str:
        """The tool's own text, which is the first block of its result."""
        return text_of(self.result.content[:1]) if self.result else self.text

    @property
    def additions(self) -> str:
        """The rest of the result's text, such as what an extension has added to it."""
        return text_of(self.result.content[1:]) if self.result else ""

    @property
    def diff(self) -> str:
        return edit_diff(self.result.details) if self.result else ""

    @property
    def source(self) -> str:
        given = (value for value in self.arguments.values() if isinstance(value, str))
        return "\n".join((self.name, *given, self.diff or self.output, self.additions))


@dataclass(eq=False, slots=True)
class ShellBlock(Block):
    """A `!` command. Its text is its output."""

    command: str = ""
    excluded: bool = False
    ran: BashMessage | None = None

    @property
    def source(self) -> str:
        return f"{self.command}\n{self.text}"
