"""A frontend's connection to a fleet on another machine. Nothing of this machine's environment goes there."""

from collections.abc import Callable

from inspan.bus.model.caller import Caller
from inspan.bus.remote.access import Token
from inspan.bus.remote.link import RemoteLink
from inspan.bus.transport.loop import Loop
from inspan.bus.transport.sockets import Link, Routes
from inspan.bus.transport.wire import Greeting
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.frontends.client.connection import Connection

_CONNECT_SECONDS = 10
_RECONNECT_SECONDS = 300


class RemoteConnection(Connection):
    """A connection made with a join token. It never starts a fleet."""

    is_remote = True

    def __init__(
        self, loop: Loop, agent_dir: AgentDir, caller: Caller | None, token: str, *, gives_up: bool = True
    ) -> None:
        """Without `gives_up`, requests wait for a fleet that is out of reach for however long that is."""
        self._gives_up = gives_up
        self._token = Token.parse(token)
        self._refusal: InspanError | None = None
        if self._token.role == "executor":
            raise InspanError("That token is an executor's; make one with `inspan invite --role frontend`.")
        agent_dir.prepare()  # for what is the frontend's own, such as its prompt history
        super().__init__(loop, agent_dir, Caller(b"", api_key=caller.api_key if caller else None))

    def _dial(self, hub: str, routes: Routes, on_greeting: Callable[[Greeting], object]) -> Link:
        return RemoteLink(self.loop, self._token, hub, routes, on_greeting=on_greeting, on_refused=self._on_refused)

    def _on_refused(self, refusal: InspanError) -> None:
        self._refusal = refusal
        self._fail(refusal)

    def _check(self) -> None:
        if self._refusal:
            raise self._refusal
        limit = _RECONNECT_SECONDS if self.first_greeting.done() else _CONNECT_SECONDS
        if self._gives_up and self._silent_seconds > limit:
            raise InspanError(f"Cannot reach the fleet at {self._token.address}; is it running, and is the port open?")
