"""The loaded extensions of one session, and what they share: the links to the fleet, the manifest and the UI."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from inspan.actors.extension_host import loader
from inspan.actors.extension_host.api.extension import HOOKS, Extension, Handler
from inspan.actors.extension_host.crash_report import CrashReport
from inspan.actors.extension_host.guarded_call import describe_failure
from inspan.actors.process_groups import MARKER_VARIABLE
from inspan.bus.codec import encode
from inspan.bus.messages.commands import Action, Notify, Receipt
from inspan.bus.messages.extensions import (
    ExtensionCommand,
    ExtensionManifest,
    HostArgs,
    HostReady,
    Inspect,
    LoadPlan,
    SessionInspection,
    StartHost,
    UpdateManifest,
)
from inspan.bus.messages.session_ui import ExtensionUi
from inspan.bus.model.caller import Caller
from inspan.bus.model.placement import PinnedFolder
from inspan.bus.model.records import Notified, Registered
from inspan.bus.model.registrants import EXTENSION_HOST
from inspan.bus.model.resources import ExtensionSource, Resources, Shortcut, SlashCommand
from inspan.bus.transport.loop import Future, ignore_result
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.common.secret_text import is_secret
from inspan.common.system import forget_temporary_folder
from inspan.common.text import well_formed
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.session import new_id

T = TypeVar("T")


class HostConnection(Connection):
    """A client's connection to the fleet that never starts any of its processes."""

    def _watch(self) -> None:
        """Does nothing: a host ends with its fleet, so it never starts one."""

    def _offer_workers(self) -> None:
        """Does nothing: an extension may have changed the host's process context."""


class ExtensionHost:
    """One session's loaded extensions, and their connection to the fleet."""

    plan: LoadPlan  # these three are set by `load`
    cwd: str
    project: str

    def __init__(self, args: HostArgs, crash_report: CrashReport) -> None:
        self.agent_dir = AgentDir(args.agent_dir)
        self.session = args.session
        self.incarnation = args.incarnation
        self.crash_report = crash_report
        self._marker = args.marker
        self.loop = asyncio.get_running_loop()
        self.connection = HostConnection(self.loop, self.agent_dir, Caller.of(os.environ))  # the fleet's, until `load`
        self.connection.on_greeting.append(lambda _: self.spawn(self._announce_ready()))
        self.coordinator = self.connection.coordinator
        self.extensions: list[Extension] = []
        self.roots: dict[str, str] = {}  # a source's path, to where its code is on this machine
        self.tool_block_reason: str | None = None  # why every tool call must be blocked
        self.can_ask = False  # frontends take no questions while the session opens or closes
        self.display = ExtensionUi(self.session)
        self.listeners: dict[str, Callable[[str], object]] = {}  # for the output of commands, by work
        self._tasks: set[asyncio.Task[Any]] = set()
        self._secrets: set[str] = set()
        self._manifest_is_stale = True
        self._manifest_update: Future[None] | None = None

    def load(self, start: StartHost) -> None:
        self.plan = start.plan
        self.cwd = start.state.folder
        place = start.state.config.placement
        self.project = f"{place.machine}:{place.path}" if isinstance(place, PinnedFolder) else start.state.config.cwd
        self.adopt_caller(start.caller)
        had_tool_hook = any(
            "tool_call" in registered.hooks
            for registered in start.state.registrations
            if registered.registrant == EXTENSION_HOST
        )
        for source in self.plan.sources:
            self.extensions += self._load_or_report(source, start.fatal.get(source.path), had_tool_hook)
        self._report_name_clashes()

    def load_more(self, plan: LoadPlan) -> list[Extension]:
        """Loads the plan's extensions that are new. They take no part in the session until they are admitted."""
        self.plan = plan
        new = [source for source in plan.sources if source.path not in self.roots]
        return [extension for source in new for extension in self._load_or_report(source, None, had_tool_hook=False)]

    def admit(self, added: Sequence[Extension]) -> None:
        order = [source.path for source in self.plan.sources]
        self.extensions = sorted((*self.extensions, *added), key=lambda extension: order.index(extension.path))
        self._note_change()

    def _load_or_report(self, source: ExtensionSource, fatal: str | None, had_tool_hook: bool) -> list[Extension]:
        path = loader.local_path(source, self.agent_dir)
        self.roots[source.path] = path
        loaded = fatal or self._load(source, path)
        if not isinstance(loaded, str):
            return loaded
        problem = loaded
        if loader.may_check_tool_calls(source, path, had_tool_hook):
            self.tool_block_reason = self.tool_block_reason or problem
            problem += " (Tool calls are blocked until it loads, since it may be there to check them.)"
        self.report(source.path, "load", f"An extension was not loaded. {problem}")
        return []

    def _report_name_clashes(self) -> None:
        for kind in ("tools", "commands", "flags", "providers", "apis"):
            owners = self.owners(kind)
            for extension in self.extensions:
                for name in getattr(extension, kind):
                    if owners[name] is not extension:
                        problem = f"{extension.path} has {name!r}, but {owners[name].path} came first."
                        self.report(extension.path, "load", problem)

    def adopt_caller(self, caller: Caller) -> None:
        """Adopts a caller's environment and umask. What an extension has set for itself is kept."""
        old = self.connection.caller.variables
        new = caller.variables
        for name in old.keys() - new.keys():
            os.environ.pop(name, None)
        os.environ.update({name: value for name, value in new.items() if name and old.get(name) != value})
        os.environ[MARKER_VARIABLE] = self._marker
        os.environ["INSPAN_SESSION_ID"] = self.session  # so that `inspan -c` in a subprocess never takes this session
        os.environ["INSPAN_PYTHON"] = sys.executable  # for the script `isolated-python`
        forget_temporary_folder()
        os.umask(caller.umask)
        self.connection.caller = caller

    def handlers(self, event: str, among: Sequence[Extension] | None = None) -> Iterator[tuple[Extension, Handler]]:
        extensions = self.extensions if among is None else among
        return ((each, handler) for each in extensions for handler in list(each.handlers.get(event, ())))

    def owners(self, kind: str) -> dict[str, Extension]:
        """For each name of a tool, a command and so on, the first extension to have it."""
        owners: dict[str, Extension] = {}
        for extension in self.extensions:
            for name in list(getattr(extension, kind)):
                owners.setdefault(name, extension)
        return owners

    def act(self, action: Action) -> Future[Receipt]:
        return self.coordinator.ask(ExtensionCommand(self.session, self.incarnation, new_id(), action))

    async def snapshot(self) -> SessionInspection:
        await self.publish()
        return await self.coordinator.ask(Inspect(self.session, self.incarnation))

    async def mask(self, secrets: Iterable[str]) -> None:
        """Returns once the coordinator masks these in tool output."""
        if new := set(filter(is_secret, map(well_formed, secrets))) - self._secrets:
            self._secrets |= new
            self._manifest_is_stale = True
        await self.publish()

    def notify(self, notification: Notified) -> None:
        ignore_result(self.act(Notify(notification)))  # if this fails, there is nowhere else to say it

    def report(self, extension: str, event: str, problem: str) -> None:
        self.notify(Notified(problem, "error", extension, event))

    def show(self, display: ExtensionUi) -> None:
        encode(display)  # so that what cannot be sent fails in the extension that set it
        self.display = display
        self.call_on_loop(lambda: self.coordinator.send(self.display))

    def call_on_loop(self, act: Callable[[], object]) -> None:
        """Calls `act` on the event loop, from any thread. On the loop's own that is at once, to keep the order."""
        if threading.current_thread() is threading.main_thread():
            act()
        else:
            self.loop.call_soon_threadsafe(act)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def cancel_tasks(self, seconds: float) -> None:
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=seconds)

    async def publish(self) -> None:
        """Sends the manifest if it has changed, and returns once the coordinator has it."""
        if self._manifest_is_stale:
            self._manifest_is_stale = False
            self._manifest_update = self.coordinator.ask(
                UpdateManifest(self.session, self.incarnation, self._manifest())
            )
        if self._manifest_update and not self._manifest_update.done():
            await asyncio.shield(self._manifest_update)

    async def _announce_ready(self) -> None:
        try:
            await self.coordinator.ask(HostReady(self.session, self.incarnation, os.getpid()))
        except InspanError as error:
            if error.code == "stale":  # it was given up while it started
                os._exit(0)
        else:
            self.show(self.display)

    def _load(self, source: ExtensionSource, path: str) -> list[Extension] | str:
        """Loads one source. Returns its extensions, or what went wrong."""
        self.crash_report.heartbeat()
        try:
            with self.crash_report.running(source.path, f"{source.path}:1"):
                loaded = loader.load(source, path)
                encode(
                    [
                        (each.providers, [registered_tool.tool for registered_tool in each.tools.values()])
                        for each in loaded
                    ]
                )
        except BaseException as error:
            return str(describe_failure(error, path, source.path)).replace(path, source.path if source.files else path)
        for extension in loaded:
            extension.changed = self._note_change
        return loaded

    def _note_change(self) -> None:
        """Has the manifest sent again. Any thread may call this."""
        if not self._manifest_is_stale:
            self._manifest_is_stale = True
            self.loop.call_soon_threadsafe(lambda: self.spawn(self.publish()))

    def _manifest(self) -> ExtensionManifest:
        extensions = self.extensions
        registered = Registered(
            EXTENSION_HOST,
            tuple(owner.tools[name].tool for name, owner in self.owners("tools").items()),
            tuple(
                hook for hook in HOOKS if any(self.handlers(hook)) or (hook == "tool_call" and self.tool_block_reason)
            ),
            {name: owner.sections[name] for name, owner in self.owners("sections").items()},
            tuple(each.active_tools for each in extensions if each.active_tools is not None),
            changes_run_alone=any(each.wants_changes_alone for each in extensions),
        )
        commands = [(name, owner, owner.commands[name]) for name, owner in self.owners("commands").items()]
        defaults = {name: owner.flags[name] for name, owner in self.owners("flags").items()}
        paths = {
            kind: tuple(path for each in extensions for path in getattr(each.paths, kind))
            for kind in ("skills", "prompts", "themes")
        }
        return ExtensionManifest(
            registered,
            tuple(
                SlashCommand(name, command.description, "extension", owner.path, owner.scope, command.argument_hint)
                for name, owner, command in commands
                if not command.is_shortcut
            ),
            tuple(Shortcut(key, command.description) for key, _, command in commands if command.is_shortcut),
            {name: "string" if isinstance(default, str) else "boolean" for name, default in defaults.items()},
            {name: owner.providers[name] for name, owner in self.owners("providers").items()},
            tuple(self.owners("apis")),
            Resources(skills=paths["skills"], prompts=paths["prompts"], themes=paths["themes"]),
            tuple(sorted(self._secrets)),
        )
