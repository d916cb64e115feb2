"""Runs one checker in the background, and keeps what it finds until the model has been told."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from inspan.bundled.diagnostics.checkers import Checker, OldTexts
from inspan.bundled.diagnostics.problems import Findings, Problem, new_problems
from inspan.extension import Context

_GIVE_UP_SECONDS = 60
_MAX_FAILURES = 2  # in a row; one may be no fault of the checker's, as when its executor is replaced


class Monitor:
    """A check that misses its deadline goes on, takes in any later edits, and is reported once it is done."""

    def __init__(self, name: str, checker: Checker, ctx: Context) -> None:
        self.name = name
        self.checker = checker
        self.checking: asyncio.Task[None] | None = None
        self.failure: str | None = None  # the latest
        self._ctx = ctx
        self._failures = 0
        self._unchecked: dict[str, str | None] = {}
        self._before: dict[str, Findings] = {}  # as the model last knew them
        self._after: dict[str, Findings] = {}

    @property
    def has_given_up(self) -> bool:
        return self._failures >= _MAX_FAILURES

    async def before_edit(self, path: str, text: str | None, seconds: float) -> None:
        async with self._watching_for_failure(seconds):
            await self.checker.before_edit(path, text)

    def check(self, edited: OldTexts) -> None:
        self._unchecked = {**edited, **self._unchecked}
        if self._unchecked and not self.checking:
            self.checking = self._ctx.spawn(self._check())

    async def take_new_problems(self) -> dict[str, list[Problem]]:
        """What is new in each file, each only once. Nothing while a check is under way, as it may be out of date."""
        if self.checking:
            return {}
        before = self._before
        after = self._after
        self._forget()
        return {
            path: await asyncio.to_thread(new_problems, before.get(path, Findings()), findings)
            for path, findings in after.items()
        }

    async def stop(self) -> None:
        if checking := self.checking:
            checking.cancel()
            await asyncio.wait([checking])
        self.checking = None
        self._unchecked = {}
        self._forget()
        await self.checker.stop()

    async def _check(self) -> None:
        while edited := self._unchecked:
            self._unchecked = {}
            async with self._watching_for_failure(_GIVE_UP_SECONDS):
                before, after = await self.checker.compare(edited)
                self._before = {path: before.get(path, Findings()) for path in after} | self._before
                self._after |= after
                if after:
                    self._failures = 0
                    self.failure = None
        self.checking = None

    def _forget(self) -> None:
        self._before = {}
        self._after = {}

    @asynccontextmanager
    async def _watching_for_failure(self, seconds: float) -> AsyncIterator[None]:
        """Tells the user of any failure, however odd the server's output: it must never stop an edit."""
        try:
            async with asyncio.timeout(seconds):
                yield
        except Exception as error:
            self.failure = f"it took over {seconds:g} s" if isinstance(error, TimeoutError) else str(error).rstrip(": ")
            self._failures += 1
            self._forget()
            await self.checker.stop()
            ending = "It is off until /reload." if self.has_given_up else "It will be tried once more."
            self._ctx.notify(f"Diagnostics from {self.name} failed: {self.failure.rstrip('.')}. {ending}", "warning")
