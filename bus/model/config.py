"""A session's configuration. It is part of the log, so a released field keeps its name and meaning."""

from msgspec import field

from inspan.bus.codec import JsonStruct
from inspan.bus.model.checks import Check
from inspan.bus.model.modes import Mode
from inspan.bus.model.output_schema import OutputSchema
from inspan.bus.model.placement import Placement, Sandbox
from inspan.bus.model.resources import Resources


class ToolChoice(JsonStruct, frozen=True):
    """Which tools a session may use."""

    only: tuple[str, ...] | None = None  # names or globs, or `+name` and `-name` to adjust the defaults
    exclude: tuple[str, ...] = ()
    builtin: bool = True


class Config(JsonStruct, frozen=True):
    """A session's configuration, which holds until someone changes it on purpose."""

    cwd: str
    tools: ToolChoice = ToolChoice()
    system_prompt: str | None = None
    append_system_prompt: tuple[str, ...] = ()
    context_files: bool = True
    model_scope: tuple[str, ...] = ()
    max_turns: int | None = None  # for each prompt, as is the cost
    max_cost: float | None = None
    resources: Resources = Resources()
    # None: the tools run in `cwd`, on the fleet's machine
    placement: Placement | None = field(default=None, name="place")
    sandbox: Sandbox | None = None
    check: Check | None = None
    output_schema: OutputSchema | None = None
    mode: Mode | None = None  # None: nobody has chosen one, so the settings decide
    previous_mode: Mode | None = None
