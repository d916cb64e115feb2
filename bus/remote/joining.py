"""How an executor is to join a fleet on another machine."""

from inspan.bus.conversation import Shape
from inspan.bus.places import Host, Sandbox

EXECUTOR = "inspan.actors.executor"


class Joining(Shape, frozen=True):
    host: Host
    sandbox: Sandbox | None = None  # for every session, whatever it asks for
    token: str = ""
    socket: str = ""  # or the path of a door that ssh forwards, and the id that this door expects
    key_id: str = ""
    tethered: bool = False  # a line on stdin drains it, and the end of stdin stops it


def run_executor(joining: Joining) -> None:
    """Turns this process into one. It is named rather than imported, as nothing below the actors depends on them."""
    __import__(f"{EXECUTOR}.__main__", fromlist=["main"]).main(joining)
