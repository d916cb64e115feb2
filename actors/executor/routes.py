"""The requests that an executor answers. Rewind, sandboxes and sync are loaded when a session first needs them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from inspan.actors.actor import Actor
from inspan.actors.executor import queries
from inspan.actors.executor.call import CallContext, ExecutorResources
from inspan.actors.executor.fs.images import fit_content
from inspan.actors.executor.fs.write_locks import WriteLocks
from inspan.actors.executor.git.layout import checkout_top
from inspan.actors.executor.rewind.overlaps import RunningCalls
from inspan.actors.executor.session_queues import abandon_if_stuck
from inspan.actors.executor.shell.piped import run_shell
from inspan.actors.executor.shell.processes import Processes
from inspan.actors.executor.shell.user_shell import UNSTARTED
from inspan.actors.executor.tools import CANCELLED, changes_one_file, is_read_only, run_tool
from inspan.actors.executor.workspace import explain
from inspan.actors.threads import POOL
from inspan.bus.call_ledger import Ledger
from inspan.bus.messages import executor, workspace_sync
from inspan.bus.messages.deletion import DeleteSessionFiles
from inspan.bus.messages.executor import ExpectCommand
from inspan.bus.messages.workers import Progress
from inspan.bus.messages.workspace_queries import DescribeEnvironment, DescribeWorkspace, WorkspaceQuery
from inspan.bus.model.caller import Caller
from inspan.bus.model.changes import Diff
from inspan.bus.model.placement import Sandbox
from inspan.bus.model.snapshots import Restoration
from inspan.bus.transport.loop import Future
from inspan.bus.transport.sockets import Peer, Routes
from inspan.bus.transport.wire import Greeting
from inspan.common.errors import InspanError

if TYPE_CHECKING:
    from inspan.actors.executor.rewind.history import FolderHistory
    from inspan.actors.executor.rewind.recorder import CallRecorder
    from inspan.actors.executor.sandbox.pool import SandboxPool
    from inspan.actors.executor.sync.copies.environment import WorktreeEnvironment
    from inspan.actors.executor.sync.routes import SyncRoutes

_SYNC_BACK_SECONDS = 120
T = TypeVar("T")
R = TypeVar("R", executor.RunTool, executor.RunShell, WorkspaceQuery, executor.Restore, executor.DiffTurns)


class ExecutorRoutes:
    """The executor's request handlers, with the ledger that runs each call at most once."""

    def __init__(self, actor: Actor, report: Callable[[Progress], None]) -> None:
        self.ledger = Ledger(asyncio.get_running_loop(), actor.incarnation)
        self._actor = actor
        self._shared = ExecutorResources(Processes(actor), WriteLocks(), report, actor.agent_dir.path)
        self._tethered: set[str] = set()
        self._calls = RunningCalls()
        self._recorder_if_loaded: CallRecorder | None = None
        self._sandboxes_if_loaded: SandboxPool | None = None
        self._sync_if_loaded: SyncRoutes | None = None

    def routes(self) -> Routes:
        routes = Routes()
        self.ledger.listen(routes)
        routes.on(executor.Release, self._release)
        routes.on(executor.RunTool, partial(self._in_workspace, self._tool))
        routes.on(executor.RunShell, partial(self._in_workspace, self._shell))
        routes.on(executor.ProcessInput, self._write_input)
        routes.on(WorkspaceQuery, self._route_query)
        routes.on(executor.Restore, partial(self._in_workspace, self._restore))
        routes.on(executor.DiffTurns, partial(self._in_workspace, self._diff_turns))
        routes.on(executor.FinishSnapshots, lambda _, request: self._recorder.finish(request.session))
        routes.on(ExpectCommand, lambda _, notice: self._when_filled(notice.cwd, partial(self._expect_command, notice)))
        for query_type in queries.QUERY_TYPES:
            routes.on(query_type, lambda _, query: queries.answer(query))
        routes.on(executor.FitImages, lambda _, fit: asyncio.to_thread(fit_content, fit.content, fit.limits))
        routes.on(DeleteSessionFiles, self._delete_session_files)
        for kind in workspace_sync.MESSAGES:
            routes.on(kind, lambda _, message: self._sync.handle(message))
        return routes

    def greet(self, greeting: Greeting) -> None:
        self.ledger.greet(greeting)
        while self._tethered:
            self.ledger.release(self._tethered.pop())

    def busy(self) -> bool:
        return self.ledger.busy() or (self._sync_if_loaded is not None and self._sync.copies.unsynced)

    async def drained(self) -> None:
        """Returns once every result is in the log, and every change to a synced copy has been synced back."""
        await self.ledger.idle()
        with suppress(TimeoutError):
            async with asyncio.timeout(_SYNC_BACK_SECONDS):
                while self.busy():  # the workspaces are kept on threads, which set no event
                    await asyncio.sleep(0.02)
        if self._recorder_if_loaded:
            await self._recorder.finish_all()

    def close(self) -> None:
        self.ledger.cancel_all()
        self._shared.processes.kill_all()
        if self._sandboxes_if_loaded:
            self._sandboxes.close()
        if self._sync_if_loaded:
            self._sync.copies.close(is_drained=self._actor.draining.is_set())

    def _tool(self, request: executor.RunTool) -> object:
        def run(cancelled: Future[None]) -> Any:
            if workspace.sandbox:
                return self._sandboxes.ask(request, cancelled)
            record_write = self._recorder.record_write if workspace.snapshot_request else None
            worktree = self._worktree_of(workspace)
            in_worktree = worktree.counterpart if worktree else None
            call = CallContext(
                self._shared,
                request.work,
                workspace,
                cancelled,
                seen=request.seen,
                being_read=request.being_read,
                record_write=record_write,
                in_worktree=in_worktree,
            )
            return run_tool(request.name, request.arguments, call)

        def start(cancelled: Future[None]) -> Any:
            if not read_only:
                self._note_change(workspace)
            if not workspace.snapshot_request:
                return run(cancelled) if read_only else self._calls.unrecorded(workspace, run(cancelled))
            file = str(request.arguments.get("path")) if changes_one_file(request.name) else None
            return self._recorder.around(workspace, lambda: run(cancelled), cancelled, file)

        workspace = request.workspace
        read_only = is_read_only(request.name)
        return self.ledger.run(request, start, unstarted=CANCELLED, read_only=read_only)

    def _shell(self, request: executor.RunShell) -> object:
        def start(cancelled: Future[None]) -> Any:
            if request.ends_with_connection:
                self._tethered.add(request.work)
            else:
                self._note_change(request.workspace)
            if request.workspace.sandbox:
                return self._sandboxes.ask(request, cancelled)
            call = CallContext(self._shared, request.work, request.workspace, cancelled)
            return abandon_if_stuck(run_shell(request, call), cancelled)

        def start_counted(cancelled: Future[None]) -> Any:
            return self._calls.unrecorded(request.workspace, start(cancelled))

        return self.ledger.run(request, start if request.ends_with_connection else start_counted, unstarted=UNSTARTED)

    def _write_input(self, _: Peer, sent: executor.ProcessInput) -> None:
        self._shared.write_input(sent)
        if self._sandboxes_if_loaded:
            self._sandboxes.write_input(sent)

    def _route_query(self, peer: Peer, request: WorkspaceQuery) -> object:
        """What the first request to the model needs is answered even while a copy's files are being written."""
        filling = self._sync_if_loaded and self._sync.copies.filling_at(request.workspace.cwd)
        if filling and request.kind == DescribeWorkspace.__name__:
            return self._query(request)
        if filling and request.kind == DescribeEnvironment.__name__:
            return queries.describe_original(filling.original_folder, request.workspace.caller)
        return self._in_workspace(self._query, peer, request)

    def _query(self, request: WorkspaceQuery) -> object:
        return self._sandboxes.ask(request) if request.workspace.sandbox else queries.answer_in_workspace(request)

    async def _restore(self, request: executor.Restore) -> Restoration:
        from inspan.actors.executor.rewind.restoring import FileRewind

        def work(history: "FolderHistory") -> Restoration:
            rewind = FileRewind(history, workspace.cwd, request.path, request.limits, workspace.caller.umask)
            if request.as_turn:
                return rewind.restore(workspace.session, request.as_turn, request.include)
            return rewind.preview()

        workspace = request.workspace
        if request.as_turn:
            self._note_change(workspace)
        return await self._with_history(workspace, work)

    async def _diff_turns(self, request: executor.DiffTurns) -> Diff:
        from inspan.actors.executor.rewind.session_diff import session_diff

        def work(history: "FolderHistory") -> Diff:
            return session_diff(history, request.workspace.cwd, request.path, request.workspace.caller.umask)

        return await self._with_history(request.workspace, work)

    async def _with_history(self, workspace: executor.Workspace, work: Callable[["FolderHistory"], T]) -> T:
        """Does `work` on a thread, once the session's changes so far are in the workspace's snapshots."""
        recorder = self._recorder
        await recorder.finish(workspace.session)
        try:
            return await asyncio.to_thread(lambda: work(recorder.history(workspace)))
        except OSError as error:
            raise InspanError(f"The snapshots cannot be used: {explain(error)}.") from error

    def _expect_command(self, notice: ExpectCommand) -> None:
        def prewarm() -> None:

            if not notice.early or checkout_top(notice.cwd):  # any other folder waits until a command is certain
                loop.call_soon_threadsafe(lambda: self._recorder.prewarm(workspace, notice.limits, early=notice.early))

        loop = asyncio.get_running_loop()
        workspace = executor.Workspace(notice.session, notice.cwd, self._actor.own_caller or notice.caller)
        POOL.submit(prewarm)

    async def _delete_session_files(self, _: Peer, request: DeleteSessionFiles) -> bool:
        def delete() -> None:
            from inspan.actors.executor.deletion import delete_session_files  # slow to import, so not on the loop

            delete_session_files(self._actor.agent_dir.path, request)

        await asyncio.to_thread(delete)
        return True

    def _release(self, _: Peer, release: executor.Release) -> None:
        self._tethered.difference_update(release.works)
        self.ledger.release(*release.works)

    def _in_workspace(self, handler: Callable[[R], object], _: Peer, request: R) -> object:
        return self._when_filled(request.workspace.cwd, lambda: handler(self._with_ports(self._localised(request))))

    def _when_filled(self, cwd: str, handle: Callable[[], object]) -> object:
        return self._sync.admission.when_filled(cwd, handle) if self._sync_if_loaded else handle()

    def _with_ports(self, request: R) -> R:
        workspace = request.workspace
        if not (self._sync_if_loaded and (ports := self._sync.copies.port_variables_at(workspace.cwd))):
            return request
        caller = replace(workspace.caller, environ=Caller.of({**workspace.caller.variables, **ports}).environ)
        return replace(request, workspace=replace(workspace, caller=caller))

    def _localised(self, request: R) -> R:
        """The request with the environment and sandbox that it gets on this executor.

        On another machine than the fleet's, calls get this process's environment, and its sandbox if it has one.

        In a worktree they get the caller's, led away from the main checkout.
        """
        if worktree := self._worktree_of(request.workspace):
            return replace(request, workspace=worktree.applied_to(request.workspace))
        if not (own := self._actor.own_caller):
            return request
        asked = request.workspace.sandbox
        imposed = self._actor.sandbox
        sandbox = Sandbox(asked.network and imposed.network) if asked and imposed else asked or imposed
        return replace(request, workspace=replace(request.workspace, caller=own, sandbox=sandbox))

    def _worktree_of(self, workspace: executor.Workspace) -> "WorktreeEnvironment | None":
        if workspace.sandbox or not self._sync_if_loaded:
            return None
        return self._sync.copies.environment_at(workspace.cwd)

    def _note_change(self, workspace: executor.Workspace) -> None:
        if self._sync_if_loaded:
            self._sync.copies.note_change(workspace.cwd)

    @property
    def _recorder(self) -> "CallRecorder":
        if not self._recorder_if_loaded:
            from inspan.actors.executor.rewind.recorder import CallRecorder

            self._recorder_if_loaded = CallRecorder(self._actor.agent_dir.path, self._calls)
        return self._recorder_if_loaded

    @property
    def _sandboxes(self) -> "SandboxPool":
        if not self._sandboxes_if_loaded:
            from inspan.actors.executor.sandbox.pool import SandboxPool

            self._sandboxes_if_loaded = SandboxPool(self._actor.agent_dir, self._shared.report)
        return self._sandboxes_if_loaded

    @property
    def _sync(self) -> "SyncRoutes":
        if not self._sync_if_loaded:
            from inspan.actors.executor.sync.routes import SyncRoutes

            self._sync_if_loaded = SyncRoutes(self._actor.agent_dir.path, self._actor.own_caller)
        return self._sync_if_loaded
