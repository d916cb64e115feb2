"""Read-only questions about a workspace, which its executor answers: its branch, paths, files and resources."""

from msgspec import Raw

from inspan.bus.codec import JsonStruct
from inspan.bus.messages.executor import Workspace
from inspan.bus.model.caller import Caller
from inspan.bus.model.resources import Resources, ResourceSet
from inspan.bus.model.tools import Tool
from inspan.bus.transport.wire import Request


class WorkspaceInfo(JsonStruct, frozen=True):
    """The machine that a workspace is on, and its git branch."""

    machine: str
    branch: str | None = None  # or the start of a commit's id


class _SessionQuery(JsonStruct, frozen=True):
    """A question about one session's workspace. The coordinator passes it on to that session's executor."""

    session: str
    cwd: str
    caller: Caller


class DescribeWorkspace(Request[WorkspaceInfo], _SessionQuery, frozen=True):
    """Asks for a workspace's machine and git branch."""


class DescribeEnvironment(Request[tuple[str, ...]], _SessionQuery, frozen=True):
    """Asks for facts about the workspace for the system prompt, one a line."""


class CompletePath(Request[list[str]], _SessionQuery, frozen=True):
    """Asks for the paths that `text` may stand for, best first. A folder's ends in a slash."""

    text: str
    fuzzy: bool = False  # anywhere in the project, instead of in the folder that `text` names
    limit: int = 50


NOWHERE = "/nonexistent"  # a folder, to discover only the user's files, or only the project's


class Instructions(JsonStruct, frozen=True):
    """One instruction file, such as AGENTS.md."""

    path: str
    text: str


class Discovery(JsonStruct, frozen=True):
    """The tools, instruction files and resources that were found for a workspace."""

    tools: tuple[Tool, ...]
    instructions: tuple[Instructions, ...] = ()
    warnings: tuple[str, ...] = ()
    resources: ResourceSet = ResourceSet()


class DiscoverResources(Request[Discovery], frozen=True):
    """Looks for a workspace's tools, instruction files and resources. It fails if the folder is gone."""

    cwd: str
    agent_dir: str
    instructions: bool = True
    resources: Resources = Resources()  # of the project, nothing is read unless `trust` is true
    user_home: str = ""  # the caller's


class PathContent(JsonStruct, frozen=True):
    """The answer to `ReadPath`."""

    path: str  # absolute, with links followed; it need not exist
    text: str | None = None


class ReadPath(Request[PathContent], frozen=True):
    """Resolves a path in a workspace, as a tool would. With `read`, it also reads the text that is there."""

    session: str
    cwd: str
    caller: Caller
    path: str
    read: bool = True
    existing: bool = True  # a path that names nothing may stand for a file whose name looks the same


class WorkspaceQuery(Request[Raw], frozen=True):
    """Wraps one of the queries above, so that it is answered inside the workspace's sandbox or machine."""

    workspace: Workspace
    kind: str
    query: Raw
