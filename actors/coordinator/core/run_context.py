"""What a session works with that is not in its log, and the tools and system prompt that follow from it."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from inspan.actors.coordinator.core.effects import STORE, TIMER
from inspan.actors.coordinator.core.sleep_tool import SLEEP
from inspan.actors.coordinator.core.system_prompt import sections
from inspan.bus.messages.gateway import GatewayOverrides
from inspan.bus.messages.workspace_queries import Discovery
from inspan.bus.model.caller import Caller
from inspan.bus.model.config import Config, ToolChoice
from inspan.bus.model.conversation import ThinkingLevel
from inspan.bus.model.models import ImageLimits, Model
from inspan.bus.model.records import Registered
from inspan.bus.model.settings import Settings
from inspan.bus.model.tools import Tool
from inspan.bus.transport.wire import ErrorReply
from inspan.store.projections.system_prompt_patches import SystemPrompt
from inspan.store.search.recall import RECALL

NO_MODEL = Model("", "", "", "", "")


class WorkspaceAddress(Struct, frozen=True):
    """Where a workspace with a placement is at the moment."""

    executor: str
    folder: str


class RunContext(Struct, frozen=True, eq=False):
    """What a session needs for a run and does not log: its caller, model, settings and resources.

    The log only names the model. This has the gateway's description of it, or of the one that is about to be logged.
    """

    settings: Settings = Settings()
    model: Model = NO_MODEL
    thinking: ThinkingLevel = "off"
    discovery: Discovery = Discovery(())
    environment: tuple[str, ...] = ()  # facts about the workspace, unless the model has been told them
    secrets: tuple[str, ...] = ()
    model_warnings: tuple[str, ...] = ()  # what the gateway skipped in its config files
    problem: ErrorReply | None = None  # why no request can be made
    overrides: GatewayOverrides | None = None
    address: WorkspaceAddress | None = None  # where it was loaded, for a workspace with a placement
    caller: Caller | None = None  # until there is one, the session does not advance

    @property
    def warnings(self) -> tuple[str, ...]:
        return *self.discovery.warnings, *self.model_warnings

    @property
    def utc_offset(self) -> int:
        """The caller's time zone, in seconds east of UTC."""
        return self.caller.utc_offset if self.caller else 0

    @property
    def image_limits(self) -> ImageLimits | None:
        return self.model.image_limits if self.settings.images.auto_resize else None


class RoutedTool(Struct, frozen=True):
    """A tool, and who runs its calls."""

    tool: Tool
    worker: str | None = None  # None: the session's executor

    @property
    def runs_commands(self) -> bool:
        """Whether it is the executor's shell, which may change any file."""
        return self.worker is None and "command" in self.tool.declaration.parameters.get("properties", ())


class ActiveTools(Struct, frozen=True):
    """The tools that the model is offered, by name, and the system prompt, which declares no deferred one."""

    active: dict[str, RoutedTool]
    prompt: SystemPrompt


def active_tools(
    run_context: RunContext, config: Config, registrations: Sequence[Registered], compacted: bool, pruned: bool
) -> ActiveTools:
    builtin = run_context.discovery.tools
    added = [RoutedTool(RECALL, STORE)] if compacted or pruned else []
    added.append(RoutedTool(SLEEP, TIMER))
    added += [RoutedTool(tool, registered.registrant) for registered in registrations for tool in registered.tools]
    offered = {routed.tool.name: routed for routed in (*map(RoutedTool, builtin), *added)}
    defaults = _chosen(
        {tool.name for tool in builtin if tool.on_by_default}, run_context.settings.default_tools, (*builtin, SLEEP)
    )
    defaults = defaults if config.tools.builtin else set()
    defaults |= {routed.tool.name for routed in added if routed.tool.on_by_default}
    known = [routed.tool for routed in offered.values()]
    names = _allowed(defaults, config.tools, known)
    for choice in (choice for registered in registrations for choice in registered.choices):
        permitted = {name for name, routed in offered.items() if config.tools.builtin or routed.worker}
        names = _chosen(names, choice, known) & _allowed(permitted, config.tools, known)
    names |= _loaders([tool for tool in known if tool.name in names], config.tools, known)
    if pruned and names and offered[RECALL.name].worker == STORE:
        # It shows only what the model has seen already, so a narrower choice of tools does not leave it out.
        names |= {RECALL.name} - _excluded(config.tools, known)
    active = {name: routed for name, routed in offered.items() if name in names}
    tools = [routed.tool for routed in active.values() if routed.tool.loaded_by not in active]
    declared = {tool.name: tool.declaration for tool in tools}
    custom = {name: text for registered in registrations for name, text in registered.sections.items()}
    folder = run_context.address.folder if run_context.address else config.cwd
    return ActiveTools(
        active,
        SystemPrompt("", sections(config, folder, run_context.model, tools, run_context.discovery, custom), declared),
    )


def unknown_tools(choice: ToolChoice, known: Iterable[str]) -> list[str]:
    """The plain names in a choice that no tool has: most likely typing mistakes."""
    named = (pattern.lstrip("+-") for pattern in (*(choice.only or ()), *choice.exclude))
    certain = {name for name in named if "*" not in name and "__" not in name}  # a server's tools come later
    return sorted(certain - {*known, RECALL.name, SLEEP.name})


def _loaders(chosen: Sequence[Tool], choice: ToolChoice, tools: Sequence[Tool]) -> set[str]:
    """The tools that load the chosen deferred ones, unless they are excluded. A tool chosen by name needs none."""
    patterns = choice.only or ()
    loaders = {tool.loaded_by for tool in chosen if tool.loaded_by and tool.name not in patterns}
    return loaders - _excluded(choice, tools)


def _excluded(choice: ToolChoice, tools: Sequence[Tool]) -> set[str]:
    """The tools that the choice switches off expressly, and not by leaving them out."""
    removed = (pattern[1:] for pattern in choice.only or () if pattern.startswith("-"))
    return _matching([*choice.exclude, *removed], tools)


def _allowed(defaults: set[str], choice: ToolChoice, tools: Sequence[Tool]) -> set[str]:
    return _chosen(defaults, choice.only, tools) - _matching(choice.exclude, tools)


def _chosen(defaults: set[str], patterns: Sequence[str] | None, tools: Sequence[Tool]) -> set[str]:
    """Plain patterns replace the defaults; `+x` and `-x` adjust them."""
    if patterns is None:
        return defaults
    plain = [pattern for pattern in patterns if not pattern.startswith(("+", "-"))]
    names = _matching(plain, tools) if plain or not patterns else set(defaults)
    for pattern in patterns:
        if pattern.startswith("+"):
            names |= _matching([pattern[1:]], tools)
        elif pattern.startswith("-"):
            names -= _matching([pattern[1:]], tools)
    return names


def _matching(patterns: Sequence[str], tools: Sequence[Tool]) -> set[str]:
    return {tool.name for tool in tools if any(fnmatchcase(tool.name, pattern) for pattern in patterns)}
