"""RPC's commands by their `type`, and the answers that are more than a field or two."""

from typing import Any, Literal

from msgspec import UNSET, UnsetType

from inspan.bus.codec import JsonStruct
from inspan.bus.model.conversation import Image, ThinkingLevel
from inspan.bus.model.models import Model
from inspan.bus.model.modes import Mode
from inspan.bus.model.resources import SlashCommand
from inspan.bus.model.settings import DrainMode
from inspan.common.json_values import JsonObject


class RpcResponse(JsonStruct, frozen=True, tag="response"):
    """The response to one command."""

    command: str
    success: bool
    id: Any = None
    data: Any = UNSET
    error: str | None = None


class NoFields(JsonStruct, frozen=True):
    """A command that has only its `type`."""


class Prompt(JsonStruct, frozen=True):
    """The fields of `prompt`, `steer` and `follow_up`."""

    message: str
    images: tuple[Image, ...] | None = None
    streaming_behavior: Literal["steer", "followUp"] | None = None


class SetModel(JsonStruct, frozen=True):
    """The fields of `set_model`."""

    provider: str
    model_id: str


class SetLevel(JsonStruct, frozen=True):
    """The fields of `set_thinking_level`."""

    level: ThinkingLevel


class SetMode(JsonStruct, frozen=True):
    """The fields of `set_steering_mode` and `set_follow_up_mode`."""

    mode: DrainMode


class SetPermissionMode(JsonStruct, frozen=True):
    """The fields of `set_permission_mode`."""

    mode: Mode


class SetEnabled(JsonStruct, frozen=True):
    """The fields of `set_auto_compaction` and `set_auto_retry`."""

    enabled: bool


class Compact(JsonStruct, frozen=True):
    """The fields of `compact`."""

    custom_instructions: str | None = None


class Bash(JsonStruct, frozen=True):
    """The fields of `bash`."""

    command: str
    exclude_from_context: bool = False
    id: Any = None


class NewSession(JsonStruct, frozen=True):
    """The fields of `new_session`."""

    parent_session: str | None = None


class SwitchSession(JsonStruct, frozen=True):
    """The fields of `switch_session`."""

    session_path: str


class Fork(JsonStruct, frozen=True):
    """The fields of `fork`."""

    entry_id: str


class Navigate(JsonStruct, frozen=True):
    """The fields of `navigate`."""

    entry_id: str
    summarize: bool = False
    custom_instructions: str | None = None


class Rewind(JsonStruct, frozen=True):
    """The fields of `rewind`."""

    entry_id: str
    dry_run: bool = False
    all: bool = False  # restore the uncertain files too
    include: tuple[str, ...] = ()  # or only these of them


class SetLabel(JsonStruct, frozen=True):
    """The fields of `label`."""

    entry_id: str
    label: str | None = None


class Search(JsonStruct, frozen=True):
    """The fields of `search`."""

    query: str
    cwd: str | None = None
    session_id: str | None = None
    limit: int = 20


class GetEntries(JsonStruct, frozen=True):
    """The fields of `get_entries`."""

    since: str | None = None


class SetName(JsonStruct, frozen=True):
    """The fields of `set_session_name`."""

    name: str


class Export(JsonStruct, frozen=True):
    """The fields of `export_html`."""

    output_path: str | None = None


_WITHOUT_FIELDS = """
    abort abort_retry abort_bash clear_queue clone cycle_model cycle_thinking_level get_available_models
    get_available_thinking_levels get_commands get_fork_messages get_last_assistant_text get_messages
    get_session_stats get_state get_tree reload undo_rewind
"""
COMMANDS: dict[str, type[JsonStruct]] = {
    **dict.fromkeys(_WITHOUT_FIELDS.split(), NoFields),
    **dict.fromkeys(("prompt", "steer", "follow_up"), Prompt),
    **dict.fromkeys(("set_steering_mode", "set_follow_up_mode"), SetMode),
    **dict.fromkeys(("set_auto_compaction", "set_auto_retry"), SetEnabled),
    "set_model": SetModel,
    "set_thinking_level": SetLevel,
    "set_permission_mode": SetPermissionMode,
    "compact": Compact,
    "bash": Bash,
    "new_session": NewSession,
    "switch_session": SwitchSession,
    "fork": Fork,
    "navigate": Navigate,
    "rewind": Rewind,
    "label": SetLabel,
    "search": Search,
    "get_entries": GetEntries,
    "set_session_name": SetName,
    "export_html": Export,
}


class StateData(JsonStruct, frozen=True):
    """The answer to `get_state`."""

    thinking_level: str
    is_streaming: bool
    is_compacting: bool
    steering_mode: DrainMode
    follow_up_mode: DrainMode
    session_id: str
    auto_compaction_enabled: bool
    message_count: int
    pending_message_count: int
    permission_mode: Mode
    model: Model | None = None
    session_file: str | None = None  # the id, which is taken wherever a path is
    session_name: str | None = None


class Tokens(JsonStruct, frozen=True):
    """A session's token counts, by kind."""

    input: int
    output: int
    cache_read: int
    cache_write: int
    total: int


class ContextUsage(JsonStruct, frozen=True):
    """How full the model's context window is."""

    tokens: int
    context_window: int
    percent: float


class StatsData(JsonStruct, frozen=True):
    """The answer to `get_session_stats`."""

    session_file: str
    session_id: str
    user_messages: int
    assistant_messages: int
    tool_calls: int
    tool_results: int
    total_messages: int
    tokens: Tokens
    cost: float
    context_usage: ContextUsage | UnsetType = UNSET


def describe_command(command: SlashCommand) -> JsonObject:
    scope = command.scope if command.scope in ("user", "project") else "temporary"
    origin = {"path": command.path, "source": command.scope, "scope": scope, "origin": "top-level"}
    return {"name": command.name, "description": command.description, "source": command.source, "sourceInfo": origin}
