"""Gives a new synced copy its first snapshot for nothing, as all of its files have just come out of a git store."""

from collections.abc import Mapping
from pathlib import Path

from inspan.actors.executor.rewind.history import FolderHistory
from inspan.actors.executor.rewind.index_file import IndexFile
from inspan.actors.executor.snapshots.objects import ObjectStore
from inspan.actors.executor.snapshots.walk import ScanIndex


def seed_history(
    agent_dir: Path, root: str, variables: Mapping[str, str], session: str, index: ScanIndex, source: ObjectStore
) -> None:
    """Starts a folder's history from a scan whose content is in `source`, which lasts as long as the folder."""
    history = FolderHistory(agent_dir, root, variables, watch=False)
    if history.objects.object_format != source.object_format:
        return
    with history.locked():
        if not history.has_index:
            history.register(session, "")
            history.objects.create()
            (history.directory / "objects/info/alternates").write_bytes(bytes(source.directory / "objects") + b"\n")
            IndexFile(history.directory).save(index, index.entries)
