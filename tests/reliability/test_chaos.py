import subprocess
import sys
from pathlib import Path

import pytest

CHAOS = Path(__file__).parents[2] / "bench" / "chaos.py"


@pytest.mark.timeout(300)
@pytest.mark.parametrize("start", [[], ["--honcho"]], ids=["by a command", "by honcho"])
def test_the_promises_hold_while_processes_are_killed(start):
    done = subprocess.run([sys.executable, CHAOS, "--kills", "15", "--sessions", "6", *start], capture_output=True)
    assert done.returncode == 0, done.stdout.decode() + done.stderr.decode()
