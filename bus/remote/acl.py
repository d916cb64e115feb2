"""The access control list: which messages each role may send to which hub. The proxy drops all others."""

from msgspec.structs import replace

from inspan.bus.messages import changes, commands, gateway, store, store_admin, tasks, workspace_queries
from inspan.bus.messages.workers import Cancel, Hello, Progress
from inspan.bus.model.placement import is_slot_of_key
from inspan.bus.remote.access import Role
from inspan.bus.transport.wire import Beat
from inspan.common.errors import InspanError

_ANSWERS = (b"ok", b"failed")  # an answer counts only on the connection that was asked
_READING = (
    *(store.ReadState, store.ReadBranch, store.ReadAbandoned, store.ReadPage, store.ReadEntry, store.ReadEntries),
    *(store.FindSession, store.ListSessions, store.Follow, store.AwaitActivity, store.DescribeStore),
    *(store_admin.Search, store_admin.ReadSpending, tasks.FollowTasks, tasks.ReadTask),
)
_ALLOWED: dict[tuple[Role, str], tuple[type, ...]] = {
    ("executor", "coordinator"): (Hello, Progress),
    ("watch", "store"): _READING,
    ("watch", "coordinator"): (commands.DescribeFleet,),
    ("frontend", "store"): (
        *_READING,
        *(store_admin.Fork, store_admin.ReadOutline, store_admin.Delete),
        *(store_admin.Upload, store_admin.Import, store_admin.CancelUpload),
    ),
    ("frontend", "coordinator"): (
        *(commands.DescribeFleet, commands.Open, commands.Attach, commands.Detach, commands.Command),
        *(commands.PreviewRewind, changes.ShowChanges),
        *(changes.ApplyChanges, changes.UpdateWorkspace, changes.DiscardChanges),
        *(workspace_queries.DescribeWorkspace, workspace_queries.CompletePath),
        *(gateway.ResolveModel, gateway.ListModels, gateway.ListProviders, gateway.Generate),
        *(Progress, Cancel),
    ),
}


def kinds_allowed(role: Role, hub: str) -> frozenset[bytes]:
    """The kinds of frame that a role may send to a hub. Empty if it may not reach that hub at all."""
    if not (messages := _ALLOWED.get((role, hub))):
        return frozenset()
    return frozenset((*_ANSWERS, *(message.__name__.encode() for message in (Beat, *messages))))


def verified_hello(hello: Hello, key_id: str, key_name: str) -> Hello:
    """Checks a remote executor's `Hello`, and adds its key's name.

    An executor names itself, but only within its own key's names, so it can stand in for nobody else.
    """
    own = is_slot_of_key(hello.slot, key_id) and hello.incarnation.rpartition("/")[0] == hello.slot
    if hello.role != "executor" or not hello.machine or not own or "/" in hello.slot:
        raise InspanError("This key can only join as an executor of its own.")
    return replace(hello, machine=replace(hello.machine, key=key_name))
