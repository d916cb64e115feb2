"""What all tabs of one server share."""

import asyncio
from dataclasses import dataclass, field

from inspan.common.lru import LruCache
from inspan.frontends.client.connection import Connection
from inspan.frontends.shared.background import BackgroundWork
from inspan.frontends.web.access.address import Address
from inspan.frontends.web.access.devices import Devices
from inspan.frontends.web.errors import log_if_bug
from inspan.frontends.web.fleet_status import FleetStatus
from inspan.frontends.web.protocol import Reply
from inspan.frontends.web.sessions import Sessions
from inspan.frontends.web.task_feed import TaskFeed

_REMEMBERED_CALLS = 1000


@dataclass(kw_only=True)
class Services:
    """The parts that `server` connects, and that pages are given."""

    address: Address
    devices: Devices
    connection: Connection  # attached to no session
    sessions: Sessions
    feed: TaskFeed
    fleet: FleetStatus
    folder: str | None  # where `inspan web` was started, unless the fleet is on another machine
    is_read_only: bool  # the server itself has only a `watch` token
    background: BackgroundWork = field(default_factory=lambda: BackgroundWork(log_if_bug))
    # The calls that change something, by id: one that a tab repeats gets the first one's reply.
    calls: LruCache[str, asyncio.Future[Reply | None]] = field(default_factory=lambda: LruCache(_REMEMBERED_CALLS))
