"""Makes the most of a config file that has mistakes, so that one odd line costs no more than itself.

What is clearly meant is read as that: a key in another spelling, `"true"` for `true`, one text for a list of them, and
`false` for a section that has `enabled`. Any other wrong value is left out. Each mistake is named.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import NoneType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin

import msgspec

from inspan.common.config_file import converted, meant_field
from inspan.common.json_values import JsonObject


class Repaired(NamedTuple):
    """A file's content, which now fits its shape, and a sentence for each mistake that it had."""

    content: JsonObject
    mistakes: list[str]


def repaired(given: JsonObject, shape: Any, fallbacks: Mapping[str, object] | None = None) -> Repaired:
    """Repairs `given`. `fallbacks` has, by dotted key, what stands in for a value that is not safe to leave out."""
    repair = _Repair(fallbacks or {})
    return Repaired(repair.value(given, shape, ""), repair.mistakes)


def unknown_keys(given: object, shape: Any) -> Iterator[tuple[str, ...]]:
    """The path of each key that `shape` has no field for, at any depth. Indexes of lists are left out."""
    for option in _options(shape):
        if isinstance(given, dict) and (fields := _fields(option)):
            for key, value in given.items():
                below = unknown_keys(value, fields[key]) if key in fields else [()]
                yield from ((key, *path) for path in below)
        elif isinstance(given, dict) and get_origin(option) is dict:
            for key, value in given.items():
                yield from ((key, *path) for path in unknown_keys(value, get_args(option)[1]))
        elif isinstance(given, list) and get_origin(option) in (list, tuple):
            for item in given:
                yield from unknown_keys(item, get_args(option)[0])


class _Repair:
    """One repair. Its methods raise ValueError for a value of which nothing can be kept."""

    def __init__(self, fallbacks: Mapping[str, object]) -> None:
        self.mistakes: list[str] = []
        self._fallbacks = fallbacks

    def value(self, given: Any, shape: Any, path: str) -> Any:
        with suppress(ValueError):
            converted(given, shape)
            return given
        only, *others = _options(shape)
        kind = None if others else get_origin(only)
        fields = {} if others else _fields(only)
        if isinstance(given, dict) and (fields or kind is dict):
            return self._object(given, fields, Any if fields else get_args(only)[1], path)
        if isinstance(given, list) and kind in (list, tuple):
            return self._list(given, get_args(only)[0], path)
        if isinstance(given, bool) and "enabled" in fields:
            meant: object = {"enabled": given}
        elif isinstance(given, str) and kind in (list, tuple):
            meant = [given]
        elif isinstance(given, str | float):
            meant = msgspec.convert(given, shape, strict=False)
        else:
            meant = given
        converted(meant, shape)
        self.mistakes.append(f'"{path}" has the wrong type, and was read as it seems to be meant.')
        return meant

    def _object(self, given: JsonObject, fields: dict[str, Any], other_shape: Any, path: str) -> JsonObject:
        kept: JsonObject = {}
        prefix = f"{path}." if path else ""
        for written, value in given.items():
            key = meant_field(written, fields)
            if key != written:
                outcome = "was skipped" if key in given else "was read as that"
                self.mistakes.append(f'"{prefix}{written}" should be "{key}", and {outcome}.')
                if key in given:
                    continue
            try:
                kept[key] = self.value(value, fields.get(key, other_shape), prefix + key)
            except ValueError as error:
                if value is not None:  # which only says that the key is not set
                    kept |= self._without(prefix, key, error)
        return kept

    def _without(self, prefix: str, key: str, error: ValueError) -> JsonObject:
        path = prefix + key
        if path not in self._fallbacks:
            self.mistakes.append(f'"{path}" was skipped: {error}.')
            return {}
        fallback = self._fallbacks[path]
        self.mistakes.append(f'"{path}" counts as {msgspec.json.encode(fallback).decode()}, to be safe: {error}.')
        return {key: fallback}

    def _list(self, given: list[Any], shape: Any, path: str) -> list[Any]:
        kept = []
        for index, item in enumerate(given):
            try:
                kept.append(self.value(item, shape, f"{path}[{index}]"))
            except ValueError as error:
                self.mistakes.append(f'"{path}[{index}]" was skipped: {error}.')
        return kept


def _options(shape: Any) -> list[Any]:
    """The types of a union, without None."""
    is_union = get_origin(shape) in (Union, UnionType)
    return [option for option in get_args(shape) if option is not NoneType] if is_union else [shape]


def _fields(shape: Any) -> dict[str, Any]:
    """The types of a struct's fields, by their names in JSON. Any other type has none."""
    is_struct = isinstance(shape, type) and issubclass(shape, msgspec.Struct)
    return {field.encode_name: field.type for field in msgspec.structs.fields(shape)} if is_struct else {}
