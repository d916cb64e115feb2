"""Read `mcp.json`, and use the logins that `inspan mcp login` made. See docs/mcp.md."""

from inspan.runtime.mcp.config import Exposure, ServerConfig, ServerList, read_servers
from inspan.runtime.mcp.oauth import oauth_for, saved_tokens

__all__ = ["Exposure", "ServerConfig", "ServerList", "oauth_for", "read_servers", "saved_tokens"]
