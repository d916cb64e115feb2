"""What each role may say, and to which hub. A kind of message that is not named here never leaves the door."""

from msgspec.structs import replace

from inspan.bus.errors import InspanError
from inspan.bus.places import REMOTE
from inspan.bus.remote.access import Role
from inspan.bus.workers import Hello

_ALWAYS = "Beat ok failed"  # an answer counts only on the connection that was asked
_READING = (
    "ReadState ReadBranch ReadAbandoned ReadPage ReadEntry ReadEntries FindSession ListSessions Follow AwaitActivity "
    "Search ReadSpending DescribeStore"
)
_RIGHTS: dict[tuple[Role, str], str] = {
    ("executor", "coordinator"): "Hello Progress",
    ("watch", "store"): _READING,
    ("watch", "coordinator"): "DescribeFleet",
    ("frontend", "store"): f"{_READING} Fork ReadOutline Upload Import CancelUpload Delete",
    ("frontend", "coordinator"): (
        "DescribeFleet Open Attach Detach Command Progress DescribePlace CompletePath PreviewRewind ShowOutcome "
        "ResolveModel ListModels ListProviders Generate Cancel"
    ),
}


def kinds_allowed(role: Role, hub: str) -> frozenset[bytes]:
    """Empty if the role may not reach that hub at all."""
    named = _RIGHTS.get((role, hub))
    return frozenset(f"{_ALWAYS} {named}".encode().split() if named else ())


def vouched(hello: Hello, key_id: str, key_name: str) -> Hello:
    """An executor names itself, but only within its own key's names, so it can stand in for nobody else."""
    own = hello.slot.startswith(f"{REMOTE}{key_id}.") and hello.incarnation.rpartition("/")[0] == hello.slot
    if hello.role != "executor" or not hello.host or not own or "/" in hello.slot:
        raise InspanError("This key can only join as an executor of its own.")
    return replace(hello, host=replace(hello.host, key=key_name))
