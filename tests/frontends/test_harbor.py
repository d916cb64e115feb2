"""The Harbor adapter, through the real `harbor run`. INSPAN_TEST_HARBOR names that command."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from inspan.frontends.testing.scripted_model import call, say
from support.fleet import bash
from support.system import needs_namespaces

ROOT = Path(__file__).parents[2]
HARBOR = os.environ.get("INSPAN_TEST_HARBOR")
INSTRUCTION = "/app/greeting.txt should say `hello`, $(even) with 'quotes' and @marks.\n"
pytestmark = [pytest.mark.skipif(not HARBOR, reason="set INSPAN_TEST_HARBOR to the harbor command"), needs_namespaces]


def run_trial(harness, *options, seconds=60):
    """Runs a task whose test looks for a file, and returns the trial's result and its folder."""
    task = harness.project / "greet"
    (task / "tests").mkdir(parents=True)
    (task / "environment").mkdir()
    (task / "instruction.md").write_text(INSTRUCTION)
    (task / "task.toml").write_text(f'version = "1.0"\n[agent]\ntimeout_sec = {seconds}\n')
    (task / "tests/test.sh").write_text("#!/bin/bash\ngrep -c hello /app/greeting.txt >/logs/verifier/reward.txt\n")
    container = harness.project / "container"
    (container / "var/tmp/inspan-harbor").mkdir(mode=0o700, parents=True)
    harness.offer(cost={"input": 1000, "output": 2000})
    (container / "var/tmp/inspan-harbor/models.json").write_text(harness.agent_dir.models.read_text())
    environment = harness.env | {
        "PATH": f"{Path(sys.executable).parent}:{harness.env['PATH']}",
        "PYTHONPATH": f"{ROOT / 'bench'}:{ROOT / 'tests'}",
        "HARBOR_TELEMETRY": "off",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # or it is downloaded
    }
    command = [HARBOR, "run", "--quiet", "--yes", "--path", task, "--skip-credential-checks", *options]
    command += ["--agent", "harbor_agent:Inspan", "--model", "test/scripted", "--agent-kwarg", "skip_install=true"]
    command += ["--env", "support.harbor_local:LocalEnvironment", "--environment-kwarg", f"root={container}"]
    done = subprocess.run(command, cwd=harness.project, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    (result,) = harness.project.glob("jobs/*/greet*/result.json")
    return json.loads(result.read_text()), result.parent


def test_a_task_is_solved_and_its_cost_is_reported(own_harness):
    own_harness.model.play(call(bash("echo hello >greeting.txt"), prompt_tokens=100), say("Done.", prompt_tokens=200))
    result, trial = run_trial(own_harness, "--agent-kwarg", 'config={"retry": {"enabled": false}}')
    assert result["exception_info"] is None
    assert result["verifier_result"]["rewards"] == {"reward": 1}
    assert own_harness.model.requests[0].texts("user") == [INSTRUCTION.strip()]
    used = result["agent_result"]
    assert used["n_input_tokens"] == 300
    assert used["cost_usd"] == pytest.approx(0.3 + used["n_output_tokens"] * 0.002)
    assert (trial / "agent/answer.txt").read_text() == "Done.\n"
    assert "greeting.txt" in (trial / "agent/session.jsonl").read_text()


def test_a_task_that_times_out_is_stopped_and_still_has_its_cost(own_harness):
    own_harness.model.play(call(bash("echo hello >greeting.txt; exec sleep 600"), prompt_tokens=100))
    result, _ = run_trial(own_harness, seconds=15)
    assert result["exception_info"]["exception_type"] == "AgentTimeoutError"
    assert result["agent_result"]["n_input_tokens"] == 100
    assert not own_harness.pids("sleep")
