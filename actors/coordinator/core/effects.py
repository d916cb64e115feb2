"""What the core can want done. An effect is its own key: while an equal one is wanted, it is done once."""

from typing import Any, Generic, TypeVar

from msgspec import Struct

from inspan.bus.messages.compactor import Summarised
from inspan.bus.messages.executor import ShellResult
from inspan.bus.messages.workspace_sync import ExportedChanges
from inspan.bus.model.conversation import AssistantMessage, ModelMessage
from inspan.bus.model.entries import Entry
from inspan.bus.model.placement import SyncedCopy
from inspan.bus.model.records import SetupFailed, WorkspaceLeased
from inspan.bus.model.snapshots import Restoration
from inspan.bus.model.tools import ToolResult
from inspan.bus.transport.wire import Request

Answer = TypeVar("Answer")
STORE = "store"  # the worker of the `recall` tool
TIMER = "timer"  # and that of `sleep`, whose calls the core answers by itself


class Failed(Struct, frozen=True):
    """The answer of an effect that could not be done. Any effect may end in this."""

    message: str
    lost: bool = False  # its worker went away, so nobody knows how far it got


class Effect(Struct, Generic[Answer], frozen=True):
    """Something for the shell to do, which ends in an `Answer` or in `Failed`."""

    work: str


class AskModel(Effect[AssistantMessage], frozen=True):
    """Ask for a reply to the branch, or to the `messages` that a hook has given. They are no part of the key."""

    messages: tuple[ModelMessage, ...] = ()
    must_call: bool = False  # the reply has to be a tool call

    def __hash__(self) -> int:
        return hash(self.work)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, AskModel) and self.work == other.work


class RefreshCache(Effect[AssistantMessage], frozen=True):
    """Make the latest model request again for one token of output, so that the provider keeps it cached."""

    request: str  # its work id


class RunCall(Effect[ToolResult], frozen=True):
    """Run a tool call on the worker that its dispatch names."""

    worker: str
    index: int  # among the run's calls
    durable: bool  # its dispatch must be on the disk first


class RunUserShell(Effect[ShellResult], frozen=True):
    """Run a user's `!` command, or their check."""

    worker: str
    command: str


class RunInvocation(Effect[None], frozen=True):
    """Run an extension's command or shortcut."""

    worker: str
    name: str
    arguments: str


class CallHook(Effect[Answer], frozen=True):
    """Call a registrant's hook. The question is no part of the key, so `work` must stand for it."""

    registrant: str
    question: Request[Answer]

    def __hash__(self) -> int:
        return hash((self.work, self.registrant))

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, CallHook) and (self.work, self.registrant) == (other.work, other.registrant)


class Summarise(Effect[Summarised], frozen=True):
    """Summarise the branch up to `first_kept`."""

    first_kept: str | None
    focus: str | None = None


class SummariseAbandoned(Effect[Summarised], frozen=True):
    """Summarise the part of the branch that navigating to `leaf` leaves behind."""

    leaf: str | None
    focus: str | None


class FetchPath(Effect[list[Entry]], frozen=True):
    """Read the branch that ends in `leaf` from the store."""

    leaf: str | None


class RenewWorkspace(Effect[SyncedCopy], frozen=True):
    """Find what a run starts from, after the work of the last was applied or discarded."""


class AcquireWorkspace(Effect[WorkspaceLeased | SetupFailed], frozen=True):
    """Reserve a slot on an executor, put the synced copy there, and set it up if it is new."""

    worker: str | None  # where it is already


class TakeOverWorkspace(Effect[str], frozen=True):
    """Have an executor take over the copy of one that is gone. The answer names it, and is empty if none can."""

    gone: str


class SyncBack(Effect[ExportedChanges], frozen=True):
    """Bring a synced copy's changes to the user's repository."""

    worker: str


class ReloadContext(Effect[None], frozen=True):
    """Load the run context again, now that the workspace is somewhere else."""


class AwaitSnapshots(Effect[str], frozen=True):
    """Wait for the executor's snapshots. The answer is empty, or says why some changes could not be recorded."""


class RestoreFiles(Effect[Restoration], frozen=True):
    """Restore the files, as the navigation under way says."""


class Stop(Effect[None], frozen=True):
    """Cancel the work, but still wait for its answer. Work that is no longer wanted needs no `Stop`."""


class Timer(Effect[None], frozen=True):
    """Wait until a time, in Unix milliseconds."""

    at: int


def must_be_logged_first(effect: Effect[Any]) -> bool:
    """Whether the records that led to the effect must be on the disk before it starts, as it may change something."""
    return isinstance(effect, RunUserShell) or (isinstance(effect, RunCall) and effect.durable)
