"""Says what holds a session up, for `inspan ps` and the status line."""

from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.actors.coordinator.session.log_writer import LogWriter
from inspan.actors.coordinator.workers.registry import WorkerRegistry
from inspan.actors.coordinator.workspace.router import WorkspaceRouter

_NO_CALLER = "It needs your environment and keys again, which are never saved; open the session to go on."
_NO_WORKERS = "It is waiting for workers like the shell that prompted it; open it from there, or stop it."


def needs_user(waiting: str | None, log: LogWriter) -> bool:
    """Whether only the user can end a wait that `waiting_reason` has named."""
    return waiting in (_NO_CALLER, _NO_WORKERS) or log.problem is not None


def waiting_reason(core: SessionCore, log: LogWriter, workers: WorkerRegistry, router: WorkspaceRouter) -> str | None:
    """A sentence on what the session is waiting for, or None if nothing is in its way."""
    if log.problem:
        return str(log.problem)
    if questions := core.state.questions:
        return f"It has a question for you: {questions[0].question.title}"
    if not core.state.has_work:
        return None
    if not core.run_context.caller:
        return _NO_CALLER
    context = workers.context_of(core.run_context.caller)
    absent = [role for role in ("gateway", "executor") if not workers.available(role, context)]
    if absent and context:
        return _NO_WORKERS
    return f"It is waiting for the fleet's {' and '.join(absent)}." if absent else router.waiting_reason
