"""Started by the coordinator with: AGENT_DIR SESSION INCARNATION BLACK_BOX_FD DEADLINE."""

import asyncio
import os
import signal
import sys

from setproctitle import setproctitle

from inspan.actors.host.black_box import BlackBox
from inspan.actors.host.host import Host
from inspan.actors.host.service import Service
from inspan.bus.home import Home


async def serve(agent_dir: str, session: str, incarnation: str, box: BlackBox) -> None:
    parent, host = os.getppid(), Host(Home(agent_dir), session, incarnation, box)
    Service(host).listen()
    while os.getppid() == parent:
        box.beat()
        await asyncio.sleep(1)
    os.killpg(0, signal.SIGKILL)  # the supervisor would have done this, so it is gone too


def main(agent_dir: str, session: str, incarnation: str, descriptor: str, deadline: str) -> None:
    life_line = os.dup(1)  # the coordinator waits for it to close, and `print` goes to the fleet's log
    os.dup2(2, 1)
    sys.stdout, sys.dont_write_bytecode = sys.stderr, True  # bytecode would litter projects, and hide quick edits
    os.register_at_fork(after_in_child=lambda: os.dup2(2, life_line, inheritable=False))
    os.environ["SPT_NOENV"] = "1"
    setproctitle("inspan extensions")
    asyncio.run(serve(agent_dir, session, incarnation, BlackBox(int(descriptor), float(deadline))))


if __name__ == "__main__":
    main(*sys.argv[1:])
