"""The frontends that are attached to one session."""

from inspan.bus.commands import Attach, Presence
from inspan.bus.resources import Display, Menu
from inspan.bus.sockets import Peer


class Audience:
    def __init__(self, session: str) -> None:
        self.attached: dict[str, tuple[Peer, Attach]] = {}
        self._told = Presence(session, ())
        self.menu, self.display = Menu(session), Display(session)

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(attach.kind for _, attach in self.attached.values())

    @property
    def is_scripted(self) -> bool:
        return bool(self.attached) and not any(attach.answers for _, attach in self.attached.values())

    def add(self, peer: Peer, attach: Attach) -> None:
        self.attached[attach.frontend] = peer, attach
        self._told = Presence(self._told.session, ())  # the newcomer has been told nothing
        for notice in (self.menu, self.display):
            if notice != type(notice)(notice.session):
                peer.send(notice)

    def show(self, notice: Menu | Display) -> None:
        if notice not in (self.menu, self.display):
            self.menu, self.display = (notice, self.display) if isinstance(notice, Menu) else (self.menu, notice)
            for peer, _ in list(self.attached.values()):
                peer.send(notice)

    def drop_closed(self) -> None:
        self.attached = {frontend: seat for frontend, seat in self.attached.items() if seat[0].connected}

    def tell(self, waiting: str | None) -> None:
        presence = Presence(self._told.session, self.kinds, waiting)
        if presence != self._told:
            self._told = presence
            for peer, _ in list(self.attached.values()):
                peer.send(presence)
