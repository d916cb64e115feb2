"""Runs `notifyCommand` when a session that nobody is attached to comes to want the user's attention.

The store is told of an alert before it has its records, and again once the command has ended. So a kill in between
makes the next coordinator run the command, perhaps for the second time. The store keeps that in memory, like the caller
that the command needs.
"""

import asyncio
import logging
import os
from functools import partial

from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.actors.coordinator.deps import CoordinatorDeps
from inspan.actors.coordinator.session.log_writer import LogWriter
from inspan.actors.coordinator.workers.resend import ask_again_if_gone
from inspan.bus.messages.executor import Release, RunShell, Workspace
from inspan.bus.messages.store import AlertPending
from inspan.bus.model.caller import Caller
from inspan.bus.model.placement import PinnedFolder
from inspan.bus.model.tasks import Task
from inspan.bus.transport.loop import ignore_result
from inspan.common.callbacks import do_nothing
from inspan.common.errors import InspanError
from inspan.common.text import one_line
from inspan.runtime.settings_files import read_settings
from inspan.store.projections.tasks import alert_of, task_of

_TIMEOUT_SECONDS = 30
_WIDTH = 1000
log = logging.getLogger(__name__)


class Notifier:
    """Announces each of one session's alerts. Those from before it was loaded count as announced."""

    def __init__(self, deps: CoordinatorDeps, core: SessionCore, log_writer: LogWriter) -> None:
        self._deps = deps
        self._core = core
        self._log_writer = log_writer
        self._seen = {None, alert_of(core.state)}
        self._pending: str | None = None
        self._running: set[asyncio.Task[None]] = set()

    def update(self, *, attended: bool) -> None:
        """Call it whenever records were logged, before they go to the store."""
        alert = alert_of(self._core.state)
        if alert not in self._seen:
            self._seen.add(alert)
            if not attended:
                self._announce(alert)

    def repeat(self, alert: str | None) -> None:
        """Announce an alert that the last coordinator had not finished with, if it still stands."""
        if alert and alert == alert_of(self._core.state):
            self._announce(alert)

    def resend(self) -> None:
        """Tell a store that has restarted."""
        if self._pending:
            self._set_pending(self._pending)

    def _announce(self, alert: str | None) -> None:
        run_context = self._core.run_context
        if run_context.settings.notify_command and run_context.caller:
            self._set_pending(alert)
            running = asyncio.create_task(self._notify(task_of(self._core.state), run_context.caller))
            self._running.add(running)
            running.add_done_callback(self._running.discard)
            ignore_result(running)

    def _set_pending(self, alert: str | None) -> None:
        self._pending = alert
        self._deps.store.send(AlertPending(self._core.state.id, alert))

    async def _notify(self, task: Task, caller: Caller) -> None:
        try:
            await self._log_writer.saved()  # so that the command finds the task as it is told
            command, folder = self._command_and_folder()
            if command:
                workspace = Workspace(task.id, folder, caller.without_key(), _variables(task))
                find_executor = partial(self._deps.workers.await_executor, task.id, workspace.caller)
                await ask_again_if_gone(find_executor, partial(self._run, command, workspace))
        except InspanError as error:
            log.warning("notifyCommand failed: %s", error)
        if self._pending == task.alert:
            self._set_pending(None)

    def _command_and_folder(self) -> tuple[str | None, str]:
        """A trusted project's own command runs in the project, unless a sandbox or another machine can write there."""
        config = self._core.state.config
        run_context = self._core.run_context
        agent_dir = self._deps.agent_dir
        if "notifyCommand" not in run_context.discovery.resources.settings:
            return run_context.settings.notify_command, str(agent_dir.path)
        if config.sandbox or isinstance(config.placement, PinnedFolder):
            return read_settings(agent_dir).notify_command, str(agent_dir.path)
        return run_context.settings.notify_command, config.cwd

    async def _run(self, command: str, workspace: Workspace, executor: str) -> None:
        """An executor on this machine runs it, as that has the limits and namespaces of the user's shell."""
        workers = self._deps.workers
        if not (peer := workers.connection(executor)):
            raise InspanError("The executor was lost.", "gone")
        work = os.urandom(8).hex()
        request = RunShell(work, self._deps.epoch, executor, workspace, command, ends_with_connection=True)
        timer = asyncio.get_running_loop().call_later(_TIMEOUT_SECONDS, workers.cancel, work)
        try:
            result = await workers.assign(peer, work, request, do_nothing)
        finally:
            timer.cancel()
            peer.send(Release((work,)))
        if result.exit_code != 0:
            ending = "ran out of time" if result.cancelled else f"exited with status {result.exit_code}"
            raise InspanError(f"It {ending}. {one_line(result.output, _WIDTH)}")


def _variables(task: Task) -> dict[str, str]:
    """What the command is told. It is never put into the command's text, where a title could run as code."""
    return {
        "INSPAN_TASK_ID": task.id,
        "INSPAN_TASK_TITLE": task.title,
        "INSPAN_TASK_STATE": task.state,
        "INSPAN_TASK_MESSAGE": one_line(task.reason or task.last_line, _WIDTH),
        "INSPAN_TASK_FOLDER": task.cwd,
    }
