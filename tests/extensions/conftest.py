import shutil
from textwrap import dedent

import pytest

HEADER = "from inspan.extension import *\next = Extension()\n"  # two lines, before each test's own


@pytest.fixture
def harness(harness):
    """Also clears what a test has put in the agent directory and the home folder."""
    yield harness
    for name in ("extensions", "skills", "prompts", "themes", "packages", "mcp-cache", "mcp-auth"):
        shutil.rmtree(harness.agent_dir.path / name, ignore_errors=True)
    for name in ("trust.json", "mcp.json", "SYSTEM.md", "APPEND_SYSTEM.md"):
        (harness.agent_dir.path / name).unlink(missing_ok=True)
    shutil.rmtree(harness.root / "home/.agents", ignore_errors=True)


@pytest.fixture
def put():
    def put(path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
        return path

    return put


@pytest.fixture
def extension(put, tmp_path):
    """Writes an extension whose own first line is line 3, and returns its path."""
    return lambda code, path=None: put(path or tmp_path / "ext.py", HEADER + dedent(code).lstrip("\n"))
