"""A client of the Language Server Protocol that only asks for diagnostics.

A server that can be asked for them ("pull") is, as its answer is then known to be complete and current. Any other
publishes them when it likes ("push"), so it is waited for until it has spoken of each changed file and gone quiet.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from inspan.bundled.diagnostics import typescript
from inspan.bundled.diagnostics.json_rpc import JsonRpc, RpcError
from inspan.bundled.diagnostics.problems import Findings, Problem
from inspan.bundled.diagnostics.settings import CheckerSettings, language_of
from inspan.extension import PipedProcess

_PULL = "textDocument/diagnostic"
_ASK_AGAIN = (-32800, -32801, -32802)  # the request was cancelled, or the content has changed
_ERROR = 1
_WARNING = 2
_QUIET_SECONDS = 0.1
# A server that names no version may publish in stages, and say nothing of a file whose diagnostics stay the same.
_UNVERSIONED_QUIET_SECONDS = 1.0
_CAPABILITIES = {
    "textDocument": {"publishDiagnostics": {"versionSupport": True}, "diagnostic": {"dynamicRegistration": True}},
    "workspace": {"didChangeWatchedFiles": {"dynamicRegistration": True}, "workspaceFolders": True},
}


class _Position(Struct):
    line: int
    character: int


class _Range(Struct):
    start: _Position


class _Diagnostic(Struct):
    range: _Range
    message: str
    severity: int | None = None
    code: int | str | None = None


class _Published(Struct):
    uri: str
    diagnostics: list[_Diagnostic]
    version: int | None = None


class _Pulled(Struct):
    items: list[_Diagnostic]


class _Document(Struct):
    """A file that is open in the server."""

    text: str
    version: int
    published: _Published | None = None

    @property
    def is_awaited(self) -> bool:
        return self.published is None or self.published.version not in (None, self.version)


class LanguageServer:
    """One running server. Paths are relative to `root`."""

    def __init__(self, process: PipedProcess, settings: CheckerSettings, root: str) -> None:
        self.connection = JsonRpc(process, self._on_call)
        self._settings = settings
        self._root = PurePosixPath(root)
        self._documents: dict[str, _Document] = {}
        self._versions = count(1)
        self._can_pull = False
        self._is_typescript = False
        self._names_versions = False
        self._heard = asyncio.Event()

    async def initialize(self) -> None:
        parameters = {
            "processId": None,  # the server may be on another machine
            "rootUri": self._root.as_uri(),
            "workspaceFolders": self._folders(),
            "capabilities": _CAPABILITIES,
            "initializationOptions": self._settings.initialization_options,
        }
        result = await self.connection.request("initialize", parameters)
        self._can_pull |= result["capabilities"].get("diagnosticProvider") is not None
        self._is_typescript = typescript.is_offered(result["capabilities"])
        self.connection.notify("initialized", {})

    def note_changes(self, changes: Mapping[str, int]) -> None:
        """Tells the server of files on the disk, each with its `FileChangeType`."""
        if changes:
            events = [{"uri": self._uri(path), "type": kind} for path, kind in changes.items()]
            self.connection.notify("workspace/didChangeWatchedFiles", {"changes": events})

    async def check(self, texts: Mapping[str, str]) -> dict[str, Findings]:
        """The problems of these files if they had these texts. They stay open, and any other is closed."""
        for path in self._documents.keys() - texts.keys():
            del self._documents[path]
            self.connection.notify("textDocument/didClose", {"textDocument": {"uri": self._uri(path)}})
        changed = [path for path, text in texts.items() if self._send_text(path, text)]
        if changed and not self._is_typescript:
            await self._await_published()
        return {path: Findings(text, await self._problems(path)) for path, text in texts.items()}

    def _send_text(self, path: str, text: str) -> bool:
        """Returns whether the text was news to the server."""
        document = self._documents.get(path)
        if document and document.text == text:
            return False
        version = next(self._versions)
        identifier = {"uri": self._uri(path), "version": version}
        if document:
            change = {"textDocument": identifier, "contentChanges": [{"text": text}]}
            self.connection.notify("textDocument/didChange", change)
        else:
            opened = identifier | {"languageId": language_of(path), "text": text}
            self.connection.notify("textDocument/didOpen", {"textDocument": opened})
        self._documents[path] = _Document(text, version, document.published if document else None)
        return True

    async def _await_published(self) -> None:
        while not self._can_pull:
            self._heard.clear()
            quiet = _QUIET_SECONDS if self._names_versions else _UNVERSIONED_QUIET_SECONDS
            is_awaited = any(document.is_awaited for document in self._documents.values())
            try:
                await asyncio.wait_for(self._heard.wait(), None if is_awaited else quiet)
            except TimeoutError:
                return

    async def _diagnostics(self, path: str) -> list[_Diagnostic]:
        while self._can_pull:
            try:
                answer = await self.connection.request(_PULL, {"textDocument": {"uri": self._uri(path)}})
                return msgspec.convert(answer, _Pulled).items
            except RpcError as error:
                if error.number not in _ASK_AGAIN:
                    raise
                await asyncio.sleep(_QUIET_SECONDS)
        published = self._documents[path].published
        return published.diagnostics if published else []

    async def _problems(self, path: str) -> tuple[Problem, ...]:
        if self._is_typescript:
            return await typescript.errors_in(self._uri(path), self.connection)
        diagnostics = await self._diagnostics(path)
        mildest = _WARNING if self._settings.warnings else _ERROR
        return tuple(_problem(each) for each in diagnostics if (each.severity or _ERROR) <= mildest)

    def _on_call(self, method: str, params: Any) -> object:
        match method:
            case "textDocument/publishDiagnostics":
                self._on_published(msgspec.convert(params, _Published))
            case "client/registerCapability" if any(each["method"] == _PULL for each in params["registrations"]):
                self._can_pull = True
                self._heard.set()
            case "workspace/configuration":
                return [None for _ in params["items"]]
            case "workspace/workspaceFolders":
                return self._folders()
        return None

    def _on_published(self, published: _Published) -> None:
        with suppress(KeyError):  # it may speak of any file
            path = unquote(published.uri).removeprefix(f"file://{self._root}/")
            self._documents[path].published = published
            self._names_versions = published.version is not None
            self._heard.set()

    def _folders(self) -> list[dict[str, str]]:
        return [{"uri": self._root.as_uri(), "name": self._root.name}]

    def _uri(self, path: str) -> str:
        return (self._root / path).as_uri()


def _problem(diagnostic: _Diagnostic) -> Problem:
    start = diagnostic.range.start
    code = f" [{diagnostic.code}]" if diagnostic.code else ""
    return Problem(start.line + 1, start.character + 1, diagnostic.message + code)
