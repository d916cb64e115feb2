"""What one extension registers. Registering starts nothing, so a test can import an extension's file."""

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, get_args, overload

from msgspec.structs import replace

from inspan.actors.extension_host.api.events import Drawing
from inspan.actors.extension_host.guarded_call import context_parameter
from inspan.bus.model.conversation import ToolDeclaration
from inspan.bus.model.limits import refuse_excess
from inspan.bus.model.registrants import Hook
from inspan.bus.model.resources import Resources
from inspan.bus.model.tools import Tool, ToolResult
from inspan.common.callbacks import do_nothing
from inspan.common.json_values import JsonObject
from inspan.runtime.function_tool import FunctionTool

F = TypeVar("F", bound=Callable[..., Any])
Handler = Callable[..., Any]
HOOKS: tuple[Hook, ...] = get_args(Hook)
# The events that are read from the log, after the fact. The values are those of JSON mode, where the name differs.
OBSERVED = {
    **{name: name for name in ("agent_start", "agent_end", "agent_settled", "turn_start", "entry_appended")},
    **{name: name for name in ("message_start", "message_update", "message_end", "queue_update")},
    **{name: name for name in ("tool_execution_start", "tool_execution_update", "tool_execution_end")},
    **{name: name for name in ("auto_retry_start", "auto_retry_end", "session_info_changed")},
    "model_select": "model_change",
    "session_compact": "compaction_end",
    "session_tree": "leaf_changed",
    "thinking_level_select": "thinking_level_changed",
}
EVENTS = ("session_start", "session_shutdown", "flag_given", *HOOKS, *OBSERVED)
_RESERVED_KEYS = ("ctrl+c", "ctrl+d", "ctrl+z", "ctrl+j", "enter", "shift+enter", "alt+enter", "escape", "tab")


class RegisteredTool(NamedTuple):
    """A tool as an extension has registered it."""

    tool: Tool
    function: Handler
    values: Callable[[JsonObject], dict[str, Any]]  # the function's arguments, from the model's
    timeout: float | None
    render: Callable[[ToolResult], Drawing] | None


class RegisteredCommand(NamedTuple):
    """A slash command or a shortcut as an extension has registered it."""

    function: Handler
    description: str
    argument_hint: str = ""
    is_shortcut: bool = False


class Extension:
    """The tools, commands, handlers and so on that one extension registers.

    Make one at the top of a file, and decorate functions with its methods. They may be plain or async.
    """

    def __init__(self) -> None:
        self.path = ""  # these three are set when it is loaded
        self.scope: Any = "flag"
        self.changed: Callable[[], None] = do_nothing
        self.handlers: dict[str, list[Handler]] = {}
        self.tools: dict[str, RegisteredTool] = {}
        self.commands: dict[str, RegisteredCommand] = {}
        self.flags: dict[str, str | bool] = {}  # to their defaults
        self.renderers: dict[str, Callable[[Any], Drawing]] = {}
        self.providers: dict[str, JsonObject] = {}
        self.apis: dict[str, Handler] = {}
        self.sections: dict[str, str] = {}
        self.active_tools: tuple[str, ...] | None = None
        self.paths = Resources()
        self.wants_changes_alone = False

    def on(self, event: str) -> Callable[[F], F]:
        """Registers a handler for an event. The handler takes `(event, ctx)`, or fewer."""
        if event not in EVENTS:
            raise ValueError(f"there is no event {event!r}; the events are {', '.join(EVENTS)}")
        return self._registering(lambda function: self.handlers.setdefault(event, []).append(function))

    @overload
    def tool(self, function: F, /) -> F: ...
    @overload
    def tool(
        self,
        /,
        *,
        name: str | None = None,
        read_only: bool = False,
        sequential: bool = False,
        parallel: bool = False,
        active: bool = True,
        guidelines: Sequence[str] = (),
        timeout: float | None = None,
        render: Callable[[ToolResult], Drawing] | None = None,
    ) -> Callable[[F], F]: ...
    def tool(
        self,
        function: Any = None,
        /,
        *,
        name: str | None = None,
        read_only: bool = False,
        sequential: bool = False,
        parallel: bool = False,
        active: bool = True,
        guidelines: Sequence[str] = (),
        timeout: float | None = None,
        render: Callable[[ToolResult], Drawing] | None = None,
    ) -> Any:
        """Registers a function as a tool.

        The signature is the schema, and the docstring the description. A parameter `ctx` gets the context.
        """

        def register(function: Handler) -> None:
            typed = FunctionTool(
                function, read_only=read_only, sequential=sequential, name=name, hidden=context_parameter(function)
            )
            tool = replace(typed.tool, guidelines=tuple(guidelines), parallel=parallel, on_by_default=active)
            self.tools[tool.name] = RegisteredTool(tool, function, typed.values, timeout, render)

        return self._registering(register)(function) if function else self._registering(register)

    def add_tool(
        self,
        name: str,
        description: str,
        schema: JsonObject,
        function: Handler,
        *,
        read_only: bool = False,
        active: bool = True,
        loaded_by: str | None = None,
        timeout: float | None = None,
    ) -> None:
        """Registers a tool whose schema is data. `function` takes `arguments`, a dict, and `ctx` if it likes.

        With `loaded_by`, it is declared to the model only once a result of that tool has it in `loaded_tools`.
        """
        refuse_excess(schema, f"The schema of {name}")
        declaration = ToolDeclaration(_checked(name, r"[\w-]{1,64}", "tool"), description, schema)
        tool = Tool(declaration, read_only=read_only, on_by_default=active, loaded_by=loaded_by)
        self.tools[name] = RegisteredTool(tool, function, lambda arguments: {"arguments": arguments}, timeout, None)
        self.changed()

    def remove_tool(self, name: str) -> None:
        self.tools.pop(name, None)
        self.changed()

    @overload
    def command(self, function: F, /) -> F: ...
    @overload
    def command(self, name: str, /, *, argument_hint: str = "") -> Callable[[F], F]: ...
    def command(self, named: Any, /, *, argument_hint: str = "") -> Any:
        """Makes `/name`. The handler takes `(arguments, ctx)`, or fewer; text that it returns is shown."""

        def register(function: Handler) -> None:
            name = named if isinstance(named, str) else function.__name__.replace("_", "-")
            self.add_command(name, _summary(function), function, argument_hint=argument_hint)

        return self._registering(register) if isinstance(named, str) else self._registering(register)(named)

    def add_command(self, name: str, description: str, function: Handler, *, argument_hint: str = "") -> None:
        """Makes `/name`, for a command whose name and description are data."""
        self.commands[_checked(name, r"[\w:.-]+", "command")] = RegisteredCommand(function, description, argument_hint)
        self.changed()

    def remove_command(self, name: str) -> None:
        self.commands.pop(name, None)
        self.changed()

    def shortcut(self, key: str) -> Callable[[F], F]:
        """Registers a keyboard shortcut.

        `key` is like `ctrl+shift+p` or `f5`. The handler takes `(ctx)`, or nothing.
        """
        key = _checked(key.lower(), r"((ctrl|alt|shift)\+)+\S+|f\d+", "shortcut")
        if key in _RESERVED_KEYS:
            raise ValueError(f"{key} is one of inspan's own keys")
        return self._registering(
            lambda f: self.commands.update({key: RegisteredCommand(f, _summary(f), is_shortcut=True)})
        )

    def flag(self, name: str, default: str | bool = False) -> None:
        """Accepts `--name` on the command line, or `--name=value` if the default is text. Read it with `ctx.flag`."""
        self.flags[_checked(name.removeprefix("--"), r"[a-z][\w-]*", "flag")] = default
        self.changed()

    def renderer(self, kind: str) -> Callable[[F], F]:
        """Draws this extension's entries and messages of that kind, from their data."""
        return self._registering(lambda function: self.renderers.update({kind: function}))

    def provider(self, name: str, spec: JsonObject) -> None:
        """Registers a provider. `spec` is as in `models.json`. Its `api` may be one that `api` registers."""
        self.providers[name] = spec
        self.changed()

    def api(self, name: str) -> Callable[[F], F]:
        """Registers a wire API: a generator that takes a `ModelRequest` and yields the reply in pieces."""
        return self._registering(lambda function: self.apis.update({name: function}))

    def section(self, name: str, text: str | None) -> None:
        """Sets a section of the system prompt from the next request on, or with None removes it."""
        self.sections.pop(_checked(name, r"[a-z][a-z0-9_-]*", "section"), None)
        self.sections |= {name: text} if text else {}
        self.changed()

    def set_active_tools(self, patterns: Sequence[str] | None) -> None:
        """Chooses tools as `--tools` does, within what that allows. None withdraws this extension's choice."""
        self.active_tools = None if patterns is None else tuple(patterns)
        self.changed()

    def run_changes_alone(self) -> None:
        """Has each call that can change something checked once the earlier calls have ended, and run alone.

        It is for a `tool_call` handler that judges by the files, which an earlier call of the reply may change.
        """
        self.wants_changes_alone = True
        self.changed()

    def resources(self, *, skills: Sequence[Any] = (), prompts: Sequence[Any] = (), themes: Sequence[Any] = ()) -> None:
        """Adds absolute paths to search besides the usual ones."""
        self.paths = Resources(
            skills=_extended(self.paths.skills, skills),
            prompts=_extended(self.paths.prompts, prompts),
            themes=_extended(self.paths.themes, themes),
        )
        self.changed()

    def _registering(self, register: Callable[[Handler], object]) -> Callable[[F], F]:
        def decorate(function: F) -> F:
            register(function)
            self.changed()
            return function

        return decorate


def _extended(known: Sequence[str], added: Sequence[Any]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*known, *map(str, added))))


def _summary(function: Handler) -> str:
    return (inspect.getdoc(function) or "").partition("\n")[0]


def _checked(name: str, pattern: str, kind: str) -> str:
    if not re.fullmatch(pattern, name, re.ASCII):
        raise ValueError(f"{name!r} cannot be the name of a {kind}")
    return name
