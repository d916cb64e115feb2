"""`inspan mcp`: edits `mcp.json`, and logs in. Sessions connect to the servers; `/mcp` in one shows their status."""

import shlex
from pathlib import Path
from typing import Any, get_args

import click

from inspan.bus.codec import JsonStruct
from inspan.common.config_file import read_config, update_config
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.frontends.cli.commands.packages import config_folder, is_trusted, local_flag
from inspan.frontends.cli.tables import json_flag, show_json, show_table
from inspan.frontends.shared.blocking import show, warn
from inspan.runtime.mcp.config import Exposure, ServerConfig, file_problems, read_servers


class _File(JsonStruct, frozen=True):
    mcp_servers: dict[str, Any] = {}


@click.group()
def mcp() -> None:
    """Add, remove, list and log in to MCP servers.

    \b
      inspan mcp add git -- uvx mcp-server-git
      inspan mcp list
    """


@mcp.command()
@click.argument("name")
@click.argument("target", nargs=-1, required=True, metavar="URL | -- COMMAND...")
@click.option("-e", "--env", multiple=True, metavar="NAME=VALUE", help="For a command. VALUE may be ${VARIABLE}.")
@click.option("-H", "--header", multiple=True, metavar="'NAME: VALUE'", help="For a URL. VALUE may be ${VARIABLE}.")
@click.option("--exposure", type=click.Choice(get_args(Exposure)), help="Declare its tools, or load them on demand.")
@click.option("--description", metavar="TEXT", help="What it offers, for the model's search.")
@local_flag
def add(
    name: str,
    target: tuple[str, ...],
    env: tuple[str, ...],
    header: tuple[str, ...],
    exposure: str | None,
    description: str | None,
    local: bool,
) -> None:
    """Add a server.

    \b
      inspan mcp add git -- uvx mcp-server-git
      inspan mcp add docs https://example.com/mcp -H 'X-Api-Key: ${KEY}'
    """
    is_url = target[0].startswith(("http://", "https://"))
    if (env or target[1:]) if is_url else header:
        raise click.UsageError("--header goes with a URL; --env and arguments go with a command.")
    server: JsonObject = {"url": target[0], "headers": _pairs(header, ":")}
    server = server if is_url else {"command": target[0], "args": target[1:], "env": _pairs(env, "=")}
    if name in _servers(file := _file(local)):
        raise InspanError(f"{file} already has a server called {name}; remove that first.")
    file.parent.mkdir(exist_ok=True)
    server |= {"exposure": exposure, "description": description}
    given = {field: value for field, value in server.items() if value}
    update_config(file, lambda content: content.setdefault("mcpServers", {}).update({name: given}))
    show(f"Added {name} to {file}.")
    if local and not is_trusted():
        warn("It starts once this project is trusted; see `inspan trust`.")


@mcp.command()
@click.argument("name")
@local_flag
def remove(name: str, local: bool) -> None:
    """Remove a server.

    \b
      inspan mcp remove git
    """
    if name not in _servers(file := _file(local)):
        raise InspanError(f"{file} has no server called {name}; see `inspan mcp list`.")
    update_config(file, lambda content: content["mcpServers"].pop(name, None))
    show(f"Removed {name}.")


@mcp.command("list")
@json_flag
def list_servers(as_json: bool) -> None:
    """List the user's servers and this project's. None is started.

    \b
      inspan mcp list --json
    """
    files = {_file(True): "project" if is_trusted() else "project, not trusted", _file(False): "user"}
    rows = [(name, scope, _target(each)) for file, scope in files.items() for name, each in _servers(file).items()]
    if as_json:
        show_json([{"name": name, "scope": scope, "target": target} for name, scope, target in rows])
    elif rows:
        show_table(("NAME", "SCOPE", "TARGET"), rows)
    else:
        show("No MCP server is set up; see `inspan mcp add --help`.")
    user, project = (read_config(_file(local), JsonObject) for local in (False, True))
    for problem in file_problems(user) + file_problems(project, user):
        warn(problem)


@mcp.command()
@click.argument("name")
@click.option("--scope", metavar="'A B'", default="", help="Scopes to ask for besides the usual ones.")
def login(name: str, scope: str) -> None:
    """Log in to a server with OAuth, in a browser. Over ssh, paste the address that the browser ends on.

    \b
      inspan mcp login sentry
    """
    from inspan.frontends.cli.mcp_login import log_in

    log_in(name, _oauth_server(name), scope.split())
    show(f"Logged in to {name}. Open sessions connect at their next prompt.")


@mcp.command()
@click.argument("name")
def logout(name: str) -> None:
    """Delete a server's OAuth tokens, and have them revoked.

    \b
      inspan mcp logout sentry
    """
    from inspan.frontends.cli.mcp_login import log_out

    show(f"Logged out of {name}." if log_out(name, _oauth_server(name)) else f"You were not logged in to {name}.")


def _oauth_server(name: str) -> ServerConfig:
    """The server that a session in this folder would use. An untrusted project has no say in it."""
    files = [_file(False), *([_file(True)] if is_trusted() else [])]
    servers = read_servers(*(read_config(file, JsonObject) for file in files))
    if name not in servers.enabled:
        raise InspanError(f"There is no enabled MCP server called {name}; see `inspan mcp list`.")
    if not servers.enabled[name].uses_oauth:
        raise InspanError(f"{name} needs no login: it is a command, or has its own Authorization header.")
    return servers.enabled[name]


def _file(local: bool) -> Path:
    return config_folder(local=local) / "mcp.json"


def _servers(file: Path) -> dict[str, Any]:
    return read_config(file, _File).mcp_servers


def _target(server: Any) -> str:
    """The server's command line, or its URL without the query, which may hold a key."""
    if not (isinstance(server, dict) and server.keys() & {"command", "url"}):
        return "-"
    words = [server.get("command", ""), *(given if isinstance(given := server.get("args"), list) else ())]
    return str(server["url"]).partition("?")[0] if "url" in server else shlex.join(map(str, words))


def _pairs(given: tuple[str, ...], separator: str) -> dict[str, str]:
    if any(separator not in pair for pair in given):
        raise click.UsageError(f"Write each as NAME{separator}VALUE.")
    return {name.strip(): value.strip() for name, _, value in (pair.partition(separator) for pair in given)}
