"""Tells the model of the errors that its edits have brought, from the project's language servers and linters.

Files are checked once a turn's calls are all done, so a change that takes several edits is not judged half-way.
"""

import asyncio
from contextlib import suppress
from pathlib import PurePosixPath

from inspan.bundled.diagnostics.checkers import Linter, ServerChecker
from inspan.bundled.diagnostics.monitor import Monitor
from inspan.bundled.diagnostics.problems import report
from inspan.bundled.diagnostics.settings import DiagnosticsSettings, chosen_checkers, presence_test
from inspan.extension import Context, Continue, Extension, InspanError, ToolUse, events

ext = Extension()
_EDITING_TOOLS = ("edit", "write")
_IDLE_SECONDS = 600
_UNTRUSTED = "Diagnostics are off, as this project is not trusted; use --approve, or `inspan trust`."


class Diagnostics:
    """The checkers of one session, and the edits of the turn under way."""

    def __init__(self, ctx: Context) -> None:
        self._settings = ctx.setting("diagnostics", DiagnosticsSettings)
        self._checkers = chosen_checkers(self._settings)
        self._monitors: dict[str, Monitor | None] = {}  # None: the project lacks it
        self._place: tuple[object, ...] = ()  # where those run
        self._edits: dict[str, tuple[str, str | None]] = {}  # the path and the old text, by call
        self._idle: asyncio.Task[None] | None = None

    async def before_call(self, call: ToolUse, ctx: Context) -> None:
        given = call.arguments.get("path")
        if call.name not in _EDITING_TOOLS or not isinstance(given, str):
            if not call.read_only:
                self.note_other_changes()
            return
        if not any(checker.covers(given) for checker in self._checkers.values()):
            return
        root = await self._root(ctx)
        real = PurePosixPath(await ctx.real_path(given, existing=call.name == "edit"))
        if not real.is_relative_to(root):  # trust ends there
            return
        path = str(real.relative_to(root))
        if monitors := await self._monitors_for(path, root, ctx):
            text = await ctx.read_file(str(real))
            if all(path != edited for edited, _ in self._edits.values()):
                await asyncio.gather(
                    *(each.before_edit(path, text, self._settings.timeout_seconds) for each in monitors)
                )
            self._edits[call.id] = (path, text)

    async def after_turn(self, turn: events.TurnEnd) -> str | None:
        """The new errors that are known by the deadline. Only a turn with edits, and the last one, wait for them."""
        succeeded = {result.tool_call_id for result in turn.tool_results if not result.is_error}
        edited = dict(reversed([edit for call, edit in self._edits.items() if call in succeeded]))
        self._edits.clear()
        for monitor in self._working():
            monitor.check({path: text for path, text in edited.items() if self._checkers[monitor.name].covers(path)})
        checking = [monitor.checking for monitor in self._working() if monitor.checking]
        if checking and (edited or not turn.tool_results):
            await asyncio.wait(checking, timeout=self._settings.timeout_seconds)
        return report({monitor.name: await monitor.take_new_problems() for monitor in self._working()})

    def note_other_changes(self) -> None:
        for monitor in self._working():
            monitor.checker.note_other_changes()

    def begin_run(self) -> None:
        self._edits.clear()
        self.note_other_changes()

    async def end_run(self, ctx: Context) -> None:
        """Stops the servers: at once in a sandbox or a copy, which others are waiting for, or else after a while."""

        async def stop_when_idle() -> None:
            config = (await ctx.snapshot()).state.config
            await asyncio.sleep(0 if config.sandbox or config.placement else _IDLE_SECONDS)
            if not (await ctx.snapshot()).state.run:
                await self._stop()

        if self._idle:
            self._idle.cancel()
        self._idle = ctx.spawn(stop_when_idle()) if self._monitors else None

    def describe(self) -> str:
        def state(name: str) -> str:
            if name not in self._monitors:
                return "not needed yet"
            if not (monitor := self._monitors[name]):
                needs = " or ".join(self._checkers[name].needs)
                return f"not installed, or there is no {needs}" if needs else "not installed"
            return f"failed: {monitor.failure}" if monitor.failure else "in use"

        return "\n".join(
            f"{name} ({' '.join(each.extensions)}): {state(name)}" for name, each in self._checkers.items()
        )

    async def _root(self, ctx: Context) -> str:
        """The folder where the tools run. If they have moved, the checkers start anew there."""
        state = (await ctx.snapshot()).state
        place = (state.machine, state.folder, state.config.sandbox)
        if place != self._place:
            await self._stop()
            self._monitors.clear()
            self._place = place
        return await ctx.real_path(".")

    async def _monitors_for(self, path: str, root: str, ctx: Context) -> list[Monitor]:
        for name, settings in self._checkers.items():
            if name not in self._monitors and settings.covers(path):
                checker = Linter(settings.linter, root, ctx) if settings.linter else ServerChecker(settings, root, ctx)
                is_present = (await ctx.shell(presence_test(settings))).exit_code == 0
                self._monitors[name] = Monitor(name, checker, ctx) if is_present else None
        return [monitor for monitor in self._working() if self._checkers[monitor.name].covers(path)]

    def _working(self) -> list[Monitor]:
        return [monitor for monitor in self._monitors.values() if monitor and not monitor.has_given_up]

    async def _stop(self) -> None:
        await asyncio.gather(*(monitor.stop() for monitor in self._working()))


class _Session:
    diagnostics: Diagnostics | None = None  # None in a project that is not trusted, or if the settings are wrong


@ext.on("session_start")
async def start(ctx: Context) -> None:
    if ctx.trusted:
        _Session.diagnostics = Diagnostics(ctx)
    else:
        ctx.notify(_UNTRUSTED, "warning")


@ext.on("before_agent_start")
async def begin_run() -> None:
    if _Session.diagnostics:
        _Session.diagnostics.begin_run()


@ext.on("tool_call")
async def before_call(call: ToolUse, ctx: Context) -> None:
    if _Session.diagnostics:
        with suppress(InspanError):  # a file that cannot be read is not checked, and the tool says what is wrong
            await _Session.diagnostics.before_call(call, ctx)


@ext.on("turn_end")
async def after_turn(turn: events.TurnEnd) -> str | Continue | None:
    errors = await _Session.diagnostics.after_turn(turn) if _Session.diagnostics else None
    return Continue(errors) if errors and not turn.tool_results else errors


@ext.on("agent_settled")
async def end_run(ctx: Context) -> None:
    if _Session.diagnostics:
        await _Session.diagnostics.end_run(ctx)


@ext.command("diagnostics")
async def show(ctx: Context) -> str:
    """Show the language servers and linters that check the model's edits."""
    if _Session.diagnostics:
        return _Session.diagnostics.describe()
    return 'Diagnostics are off, as "diagnostics" in settings.json is wrong.' if ctx.trusted else _UNTRUSTED
