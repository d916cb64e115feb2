"""`--output-schema`: the JSON Schema that a run's answer has to fit. It is part of the log."""

import re
from typing import TYPE_CHECKING, Any

import msgspec

from inspan.bus.codec import JsonStruct, encode
from inspan.bus.model.checks import DEFAULT_ROUNDS
from inspan.bus.model.limits import refuse_excess
from inspan.common.errors import InspanError
from inspan.common.json_schema import compiled, problems_with
from inspan.common.json_values import MAX_NESTING, JsonObject, is_too_deep

if TYPE_CHECKING:
    from jsonschema_rs import Validator

# A file with none of these is a sample of the data or a provider's wrapper, and as a schema it would accept anything.
_CONSTRAINTS = frozenset(
    ("type", "properties", "required", "items", "prefixItems", "enum", "const", "$ref", "anyOf", "oneOf", "allOf", "if")
)
_CODE_BLOCK = r"(?ms)^(`{3,})\w*[ \t\r]*\n(.*?)^\1[ \t\r]*$"


class Output(msgspec.Struct, frozen=True):
    """What an answer holds: a value that fits the schema, or else problems."""

    value: Any = None
    problems: tuple[str, ...] = ()

    @property
    def problem(self) -> str | None:
        return f"The answer does not fit the output schema: {'; '.join(self.problems)}" if self.problems else None


class OutputSchema(JsonStruct, frozen=True):
    """A schema that each answer is checked against."""

    schema: JsonObject
    rounds: int = DEFAULT_ROUNDS  # how many times an answer that does not fit goes back to the model

    def require_usable(self) -> None:
        """Raises InspanError unless this is a schema that some answers would fail."""
        refuse_excess(self.schema, "The output schema")
        if _CONSTRAINTS.isdisjoint(self.schema):
            raise InspanError('The output schema would accept anything; give a JSON Schema with a "type" at its top.')
        self._validator()

    def read(self, answer: str) -> Output:
        """Checks an answer, which is JSON, or has the JSON as its only code block."""
        blocks = re.findall(_CODE_BLOCK, answer)
        try:
            value = msgspec.json.decode(blocks[0][1] if len(blocks) == 1 else answer)
            if is_too_deep(value):
                raise RecursionError
            problems = problems_with(value, self._validator(), "answer")
        except RecursionError:
            problems = [f"it is nested over {MAX_NESTING} deep"]
        except ValueError as error:
            problems = [f"it is not one JSON value ({error})"]
        return Output(problems=tuple(problems)) if problems else Output(value)

    def _validator(self) -> "Validator":
        validator = compiled(encode(self.schema), checks_formats=True)
        if isinstance(validator, str):
            raise InspanError(f"The output schema is not a valid JSON Schema ({validator}).")
        return validator
