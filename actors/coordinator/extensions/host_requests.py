"""What a session's extensions ask for besides commands: an answer from the user, a shell command, or its state."""

import asyncio
from collections.abc import Sequence

from inspan.actors.coordinator.core.events import QuestionAsked, Report
from inspan.actors.coordinator.core.refusals import WorkspaceUnavailable
from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.actors.coordinator.deps import CoordinatorDeps
from inspan.actors.coordinator.extensions.manager import ExtensionHostManager
from inspan.actors.coordinator.session.log_writer import LogWriter
from inspan.actors.coordinator.workspace.router import WorkspaceRouter
from inspan.bus.messages.executor import Release, RunShell, ShellResult
from inspan.bus.messages.extensions import Exec, SessionInspection
from inspan.bus.model.questions import Question
from inspan.bus.model.records import Answered, Record
from inspan.bus.transport.loop import resolve
from inspan.bus.transport.sockets import Peer
from inspan.common.errors import InspanError


class HostRequests:
    """Answers the requests of one session's extension host."""

    def __init__(
        self,
        deps: CoordinatorDeps,
        core: SessionCore,
        log: LogWriter,
        host: ExtensionHostManager,
        router: WorkspaceRouter,
        report: Report,
    ) -> None:
        self._deps = deps
        self._core = core
        self._log = log
        self._host = host
        self._router = router
        self._report = report
        self._answers: dict[str, asyncio.Future[Answered]] = {}  # by the id of an open question

    async def ask_user(self, question: Question) -> Answered:
        """Wait for the answer. A repeat of the request waits for the same one."""
        answer = self._answers.get(question.id)
        if not answer:
            answer = asyncio.get_running_loop().create_future()
            self._answers[question.id] = answer
            self._report(QuestionAsked(question))
        return await asyncio.shield(answer)

    def deliver_answers(self, records: Sequence[Record]) -> None:
        for record in records if self._answers else ():
            if isinstance(record.fact, Answered) and record.fact.question in self._answers:
                resolve(self._answers.pop(record.fact.question), record.fact)

    async def run_shell(self, asker: Peer, request: Exec) -> ShellResult:
        """Run a command in the workspace. The executor is asked once: if it is lost, nobody knows how far it got."""
        workers = self._deps.workers
        work = request.work
        executor = self._router.executor()
        peer = await workers.await_worker(executor) if executor else None
        if not (executor and peer):
            raise WorkspaceUnavailable(self._core.state)

        def cancel(_: object) -> None:
            workers.cancel(work)

        host_ended = self._host.ended
        host_ended.add_done_callback(cancel)
        workspace = self._router.workspace(self._host.caller)
        run = RunShell(
            work,
            self._deps.epoch,
            executor,
            workspace,
            request.command,
            ends_with_connection=True,
            is_piped=request.is_piped,
        )
        try:
            with self._deps.relayed.track(work, asker):
                return await workers.assign(peer, work, run, asker.send)
        except InspanError as error:
            lost = InspanError("The executor was lost, so the command's outcome is unknown.")
            raise lost if error.code == "gone" else error from None
        finally:
            host_ended.remove_done_callback(cancel)
            peer.send(Release((work,)))

    async def inspect(self) -> SessionInspection:
        """How the session stands. It is answered once the store has all of that."""
        core = self._core
        inspection = SessionInspection(
            state=core.state,
            model=core.run_context.model,
            tools=tuple(routed.tool for routed in core.active_tools.active.values()),
            declared_tools=tuple(core.branch.prompt.tools),
            system_prompt=core.active_tools.prompt.text,
            context_tokens=core.branch.tokens,
            budget=core.budget,
            caller=core.run_context.caller or self._host.caller,
            overrides=core.run_context.overrides,
        )
        await self._log.saved()
        return inspection
