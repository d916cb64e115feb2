"""What every session in one coordinator shares."""

from msgspec import Struct

from inspan.actors.coordinator.pool import Pool
from inspan.actors.coordinator.workers import Workers
from inspan.actors.runtime import Actor
from inspan.bus.home import Home
from inspan.bus.sockets import Link


class Context(Struct, frozen=True):
    home: Home
    epoch: int
    store: Link
    workers: Workers
    pool: Pool
    actor: Actor
