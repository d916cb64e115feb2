"""Removes deleted sessions' snapshots from disk."""

from collections.abc import Collection, Mapping
from pathlib import Path

from inspan.actors.executor.rewind.history import session_key
from inspan.actors.executor.rewind.journal import journal_name
from inspan.actors.executor.rewind.retention import collect_garbage, journals
from inspan.actors.executor.snapshots.objects import ObjectStore, locked
from inspan.bus.model.snapshots import TurnId


def delete_snapshots(
    agent_dir: Path,
    sessions: Collection[str],
    variables: Mapping[str, str],
    *,
    turns: Collection[TurnId] = (),
    kept: Collection[TurnId] = (),
) -> None:
    """Deletes the journals of `sessions` and of `turns`, but not of `kept`, and all content that only they needed.

    A fork shares its source's turns, which is what `turns` and `kept` are for. It blocks, and may be repeated.
    """
    keys = {session_key(session) for session in sessions}
    spared = set(map(journal_name, kept))
    named = set(map(journal_name, turns)) - spared
    for directory in (*agent_dir.glob("snapshots/*"), *agent_dir.glob("workspaces/*/*/snapshots/*")):
        owners = [path for path in directory.glob("sessions/*") if path.name in keys]
        unfinished = directory / "deleting"
        if not (owners or unfinished.exists() or any(path.name in named for path in journals(directory))):
            continue
        with locked(directory):
            unfinished.touch()
            to_delete = named.union(*(path.read_text().split() for path in owners if path.exists())) - spared
            for path in journals(directory):
                if path.name in to_delete:
                    path.unlink()
            for marker in directory.glob("running/*"):
                if marker.read_text() in to_delete:
                    marker.unlink()
            # The latest snapshot has the files as the session left them. A running command needs it, though.
            if not any(directory.glob("running/*")):
                (directory / "entries").unlink(missing_ok=True)
            collect_garbage(ObjectStore(directory, variables))
            for path in (*owners, unfinished):
                path.unlink(missing_ok=True)
