"""Checks JSON values against a JSON Schema."""

from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_MAX_PROBLEMS = 10
_MAX_PROBLEM_LENGTH = 300


@lru_cache(maxsize=1024)
def compiled(schema: bytes, *, checks_formats: bool | None = None) -> "Validator | str":
    """The validator of an encoded schema, or why it has none. By default its draft decides whether `format` counts."""
    import jsonschema_rs  # not needed for a first answer

    try:
        return jsonschema_rs.validator_for(
            msgspec.json.decode(schema), validate_formats=checks_formats, retriever=_refuse_to_fetch
        )
    except jsonschema_rs.ValidationError as error:
        return _described(error, "schema")
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return str(error)


def problems_with(value: object, validator: "Validator", name: str) -> list[str]:
    """The first ways in which a value does not fit, each with its path. `name` stands for the value as a whole."""
    return [_described(error, name) for error in islice(validator.iter_errors(value), _MAX_PROBLEMS)]


def _described(error: Any, name: str) -> str:
    message: str = error.message
    if len(message) > _MAX_PROBLEM_LENGTH:  # it quotes the value first, and ends with what is wrong
        message = f"{message[: _MAX_PROBLEM_LENGTH // 2]}…{message[-_MAX_PROBLEM_LENGTH // 2 :]}"
    return f"{'.'.join(map(str, error.instance_path)) or name}: {message}"


def _refuse_to_fetch(uri: str) -> Any:
    raise ValueError(f"it refers to {uri}, and schemas are never fetched")
