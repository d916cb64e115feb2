"""The content of `settings.json`. Unknown keys are ignored, so Pi's file can be used as it is."""

from typing import Annotated, Literal

from msgspec import Meta

from inspan.bus.codec import Count, JsonStruct
from inspan.bus.model.conversation import ThinkingLevel
from inspan.bus.model.models import Model
from inspan.bus.model.retry_policy import Retry
from inspan.bus.model.snapshots import SnapshotSettings
from inspan.common.json_values import JsonObject

DrainMode = Literal["one-at-a-time", "all"]


class CompactionSizes(JsonStruct, frozen=True):
    """How many tokens compaction leaves free, and how many recent ones it keeps. None is the default."""

    reserve_tokens: Count | None = None
    keep_recent_tokens: Count | None = None


class Compaction(CompactionSizes, frozen=True):
    """The settings of automatic compaction."""

    enabled: bool = True
    background: bool = True
    model_overrides: dict[str, CompactionSizes] = {}

    def sizes(self, model: Model) -> tuple[int, int]:
        """The token count past which to compact, and how many recent tokens to keep. Both fit a small window."""
        own = self.model_overrides.get(str(model.ref), self)
        window = model.context_window
        reserve = self.reserve_tokens if own.reserve_tokens is None else own.reserve_tokens
        keep = self.keep_recent_tokens if own.keep_recent_tokens is None else own.keep_recent_tokens
        threshold = window - (min(16_384, window // 2) if reserve is None or reserve >= window else reserve)
        return threshold, min(20_000 if keep is None else keep, threshold // 2)


class BranchSummary(JsonStruct, frozen=True):
    """The settings for summarising a branch that the user navigates away from."""

    reserve_tokens: Count = 16_384
    skip_prompt: bool = False


class Images(JsonStruct, frozen=True):
    """Whether images are resized, and whether they are sent to the model at all."""

    auto_resize: bool = True
    block_images: bool = False


class Unattended(JsonStruct, frozen=True):
    """How far a detached run goes with nobody attached before it pauses."""

    max_turns: Count = 200
    max_cost: Annotated[float, Meta(ge=0)] = 10.0
    max_wait_seconds: Count = 3600  # for a background job, once the agent is idle


class Package(JsonStruct, frozen=True):
    """An installed package, with patterns for the resources of each kind to take from it. None takes all."""

    source: str
    extensions: tuple[str, ...] | None = None
    skills: tuple[str, ...] | None = None
    prompts: tuple[str, ...] | None = None
    themes: tuple[str, ...] | None = None


class SandboxSettings(JsonStruct, frozen=True):
    """The user's settings for every sandbox."""

    readable: tuple[str, ...] = ()  # more paths to show, such as a toolchain in the home folder


class WorktreeSettings(JsonStruct, frozen=True):
    """What each new synced copy needs to run the project."""

    copy: tuple[str, ...] = ()  # patterns of ignored files to bring along, written as in `.gitignore`
    copy_to_machines: bool = False  # they also go to other machines. Only the user can say so
    setup: str | None = None  # a command that runs once in each

    def patterns_for(self, *, is_remote: bool) -> tuple[str, ...]:
        return () if is_remote and not self.copy_to_machines else self.copy


class Settings(JsonStruct, frozen=True):
    """All the settings. `docs/settings.md` describes each."""

    default_provider: str | None = None
    default_model: str | None = None
    default_thinking_level: ThinkingLevel = "medium"
    enabled_models: tuple[str, ...] = ()
    model_thinking_levels: dict[str, ThinkingLevel] = {}
    thinking_budgets: dict[str, Count] = {}
    default_tools: tuple[str, ...] | None = None
    tool_execution: Literal["parallel", "sequential"] = "parallel"
    steering_mode: DrainMode = "one-at-a-time"
    follow_up_mode: DrainMode = "one-at-a-time"
    shell_path: str | None = None
    shell_command_prefix: str | None = None
    http_proxy: str | None = None
    http_idle_timeout_ms: Count = 300_000
    cache_retention: Literal["none", "short", "long"] = "short"
    cache_warming: Literal["off", "streaming", "idle"] = "idle"
    pruning: bool = True
    fleet_idle_seconds: Count = 600
    executor_lost_seconds: Count = 30
    sandbox: SandboxSettings = SandboxSettings()
    worktree: WorktreeSettings = WorktreeSettings()
    snapshots: SnapshotSettings = SnapshotSettings()
    retry: Retry = Retry()
    compaction: Compaction = Compaction()
    branch_summary: BranchSummary = BranchSummary()
    images: Images = Images()
    unattended: Unattended = Unattended()
    check_timeout_seconds: Count = 3600
    notify_command: str | None = None
    default_project_trust: Literal["ask", "always", "never"] = "ask"
    enable_skill_commands: bool = True
    extension_timeout_ms: Annotated[int, Meta(ge=100, le=86_400_000)] = 30_000
    approvals: JsonObject | None = None  # its presence switches the bundled extension on
    packages: tuple[str | Package, ...] = ()
    extensions: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    prompts: tuple[str, ...] = ()
    themes: tuple[str, ...] = ()

    def cache_lifetime_ms(self, model: Model) -> int | None:
        """How long the provider keeps this model's cached prompt after its last use. None if that is not known."""
        lifetimes = {"short": model.prompt_cache.short, "long": model.prompt_cache.long}
        seconds = lifetimes.get(self.cache_retention)
        return round(seconds * 1000) if seconds else None
