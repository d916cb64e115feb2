"""What an executor is asked: to run tools and commands, and to snapshot and restore files.

A program that registers tools with a session is sent the same `RunTool`.
"""

from inspan.bus.codec import JsonStruct
from inspan.bus.model.caller import Caller
from inspan.bus.model.changes import Diff
from inspan.bus.model.conversation import Content
from inspan.bus.model.models import ImageLimits
from inspan.bus.model.placement import Sandbox
from inspan.bus.model.snapshots import Restoration, RewindPath, Selection, SnapshotRequest, SnapshotSettings, TurnId
from inspan.bus.model.tools import ToolResult
from inspan.bus.transport.wire import Notification, Request
from inspan.common.json_values import JsonObject


class Workspace(JsonStruct, frozen=True):
    """Where and how a session's calls run."""

    session: str
    cwd: str
    caller: Caller
    variables: dict[str, str] = {}  # added to the environment of the model's and extensions' commands, not the user's
    shell_path: str | None = None
    shell_prefix: str | None = None
    image_limits: ImageLimits | None = None  # None: images are not resized
    sandbox: Sandbox | None = None
    readable: tuple[str, ...] = ()  # what a sandbox shows besides the system's folders
    snapshot_request: SnapshotRequest | None = None


class _Call(JsonStruct, frozen=True):
    """A request that runs at most once however often it is sent: a repeat gets the first one's result."""

    work: str
    epoch: int  # the coordinator's; a call from an earlier one than the last greeting is refused
    incarnation: str  # the worker's; a call meant for another is refused
    workspace: Workspace


class RunTool(Request[ToolResult], _Call, frozen=True):
    """Runs one tool call."""

    name: str
    arguments: JsonObject  # already valid for the tool's schema
    seen: dict[str, str] = {}  # real path to stamp, for the files that the model has seen
    being_read: tuple[str, ...] = ()  # the paths of the same reply's earlier `read` calls, whose results it has not


class ShellResult(JsonStruct, frozen=True):
    """The output and exit status of a shell command."""

    output: str
    cancelled: bool
    truncated: bool
    exit_code: int | None = None
    full_output_path: str | None = None
    full_output_error: str | None = None


class RunShell(Request[ShellResult], _Call, frozen=True):
    """Runs a user's `!` command, or an extension's."""

    command: str
    ends_with_connection: bool = False  # nothing logs it, so it ends with this connection to the coordinator
    is_piped: bool = False  # it takes `ProcessInput`, and its stdout comes unchanged as `Progress`


class ProcessInput(Notification, frozen=True):
    """Bytes for the stdin of a piped command."""

    session: str
    work: str
    data: bytes


class Release(Notification, frozen=True):
    """Tells a worker that these results are in the log, so that it may forget them."""

    works: tuple[str, ...]


class FinishSnapshots(Request[str | None], frozen=True):
    """Waits until all the session's changes are in the snapshots. The answer says why some are not, if so."""

    session: str


class Restore(Request[Restoration], frozen=True):
    """Restores a workspace's files along a rewind path, or previews that."""

    workspace: Workspace
    path: RewindPath
    as_turn: TurnId | None  # what it does is recorded under this; None only previews
    limits: SnapshotSettings = SnapshotSettings()
    include: Selection = Selection()


class DiffTurns(Request[Diff], frozen=True):
    """Asks what the turns that `path` would undo have changed in a workspace's files."""

    workspace: Workspace
    path: RewindPath


class FitImages(Request[Content], frozen=True):
    """Makes the images in `content` fit to send; one that cannot be is replaced by a note."""

    content: Content
    limits: ImageLimits | None


class ExpectCommand(Notification, frozen=True):
    """Says that a command is likely to come, so the folder can be scanned while the model writes it."""

    session: str
    cwd: str
    caller: Caller
    limits: SnapshotSettings
    early: bool = False  # the model has only been asked so far
