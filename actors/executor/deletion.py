"""Removes what deleted sessions have left on this machine. A repeat is harmless."""

import logging
import os
from pathlib import Path

from inspan.actors.executor.rewind.session_cleanup import delete_snapshots
from inspan.actors.executor.sync.copies.folders import delete_copies
from inspan.actors.executor.sync.origin import cleanup
from inspan.actors.executor.sync.origin.repository import open_repository
from inspan.actors.executor.sync.origin.transaction import transaction
from inspan.actors.executor.workspace import explain
from inspan.bus.messages.deletion import DeleteSessionFiles
from inspan.bus.model.caller import Caller
from inspan.common.errors import InspanError
from inspan.common.spill import delete_spill_files


def delete_session_files(agent_dir: Path, request: DeleteSessionFiles) -> None:
    """Removes the sessions' spill files, synced copies, snapshots, branches and refs. It blocks."""
    try:
        delete_spill_files(agent_dir, request.sessions, request.spill_files, kept=request.kept_spill_files)
        delete_copies(agent_dir, request.sessions)
        if request.snapshot_owners or request.turns:
            delete_snapshots(
                agent_dir, request.snapshot_owners, os.environ, turns=request.turns, kept=request.kept_turns
            )
        for origin in {refs.origin for refs in request.task_refs}:
            _delete_task_refs(agent_dir, origin, request)
    except OSError as error:
        raise InspanError(f"Cannot remove {explain(error)}.") from error


def _delete_task_refs(agent_dir: Path, origin: str, request: DeleteSessionFiles) -> None:
    """A checkout that is gone or that git refuses is given up on, or it would hold up every later deletion."""
    try:
        with (
            open_repository(origin, Caller.of(os.environ), agent_dir) as repository,
            transaction(repository, agent_dir),
        ):
            for fork, commit in request.kept_checkpoints:
                if fork.origin == origin:
                    cleanup.keep_files(repository, fork.name, commit)
            for task in request.task_refs:
                if task.origin == origin:
                    cleanup.delete_task(repository, task.name)
    except InspanError as error:
        logging.getLogger(__name__).warning("The branches of deleted tasks stay in %s: %s", origin, error)
