"""Keeps an executor running on another machine through the user's own ssh.

ssh forwards a socket file there to a proxy here, so no port is opened, and that machine gets an executor's
rights and no more. The executor lasts as long as the ssh connection, which is made again if it is lost.
"""

import os
import shlex
import signal
import subprocess
from contextlib import suppress

from inspan.bus.remote.proxy import Principal, RemoteProxy
from inspan.bus.transport.loop import sleep
from inspan.common.errors import InspanError
from inspan.frontends.client.connection import Connection
from inspan.frontends.shared.blocking import connected, warn
from inspan.runtime import fleet_control

_OPTIONS = ("ExitOnForwardFailure=yes", "ServerAliveInterval=10", "ServerAliveCountMax=6", "ForwardAgent=no")
_RETRY_SECONDS = 3
_NOT_FOUND = 127
_SSH_FAILED = 255


def run_over_ssh(machine: str, ssh: str, inspan: str, options: list[str]) -> int:
    """Runs an executor on `machine` until it is drained, and returns its exit status."""

    async def keep_running(connection: Connection) -> int:
        agent_dir = connection.agent_dir
        principal = Principal(os.urandom(8).hex(), f"ssh {machine}", "executor")
        local_socket = agent_dir.sockets / f"ssh{os.getpid()}.sock"
        proxy = RemoteProxy.private(connection.loop, agent_dir, str(local_socket), principal)
        joined = False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stops.append(None))
        try:
            while not stops:
                with _start(
                    ssh, machine, str(local_socket), f"{inspan} executor {shlex.join(options)}", principal.id
                ) as process:
                    drains_sent = 0
                    while process.poll() is None:
                        joined |= bool(proxy.channels)
                        if drains_sent < len(stops) + 2 * fleet_control.was_stopped(agent_dir) and process.stdin:
                            drains_sent += 1
                            with suppress(BrokenPipeError):
                                process.stdin.write(b"drain\n")
                        await sleep(connection.loop, 0.05)
                if drains_sent or not (joined and process.returncode in (_SSH_FAILED, 128 + signal.SIGKILL)):
                    return _status(process.returncode, machine, inspan)
                warn(f"The executor on {machine} was lost; starting another.")
                await sleep(connection.loop, _RETRY_SECONDS)
            return 0
        finally:
            proxy.close()
            local_socket.unlink(missing_ok=True)

    stops: list[None] = []
    return connected(keep_running)


def _start(ssh: str, machine: str, local_socket: str, command: str, key_id: str) -> subprocess.Popen[bytes]:
    remote_socket = f"/tmp/inspan-{os.urandom(8).hex()}.sock"  # sshd makes it for its user alone
    options = ["-T", "-x", "-R", f"{remote_socket}:{local_socket}", *(f"-o{option}" for option in _OPTIONS)]
    # ssh inherits this, so that Ctrl+C drains through us
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        argv = [*shlex.split(ssh), *options, "--", machine, f"{command} --door {remote_socket} {key_id}"]
        return subprocess.Popen(argv, stdin=subprocess.PIPE, bufsize=0)
    except (OSError, ValueError) as error:
        raise InspanError(f"Cannot run {ssh!r} ({error}); install OpenSSH, or correct --ssh-command.") from error
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def _status(code: int, machine: str, inspan: str) -> int:
    if code == _NOT_FOUND:
        raise InspanError(f"{machine} has no `{inspan}` on its PATH; install it there, or give --remote-command.")
    if code == _SSH_FAILED:
        raise InspanError(f"ssh could not reach {machine}, or forward a socket there; see its output above.")
    return code
