"""Read `mcp.json`, and use the logins that `inspan mcp login` made. See docs/mcp.md."""

from inspan.runtime.mcp.config import Exposure, ServerConfig, ServerList, read_servers
from inspan.runtime.mcp.oauth import oauth_for
from inspan.runtime.mcp.secrets import written_secrets

__all__ = ["Exposure", "ServerConfig", "ServerList", "oauth_for", "read_servers", "written_secrets"]
