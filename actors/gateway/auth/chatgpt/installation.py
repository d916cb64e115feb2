"""`chatgpt.json`: the ids by which OpenAI knows this installation, and the plan's models. None of it is secret."""

from contextlib import suppress
from pathlib import Path

import msgspec

from inspan.actors.gateway.models.specs import ModelSpec
from inspan.bus.codec import JsonStruct
from inspan.common.agent_dir import AgentDir
from inspan.common.config_file import read_config, update_config
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject

# What every model is like on a plan, which has no prices and refuses some of the API's fields.
ON_PLAN: JsonObject = {
    "api": "openai-responses",
    "cost": {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "tiers": []},
    "compat": {
        "chatgptPlan": True,
        "supportsDeveloperRole": True,
        "supportsLongCacheRetention": False,
        "supportsMidConvoEffort": False,
    },
}


class Installation(JsonStruct, frozen=True):
    """The content of `chatgpt.json`."""

    host_id: str = ""
    client_id: str = ""  # OpenAI issues one for each account and workspace
    models: tuple[ModelSpec, ...] = ()


def installation_path(agent_dir: AgentDir) -> Path:
    return agent_dir.path / "chatgpt.json"


def read_installation(agent_dir: AgentDir) -> Installation:
    return read_config(installation_path(agent_dir), Installation)


def update_installation(agent_dir: AgentDir, **fields: object) -> None:
    update_config(installation_path(agent_dir), lambda saved: saved.update(msgspec.to_builtins(fields)))


def plan_models(agent_dir: AgentDir) -> dict[str, JsonObject]:
    """The plan's models by id, as in `models.json`. Empty if they are not known."""
    with suppress(InspanError):  # the catalogue stands in for them
        return {spec.id: msgspec.to_builtins(spec) for spec in read_installation(agent_dir).models}
    return {}
