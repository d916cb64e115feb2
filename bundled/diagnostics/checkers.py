"""The two kinds of checker. Each gives the findings in some files as they were before a turn's edits, and after."""

import asyncio
import shlex
from collections.abc import Coroutine, Mapping
from typing import Any, Protocol, TypeVar

from inspan.bundled.diagnostics.disk_changes import CHANGED, CREATED, DiskChanges
from inspan.bundled.diagnostics.language_server import LanguageServer
from inspan.bundled.diagnostics.problems import Findings, parse_linter_output
from inspan.bundled.diagnostics.settings import PROJECT_PATH, CheckerSettings
from inspan.extension import Context, InspanError, PipedProcess, ShellResult

T = TypeVar("T")
OldTexts = Mapping[str, str | None]  # of the edited files; None for one that is new
Comparison = tuple[dict[str, Findings], dict[str, Findings]]

_MAX_OTHER_FILES = 20
_LAST_WORDS = 300
_CANNOT_RUN = (126, 127)  # the shell's exit statuses


class Checker(Protocol):
    """A linter or a language server."""

    async def before_edit(self, path: str, text: str | None) -> None:
        """Does what has to be done while the file is as it was."""

    async def compare(self, edited: OldTexts) -> Comparison: ...

    def note_other_changes(self) -> None:
        """Says that files may have been changed by something other than an edit."""

    async def stop(self) -> None: ...


async def text_or_none(ctx: Context, path: str) -> str | None:
    """A file's text, unless it is gone, too large or not text."""
    try:
        return await ctx.read_file(path)
    except InspanError:
        return None


class Linter:
    """A command that reads a file from the disk, so it is run both before an edit and after it."""

    def __init__(self, command: str, root: str, ctx: Context) -> None:
        self._command = command
        self._root = root
        self._ctx = ctx
        self._before: dict[str, Findings] = {}

    async def before_edit(self, path: str, text: str | None) -> None:
        self._before.pop(path, None)
        self._before[path] = Findings() if text is None else await self._lint(path, text)

    async def compare(self, edited: OldTexts) -> Comparison:
        before = {path: self._before.pop(path) for path in edited if path in self._before}
        texts = {path: await text_or_none(self._ctx, path) for path in before}
        return before, {path: await self._lint(path, text) for path, text in texts.items() if text is not None}

    def note_other_changes(self) -> None:
        """It keeps nothing between turns."""

    async def stop(self) -> None:
        self._before.clear()

    async def _lint(self, path: str, text: str) -> Findings:
        ran = await self._ctx.shell(f"{PROJECT_PATH}\n{self._command} {shlex.quote(f'./{path}')}")
        found = parse_linter_output(ran.output, self._root)
        if ran.exit_code in _CANNOT_RUN or (ran.exit_code != 0 and not found):
            raise InspanError(f"it printed no FILE:LINE: lines, and {_ending(ran)}")
        if ran.truncated:
            raise InspanError(f"it printed too much about {path} to tell what is new")
        return Findings(text, tuple(found.get(path, ())))


class ServerChecker:
    """A language server, started on first use. It is given each text, so it holds no edit up.

    The files that were edited last stay open, so that an edit that breaks one of them is noticed too.
    """

    _process: PipedProcess
    _serving: "asyncio.Future[None]"
    _disk: DiskChanges

    def __init__(self, settings: CheckerSettings, root: str, ctx: Context) -> None:
        self._settings = settings
        self._root = root
        self._ctx = ctx
        self._server: LanguageServer | None = None
        self._recent: list[str] = []
        self._has_other_changes = False

    async def before_edit(self, path: str, text: str | None) -> None:
        """The old text is all that it needs."""

    async def compare(self, edited: OldTexts) -> Comparison:
        server = await self._current_server()
        self._recent = [*[path for path in self._recent if path not in edited][-_MAX_OTHER_FILES:], *edited]
        texts = {path: await text_or_none(self._ctx, path) for path in self._recent}
        now = {path: text for path, text in texts.items() if text is not None}
        then = {path: text for path, text in {**now, **edited}.items() if text is not None}
        before = await self._while_alive(server.check(then))
        server.note_changes({path: CREATED if old is None else CHANGED for path, old in edited.items() if path in now})
        return before, await self._while_alive(server.check(now))

    def note_other_changes(self) -> None:
        self._has_other_changes = True

    async def stop(self) -> None:
        if self._server:
            self._server = None
            self._process.kill()
            await asyncio.gather(self._serving, self._process.wait(), return_exceptions=True)

    async def _current_server(self) -> LanguageServer:
        """A running server that knows how the folder is now."""
        has_other_changes = self._has_other_changes
        self._has_other_changes = False
        if self._server and not self._serving.done():
            changes = await self._disk.find(self._ctx) if has_other_changes else {}
            if changes is not None:
                self._server.note_changes(changes)
                return self._server
        await self.stop()
        self._disk = await DiskChanges.start(self._ctx)
        self._process = await self._ctx.start_process(f"{PROJECT_PATH}\n{self._settings.server}")
        server = self._server = LanguageServer(self._process, self._settings, self._root)
        self._serving = asyncio.ensure_future(server.connection.serve())
        await self._while_alive(server.initialize())
        return server

    async def _while_alive(self, work: Coroutine[Any, Any, T]) -> T:
        """The work's result, unless the server ends first."""
        working = asyncio.ensure_future(work)
        try:
            await asyncio.wait((working, self._serving), return_when=asyncio.FIRST_COMPLETED)
            if working.done():
                return working.result()
        finally:
            working.cancel()
        self._serving.result()
        raise InspanError(f"it {_ending(await self._process.wait())}")


def _ending(result: ShellResult) -> str:
    return f"ended with status {result.exit_code}: {result.output.strip()[-_LAST_WORDS:]}"
