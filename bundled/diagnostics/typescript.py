"""Asks typescript-language-server for a file's errors.

It has no pull diagnostics, and publishes in stages with no sign of the last. But it passes requests on to tsserver.
"""

from typing import Any

import msgspec

from inspan.bundled.diagnostics.json_rpc import JsonRpc
from inspan.bundled.diagnostics.problems import Problem

_COMMAND = "typescript.tsserverRequest"


class _Location(msgspec.Struct):
    line: int  # both count from 1
    offset: int


class _Diagnostic(msgspec.Struct):
    start: _Location
    text: str
    category: str
    code: int = 0


class _Response(msgspec.Struct):
    body: list[_Diagnostic]


def is_offered(capabilities: dict[str, Any]) -> bool:
    return _COMMAND in (capabilities.get("executeCommandProvider") or {}).get("commands", ())


async def errors_in(uri: str, connection: JsonRpc) -> tuple[Problem, ...]:
    found: list[_Diagnostic] = []
    for request in ("syntacticDiagnosticsSync", "semanticDiagnosticsSync"):
        command = {"command": _COMMAND, "arguments": [request, {"file": uri}]}
        found += msgspec.convert(await connection.request("workspace/executeCommand", command), _Response).body
    errors = (each for each in found if each.category == "error")
    return tuple(Problem(each.start.line, each.start.offset, f"{each.text} [TS{each.code}]") for each in errors)
