"""The keyword arguments that `Agent` and `Tasks` share, and the session that they ask for."""

import asyncio
import os
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from inspan.bus.messages.commands import ConfigChange, ModelSelector, PlacementOptions
from inspan.bus.model.conversation import ThinkingLevel
from inspan.bus.model.modes import Mode, parse_mode
from inspan.bus.model.placement import Sandbox
from inspan.bus.model.resources import Resources
from inspan.common.agent_dir import AgentDir
from inspan.common.json_values import JsonObject
from inspan.common.system import utf8_path
from inspan.frontends.client.connect import open_connection
from inspan.frontends.client.connection import Connection, own_caller
from inspan.frontends.client.locate import resource_path
from inspan.frontends.shared.schema_file import read_schema

StrPath = str | os.PathLike[str]


class SessionOptions(TypedDict, total=False):
    """How a session or a task is set up. docs/sdk.md describes each."""

    cwd: StrPath | None
    model: str | None
    thinking: ThinkingLevel | None
    permission_mode: Mode | None
    extensions: Sequence[StrPath]
    flags: dict[str, str | bool] | None
    trust: bool | None
    max_turns: int | None
    max_cost: float | None
    check: str | None
    check_rounds: int | None
    output_schema: JsonObject | StrPath | None
    on: str | None
    sandbox: bool
    allow_network: bool
    api_key: str | None
    agent_dir: StrPath | None


class SessionSetup(NamedTuple):
    """`SessionOptions` as the client core takes them."""

    cwd: str
    change: ConfigChange
    selector: ModelSelector
    api_key: str | None
    agent_dir: StrPath | None


def read_options(options: SessionOptions) -> SessionSetup:
    """Raises TypeError for an unknown option, as any function would, and InspanError for a wrong value."""
    for name in options:
        if name not in SessionOptions.__annotations__:
            raise TypeError(f"got an unexpected keyword argument {name!r}")
    schema = options.get("output_schema")
    mode = options.get("permission_mode")
    extensions = tuple(resource_path(os.fspath(path), bundled=True) for path in options.get("extensions", ()))
    sandbox = Sandbox.from_flags(options.get("sandbox", False), options.get("allow_network", False))
    change = ConfigChange(
        max_turns=options.get("max_turns"),
        max_cost=options.get("max_cost"),
        check=options.get("check"),
        check_rounds=options.get("check_rounds"),
        output_schema=schema if schema is None or isinstance(schema, dict) else read_schema(os.fspath(schema)),
        mode=mode and parse_mode(mode),
        resources=Resources(extensions, flags=options.get("flags") or {}, trust=options.get("trust")),
        placement=PlacementOptions(options.get("on"), sandbox=sandbox),
    )
    return SessionSetup(
        cwd=utf8_path(os.path.realpath(options.get("cwd") or ".")),
        change=change,
        selector=ModelSelector(options.get("model"), thinking=options.get("thinking")),
        api_key=options.get("api_key"),
        agent_dir=options.get("agent_dir"),
    )


async def connect(agent_dir: StrPath | None, api_key: str | None) -> Connection:
    return await open_connection(asyncio.get_running_loop(), AgentDir(agent_dir), own_caller(api_key))
