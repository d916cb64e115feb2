"""Works out a session's configuration from the parts that someone named."""

from msgspec.structs import asdict, replace

from inspan.bus.messages.commands import ConfigChange
from inspan.bus.model.bundled import with_bundled
from inspan.bus.model.checks import Check
from inspan.bus.model.config import Config
from inspan.bus.model.modes import MODES, Mode
from inspan.bus.model.output_schema import OutputSchema
from inspan.bus.model.resources import Resources
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject


def changed_config(config: Config, change: ConfigChange) -> Config:
    """The configuration with the change, all but its placement, which takes I/O to resolve."""
    named = {name: value for name, value in asdict(change).items() if value is not None}
    del named["placement"], named["built_in_flags"]
    check = _changed_check(config.check, named.pop("check", None))
    schema = _changed_schema(config.output_schema, named.pop("output_schema", None))
    if (rounds := named.pop("check_rounds", None)) is not None:
        if not (check or schema) or rounds < 0:
            raise InspanError("--check-rounds takes 0 or more, and needs --check COMMAND or --output-schema FILE.")
        check = check and replace(check, rounds=rounds)
        schema = schema and replace(schema, rounds=rounds)
    tools = replace(
        config.tools,
        only=named.pop("tools", config.tools.only),
        exclude=named.pop("exclude_tools", config.tools.exclude),
        builtin=named.pop("builtin_tools", config.tools.builtin),
    )
    resources = _without(config.resources, named.pop("drop_extensions"))
    resources = _with_more(resources, named.pop("resources", Resources()))
    mode = named.pop("mode", config.mode)
    return with_mode(
        replace(config, tools=tools, resources=resources, check=check, output_schema=schema, **named), mode
    )


def with_mode(config: Config, mode: Mode | None) -> Config:
    """The configuration in this mode, with the extension that enforces it, which even `--no-extensions` leaves."""
    if mode and (extension := MODES[mode].extension):
        config = replace(config, resources=with_bundled(config.resources, extension))
    return config if mode == config.mode else replace(config, mode=mode, previous_mode=config.mode)


def _changed_check(check: Check | None, command: str | None) -> Check | None:
    if command is None:
        return check
    if "\0" in command:
        raise InspanError("A check cannot contain a NUL character.")
    return replace(check or Check(command), command=command) if command.strip() else None


def _changed_schema(old: OutputSchema | None, schema: JsonObject | None) -> OutputSchema | None:
    if not schema:
        return old if schema is None else None
    new = replace(old or OutputSchema(schema), schema=schema)
    new.require_usable()
    return new


def _without(resources: Resources, dropped: tuple[str, ...]) -> Resources:
    extensions = tuple(path for path in resources.extensions if path not in dropped)
    flags = {name: value for name, value in resources.flags.items() if name not in dropped}
    return replace(resources, extensions=extensions, flags=flags)


def _with_more(old: Resources, new: Resources) -> Resources:
    """The resources of both. Naming one more extension never drops another: that takes `without`."""
    lists = {
        kind: tuple(dict.fromkeys((*(() if kind in new.without else getattr(old, kind)), *getattr(new, kind))))
        for kind in ("extensions", "skills", "prompts", "themes", "without")
    }
    flags = ({} if "extensions" in new.without else old.flags) | new.flags
    return Resources(**lists, flags=flags, trust=old.trust if new.trust is None else new.trust)
