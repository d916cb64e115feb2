"""Reads the file that `--output-schema` names."""

import msgspec

from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.frontends.shared.prompt_input import read_text


def read_schema(path: str) -> JsonObject:
    """The file's JSON object. No path gives an empty one, which lifts a session's schema."""
    if not path:
        return {}
    try:
        schema = msgspec.json.decode(read_text(path), type=JsonObject)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InspanError(f"{path} is not a JSON Schema: {error}.") from error
    if not schema:
        raise InspanError(f"{path} has an empty schema, which would accept anything.")
    return schema
