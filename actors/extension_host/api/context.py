"""What an extension can do to its session: the `ctx` that its functions are given."""

import asyncio
import inspect
import os
from collections.abc import Callable, Coroutine, Sequence
from itertools import count
from typing import Any, Literal, TypeVar

import msgspec

from inspan.actors.extension_host.api.dialogs import Dialogs
from inspan.actors.extension_host.api.events import Drawing, as_view
from inspan.actors.extension_host.api.extension import Extension
from inspan.actors.extension_host.api.piped_process import PipedProcess
from inspan.actors.extension_host.api.subagents import ChildResult, run_child
from inspan.actors.extension_host.guarded_call import GuardedCall, describe_failure
from inspan.actors.extension_host.host import ExtensionHost
from inspan.bus.messages import commands
from inspan.bus.messages.executor import ShellResult
from inspan.bus.messages.extensions import Exec, SessionInspection
from inspan.bus.messages.gateway import Generate, ResolveModel
from inspan.bus.messages.store import Cursor, Follow, ReadPage
from inspan.bus.messages.workers import Cancel, Progress
from inspan.bus.messages.workspace_queries import ReadPath
from inspan.bus.model.conversation import CustomMessage, Message, SystemMessage, ThinkingLevel, View, text_of
from inspan.bus.model.entries import CustomEntry, Entry, LabelEntry, SessionInfoEntry, UsageEntry, read_entry
from inspan.bus.model.modes import Mode
from inspan.bus.model.state import SessionState
from inspan.common import secret_refs
from inspan.common.callbacks import do_nothing
from inspan.common.config_file import converted, read_config, update_config
from inspan.common.errors import InspanError
from inspan.common.http_route import HttpRoute, route_to
from inspan.common.ids import now_ms
from inspan.common.json_values import JsonObject
from inspan.common.secret_commands import run_secret_command
from inspan.common.text import well_formed
from inspan.frontends.client.session import new_id, user_message
from inspan.runtime.branch_reader import read_branch
from inspan.store.projections.branch import Branch
from inspan.store.projections.messages import estimate_tokens

T = TypeVar("T")
_PAGE = 5000


class Context(Dialogs):
    """What an extension's function can do to its session.

    In an async function, await its async methods. In a plain one, just call them.
    """

    def __init__(
        self,
        host: ExtensionHost,
        extension: Extension,
        guard: GuardedCall,
        call_id: str | None = None,
        work: str = "",
    ) -> None:
        super().__init__(host, extension, guard, call_id)
        self.session_id = host.session
        self.cwd = host.cwd
        self.project = host.project  # the user's folder, even if `cwd` is a copy of it, or `MACHINE:/path`
        self.agent_dir = host.agent_dir.path
        self.trusted = host.plan.trusted
        self.settings = host.plan.settings  # the user's and a trusted project's, unknown keys included
        self.project_mcp = host.plan.project_mcp  # a trusted project's `mcp.json`
        self._work = work
        self._parts = count()

    def flag(self, name: str) -> str | bool:
        """The value of a flag that this extension has registered."""
        return self._host.plan.resources.flags.get(name, self._extension.flags[name])

    def setting(self, key: str, shape: type[T], *, user_only: bool = False) -> T:
        """An object in the settings as a struct, with its defaults if it is missing. A mistake raises InspanError."""
        given = (self.user_file("settings.json") if user_only else self.settings).get(key)
        try:
            return converted({} if given is None else given, shape)
        except ValueError as error:
            raise InspanError(f'"{key}" in settings.json is wrong: {error}. Correct it, then /reload.') from None

    def user_file(self, name: str) -> JsonObject:
        """A JSON file in the agent directory, which may have comments. One that is missing reads as `{}`."""
        return read_config(self.agent_dir / name, JsonObject)

    def update_user_file(self, name: str, change: Callable[[JsonObject], object]) -> None:
        """Has `change` alter such a file's content in place. Sessions that do so at once keep each other's changes."""
        update_config(self.agent_dir / name, change)

    async def secret(self, command: str, purpose: str) -> str:
        """What a command, such as a password manager's, prints on the fleet's machine. It is never logged."""
        return await run_secret_command(command, os.environ, purpose, self._host.agent_dir.run)

    async def mask(self, *secrets: str) -> None:
        """Has these masked in tool output from now on, as providers' keys are. A placeholder such as `none` is not."""
        await self._host.mask(secrets)

    async def credential(self, template: str, purpose: str) -> str:
        """A key as settings give one: literal, `$VARIABLE` or `!command`. It is masked in tool output from now on."""
        with self._guard.paused():
            key = await secret_refs.evaluate(template, os.environ, purpose, self._host.agent_dir.run)
        await self.mask(key)
        return key

    def http_route(self, url: str) -> HttpRoute:
        """The proxy and the certificates that inspan itself would use for an http(s) URL."""
        return route_to(url, os.environ, self.user_file("settings.json").get("httpProxy"))

    def progress(self, text: str) -> None:
        """Sets what to show while this tool runs, in place of what was shown before."""
        if self._work and not self._guard.over:
            progress = Progress(self._work, next(self._parts), tail=well_formed(text))
            self._host.call_on_loop(lambda: self._host.coordinator.send(progress))

    def spawn(self, work: Coroutine[Any, Any, object]) -> "asyncio.Task[None]":
        """Runs a coroutine in the background until it ends or the host does. A failure is reported."""

        async def watched() -> None:
            try:
                await work
            except (Exception, SystemExit) as error:
                path = self._extension.path
                self._host.report(path, "task", str(describe_failure(error, self._host.roots[path], path)))

        return self._host.spawn(watched())

    async def snapshot(self) -> SessionInspection:
        """The session's state, model, active tools, system prompt, context size and remaining budget."""
        return await self._host.snapshot()

    async def messages(self) -> list[Message]:
        """What the model sees."""
        leaf = (await self.snapshot()).state.leaf
        path = await read_branch(self._host.connection.store, self.session_id, leaf)
        return Branch(path).messages

    async def branch(self) -> list[Entry]:
        """Every entry from the start of the session to its leaf. Compactions hide nothing."""
        return list(map(read_entry, await self._path()))

    async def entries(self, kind: str) -> list[Any]:
        """The data that `append_entry` has put on this branch, oldest first."""
        likely = (read_entry(raw) for raw in await self._path() if b'"custom"' in bytes(raw))  # decoding is the cost
        return [entry.data for entry in likely if isinstance(entry, CustomEntry) and entry.custom_type == kind]

    async def append_entry(self, kind: str, data: Any = None, *, view: Drawing | None = None) -> None:
        """Saves data in the session. The model never sees it; frontends do if it has a view or a renderer."""
        entry = CustomEntry(kind, msgspec.to_builtins(data), self._view(kind, data, view))
        await self._act(commands.AppendEntry(entry))

    async def send_message(
        self,
        text: str,
        *,
        kind: str = "note",
        data: Any = None,
        display: bool = True,
        deliver: Literal["aside", "steer", "followUp", "wake"] = "aside",
    ) -> None:
        """Adds a message for the model. An aside asks for no answer; the others start a run in an idle session.

        `wake` is for news from the background: its run counts toward the last one's limits, and a session that was
        stopped or is paused stays so.
        """
        view = self._view(kind, data, None)
        message = CustomMessage(kind, well_formed(text), display, msgspec.to_builtins(data), view, timestamp=now_ms())
        if deliver == "wake":
            await self._act(commands.Wake(message))
        else:
            await self._submit(commands.Submit(message, deliver, wake=deliver != "aside"))

    async def set_waiting(self, key: str, subject: str | None) -> None:
        """Says what the agent is waiting for, or with None, that this wait is over.

        Meanwhile the session counts as working, and its extensions keep running with nobody attached.
        """
        await self._act(commands.SetWait(key, subject and well_formed(subject)))

    async def send_user_message(self, text: str, *, deliver: Literal["steer", "followUp"] = "followUp") -> None:
        """Sends a message as if the user had typed it, though no slash command is expanded."""
        await self._submit(commands.Submit(user_message(text), deliver, verbatim=True))

    async def set_session_name(self, name: str) -> None:
        await self._act(commands.AppendEntry(SessionInfoEntry(name)))

    async def set_label(self, entry_id: str, label: str | None) -> None:
        """Labels an entry in the session's tree. None removes its label."""
        await self._act(commands.AppendEntry(LabelEntry(entry_id, label)))

    async def set_model(self, model: str | None = None, thinking: ThinkingLevel | None = None) -> None:
        await self._act(commands.SetModel(commands.ModelSelector(model, thinking=thinking)))

    async def set_mode(self, mode: Mode | None) -> None:
        """Changes the permission mode. None leaves it to the settings again."""
        await self._act(commands.SetMode(mode))

    async def abort(self) -> None:
        await self._act(commands.Abort())

    async def compact(self, instructions: str | None = None) -> None:
        """Starts a compaction of an idle session."""
        await self._act(commands.Compact(instructions))

    async def navigate(self, entry_id: str | None, *, summarise: bool = False) -> None:
        """Moves an idle session's leaf."""
        await self._act(commands.Navigate(entry_id, summarise))
        await self.wait_for_idle()

    async def wait_for_idle(self) -> None:
        """Returns once the session is idle.

        For commands and background tasks. A hook or a tool would be waiting for itself.
        """
        await self._until(lambda state: not (state.run or state.job))

    def reload(self) -> None:
        """Has the extensions loaded afresh, once the session has nothing under way."""

        async def when_quiet() -> None:
            await self._until(lambda state: not state.busy)
            caller = self._host.connection.caller
            reload = commands.Reload(reload=True)
            await self._host.coordinator.ask(commands.Command(self.session_id, new_id(), caller, reload))

        self._host.call_on_loop(lambda: self.spawn(when_quiet()))

    async def shell(
        self, command: str, *, timeout: float | None = None, on_output: Callable[[str], object] | None = None
    ) -> ShellResult:
        """Runs a shell command where the session's tools run. It is killed on a timeout or when this is cancelled."""
        host = self._host
        work = new_id()
        host.listeners[work] = on_output or do_nothing
        timer = host.loop.call_later(timeout, host.coordinator.send, Cancel(work)) if timeout else None
        try:
            with self._guard.paused():
                return await host.coordinator.ask(Exec(host.session, host.incarnation, work, command))
        finally:
            host.coordinator.send(Cancel(work))
            del host.listeners[work]
            if timer:
                timer.cancel()

    async def start_process(self, command: str) -> PipedProcess:
        """Starts a shell command where the session's tools run, to talk to over its stdin and stdout."""
        process = PipedProcess(self._host, command)
        with self._guard.paused():
            await process.started()
        return process

    async def read_file(self, path: str) -> str | None:
        """A text file of the workspace, wherever that is. None if there is no such file."""
        query = ReadPath(self.session_id, self.cwd, self._host.connection.caller, path)
        return (await self._host.coordinator.ask(query)).text

    async def real_path(self, path: str, *, existing: bool = False) -> str:
        """Where a tool that is given `path` would end up, with links followed.

        `existing` is for tools such as `read` and `edit`, which take a missing name for one that looks the same.
        """
        query = ReadPath(self.session_id, self.cwd, self._host.connection.caller, path, read=False, existing=existing)
        return (await self._host.coordinator.ask(query)).path

    async def complete(self, prompt: str, *, system: str = "", model: str | None = None) -> str:
        """Makes one model request outside the conversation. Its cost counts toward the session."""
        coordinator = self._host.coordinator
        work = new_id()
        now = await self.snapshot()
        caller = now.caller
        overrides = now.overrides
        chosen = await coordinator.ask(ResolveModel(caller, model, None, now.state.model, overrides=overrides))
        instructions = (SystemMessage(system, timestamp=now_ms()),) if system else ()
        messages = (*instructions, user_message(prompt))
        tokens = sum(map(estimate_tokens, messages))
        request = Generate(work, caller, chosen.model.ref, messages, context_tokens=tokens, overrides=overrides)
        try:
            with self._guard.paused():
                reply = await coordinator.ask(request)
        finally:
            coordinator.send(Cancel(work))
        await self._act(commands.AppendEntry(UsageEntry("extension", reply.provider, reply.model, reply.usage)))
        if reply.failed:
            raise InspanError(reply.error_message or "The request failed.")
        return text_of(reply.content)

    async def child(
        self,
        prompt: str,
        *,
        name: str | None = None,
        model: str | None = None,
        tools: Sequence[str] | None = None,
        instructions: str = "",
        flags: dict[str, str | bool] | None = None,
        on_news: Callable[[str, str], object] | None = None,
    ) -> ChildResult:
        """Runs a task in a session of its own, with this one's extensions and at most its active tools.

        Its cost counts here, its questions are asked here too, and cancelling this aborts it.
        `on_news` is given its id and a line on what it is doing.
        """
        with self._guard.paused():
            return await run_child(
                self._host,
                self,
                prompt,
                name=name,
                model=model,
                tools=tools,
                instructions=instructions,
                flags=flags or {},
                on_status=on_news,
            )

    async def _path(self) -> list[msgspec.Raw]:
        leaf = (await self.snapshot()).state.leaf
        path: list[msgspec.Raw] = []
        while leaf:
            page = await self._host.connection.store.ask(ReadPage(self.session_id, leaf, _PAGE))
            path[:0] = page.entries
            leaf = read_entry(path[0]).parent_id if page.more else None
        return path

    async def _act(self, action: commands.Action) -> None:
        await self._host.publish()
        await self._host.act(action)

    async def _submit(self, submit: commands.Submit) -> None:
        """Submits a message. A run that a detached command starts is detached too."""
        detach = any(invoked.detached for invoked in (await self.snapshot()).state.invocations)
        await self._act(msgspec.structs.replace(submit, detach=detach))

    async def _until(self, test: Callable[[SessionState], bool]) -> None:
        with self._guard.paused():
            while True:
                state = (await self.snapshot()).state
                if test(state):
                    return
                await self._host.connection.store.ask(Follow(self.session_id, Cursor(state.seq), live=False))

    def _view(self, kind: str, data: Any, given: Drawing | None) -> View | None:
        if given is None and (render := self._extension.renderers.get(kind)):
            given = render(data)
        return None if given is None else as_view(given)


class BlockingContext:
    """The context as a plain function has it, on its thread: each async method waits for its result."""

    def __init__(self, context: Context, loop: asyncio.AbstractEventLoop) -> None:
        self._context = context
        self._loop = loop

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._context, name)

        async def on_loop(*arguments: Any, **named: Any) -> Any:
            value = member(*arguments, **named)
            return await value if inspect.iscoroutine(value) else value

        if inspect.iscoroutinefunction(member) or name == "spawn":
            return lambda *a, **named: asyncio.run_coroutine_threadsafe(on_loop(*a, **named), self._loop).result()
        return member
