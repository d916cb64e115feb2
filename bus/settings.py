"""`settings.json`. Unknown keys are ignored, so Pi's file can be used as it is."""

from typing import Annotated, Literal

from msgspec import Meta

from inspan.bus.configfile import read_config
from inspan.bus.conversation import Shape, ThinkingLevel
from inspan.bus.home import Home
from inspan.bus.models import ModelRef

Count = Annotated[int, Meta(ge=0)]
DrainMode = Literal["one-at-a-time", "all"]


class Retry(Shape, frozen=True):
    enabled: bool = True
    max_retries: Count = 3
    base_delay_ms: Count = 2000
    max_delay_ms: Count = 60_000


class CompactionSizes(Shape, frozen=True):
    reserve_tokens: Count | None = None
    keep_recent_tokens: Count | None = None


class Compaction(Shape, frozen=True):
    enabled: bool = True
    background: bool = True
    reserve_tokens: Count = 16_384
    keep_recent_tokens: Count = 20_000
    model_overrides: dict[str, CompactionSizes] = {}

    def sizes(self, model: ModelRef) -> tuple[int, int]:
        """Tokens to reserve, and recent tokens to keep."""
        own = self.model_overrides.get(str(model), CompactionSizes())
        return (
            self.reserve_tokens if own.reserve_tokens is None else own.reserve_tokens,
            self.keep_recent_tokens if own.keep_recent_tokens is None else own.keep_recent_tokens,
        )


class BranchSummary(Shape, frozen=True):
    reserve_tokens: Count = 16_384
    skip_prompt: bool = False


class Images(Shape, frozen=True):
    auto_resize: bool = True
    block_images: bool = False


class Unattended(Shape, frozen=True):
    """How far a detached run goes with nobody attached before it pauses."""

    max_turns: Count = 200
    max_cost: Annotated[float, Meta(ge=0)] = 10.0


class Settings(Shape, frozen=True):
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
    fleet_idle_seconds: Count = 600
    retry: Retry = Retry()
    compaction: Compaction = Compaction()
    branch_summary: BranchSummary = BranchSummary()
    images: Images = Images()
    unattended: Unattended = Unattended()


def read_settings(home: Home) -> Settings:
    return read_config(home.settings, Settings)
