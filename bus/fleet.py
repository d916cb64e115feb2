"""Starts, finds and stops the supervisors of one agent directory.

run/fleet.lock   held alone by a fleet that a command started, or shared by the lines of a Procfile
run/PID.KIND     locked by each living supervisor, so a stale file never names a stranger's process
run/down         left by `inspan down`, so that frontends which are still open start no new fleet
"""

import os
import signal
import sys
import time
from contextlib import suppress
from typing import Literal

from inspan.bus.errors import InspanError
from inspan.bus.home import Home, lock

ROLES = ("gateway", "store", "coordinator", "executor", "compactor")  # the slowest to start comes first
Kind = Literal["auto", "managed"]
_SUPERVISOR = "inspan.actors"
_STOP_SECONDS = 10


def is_running(home: Home) -> bool:
    return home.run.is_dir() and _is_locked(home, "fleet.lock")


def was_stopped(home: Home) -> bool:
    return (home.run / "down").exists()


def start_if_absent(home: Home, *, by_fork: bool = False) -> None:
    """A fork shares the caller's imports, which is quicker. It is only safe before any thread or socket exists."""
    home.prepare()
    try:
        if (held := lock(home.run / "fleet.lock")) is not None:
            try:
                _start(home, held, by_fork)
            finally:
                os.close(held)
    except OSError as error:
        cure = "make room there or make it writable, or set INSPAN_DIR to another folder"
        raise InspanError(f"Cannot start the fleet in {home.path} ({error.strerror}); {cure}.") from error


def _start(home: Home, held: int, by_fork: bool) -> None:
    os.pwrite(held, b"\n", 0)  # each actor has to write to a lock of its own, and could tell nobody of a full disk
    (home.run / "down").unlink(missing_ok=True)
    log = os.open(home.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    arguments = ["--locked", str(held), str(home.path)]
    try:
        if by_fork:
            _fork(arguments, held, log)
        else:
            _spawn(arguments, held, log)
    finally:
        os.close(log)


def _fork(arguments: list[str], held: int, log: int) -> None:
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        os.setsid()
        if os.fork():  # at once, so that the caller has no child to wait for
            return
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.closerange(3, held)  # or whoever waits for one of the caller's pipes to close would wait for the fleet
        os.closerange(held + 1, 65536)
        run_supervisor(arguments)
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)


def _spawn(arguments: list[str], held: int, log: int) -> None:
    import subprocess

    command = [sys.executable, "-P", "-m", _SUPERVISOR, *arguments]
    subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[held], start_new_session=True)


def run_supervisor(arguments: list[str]) -> None:
    """Turns this process into one. It is named rather than imported, as nothing below the actors depends on them."""
    __import__(f"{_SUPERVISOR}.__main__", fromlist=["main"]).main(arguments)


def register(home: Home, kind: Kind) -> int:
    """Lists this process as a supervisor for as long as the descriptor is open."""
    draft = home.run / f"{os.getpid()}.new"
    held = lock(draft, wait=True)
    assert held is not None
    draft.rename(draft.with_suffix(f".{kind}"))
    return held


def supervisors(home: Home) -> dict[int, Kind]:
    living: dict[int, Kind] = {}
    kinds: tuple[Kind, ...] = ("auto", "managed")
    for kind in kinds:
        for path in home.run.glob(f"[0-9]*.{kind}"):
            if _is_locked(home, path.name, shared=True):
                living[int(path.stem)] = kind
            else:
                path.unlink(missing_ok=True)
    return living


def send_signal(pid: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, number)


def stop(home: Home) -> bool:
    """Returns once the fleet is gone, and says whether there was one."""
    if not home.run.is_dir():
        return False
    (home.run / "down").touch()
    found, deadline = False, time.monotonic() + _STOP_SECONDS
    while (living := supervisors(home)) or is_running(home):
        found = True
        if time.monotonic() > deadline:
            raise InspanError(f"The fleet did not stop; end process {', '.join(map(str, living))} by hand.")
        for pid in living:
            send_signal(pid, signal.SIGTERM)
            send_signal(pid, signal.SIGCONT)
        time.sleep(0.01)
    return found


def _is_locked(home: Home, name: str, *, shared: bool = False) -> bool:
    if (held := lock(home.run / name, shared=shared)) is not None:
        os.close(held)
    return held is None
