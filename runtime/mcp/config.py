"""The servers in `mcp.json`. An entry that is wrong is skipped and named, and the others stand."""

import json
import os
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from inspan.common.config_file import converted
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject

Exposure = Literal["auto", "direct", "deferred", "hidden"]
_WrittenExposure = Exposure | Literal["codemode", "codemode-deferred"]  # Pi's, which count as deferred
SecretCommand = Callable[[str, str], Awaitable[str]]  # from a command and its purpose to what it prints
_OVERRIDABLE = {"enabled", "disabled", "exposure", "toolExposure"}
_CALLBACK_URL = r"^http://(localhost|127\.0\.0\.1)(:[0-9]{1,5})?(/[^?#{}]*)?$"
_METADATA_URL = r"^(https://\S|http://(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?/)"
_WHY_IGNORED = {
    "autoEnableCodemode": "there is no codemode; tool_search loads deferred tools",
    "servers": 'servers go under "mcpServers"',
    "clientName": "inspan registers under its own name",
}


class OAuthConfig(Struct, frozen=True, rename="camel"):
    """A server's `oauth` object."""

    client_id: str | None = None
    client_secret: str | None = None
    callback_port: Annotated[int, Meta(ge=0, le=65535)] = 0
    callback_url: Annotated[str, Meta(pattern=_CALLBACK_URL)] | None = None
    scope: str | None = None
    client_registration: Literal["auto", "dcr", "cimd"] = "auto"
    auth_server_metadata_url: Annotated[str, Meta(pattern=_METADATA_URL)] | None = None

    @property
    def has_fixed_redirect(self) -> bool:
        """Whether the redirect URI is one that the user has registered or chosen."""
        return bool(self.client_id or self.callback_port or self.callback_url)


class ServerConfig(Struct, frozen=True, rename="camel"):
    """One entry of `mcpServers`."""

    command: str | None = None
    args: list[str | int | float] = []
    env: dict[str, str | int | float | bool] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str | int | float | bool] = {}
    oauth: OAuthConfig = OAuthConfig()
    auth: Any = None
    type: str | None = None
    protocol: Literal["auto", "2026-07-28", "legacy"] = "auto"
    description: str = ""
    enabled: bool = True
    disabled: bool = False  # as other programs spell it
    verbatim: bool = False  # `${...}` and `!` mean nothing in its values
    timeout: Annotated[float, Meta(gt=0)] = 60
    tools: tuple[str, ...] = ("*",)  # patterns of those to offer
    exposure: _WrittenExposure = "auto"
    tool_exposure: dict[str, _WrittenExposure] = {}
    read_only: tuple[str, ...] = ()  # patterns of those that change nothing; a server's own word is not taken for it

    def __post_init__(self) -> None:
        if self.type == "sse":
            raise ValueError("the old SSE transport is not supported; use the server's streamable HTTP address")
        if (self.command is None) == (self.url is None):
            raise ValueError('it needs either a "command" or a "url"')
        if self.auth is not None:
            raise ValueError('"auth" is not supported; give it an Authorization header, or use `inspan mcp login`')

    @property
    def exposures(self) -> set[Exposure]:
        """Every exposure that one of its tools may have."""
        return set(map(_exposure, (self.exposure, *self.tool_exposure.values())))

    def exposure_of(self, tool: str) -> Exposure:
        """A tool's exposure: by its exact name, else by the first pattern that matches, else the server's."""
        if not any(fnmatchcase(tool, pattern) for pattern in self.tools):
            return "hidden"
        matching = (value for pattern, value in self.tool_exposure.items() if fnmatchcase(tool, pattern))
        return _exposure(self.tool_exposure.get(tool) or next(matching, self.exposure))

    def is_read_only(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.read_only)

    @property
    def uses_oauth(self) -> bool:
        """Whether it is on HTTP, and has no credentials of its own in a header or in its address."""
        if self.url is None or "authorization" in map(str.lower, self.headers):
            return False
        return not re.match(r"\w+://[^/?#]*@", self.text(self.url))

    def text(self, value: object) -> str:
        """A value with its variables taken from the environment."""
        text = value if isinstance(value, str) else json.dumps(value)
        return text if self.verbatim else with_variables(text, os.environ)

    def path(self, value: object) -> str:
        """Like `text`, with a leading `~` as the home folder."""
        return self.text(value) if self.verbatim else os.path.expanduser(self.text(value))

    async def secret(self, name: str, value: object, run: SecretCommand) -> str:
        """Like `text`, but a value that starts with `!` is what that command prints."""
        if self.is_command(value):
            return await run(str(value)[1:], name)
        return self.text(value)

    def is_command(self, value: object) -> bool:
        return isinstance(value, str) and value.startswith("!") and not self.verbatim


class ServerList(Struct, frozen=True):
    """What some `mcp.json` files come to."""

    enabled: dict[str, ServerConfig]
    disabled: list[str]
    skipped: list[str]  # a sentence for each entry or file that is wrong
    ignored: list[str]  # a sentence for each key that has no effect


def read_servers(*files: JsonObject) -> ServerList:
    """The servers of the files' contents. A later entry replaces an earlier one, or only switches it and its tools."""
    found = ServerList({}, [], [], [])
    entries: dict[str, Any] = {}
    for file in files:
        found.ignored.extend(_ignored(file, ("mcpServers", "$schema"), "mcp.json"))
        servers = file.get("mcpServers", None if file.keys() - {"$schema", "autoEnableCodemode"} else {})
        if not isinstance(servers, dict):
            found.skipped.append('An mcp.json was skipped: it needs an object called "mcpServers".')
            continue
        earlier = {name.replace("-", "_"): name for name in entries}  # these give their tools the same names
        for written, entry in servers.items():
            name: str = earlier.get(written.replace("-", "_")) or written
            is_override = (
                isinstance(entry, dict) and isinstance(entries.get(name), dict) and entry.keys() <= _OVERRIDABLE
            )
            entries[name] = entries[name] | _as_enabled(entry) if is_override else _as_enabled(entry)
    for name, entry in entries.items():
        if isinstance(entry, dict) and entry.get("enabled") is False:
            found.disabled.append(name)
            continue
        try:
            found.enabled[name] = converted(entry, ServerConfig)
        except ValueError as error:
            found.skipped.append(f"The MCP server {name} was skipped: {error}.")
        else:
            found.ignored.extend(_ignored_in_server(name, entry))
    return found


def file_problems(content: JsonObject, user_content: JsonObject | None = None) -> list[str]:
    """All that is skipped or ignored in one `mcp.json`. A project's is read on top of the user's."""
    before = read_servers(user_content or {})
    after = read_servers(user_content or {}, content)
    return [problem for problem in after.skipped + after.ignored if problem not in before.skipped + before.ignored]


def with_variables(text: str, variables: Mapping[str, str]) -> str:
    """The text with `${NAME}` and `${NAME:-default}` replaced. Raises InspanError for one that is not set."""

    def value_of(found: re.Match[str]) -> str:
        if (value := variables.get(found[1]) or found[2]) is None:
            raise InspanError(f"{found[1]} is not set")
        return value

    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value_of, text)


def _as_enabled(entry: Any) -> Any:
    """The entry without its nulls, and with `disabled` as `enabled`, so that either can override the other."""
    if not isinstance(entry, dict):
        return entry
    given = {key: value for key, value in entry.items() if value is not None}
    if isinstance(given.get("disabled"), bool):
        given["enabled"] = not given.pop("disabled") and given.get("enabled", True)
    return given


def _ignored_in_server(name: str, entry: JsonObject) -> Iterator[str]:
    oauth = entry.get("oauth", {})
    yield from _ignored(entry, ServerConfig.__struct_encode_fields__, f"the MCP server {name}")
    yield from _ignored(oauth, OAuthConfig.__struct_encode_fields__, f"the MCP server {name}")
    if oauth.get("clientRegistration") == "cimd":
        yield f'"clientRegistration" in the MCP server {name} is ignored: inspan always registers dynamically.'


def _ignored(given: JsonObject, known: tuple[str, ...], where: str) -> Iterator[str]:
    for key in given:
        if key not in known:
            yield f'"{key}" in {where} is ignored: {_WHY_IGNORED.get(key, "inspan has no such key")}.'


def _exposure(written: _WrittenExposure) -> Exposure:
    match written:
        case "codemode" | "codemode-deferred":
            return "deferred"
        case _:
            return written
