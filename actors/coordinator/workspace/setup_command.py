"""Runs the command of the setting `worktree.setup`, once in each new synced copy and before the model is asked.

The executor remembers whether a copy is set up. A command that a kill cuts short is run again from its start.
"""

import os

from msgspec.structs import replace

from inspan.actors.coordinator.deps import CoordinatorDeps
from inspan.bus.messages.executor import Release, RunShell, ShellResult, Workspace
from inspan.bus.messages.workspace_sync import IsSetUp, MarkSetUp
from inspan.bus.model.records import SetupFailed, WorkspaceLeased
from inspan.common.callbacks import do_nothing
from inspan.common.errors import InspanError
from inspan.common.text import one_line

_SHOWN_LINES = 20
_LINE_WIDTH = 300


async def set_up(
    deps: CoordinatorDeps, lease: WorkspaceLeased, workspace: Workspace, command: str
) -> ShellResult | None:
    """Run the command in the leased copy, unless it has run there. Returns its result if it failed."""
    if not (peer := deps.workers.connection(lease.worker)):
        raise InspanError("The executor has left.", "gone")
    if await peer.ask(IsSetUp(workspace.session)):
        return None
    work = f"setup-{os.urandom(6).hex()}"
    workspace = replace(workspace, cwd=lease.folder)
    request = RunShell(work, deps.epoch, lease.worker, workspace, command, ends_with_connection=True)
    try:
        result = await deps.workers.assign(peer, work, request, do_nothing)
    finally:
        peer.send(Release((work,)))
    if result.exit_code != 0:
        return result
    await peer.ask(MarkSetUp(workspace.session))
    return None


def describe_failure(command: str, result: ShellResult) -> SetupFailed:
    ending = "was killed" if result.exit_code is None else f"failed with exit code {result.exit_code}"
    lines = [one_line(line, _LINE_WIDTH) for line in result.output.split("\n") if line.strip()][-_SHOWN_LINES:]
    return SetupFailed("\n".join([f"The setup command `{one_line(command, _LINE_WIDTH)}` {ending}.", *lines]))
