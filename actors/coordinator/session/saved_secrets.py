"""The secrets in the agent directory's files, as they are at this moment.

Another fleet, a login in another terminal or a token's refresh can change those files while a tool runs, and the tool
may print them. So they are looked at again whenever output arrives, whether or not the session uses them.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress

from inspan.actors.coordinator.core.run_context import RunContext
from inspan.common.agent_dir import AgentDir
from inspan.common.config_file import read_config
from inspan.common.errors import InspanError
from inspan.common.file_cache import FileCache
from inspan.common.json_values import JsonObject
from inspan.common.secret_text import is_secret
from inspan.common.text import well_formed
from inspan.runtime.logins import read_logins
from inspan.runtime.mcp.oauth import saved_tokens, store_path
from inspan.runtime.mcp.secrets import written_secrets


class SavedSecrets:
    """Finds those of `auth.json`, of the user's and the project's `mcp.json`, and of MCP servers' logins."""

    def __init__(self, agent_dir: AgentDir) -> None:
        servers = agent_dir.path / "mcp.json"
        self._logins = FileCache(lambda: read_logins(agent_dir).secrets, agent_dir.auth)
        self._server_logins = FileCache(lambda: saved_tokens(agent_dir.path), store_path(agent_dir.path))
        self._servers = FileCache(lambda: read_config(servers, JsonObject), servers)

    def unmasked_in(self, run_context: RunContext) -> tuple[str, ...]:
        """Those that the run context does not have yet."""
        variables = run_context.caller.variables if run_context.caller else {}
        sources: list[Callable[[], Iterable[str]]] = [
            self._logins,
            self._server_logins,
            lambda: written_secrets(self._servers(), variables),
            lambda: written_secrets(run_context.discovery.resources.mcp, variables),
        ]
        found: list[str] = []
        for source in sources:
            with suppress(InspanError):  # whoever needs the file reports its mistake
                found += map(well_formed, source())
        return tuple(secret for secret in found if secret not in run_context.secrets and is_secret(secret))
