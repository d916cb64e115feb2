"""The rules that providers hold a tool's name and schema to, as their error messages state them."""

import re

import jsonschema
import referencing
import referencing.jsonschema

_DRAFT = referencing.jsonschema.DRAFT202012


def check_declaration(name, schema):
    assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name)
    jsonschema.Draft202012Validator.check_schema(schema)
    assert schema["type"] == "object" and "properties" in schema
    assert not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not", "$ref"}
    root = _DRAFT.create_resource(schema)
    _check(root, referencing.Registry().resolver_with_root(root))


def _check(resource, resolver):
    schema = resource.contents
    if isinstance(schema, bool):
        return
    assert "items" in schema or "array" not in schema.get("type", "")
    assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in schema.get("properties", ()))
    assert "properties" not in schema or set(schema.get("required", ())) <= schema["properties"].keys()
    assert not re.search(r"\(\?<?[=!]", re.compile(schema.get("pattern", "")).pattern)
    if "$ref" in schema:
        resolver.lookup(schema["$ref"])
    for inner in resource.subresources():
        _check(inner, resolver)
