"""Loads a session's run context: its workspace's resources, its settings, its extensions, and its model.

A session with no extensions and no project settings needs one round, in which the gateway and the
executor are asked together.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from inspan.actors.coordinator.core.events import (
    ContextLoaded,
    ModelResolved,
    RegistrationChanged,
    Report,
    SecretsAdded,
)
from inspan.actors.coordinator.core.refusals import WorkspaceUnavailable
from inspan.actors.coordinator.core.run_context import RunContext, unknown_tools
from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.actors.coordinator.deps import CoordinatorDeps
from inspan.actors.coordinator.extensions.discovery import plan_for
from inspan.actors.coordinator.extensions.manager import ExtensionHostManager
from inspan.actors.coordinator.session.attached_clients import AttachedClients
from inspan.actors.coordinator.session.input_preprocessor import MODE_COMMAND
from inspan.actors.coordinator.workspace.router import WorkspaceRouter
from inspan.actors.threads import in_thread
from inspan.bus.messages.commands import ModelSelector
from inspan.bus.messages.extensions import ExtensionManifest
from inspan.bus.messages.gateway import GatewayOverrides, ResolvedModel, ResolveModel
from inspan.bus.messages.hooks import DecideTrust
from inspan.bus.messages.session_ui import SessionCatalog
from inspan.bus.messages.store import SessionOpened
from inspan.bus.messages.workspace_queries import DescribeEnvironment, DiscoverResources, Discovery
from inspan.bus.model.bundled import bundled_commands
from inspan.bus.model.caller import Caller
from inspan.bus.model.config import Config
from inspan.bus.model.conversation import THINKING_LEVELS, ThinkingLevel
from inspan.bus.model.placement import PinnedFolder
from inspan.bus.model.registrants import Hook
from inspan.bus.model.resources import Resources, SlashCommand
from inspan.bus.model.settings import Settings
from inspan.bus.model.state import SessionState
from inspan.bus.transport.loop import ignore_result
from inspan.bus.transport.wire import ErrorReply
from inspan.common.errors import InspanError
from inspan.runtime.project_trust import is_trusted, remembered_trust
from inspan.runtime.settings_files import read_settings

SAME_MODEL = ModelSelector()
_NO_RESOURCES = Resources()
_GATEWAY_HOOKS: tuple[Hook, ...] = ("before_provider_request", "after_provider_response")


class ContextLoader:
    """Builds a run context with `load`. Unless the request is then refused, `apply` gives it to the session."""

    def __init__(
        self,
        deps: CoordinatorDeps,
        core: SessionCore,
        host: ExtensionHostManager,
        router: WorkspaceRouter,
        clients: AttachedClients,
        report: Report,
    ) -> None:
        self._agent_dir = deps.agent_dir
        self._workers = deps.workers
        self._store = deps.store
        self._core = core
        self._host = host
        self._router = router
        self._clients = clients
        self._report = report
        self._trusted_by_hook: bool | None = None
        self._awaiting_trust: tuple[str, ...] = ()  # the project's files that are left out until the user decides

    async def load(
        self,
        caller: Caller,
        selector: ModelSelector = SAME_MODEL,
        config: Config | None = None,
        *,
        reload: bool = False,
    ) -> RunContext:
        """Load a run context. This starts, replaces or stops the extension host, as extensions may add to it.

        A failure becomes the context's `problem`, unless it concerns a model that was just named. `config` stands in
        for the session's own while that is being changed. With `reload`, the extensions are imported again.
        """
        core = self._core
        config = config or core.state.config
        run_context = core.run_context
        model_before = core.state.model
        early = asyncio.create_task(self._resolve(config, caller, selector, run_context.overrides))
        ignore_result(early)
        try:
            run_context = await self._load_resources(config, caller, reload)
        except InspanError as error:
            run_context = replace(run_context, problem=ErrorReply(str(error), error.code))
        is_current = run_context.overrides == core.run_context.overrides and model_before == core.state.model
        try:
            resolved = await (early if is_current else self._resolve(config, caller, selector, run_context.overrides))
        except InspanError as error:
            if selector != SAME_MODEL:
                raise
            run_context = replace(run_context, problem=run_context.problem or ErrorReply(str(error), error.code))
        else:
            run_context = replace(
                run_context,
                model=resolved.model,
                thinking=self._thinking(resolved, selector, run_context.settings),
                secrets=resolved.secrets,
                model_warnings=resolved.warnings,
                problem=run_context.problem or (ErrorReply(resolved.unusable) if resolved.unusable else None),
            )
        return replace(run_context, caller=caller.bound_to(run_context.model.provider))

    def apply(self, run_context: RunContext) -> None:
        """Give the core the run context. The store gets its caller, to hand back if the coordinator restarts."""
        session = self._core.state.id
        self._workers.set_context(session, run_context.caller)
        self._report(ContextLoaded(run_context))
        self.publish()
        self._store.send(SessionOpened(session, run_context.caller))

    def publish(self) -> None:
        """Report the extensions' tools, hooks and secrets to the core, and show frontends the commands."""
        if secrets := self._host.manifest.secrets:
            self._report(SecretsAdded(secrets))
        if self._host.is_starting:
            return
        if registered := self._host.registered:
            self._report(RegistrationChanged(registered))
        self._clients.send_catalog(self._catalog())

    def unloaded_commands(self, run_context: RunContext) -> list[SlashCommand]:
        """`/mode`, and the commands of the bundled extensions that are off. They yield to any other of their name."""
        taken = {command.name for command in self._host.manifest.commands}
        taken |= {template.entry.name for template in run_context.discovery.resources.templates}
        offered = (MODE_COMMAND, *bundled_commands(self._core.state.config.resources))
        return [command for command in offered if command.name not in taken]

    async def resolve_model(self, caller: Caller, selector: ModelSelector) -> ModelResolved:
        """Look up a model, without loading anything else."""
        run_context = self._core.run_context
        resolved = await self._resolve(
            self._core.state.config, caller, selector, self._overrides(run_context.discovery)
        )
        if resolved.unusable:
            raise InspanError(resolved.unusable)
        secrets = resolved.secrets + self._host.manifest.secrets
        return ModelResolved(resolved.model, self._thinking(resolved, selector, run_context.settings), secrets)

    def _thinking(self, resolved: ResolvedModel, selector: ModelSelector, settings: Settings) -> ThinkingLevel:
        asked = selector.thinking or resolved.thinking
        return thinking_level(asked, resolved, self._core.state, self._core.run_context, settings)

    async def _resolve(
        self, config: Config, caller: Caller, selector: ModelSelector, overrides: GatewayOverrides | None
    ) -> ResolvedModel:
        current = self._core.state.model
        request = ResolveModel(caller, selector.pattern, selector.provider, current, config.model_scope, overrides)
        return await self._workers.ask("gateway", request)

    async def _load_resources(self, config: Config, caller: Caller, reload: bool) -> RunContext:
        """All of the run context but the model and the caller."""
        trust = config.resources.trust
        address = self._router.address(config)
        discovery = await self._discover(config, caller, trust)
        guarded = discovery.resources.needs_trust
        # What was said of a folder here, or of all folders, does not hold for another machine's.
        if guarded and trust is None and not isinstance(config.placement, PinnedFolder):
            trust = remembered_trust(self._agent_dir, config.cwd)
            if trust is None:
                trust = await self._decide_trust(config, caller, discovery, reload)
                reload = False  # that has done it
            if trust:
                discovery = await self._discover(config, caller, trust)
        elif trust is None and not isinstance(config.placement, PinnedFolder):
            with suppress(InspanError):  # it has nothing to load, but an extension may want to run its programs
                trust = is_trusted(self._agent_dir, config.cwd)
        self._awaiting_trust = guarded if trust is None else ()
        settings = await self._load_extensions(config, caller, discovery, trusted=bool(trust), reload=reload)
        if self._host.manifest.paths != _NO_RESOURCES:
            discovery = await self._discover(config, caller, trust, self._host.manifest.paths)
        environment = await self._describe_environment(config, caller)
        return replace(
            self._core.run_context,
            settings=settings,
            discovery=discovery,
            environment=environment,
            problem=None,
            overrides=self._overrides(discovery),
            address=address if address == self._router.address(config) else None,
        )

    async def _describe_environment(self, config: Config, caller: Caller) -> tuple[str, ...]:
        if self._core.has_described(replace(self._core.state, config=config).folder):
            return ()
        try:
            return await self._router.query(DescribeEnvironment("", "", caller), caller, config)
        except WorkspaceUnavailable:  # the context is loaded again once the workspace has arrived
            return ()

    async def _decide_trust(self, config: Config, caller: Caller, discovery: Discovery, reload: bool) -> bool | None:
        """Whether to trust the project. The user's own extensions may decide, once for each time they are loaded."""
        if reload or self._trusted_by_hook is None:
            self._trusted_by_hook = None
            default = read_settings(self._agent_dir).default_project_trust
            if reload or not self._host.is_trusted:
                await self._load_extensions(config, caller, discovery, trusted=False, reload=reload)
            if "project_trust" in self._host.manifest.registered.hooks:
                self._trusted_by_hook = await self._host.ask(DecideTrust(discovery.resources.needs_trust))
            if self._trusted_by_hook is None:
                return None if default == "ask" else default == "always"
        return self._trusted_by_hook

    async def _load_extensions(
        self, config: Config, caller: Caller, discovery: Discovery, *, trusted: bool, reload: bool
    ) -> Settings:
        """Have the host run the extensions that the settings call for. Returns those settings."""
        settings = read_settings(self._agent_dir, discovery.resources.settings)
        user_home = caller.variables.get("HOME", "")
        # It looks at the paths of extensions, which may be on a mount that is stuck.
        plan = await in_thread(
            plan_for, self._agent_dir, user_home, config.resources, settings, discovery.resources, trusted=trusted
        )
        await self._host.configure(plan, caller, reload=reload)
        return settings

    async def _discover(
        self, config: Config, caller: Caller, trust: bool | None, more: Resources = _NO_RESOURCES
    ) -> Discovery:
        own = config.resources
        named = Resources(
            skills=own.skills + more.skills,
            prompts=own.prompts + more.prompts,
            themes=own.themes + more.themes,
            without=own.without,
            trust=trust,
        )
        user_home = caller.variables.get("HOME", "")
        request = DiscoverResources(config.cwd, str(self._agent_dir.path), config.context_files, named, user_home)
        if config.placement or config.sandbox:
            from inspan.actors.coordinator.workspace.discovery import discover_isolated

            return await discover_isolated(self._workers, self._router, config, caller, request)
        return await self._workers.ask_executor(self._core.state.id, request, caller)

    def _overrides(self, discovery: Discovery) -> GatewayOverrides | None:
        manifest = self._host.manifest
        session = self._core.state.id
        hooks = tuple(hook for hook in manifest.registered.hooks if hook in _GATEWAY_HOOKS)
        overrides = GatewayOverrides(session, discovery.resources.settings, manifest.providers, manifest.apis, hooks)
        return None if overrides == GatewayOverrides(session) else overrides

    def _catalog(self) -> SessionCatalog:
        run_context = self._core.run_context
        found = run_context.discovery.resources
        manifest = self._host.manifest
        templates = (template.entry for template in found.templates)
        skills = (
            SlashCommand(f"skill:{skill.name}", skill.description, "skill", skill.path, skill.scope)
            for skill in (found.skills if run_context.settings.enable_skill_commands else ())
        )
        asks = "approvals" in self._host.paths and (run_context.settings.approvals or {}).get("default") != "allow"
        return SessionCatalog(
            self._core.state.id,
            commands=(*manifest.commands, *templates, *self.unloaded_commands(run_context), *skills),
            shortcuts=manifest.shortcuts,
            themes=found.themes,
            extensions=self._host.paths,
            project_settings=found.settings,
            undecided=self._awaiting_trust,
            instructions=tuple(file.path for file in run_context.discovery.instructions),
            default_mode="ask" if asks else "allow-all",
        )


def refuse_unknown(
    config: Config, before: Config, run_context: RunContext, manifest: ExtensionManifest, own_tools: Sequence[str]
) -> None:
    """Tools and flags that were just named, and that nothing has, are most likely typing mistakes."""
    known = [*(tool.name for tool in (*run_context.discovery.tools, *manifest.registered.tools)), *own_tools]
    if config.tools != before.tools and run_context.discovery.tools and (names := unknown_tools(config.tools, known)):
        raise InspanError(f"There is no tool called {', '.join(names)}; `inspan --help` lists the built-in ones.")
    for name, value in config.resources.flags.items() - before.resources.flags.items():
        if name not in manifest.flags:
            raise InspanError(f"No such option: --{name}.", "unknown_option")
        if (manifest.flags[name] == "string") != isinstance(value, str):
            usage = f"takes a value, as in --{name}=VALUE" if value is True else "takes no value"
            raise InspanError(f"The option --{name} {usage}.")


def refuse_ambiguous(built_in_flags: Sequence[str], manifest: ExtensionManifest) -> None:
    """A built-in flag that an extension declares too may have been meant for the extension, which would not get it."""
    for name in built_in_flags:
        if name in manifest.flags:
            raise InspanError(
                f"--{name} is a built-in flag, and an extension declares it too; "
                f'rename it in the extension\'s `ext.flag("{name}")`, or use --no-extensions.',
                "flag_clash",
            )


def thinking_level(
    asked: ThinkingLevel | None, resolved: ResolvedModel, state: SessionState, before: RunContext, settings: Settings
) -> ThinkingLevel:
    model = resolved.model
    own = next((level for level in THINKING_LEVELS if level == state.thinking), None)
    if model.ref != state.model:
        # `off` on a model that cannot think was nobody's choice, so it does not carry over.
        own = settings.model_thinking_levels.get(str(model.ref)) or (own if before.model.reasoning else None)
    return model.nearest_level(asked or own or settings.default_thinking_level)
