"""The credentials that an `mcp.json` holds. It reads any entry, as a disabled or faulty one's key is as good as any."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.common.secret_text import is_credential_header, without_scheme
from inspan.runtime.mcp.config import with_variables

_SECRET_NAME = r"(?i)((^|[_-]|api)key|token|secret|password|(^|[_-])pat)$"  # of a variable, option or parameter
_URL = r"\w://(?:[^/?#@:]*:(?P<password>[^/?#]*)@)?[^/?#]*(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?"
_RANDOM_SEGMENT = r"(?![0-9a-f]{40}$)(?=.*\d)(?!.*[a-z]{3,}[_-][a-z]{3,}[_-])[\w=-]{32,}"  # but a commit or a slug
_ORDINARY = r"[A-Za-z]{,15}|[.~]*/.*"  # a word such as `postgres`, or a key's file: a mask would garble other text


def written_secrets(content: JsonObject, variables: Mapping[str, str]) -> list[str]:
    """The credentials in one file's entries, but for those that a `!command` gives."""
    entries = map(_mapping, _mapping(content.get("mcpServers")).values())
    found = (without_scheme(secret.strip()) for entry in entries for secret in _in_entry(entry, variables))
    return [secret for secret in found if not re.fullmatch(_ORDINARY, secret)]


def _in_entry(entry: JsonObject, variables: Mapping[str, str]) -> Iterator[str]:
    def text(value: object) -> str:
        if entry.get("verbatim"):
            return str(value)
        with suppress(InspanError):  # a variable that is not set
            return "" if str(value).startswith("!") else with_variables(str(value), variables)
        return ""

    yield text(_mapping(entry.get("oauth")).get("clientSecret") or "")
    yield from _in_value(text(entry.get("url")))
    for name, value in _mapping(entry.get("headers")).items():
        yield from _in_header(name, text(value))
    for name, value in _mapping(entry.get("env")).items():
        yield from _in_named(name, text(value))
    arguments = entry.get("args")
    for before, argument in pairwise(["", *map(text, arguments if isinstance(arguments, list) else ())]):
        yield from _in_argument(before, argument)


def _in_argument(before: str, argument: str) -> Iterator[str]:
    """Finds `--api-key KEY`, `--token=KEY`, docker's `-e TOKEN=KEY` and mcp-remote's `--header "Name: KEY"`."""
    if before in ("--header", "-H"):
        name, _, value = argument.partition(":")
        yield from _in_header(name, value)
    if not argument.startswith("-"):
        yield from _in_named(before if re.fullmatch(r"-[\w-]+", before) else "", argument)
    if assigned := re.fullmatch(r"([\w-]+)=(.*)", argument):
        yield from _in_named(assigned[1], assigned[2])


def _in_header(name: str, value: str) -> Iterator[str]:
    if is_credential_header(name) or name.lower() == "cookie":
        yield value


def _in_named(name: str, value: str) -> Iterator[str]:
    if re.search(_SECRET_NAME, name):
        yield value
    yield from _in_value(value)


def _in_value(value: str) -> Iterator[str]:
    """What is a credential by its own form: a bearer token, or part of an address."""
    if value.startswith("Bearer "):
        yield value
    if not (url := re.search(_URL, value)):
        return
    parameters = (parameter.partition("=") for parameter in (url["query"] or "").split("&"))
    parts = [given for name, _, given in parameters if re.search(_SECRET_NAME, name)]
    parts += [segment for segment in url["path"].split("/") if re.fullmatch(_RANDOM_SEGMENT, segment)]
    for part in (*parts, url["password"] or ""):
        yield from (part, unquote(part))


def _mapping(value: Any) -> JsonObject:
    return value if isinstance(value, dict) else {}
