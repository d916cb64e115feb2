"""Runs many prompts, each as a detached session in a workspace of its own.

A batch keeps no record of its own. A task's session id follows from the file, the folder and the prompt,
so running the same command again finds the same sessions and resumes those that are not done.
"""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import msgspec

from inspan.bus.codec import JsonStruct
from inspan.bus.messages.commands import (
    Abort,
    Command,
    ConfigChange,
    DescribeFleet,
    ModelSelector,
    PlacementOptions,
    Resume,
    SnapshotCheckout,
)
from inspan.bus.messages.store import AwaitActivity, ReadState
from inspan.bus.model.config import Config
from inspan.bus.model.placement import SyncedCopy
from inspan.bus.model.state import SessionState
from inspan.bus.transport.loop import sleep
from inspan.common.errors import InspanError
from inspan.common.file_lock import lock
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.locate import new_header
from inspan.frontends.client.outcome import read_outcome
from inspan.frontends.client.session import Session, new_id, user_message
from inspan.frontends.client.tasks.control import resume_opened
from inspan.frontends.client.tasks.starting import send_first_prompt
from inspan.store.projections.tasks import task_of

MAX_TASKS = 10_000
_POLL_SECONDS = 0.02


class BatchTask(JsonStruct, frozen=True):
    """One line of the tasks file."""

    prompt: str
    name: str | None = None


class TaskStatus(JsonStruct, frozen=True, omit_defaults=False):
    """How far one task has got."""

    session: str
    task: str
    state: Literal["queued", "working", "done", "failed"] = "queued"
    host: str | None = None
    branch: str | None = None  # None if nothing was changed
    cost: float = 0
    result: str = ""  # the answer, or why there is none
    output: Any = None  # the answer's value, if there is an output schema


def parse_tasks(text: str, source: str) -> list[BatchTask]:
    """Reads a prompt from each line. A JSON object has a `prompt`, which may span lines, and may have a `name`."""
    if re.match(r'\s*\[\s*["{]', text):
        raise InspanError(f"{source} is a JSON array; put one prompt, or one JSON object, on each line.")
    tasks = []
    for number, line in enumerate((line.strip() for line in text.split("\n")), 1):
        try:
            task = msgspec.json.decode(line, type=BatchTask) if line.startswith("{") else BatchTask(line)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InspanError(f'Line {number} of {source} is not like {{"prompt": "..."}}: {error}.') from error
        tasks += [task] if task.prompt.strip() and not line.startswith(("#", "//", "```")) else []
    if not 0 < len(tasks) <= MAX_TASKS:
        raise InspanError(f"{source} has {len(tasks):,} tasks; give from 1 to {MAX_TASKS:,}, a prompt on each line.")
    return tasks


class Batch:
    """Runs the tasks of one file, and keeps the status of each in `rows`."""

    def __init__(self, connection: Connection, tasks: Sequence[BatchTask], identity: str, cwd: str) -> None:
        self._connection = connection
        self._cwd = cwd
        self._lock = (
            connection.agent_dir.run / f"batch-{hashlib.sha256(repr((identity, cwd)).encode()).hexdigest()[:16]}.lock"
        )
        self._tasks: dict[str, BatchTask] = {}
        repeats = Counter[str]()
        for task in tasks:
            repeats[task.prompt] += 1
            digest = hashlib.sha256(repr((identity, cwd, task.prompt, repeats[task.prompt])).encode()).hexdigest()
            self._tasks[f"task-{digest[:10]}"] = task
        self.rows = {session: TaskStatus(session, task.name or task.prompt) for session, task in self._tasks.items()}
        self._running: set[str] = set()
        self._aborted = False
        self._placement: SyncedCopy | None = None

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Locks the batch. Otherwise two commands would each find a task unstarted, and both send its prompt."""
        if (held := lock(self._lock)) is None:
            raise InspanError("This batch is already running; watch it with `inspan ps`, or give another --name.")
        try:
            yield
        finally:
            os.close(held)

    async def run(
        self,
        label: str | None,
        change: ConfigChange,
        selector: ModelSelector,
        at_once: int,
        on_change: Callable[[], object],
    ) -> None:
        """Runs every task that is not done.

        The fleet queues what no executor has room for. `at_once` only bounds how many sessions are open.
        """
        store = self._connection.store
        unstarted = list(reversed(self._tasks))
        cursor = (await store.ask(AwaitActivity(None))).cursor
        while True:
            while unstarted and not self._aborted and len(self._running) < at_once:
                await self._start_task(unstarted.pop(), label, change, selector)
                on_change()
            if not self._running:
                return
            activity = await store.ask(AwaitActivity(cursor))
            cursor = activity.cursor
            for session in self._running & activity.sessions.keys() if activity.sessions else set(self._running):
                await self._update_status(await store.ask(ReadState(session)))
            on_change()
            await sleep(self._connection.loop, _POLL_SECONDS)

    async def waiting(self) -> str | None:
        """Why the running tasks are waiting, if all of them are."""
        presences = (await self._connection.coordinator.ask(DescribeFleet())).sessions
        reasons = [presences[session].waiting if session in presences else None for session in self._running]
        return reasons[0] if reasons and all(reasons) else None

    async def abort(self) -> None:
        self._aborted = True
        ask = self._connection.coordinator.ask
        caller = self._connection.caller
        for sent in [ask(Command(session, new_id(), caller, Abort())) for session in self._running]:
            await sent

    async def _start_task(self, session: str, label: str | None, change: ConfigChange, selector: ModelSelector) -> None:
        connection = self._connection
        task = self._tasks[session]
        try:
            known = await connection.store.ask(ReadState(session))
        except InspanError as error:
            if error.code != "missing":
                raise
            known = None
        is_done = known and not known.blank and await self._update_status(known) == "done"
        if known and is_done and not _lacks_check(known, change):
            return
        self._placement = self._placement or await connection.coordinator.ask(
            SnapshotCheckout(self._cwd, label, connection.caller)
        )
        if known and not known.has_work:
            options = PlacementOptions(label, label is None, change.placement.sandbox)
            change = msgspec.structs.replace(change, placement=options)
        header = new_header(Config(self._cwd, placement=self._placement), session, background=True)
        opened = await Session.open(
            connection, header, ConfigChange() if known and known.has_work else change, selector
        )
        if self._aborted:
            return
        self._running.add(session)
        if not (opened.state.totals.user_messages or opened.state.queue):
            await send_first_prompt(opened, user_message(task.prompt), task.name)
        elif is_done:  # if it passes the new check as it is, the model has nothing to add
            await opened.send(Resume(detach=True))
        else:
            await resume_opened(opened, lambda: self._aborted)
        await self._update_status(await connection.store.ask(ReadState(session)))

    async def _update_status(self, state: SessionState) -> str:
        placement = state.config.placement
        row = self.rows[state.id]
        branch = f"inspan/{state.branch_name}" if isinstance(placement, SyncedCopy) and placement.has_branch else None
        row = TaskStatus(
            row.session,
            row.task,
            host=state.lease.machine if state.lease else None,
            branch=branch,
            cost=state.totals.usage.cost.total,
        )
        if state.has_work:
            row = msgspec.structs.replace(row, state="queued" if task_of(state).state == "queued" else "working")
        else:
            outcome = await read_outcome(self._connection, state)
            if outcome.problem:
                row = msgspec.structs.replace(row, state="failed", result=outcome.problem)
            else:
                output = outcome.output and outcome.output.value
                row = msgspec.structs.replace(row, state="done", result=outcome.text, output=output)
            self._running.discard(state.id)
        self.rows[state.id] = row
        return row.state


def _lacks_check(state: SessionState, change: ConfigChange) -> bool:
    """Whether a task that is done, and still open, has yet to pass a check or schema that the batch was given since."""
    task = task_of(state)
    schema = state.config.output_schema and state.config.output_schema.schema
    is_new_command = bool(change.check) and change.check != task.check_command
    is_new_schema = bool(change.output_schema) and change.output_schema != schema
    return task.is_open and (is_new_command or is_new_schema)
