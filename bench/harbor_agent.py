"""inspan as an agent of Harbor, which runs Terminal-Bench. docs/cost.md has the command.

Harbor's own Python, 3.12 or later, imports this file, so it imports nothing of inspan. Each task's container gets a
wheel of this checkout, with the pinned versions of its dependencies.
"""

import json
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from harbor.agents.agent_auth_resolution import ModelConnectionSpec
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.agents.options import Cli, InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext, ModelUsage

CHECKOUT = Path(__file__).resolve().parent.parent
INSTALL_DIR = "/installed-agent"
AGENT_DIR = "/var/tmp/inspan-harbor"
SESSION = "harbor-trial"
PAUSED = 3  # the exit status of a run that reached --max-turns or --max-cost
PROVIDER_NAMES = {"gemini": "google", "together_ai": "together", "moonshot": "moonshotai"}  # Harbor's, and ours

# Everything stays in INSTALL_DIR, so that the task's own Python and PATH are as they were.
INSTALL_SCRIPT = f"""set -e
cd {INSTALL_DIR}
command -v uv >/dev/null || curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL=$PWD/uv sh
export PATH=$PATH:$PWD/uv UV_PYTHON_INSTALL_DIR=$PWD/python UV_TOOL_DIR=$PWD/tools UV_TOOL_BIN_DIR=/usr/local/bin
uv tool install --python '>=3.11' --compile-bytecode --constraints requirements.txt inspan-*.whl
"""


class InspanOptions(InstalledAgentOptions):
    """What `--agent-kwarg` may set. Its `config` is a settings.json, as a path or as JSON."""

    reasoning_effort: Annotated[
        Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"] | None, Cli("--thinking")
    ] = None
    max_turns: Annotated[int | None, Cli("--max-turns")] = None
    max_cost: Annotated[float | None, Cli("--max-cost")] = None


class Inspan(BaseInstalledAgent):
    """Runs a task's instruction through `inspan -p`, and reports the tokens and dollars of `inspan usage`."""

    capabilities = AgentCapabilities(reasoning_effort=True, native_config=True, resume=True, skills=True)
    options_model = InspanOptions
    MODEL_CONNECTION = ModelConnectionSpec(
        base_url_destination_names={"anthropic": "ANTHROPIC_BASE_URL", "openai": "OPENAI_BASE_URL", "default": None}
    )

    @staticmethod
    def name() -> str:
        return "inspan"

    def get_version_command(self) -> str:
        return "inspan --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.split()[-1]

    async def install(self, environment: BaseEnvironment) -> None:
        await self.ensure_system_dependencies(environment, ("bash", "curl", "git", "ripgrep"))
        for path in (*Path(built_wheel().name).glob("*.whl"), CHECKOUT / "requirements.txt"):
            await environment.upload_file(path, f"{INSTALL_DIR}/{path.name}")
        await self.exec_as_root(environment, INSTALL_SCRIPT)

    async def configure(self, environment: BaseEnvironment) -> None:
        await self.exec_as_agent(environment, f"mkdir -p -m 700 {AGENT_DIR}")
        settings = self.config_source or {}
        text = settings.read_text() if isinstance(settings, Path) else json.dumps(settings)
        await self._write(environment, "settings.json", text)

    @with_prompt_template
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        # On standard input, an instruction of any length is never taken for a flag or an @file.
        await self._write(environment, "instruction.md", instruction)
        logs = shlex.quote(str(self.environment_logs_dir))
        variables = {**self.model_connection.env, "INSPAN_DIR": AGENT_DIR}
        prompt = f"inspan -p {self._flags()} <{AGENT_DIR}/instruction.md >{logs}/answer.txt || [ $? = {PAUSED} ]"
        # The fleet stays up, since a task's tests may need a server that the model started.
        report = (
            f"inspan stop --all; inspan usage --json >{logs}/usage.json; "
            f"inspan export --force {SESSION} {logs}/session.jsonl"
        )
        try:
            await self.exec_as_agent(environment, prompt, env=variables)
        finally:  # a task that failed or timed out has cost money too
            await environment.exec(report, env=variables, timeout_sec=60)

    def populate_context_post_run(self, context: AgentContext) -> None:
        path = self.logs_dir / "usage.json"
        if not (path.exists() and path.stat().st_size):
            return
        usage = json.loads(path.read_text())
        total = model_usage(usage["total"])
        context.n_input_tokens = total.n_input_tokens
        context.n_cache_tokens = total.n_cache_tokens
        context.n_output_tokens = total.n_output_tokens
        context.cost_usd = total.cost_usd
        context.model_usage = {row["name"]: model_usage(row) for row in usage["model"]}

    def _flags(self) -> str:
        provider, _, model = (self.model_name or "").partition("/")
        if not model:
            raise ValueError("Give --model as provider/model, such as anthropic/claude-sonnet-4-5.")
        flags = ["--session-id", SESSION, "--provider", PROVIDER_NAMES.get(provider, provider), "--model", model]
        if self.skills_dir:
            flags += ["--skill", self.skills_dir]
        return f"{shlex.join(flags)} {self.build_cli_flags()}"

    async def _write(self, environment: BaseEnvironment, name: str, text: str) -> None:
        await self._upload_config_text(environment, content=text, remote_path=f"{AGENT_DIR}/{name}", filename=name)


def model_usage(row: dict[str, float]) -> ModelUsage:
    """A row of `inspan usage --json` as Harbor counts it, where input includes what the cache held."""
    return ModelUsage(
        n_input_tokens=row["input"] + row["cacheRead"] + row["cacheWrite"],
        n_cache_tokens=row["cacheRead"],
        n_output_tokens=row["output"],
        cost_usd=row["cost"],
    )


@cache
def built_wheel() -> tempfile.TemporaryDirectory[str]:
    """A folder with a wheel of the checkout. It is built once, so that all of a job's trials run the same code."""
    folder = tempfile.TemporaryDirectory(prefix="inspan-wheel-")
    subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", folder.name, CHECKOUT], check=True)
    return folder
