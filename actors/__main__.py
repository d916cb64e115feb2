"""A supervisor's entry point: `ROLE...` as a line of a Procfile, or `--locked FD DIR` for a whole fleet."""

import logging
import os
import signal
import sys
import time
from itertools import count

from inspan.actors.supervisor import Supervisor
from inspan.bus import fleet
from inspan.bus.home import Home, lock


def main(arguments: list[str]) -> None:
    if arguments[0] == "--locked":
        home = Home(arguments[2])
        _set_up(logging.StreamHandler())
        Supervisor(home, "auto", int(arguments[1]), [_free_slot(home, role) for role in fleet.ROLES]).run()
    else:
        home = Home()
        home.prepare()
        os.umask(0o077)
        _set_up(logging.StreamHandler(), logging.FileHandler(home.log))
        Supervisor(home, "managed", _take_over(home), [_free_slot(home, role) for role in arguments]).run()


def _set_up(*handlers: logging.Handler) -> None:
    os.chdir("/")
    os.umask(0o077)
    layout = "%(asctime)s %(levelname)s [%(process)d] %(message)s"
    logging.basicConfig(format=layout, level=logging.WARNING, handlers=handlers, force=True)
    logging.getLogger("inspan").setLevel(logging.INFO)  # libraries would log addresses, which may hold keys


def _free_slot(home: Home, role: str) -> str:
    """A worker's hello ends its predecessor in the slot, so no living one may have it: not even one that drains."""
    slots = (f"{role}.{number}" for number in count())
    return next(slot for slot in slots if lock(home.run / f"{slot}.slot") is not None)


def _take_over(home: Home) -> int:
    """Asks a fleet that a command started to give way."""
    while (held := lock(home.run / "fleet.lock", shared=True)) is None:
        for pid, kind in fleet.supervisors(home).items():
            if kind == "auto":
                fleet.send_signal(pid, signal.SIGUSR1)
        time.sleep(0.02)
    (home.run / "down").unlink(missing_ok=True)
    return held


if __name__ == "__main__":
    if not os.fork():  # whoever spawned this has no child to wait for
        main(sys.argv[1:])
    os._exit(0)
