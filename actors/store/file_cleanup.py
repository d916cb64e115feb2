"""Has the executors remove the files of sessions that have gone, and tries again until they have."""

import asyncio
import logging
import sqlite3
from collections import defaultdict
from functools import partial

from msgspec.structs import replace

from inspan.actors.store.databases import Databases
from inspan.bus.messages.deletion import DeleteSessionFiles, Leftovers
from inspan.bus.model.snapshots import TurnId
from inspan.common.errors import InspanError
from inspan.store.db import leftovers


class FileCleanup:
    """The background task that works through the `leftovers` table."""

    def __init__(self, databases: Databases) -> None:
        self._databases = databases
        self._running = asyncio.Lock()
        self._wanted = asyncio.Event()

    def wake(self) -> None:
        self._wanted.set()

    async def keep_up(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            try:
                await self.run()
            except (InspanError, sqlite3.Error) as error:
                logging.getLogger(__name__).error("%s", error)

    def add(self, *found: Leftovers) -> None:
        """Notes files to remove once their session is gone. For one in memory, that may be by a crash."""
        with self._databases.disk.transaction():
            for each in found:
                leftovers.add(self._databases.disk.sql, each)

    async def run(self) -> None:
        """Does what can be done now. If some of it fails, the rest is still done, and the first error is raised."""
        async with self._running:
            errors = []
            for rows in await self._due() if self._databases.coordinator else ():
                try:
                    await self._remove(rows)
                except InspanError as error:
                    errors.append(error)
            if errors:
                raise errors[0]

    async def _due(self) -> list[dict[int, Leftovers]]:
        """The rows whose sessions are gone, grouped into requests."""
        databases = self._databases
        pending = await databases.read(databases.disk, leftovers.pending)
        forked_in_memory = {state.header.parent_session for state in databases.in_memory()}
        groups = defaultdict[object, dict[int, Leftovers]](dict)
        for row, each in pending.items():
            exists = databases.log_of(each.session).head(each.session)
            if not (
                exists
                or each.session in databases.open_sessions
                or (each.ephemeral and each.session in forked_in_memory)
            ):
                groups[each.machine, each.ephemeral][row] = each
        return list(groups.values())

    async def _remove(self, rows: dict[int, Leftovers]) -> None:
        request = await self._request(list(rows.values()))
        if not self._databases.coordinator:
            return
        if await self._databases.coordinator.ask(request):
            with self._databases.disk.transaction():
                leftovers.drop(self._databases.disk.sql, rows)

    async def _request(self, gone: list[Leftovers]) -> DeleteSessionFiles:
        entry_ids = await asyncio.to_thread(_entry_ids, gone)
        kept_turns: set[TurnId] = set()
        kept_spill_files: set[str] = set()
        for log in self._databases.logs if entry_ids else ():
            turns, spill_files = await self._databases.read(log, partial(leftovers.still_needed, entry_ids=entry_ids))
            kept_turns |= turns
            kept_spill_files |= spill_files
        request = await asyncio.to_thread(_all_except, gone, kept_turns, kept_spill_files)
        if not (origins := {refs.origin for refs in request.task_refs}):
            return request
        forked = partial(leftovers.forked_checkpoints, origins=origins)
        return replace(request, kept_checkpoints=await self._databases.read(self._databases.disk, forked))


def _entry_ids(gone: list[Leftovers]) -> set[str]:
    with_turns = {turn.entry for each in gone for turn in each.turns}
    return with_turns | {entry for each in gone for entry in each.spill_files}


def _all_except(gone: list[Leftovers], kept_turns: set[TurnId], kept_spill_files: set[str]) -> DeleteSessionFiles:
    turns = [turn for each in gone for turn in each.turns]
    spill_files = [path for each in gone for paths in each.spill_files.values() for path in paths]
    return DeleteSessionFiles(
        gone[0].machine,
        tuple({each.session for each in gone}),
        turns=tuple(turn for turn in turns if turn not in kept_turns),
        spill_files=tuple(path for path in spill_files if path not in kept_spill_files),
        kept_turns=tuple(turn for turn in turns if turn in kept_turns),
        kept_spill_files=tuple(kept_spill_files),
        snapshot_owners=tuple({each.session for each in gone if not (each.ephemeral or each.child)}),
        task_refs=tuple(refs for each in gone for refs in each.task_refs),
    )
