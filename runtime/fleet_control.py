"""Starts, finds and stops the supervisors of one agent directory.

A command starts an `auto` fleet, and `inspan serve` a `managed` one. A caller whose process context is not the fleet's
starts `workers` beside it: an executor, a gateway, and a launcher of extension hosts.

run/fleet.lock     held alone by a fleet that a command started, or shared by the lines of a Procfile
run/CONTEXT.lock   held by the workers of that process context
run/PID.KIND       locked by each living supervisor, so a stale file never names a stranger's process
run/successor      the process context of the fleet that is taking over
run/down           left by `inspan down`, so that frontends which are still open start no new fleet
"""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.common.file_lock import lock, wait_for_lock
from inspan.common.system import CAN_FORK_WITHOUT_EXEC, namespace, python_command

ROLES = ("gateway", "store", "coordinator", "executor", "compactor")  # the slowest to start comes first
CONTEXT_ROLES = ("gateway", "executor", "launcher")
Kind = Literal["auto", "managed", "workers"]
HAND_OVER = signal.SIGUSR1
HAND_OVER_IF_OUTDATED = signal.SIGUSR2
_SUPERVISOR = "inspan.actors"
_DETACH = "import os, sys; os.fork() or os.execv(sys.argv[1], sys.argv[1:])"  # leaves the caller no child to wait for
_STOP_SECONDS = 10


def is_running(agent_dir: AgentDir) -> bool:
    return agent_dir.run.is_dir() and _is_locked(lock_path(agent_dir, ""))


def was_stopped(agent_dir: AgentDir) -> bool:
    """Whether `inspan down` has run since the last fleet was started."""
    return (agent_dir.run / "down").exists()


def start_if_absent(agent_dir: AgentDir, *, by_fork: bool = False) -> None:
    """Starts a fleet unless one is running.

    `by_fork` is quicker, as it shares the caller's imports, but is only safe before any thread or socket exists.
    """
    _start_if_unlocked(agent_dir, "", by_fork and CAN_FORK_WITHOUT_EXEC)


def start_workers_if_absent(agent_dir: AgentDir, context: str) -> None:
    """Starts workers that inherit this process's context, and serve the callers that have it."""
    _start_if_unlocked(agent_dir, context, by_fork=False)


def lock_path(agent_dir: AgentDir, context: str) -> Path:
    return agent_dir.run / f"{context or 'fleet'}.lock"


def _start_if_unlocked(agent_dir: AgentDir, context: str, by_fork: bool) -> None:
    agent_dir.prepare()
    try:
        if (held := lock(lock_path(agent_dir, context))) is not None:
            try:
                _start(agent_dir, context, held, by_fork)
            finally:
                os.close(held)
    except OSError as error:
        cure = "make room there or make it writable, or set INSPAN_DIR to another folder"
        raise InspanError(f"Cannot start the fleet in {agent_dir.path} ({error.strerror}); {cure}.") from error


def _start(agent_dir: AgentDir, context: str, held: int, by_fork: bool) -> None:
    os.pwrite(held, b"\n", 0)  # each actor has to write to a lock of its own, and could tell nobody of a full disk
    if not context:
        (agent_dir.run / "down").unlink(missing_ok=True)
    log = os.open(agent_dir.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    arguments = ["--locked", str(held), str(agent_dir.path), context]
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

    command = python_command("-IS", "-c", _DETACH, *python_command("-m", _SUPERVISOR, *arguments))
    subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[held], start_new_session=True)


def run_supervisor(arguments: list[str]) -> None:
    """Turns this process into a supervisor. It is imported by name, as nothing below the actors depends on them."""
    __import__(f"{_SUPERVISOR}.__main__", fromlist=["main"]).main(arguments)


def register(agent_dir: AgentDir, kind: Kind, context: str) -> int:
    """Lists this process as a supervisor for as long as the descriptor is open."""
    name = ".".join(filter(None, (str(os.getpid()), context)))  # workers in two PID namespaces may have one pid
    unfinished = agent_dir.run / f"{name}.new"
    held = wait_for_lock(unfinished)
    with suppress(OSError):  # a full disk
        os.write(held, namespace("pid").encode())
    unfinished.rename(agent_dir.run / f"{name}.{kind}")
    return held


def _registrations(agent_dir: AgentDir) -> Iterator[Path]:
    for kind in get_args(Kind):
        for path in agent_dir.run.glob(f"[0-9]*.{kind}"):
            if _is_locked(path, shared=True):
                yield path
            else:
                path.unlink(missing_ok=True)


def supervisors(agent_dir: AgentDir) -> dict[int, str]:
    """The kind of each living supervisor, by pid. Those whose pid means another process here are left out."""
    living = {}
    for path in _registrations(agent_dir):
        with suppress(FileNotFoundError):
            if is_own_pid_namespace(path.read_text()):
                living[int(path.name.partition(".")[0])] = path.suffix[1:]
    return living


def is_own_pid_namespace(number: str) -> bool:
    return not number or namespace("pid") in ("", number)


def is_managed(agent_dir: AgentDir) -> bool:
    return any(path.suffix == ".managed" for path in _registrations(agent_dir))


def ask_to_hand_over(agent_dir: AgentDir, successor: str, request: signal.Signals) -> None:
    """Asks a fleet that a command started to hand its sessions to one in the process context `successor`."""
    with suppress(OSError):
        (agent_dir.run / "successor").write_text(successor)
    for pid, kind in supervisors(agent_dir).items():
        if kind == "auto":
            send_signal(pid, request)


def renew_workers(agent_dir: AgentDir, context: str) -> None:
    """Has the workers of a process context replaced if their installation has changed."""
    if context and lock_path(agent_dir, context).exists():
        for pid, kind in supervisors(agent_dir).items():
            if kind == "workers":
                send_signal(pid, HAND_OVER_IF_OUTDATED)


def successor(agent_dir: AgentDir) -> str:
    """The process context of the fleet that is taking over, if any."""
    with suppress(OSError):
        return (agent_dir.run / "successor").read_text()
    return ""


def send_signal(pid: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, number)


def stop(agent_dir: AgentDir) -> bool:
    """Stops the fleet and waits until it is gone. Returns whether there was one."""
    if not agent_dir.run.is_dir():
        return False
    (agent_dir.run / "down").touch()
    found = False
    deadline = time.monotonic() + _STOP_SECONDS
    while any(_registrations(agent_dir)) or is_running(agent_dir):
        found = True
        living = supervisors(agent_dir)  # any others see the file within a second
        if time.monotonic() > deadline:
            raise InspanError(f"The fleet did not stop; end process {', '.join(map(str, living))} by hand.")
        for pid in living:
            send_signal(pid, signal.SIGTERM)
            send_signal(pid, signal.SIGCONT)
        time.sleep(0.01)
    return found


def _is_locked(path: Path, *, shared: bool = False) -> bool:
    if (held := lock(path, shared=shared)) is not None:
        os.close(held)
    return held is None
