"""Turns `--on`, `--worktree` and `--sandbox` into a session's configuration. A wrong one is refused here."""

from msgspec.structs import replace

from inspan.actors.coordinator.deps import CoordinatorDeps
from inspan.actors.coordinator.workspace.router import WorkspaceRouter
from inspan.bus.messages.commands import PlacementOptions
from inspan.bus.messages.workspace_queries import NOWHERE, DiscoverResources
from inspan.bus.messages.workspace_sync import SnapshotOrigin
from inspan.bus.model.caller import Caller
from inspan.bus.model.config import Config
from inspan.bus.model.placement import FLEET, HERE, PinnedFolder, SyncedCopy
from inspan.bus.model.state import SessionState
from inspan.common.errors import InspanError


async def resolve_placement(
    deps: CoordinatorDeps,
    router: WorkspaceRouter,
    state: SessionState,
    config: Config,
    asked: PlacementOptions,
    caller: Caller,
) -> Config:
    if asked.sandbox or asked.no_sandbox:
        config = replace(config, sandbox=asked.sandbox)
    machine, colon, path = (asked.on or "").partition(":")
    if colon:
        config = await _in_folder(deps, router, config, machine, path, caller)
    elif machine == HERE:
        config = replace(config, placement=None)
    elif asked.on is not None or asked.worktree:
        config = replace(config, placement=await resolve_synced_copy(deps, config, asked.on, caller))
    if (config.placement, config.sandbox) != (state.config.placement, state.config.sandbox) and state.has_work:
        raise InspanError("The session is busy, so its tools stay where they are; wait for it, or abort it first.")
    if config.placement != state.config.placement and state.unsynced:
        raise InspanError("Some of the session's changes have not come back yet; go on with it as it is first.")
    return config


async def resolve_synced_copy(deps: CoordinatorDeps, config: Config, label: str | None, caller: Caller) -> SyncedCopy:
    """The placement for `--worktree` or `--on LABEL`. A session that has a synced copy already keeps its files."""
    if label is not None:
        deps.scheduler.require(label)
    if isinstance(config.placement, SyncedCopy):
        return replace(config.placement, label=label)
    return await deps.workers.ask("executor", SnapshotOrigin(config.cwd, caller.without_key(), label))


async def _in_folder(
    deps: CoordinatorDeps, router: WorkspaceRouter, config: Config, name: str, path: str, caller: Caller
) -> Config:
    if not path.startswith("/") or "\0" in path:
        raise InspanError(f"Give the whole path of the folder, as in --on {name}:/srv/project.")
    path = path.rstrip("/") or "/"
    if name == FLEET:
        config = replace(config, cwd=path, placement=None)
    else:
        machine = deps.scheduler.machine_named(name)
        config = replace(config, placement=PinnedFolder(machine.name, machine.key, path))
    try:
        await router.query(DiscoverResources(path, NOWHERE, instructions=False), caller, config)
    except InspanError as error:
        if error.code == "missing":
            raise InspanError(f"There is no folder {path} on {name}; make it, or name another.") from error
        raise
    return config
