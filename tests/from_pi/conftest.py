import shutil

import pytest


@pytest.fixture
def harness(harness):
    """Also clears the home folder, and the agent directory of all but the fleet's own files."""
    yield harness
    fleets = ("run", "fleet.log", "inspan.db", "index.db", "snapshots")
    for path in [*harness.agent_dir.path.iterdir(), *(harness.root / "home").iterdir()]:
        if not path.name.startswith(fleets):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
