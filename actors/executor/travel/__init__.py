"""Workspaces that travel as git bundles. Everything here blocks, and is called on a thread.

origin    the user's checkout: packing it, and taking the outcome in as a branch
outcome   showing that as a diff, and applying it
berths    the copies that this executor has
parcels   bundles on their way, a piece at a time
skills    the user's skills, for a workspace that cannot see them
"""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from inspan.actors.executor.travel import origin, outcome, skills
from inspan.actors.executor.travel.berths import Berths
from inspan.actors.executor.workspace import explain
from inspan.bus import travel
from inspan.bus.errors import InspanError


class Travel:
    def __init__(self, home: Path) -> None:
        self.berths = berths = Berths(home / "workspaces", {"PATH": os.environ.get("PATH", os.defpath)})
        parcels = berths.parcels
        self._handlers: dict[type, Callable[[Any], object]] = {
            travel.ReadParcel: parcels.read,
            travel.WriteParcel: parcels.write,
            travel.Depart: lambda request: origin.depart(request, home),
            travel.PackOut: lambda request: origin.pack(request, parcels),
            travel.Land: lambda request: origin.land(request, parcels),
            travel.TakeOutcome: outcome.take,
            travel.PackSkills: skills.pack,
            travel.UnpackSkills: lambda request: skills.unpack(request, home / "carried"),
            travel.Reclaim: berths.reclaim,
            travel.Arrive: berths.arrive,
            travel.PackBack: berths.pack,
            travel.Landed: berths.landed,
            travel.Vacate: berths.vacate,
        }

    async def handle(self, message: object) -> object:
        try:
            return await asyncio.to_thread(self._handlers[type(message)], message)
        except OSError as error:
            raise InspanError(f"The workspace could not be moved: {explain(error)}.") from error
