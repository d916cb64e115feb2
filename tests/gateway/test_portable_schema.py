import random

import jsonschema
import pytest

from inspan.actors.coordinator.core.arguments import validated
from inspan.actors.gateway.apis.portable_schema import portable
from inspan.bus.model.conversation import ToolCall, ToolDeclaration
from support.schema_rules import check_declaration

TEXT = {"type": "string"}


def object_of(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"type": "unknown", "description": "kept"}, {"description": "kept"}),
        ({"type": ["string", "string[]"]}, {}),
        ("string", TEXT),
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"type": "array", "items": [TEXT]}, {"type": "array", "items": {}, "prefixItems": [TEXT]}),
        ({"minimum": 0, "exclusiveMinimum": True, "maximum": "9"}, {"exclusiveMinimum": 0}),
        ({**TEXT, "required": True, "description": None}, TEXT),
        ({**TEXT, "pattern": "^(?!null$)"}, TEXT),
        ({**TEXT, "pattern": r"^\p{L}+$"}, TEXT),
        ({**TEXT, "pattern": r"^[\w-.]+$"}, TEXT),
        ({"$ref": "#/components/Gone"}, {}),
        ({"$ref": "https://example.com/schema"}, {}),
    ],
)
def test_what_a_provider_would_refuse_is_repaired(given, sent):
    assert portable(object_of(a=given)) == object_of(a=sent)


def test_a_valid_schema_is_sent_as_it_is():
    node = object_of(next={"$ref": "#/$defs/a~1b"}, type={"enum": ["x"]}, id={**TEXT, "pattern": "^a+$"})
    schema = object_of(tree={"$ref": "#/$defs/a~1b", "default": {"type": 5}}) | {"$defs": {"a/b": node}}
    assert portable(schema) == schema


def test_a_union_at_the_root_keeps_every_branch():
    get = object_of(op={"const": "get"}) | {"required": ["op"]}
    put = object_of(op={"const": "put"}, value=TEXT) | {"required": ["op", "value"]}
    sent = portable({"oneOf": [get, {"$ref": "#/$defs/put"}], "$defs": {"put": put}})
    assert sent["required"] == ["op"]
    accepts = jsonschema.Draft202012Validator(sent).is_valid
    assert accepts({"op": "get"}) and accepts({"op": "put", "value": "v"}) and not accepts({"op": "drop"})


def test_a_property_with_a_refused_name_is_described_and_allowed():
    sent = portable(object_of(a=TEXT, **{"$top": TEXT}) | {"required": ["a", "$top"], "additionalProperties": False})
    assert (list(sent["properties"]), sent["required"], sent["additionalProperties"]) == (["a"], ["a"], True)
    assert '"required": ["$top"]' in sent["description"]


def test_any_json_becomes_a_schema_that_providers_take():
    words = ("type", "properties", "items", "required", "anyOf", "oneOf", "allOf", "$ref", "$defs", "pattern", "enum")
    words += ("patternProperties", "additionalProperties", "minimum", "exclusiveMinimum", "not", "$id", "a", "$b")
    leaves = (None, True, False, -1, 0.5, "array", "object", "a", "(", "#", "#/$defs/a", "#/items/0", "#/anyOf/0")
    chance = random.Random(1)

    def value(depth):
        kind = chance.randrange(4) if depth else 0
        if kind == 0:
            return chance.choice(leaves)
        return [value(depth - 1) for _ in range(chance.randrange(3))] if kind == 1 else mapping(depth - 1)

    def mapping(depth):
        return {word: value(depth) for word in chance.sample(words, chance.randrange(6))}

    for _ in range(500):
        check_declaration("t", portable(mapping(4)))


@pytest.mark.parametrize("member", [{"pattern": r"^[\w-.]+$"}, {"items": [TEXT]}, {"$ref": "https://example.com/s"}])
def test_a_tool_whose_schema_does_not_compile_judges_its_own_arguments(member):
    call = ToolCall(id="1", name="t", arguments={"a": "b"})
    assert validated(call, ToolDeclaration("t", "", object_of(a=member))) == {"a": "b"}


@pytest.mark.parametrize("names", [("path", "file_path"), ("file_path", "path")])
def test_a_misspelt_argument_goes_to_the_parameter_of_that_name_before_one_that_it_is_an_alias_of(names):
    tool = ToolDeclaration("t", "", object_of(**dict.fromkeys(names, TEXT)))
    assert validated(ToolCall(id="1", name="t", arguments={"filePath": "a"}), tool) == {"file_path": "a"}
