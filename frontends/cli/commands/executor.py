"""`inspan executor`: runs a remote executor, on this machine, over ssh or on a Ray cluster."""

import os
import re

import click

from inspan.bus.model.placement import FLEET, HERE, RemoteMachine, Sandbox
from inspan.bus.remote.access import Token
from inspan.bus.remote.join_config import JoinConfig
from inspan.common.errors import InspanError
from inspan.runtime.remote_executor import run_executor

_NAME = r"\w[\w.=+-]{0,63}"


@click.command()
@click.option("--join", "token", metavar="TOKEN|@FILE", envvar="INSPAN_JOIN", help="From `inspan invite`.")
@click.option("--ssh", metavar="[USER@]HOST", help="Start an executor there, for this machine's fleet.")
@click.option("--ray", metavar="ADDRESS", help="Run executors on this Ray cluster. Needs --join.")
@click.option("-n", "count", type=click.IntRange(1, 500), default=1, help="How many, with --ray.")
@click.option("--name", metavar="NAME", help="For --on NAME:/path. The default is the host name.")
@click.option("-l", "--label", "labels", metavar="LABEL", multiple=True, help="For --on LABEL.")
@click.option(
    "--capacity", type=click.IntRange(1, 1000), metavar="N", help="How many synced copies can be active at once."
)
@click.option("--sandbox", is_flag=True, help="Sandbox every session.")
@click.option("--allow-network", is_flag=True, help="Let that sandbox reach the network.")
@click.option("--ssh-command", metavar="COMMAND", default="ssh", help="As in 'ssh -p 2222'.")
@click.option("--remote-command", metavar="COMMAND", default="inspan", help="How to run inspan there.")
# For --ssh: the forwarded socket, and the key's id. It keeps its name so that 0.1.0 can report a version mismatch.
@click.option("--door", "tunnel", nargs=2, hidden=True)
def executor(
    token: str | None,
    ssh: str | None,
    ray: str | None,
    count: int,
    name: str | None,
    labels: tuple[str, ...],
    capacity: int | None,
    sandbox: bool,
    allow_network: bool,
    ssh_command: str,
    remote_command: str,
    tunnel: tuple[str, str] | None,
) -> int:
    """Run tools for a fleet on another machine. SIGTERM lets running calls finish.

    \b
      inspan executor --join TOKEN --label gpu --capacity 4
      inspan executor --ssh build-box
      inspan executor --join TOKEN --ray auto -n 16
    """
    os.environ.pop("INSPAN_JOIN", None)  # no command may see it
    labels = tuple(part.strip() for label in labels for part in label.split(",") if part.strip())
    for word in (*labels, *filter(None, [name])):
        if not re.fullmatch(_NAME, word) or word.lower() in (FLEET, HERE):
            raise click.UsageError(f"{word!r} cannot be a name or a label; use letters, digits and `._-=+`.")
    if (allow_network and not sandbox) or (count > 1 and not ray) or (ssh and ray):
        raise click.UsageError("--allow-network goes with --sandbox, and -n with --ray, which cannot use --ssh.")
    if ssh:
        from inspan.frontends.cli.commands.executor_ssh import run_over_ssh

        options = [f"--name={name or ssh.rpartition('@')[2]}", *(f"--label={label}" for label in labels)]
        options += [f"--capacity={capacity}"] * bool(capacity) + ["--sandbox"] * sandbox
        return run_over_ssh(ssh, ssh_command, remote_command, options + ["--allow-network"] * allow_network)
    machine = RemoteMachine(name or "", labels, capacity or (1 if ray else os.cpu_count() or 1))
    confinement = Sandbox.from_flags(sandbox, allow_network)
    if tunnel:
        config = JoinConfig(machine, confinement, socket=tunnel[0], key_id=tunnel[1], watch_stdin=True)
    else:
        config = JoinConfig(machine, confinement, _executor_token(token).text, watch_stdin=bool(ray))
    if ray:
        from inspan.frontends.cli.commands.executor_ray import run_on_ray

        run_on_ray(ray, count, config)
    else:
        run_executor(config)
    return 0


def _executor_token(given: str | None) -> Token:
    if not given:
        raise click.UsageError("Say which fleet to join: --join TOKEN, with a token from `inspan invite` there.")
    if (token := Token.parse(given)).role != "executor":
        raise InspanError(f"That token has the role `{token.role}`; make one with `inspan invite --role executor`.")
    return token
