"""The limits that hold for one folder's snapshots, where a project has set others than the user's.

They are saved beside the snapshots, because old ones are deleted by whichever session happens to be running.
"""

from pathlib import Path

import msgspec

from inspan.bus.model.snapshots import SnapshotSettings
from inspan.common.agent_dir import AgentDir
from inspan.runtime.settings_files import read_settings

_FILE = "limits"


def save_limits(agent_dir: Path, directory: Path, limits: SnapshotSettings) -> None:
    """Notes the limits in use. The user's own are not saved, so that a change to them reaches idle folders too."""
    if limits == read_settings(AgentDir(agent_dir)).snapshots:
        (directory / _FILE).unlink(missing_ok=True)
    else:
        (directory / _FILE).write_bytes(msgspec.json.encode(limits))


def read_limits(agent_dir: Path, directory: Path) -> SnapshotSettings:
    """The folder's own limits, or else the user's."""
    try:
        return msgspec.json.decode((directory / _FILE).read_bytes(), type=SnapshotSettings)
    except (FileNotFoundError, msgspec.DecodeError):
        return read_settings(AgentDir(agent_dir)).snapshots
