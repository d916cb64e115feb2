"""Answers the questions about a workspace that change nothing, in a sandbox just as outside one."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from inspan.actors.executor.fs.path_completion import complete
from inspan.actors.executor.git.layout import git_branch
from inspan.actors.executor.resources.discovery import ResourceSearch, read_path
from inspan.actors.executor.resources.environment import describe_environment
from inspan.actors.executor.resources.instructions import find_instructions
from inspan.actors.executor.tools import TOOLS
from inspan.actors.executor.workspace import require_folder
from inspan.actors.threads import query_folder
from inspan.bus.call_ledger import Eventually
from inspan.bus.codec import decoder, encode
from inspan.bus.messages.workspace_queries import (
    NOWHERE,
    CompletePath,
    DescribeEnvironment,
    DescribeWorkspace,
    DiscoverResources,
    Discovery,
    Instructions,
    ReadPath,
    WorkspaceInfo,
    WorkspaceQuery,
)
from inspan.bus.model.caller import Caller


def _discover_resources(request: DiscoverResources) -> Discovery:
    if request.cwd != NOWHERE:
        require_folder(request.cwd)
    instructions: tuple[Instructions, ...] = ()
    warnings: tuple[str, ...] = ()
    if request.instructions:
        instructions, warnings = find_instructions(request.cwd, request.agent_dir, request.user_home)
    search = ResourceSearch(request)
    found = search.run()
    return Discovery(TOOLS, instructions, (*warnings, *dict.fromkeys(search.warnings)), found)


_ANSWERS: dict[Any, Callable[[Any], object]] = {
    DiscoverResources: _discover_resources,
    ReadPath: read_path,
    DescribeEnvironment: describe_environment,
    CompletePath: complete,
    DescribeWorkspace: lambda request: WorkspaceInfo(os.uname().nodename, git_branch(Path(request.cwd))),
}
QUERY_TYPES = tuple(_ANSWERS)
_KINDS = {kind.__name__: kind for kind in QUERY_TYPES}


def answer(query: Any) -> Eventually[object]:
    """Answers a query that names its own folder, on a thread."""
    return query_folder(query.cwd, lambda: _ANSWERS[type(query)](query))


def answer_in_workspace(request: WorkspaceQuery) -> Eventually[Raw]:
    """Answers a wrapped query, with the folder and environment of the workspace that it was sent to."""
    kind = _KINDS[request.kind]
    workspace = request.workspace
    query = replace(decoder(kind).decode(request.query), cwd=workspace.cwd)
    if kind is DiscoverResources:
        query = replace(query, user_home=query.user_home or workspace.caller.variables.get("HOME", ""))
    else:
        query = replace(query, caller=workspace.caller)
    return query_folder(workspace.cwd, lambda: Raw(encode(_ANSWERS[kind](query))))


def describe_original(folder: str, caller: Caller) -> Eventually[Raw]:
    """Stands in for a wrapped `DescribeEnvironment` of a copy that does not have its files yet."""

    def describe() -> Raw:
        facts = describe_environment(DescribeEnvironment("", folder, caller))
        return Raw(encode(("In the user's checkout, which yours is a copy of:", *facts)))

    return query_folder(folder, describe)
