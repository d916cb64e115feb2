"""What a session's frontends are told of its commands, and of what its extensions show."""

from typing import Literal

from inspan.bus.codec import JsonStruct
from inspan.bus.model.conversation import View
from inspan.bus.model.modes import Mode
from inspan.bus.model.resources import Shortcut, SlashCommand, Theme
from inspan.bus.transport.wire import Notification
from inspan.common.json_values import JsonObject


class SessionCatalog(Notification, frozen=True):
    """Tells a session's frontends the commands, shortcuts and themes that it has besides the built-in ones."""

    session: str
    commands: tuple[SlashCommand, ...] = ()
    shortcuts: tuple[Shortcut, ...] = ()
    themes: tuple[Theme, ...] = ()
    extensions: tuple[str, ...] = ()
    project_settings: JsonObject = {}
    undecided: tuple[str, ...] = ()  # what the project would load, if nobody has said whether it is trusted
    instructions: tuple[str, ...] = ()  # the paths of AGENTS.md and its like
    default_mode: Mode = "allow-all"  # what holds while the session's configuration has none


class Widget(JsonStruct, frozen=True):
    """Lines that an extension shows beside the editor."""

    view: View
    placement: Literal["aboveEditor", "belowEditor"] = "aboveEditor"


class ExtensionUi(Notification, frozen=True):
    """Tells a session's frontends what its extensions show. That ends with their host, so it is not logged."""

    session: str
    statuses: dict[str, str] = {}
    widgets: dict[str, Widget] = {}
    title: str | None = None
