"""What the coordinator and a session's extension host say to each other. The hooks are in `hooks`."""

from collections.abc import Mapping
from typing import Literal

from inspan.bus.codec import JsonStruct
from inspan.bus.messages.commands import Action, Receipt
from inspan.bus.messages.executor import ShellResult
from inspan.bus.messages.gateway import GatewayOverrides
from inspan.bus.model.caller import Caller
from inspan.bus.model.models import Model
from inspan.bus.model.questions import Question
from inspan.bus.model.records import Answered, Registered
from inspan.bus.model.registrants import EXTENSION_HOST
from inspan.bus.model.resources import ExtensionSource, Resources, Shortcut, SlashCommand
from inspan.bus.model.state import SessionState
from inspan.bus.model.tools import Tool
from inspan.bus.transport.wire import Notification, Request
from inspan.common.json_values import JsonObject

CRASH_NOTE_BYTES = 1024  # a host's crash report starts with what it is running; a dump of its stacks may follow


def read_at_start(variables: Mapping[str, str]) -> Caller:
    """The variables that the loader, libc and Python read only as a process starts. A fork cannot change them."""
    prefixes = ("LD_", "DYLD_", "LANG", "LC_", "TZ", "PYTHON")
    return Caller.of({name: variables[name] for name in sorted(variables) if name.startswith(prefixes)})


class HostArgs(JsonStruct, frozen=True):
    """The arguments that an extension host starts with. They may stand in a command line, so they hold no secret."""

    agent_dir: str
    session: str
    incarnation: str
    supervisor: int  # its pid, as it may be gone before the host has looked
    marker: str  # finds what it starts, should the whole fleet die at once. Its file is the crash report
    deadline: float
    cwd: str
    read_at_start: Caller


class LaunchHost(Request[int], frozen=True):
    """Has a launcher start a host in its process context. Answered with the host's exit status."""

    args: HostArgs


class KillHost(Notification, frozen=True):
    """Has a launcher kill a host that it started."""

    marker: str  # from its `HostArgs`


class LoadPlan(JsonStruct, frozen=True):
    """What a host is to load."""

    sources: tuple[ExtensionSource, ...]
    settings: JsonObject  # the user's and the project's, merged
    project_mcp: JsonObject
    resources: Resources
    trusted: bool
    deadline: float  # seconds


class ExtensionManifest(JsonStruct, frozen=True):
    """All that a session's extensions have registered."""

    registered: Registered = Registered(EXTENSION_HOST)
    commands: tuple[SlashCommand, ...] = ()
    shortcuts: tuple[Shortcut, ...] = ()
    flags: dict[str, Literal["boolean", "string"]] = {}
    providers: dict[str, JsonObject] = {}  # as in `models.json`
    apis: tuple[str, ...] = ()
    paths: Resources = Resources()  # more skills, templates and themes
    secrets: tuple[str, ...] = ()  # to mask in tool output


class StartHost(Request[None], frozen=True):
    """Has a host load its extensions. It is answered once they have started and their manifest is accepted."""

    plan: LoadPlan
    state: SessionState
    caller: Caller
    reason: Literal["startup", "reload", "restart"]
    fatal: dict[str, str]  # the extensions that ended an earlier host as they were loaded, and how


class AddExtensions(Request[None], frozen=True):
    """Has a host load those of a plan's extensions that it lacks. It is answered as `StartHost` is."""

    plan: LoadPlan


class StopHost(Request[None], frozen=True):
    """Has a host shut its extensions down."""

    seq: int  # observers hear the records up to here first


class FlagsGiven(Request[None], frozen=True):
    """Tells a host the flags that the session was opened with, which it may have had already."""

    flags: dict[str, str | bool]


class NewCaller(Notification, frozen=True):
    """Tells a host that another frontend's environment now applies."""

    caller: Caller


class RunCommand(Request[None], frozen=True):
    """Runs an extension's slash command or shortcut, at most once, like a tool call."""

    work: str
    epoch: int
    incarnation: str
    name: str
    arguments: str


class _FromHost(JsonStruct, frozen=True):
    """A request from an extension host, which says which one it is."""

    session: str
    incarnation: str


class HostReady(Request[None], _FromHost, frozen=True):
    """A host's first request, once it has started and connected."""

    pid: int


class UpdateManifest(Request[None], _FromHost, frozen=True):
    """Tells the coordinator what the extensions have registered now."""

    manifest: ExtensionManifest


class ExtensionCommand(Request[Receipt], _FromHost, frozen=True):
    """A command from an extension. It skips the command lock, whose holder may be waiting for this host."""

    id: str
    action: Action


class AskQuestion(Request[Answered], _FromHost, frozen=True):
    """Puts a question to the session's frontends, and waits for the answer."""

    question: Question


class Exec(Request[ShellResult], _FromHost, frozen=True):
    """Runs a command on the session's executor, with `Progress`, until it ends, is cancelled or the host exits."""

    work: str
    command: str
    is_piped: bool = False  # as in `RunShell`


class SessionInspection(JsonStruct, frozen=True):
    """A session as an extension sees it at one moment."""

    state: SessionState
    model: Model
    tools: tuple[Tool, ...]  # the active ones
    declared_tools: tuple[str, ...]  # those that the model was last told of
    system_prompt: str
    context_tokens: int
    budget: float | None  # the dollars that the run may still spend
    caller: Caller
    overrides: GatewayOverrides | None


class Inspect(Request[SessionInspection], _FromHost, frozen=True):
    """Asks for a `SessionInspection`. It is answered once the store has every record that this reflects."""
