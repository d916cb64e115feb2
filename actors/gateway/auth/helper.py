"""Runs one function in a process of its own, with a caller's environment.

The clouds' libraries read the process's environment, which in the gateway is that of whichever shell started the fleet.
And a refresh token is spent once it is sent, so its successor must be saved even if the gateway is killed meanwhile.
"""

import asyncio
import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pkgutil import resolve_name
from typing import TypeVar

import msgspec

from inspan.actors.gateway.response.failures import ProviderFailure
from inspan.actors.threads import in_thread
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.common.http_route import route_to
from inspan.common.system import python_command
from inspan.runtime.settings_files import read_settings

T = TypeVar("T")
_SECONDS = 120  # for a library or a `credential_process` that hangs; our own requests give up much sooner


async def run_in_helper(
    task: Callable[..., object], agent_dir: AgentDir, variables: Mapping[str, str], *arguments: str, answer: type[T]
) -> T:
    """Calls `task(agent_dir, *arguments)`, which may be a coroutine function. Cancelling this does not stop it."""
    request = [f"{task.__module__}:{task.__name__}", str(agent_dir.path), dict(variables), arguments]
    command = python_command("-c", f"from {__name__} import main; main()")
    try:
        done = await in_thread(
            subprocess.run,
            command,
            input=json.dumps(request).encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # a library's traceback might hold a secret
            start_new_session=True,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ProviderFailure("other", f"Getting credentials took over {_SECONDS} s.") from None
    if not done.stdout:
        raise ProviderFailure("transient", f"The process that gets credentials ended with status {done.returncode}.")
    kind, outcome = json.loads(done.stdout)
    if kind:
        raise ProviderFailure(kind, outcome)
    return msgspec.convert(outcome, answer)


def main() -> None:
    """Reads a request from stdin, and prints the kind of failure, or null, with the message or the answer."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    name, folder, variables, arguments = json.load(sys.stdin)
    agent_dir = AgentDir(folder)
    outcome: tuple[str | None, object]
    try:
        _adopt(variables, agent_dir)
        result = resolve_name(name)(agent_dir, *arguments)
        outcome = None, msgspec.to_builtins(asyncio.run(result) if asyncio.iscoroutine(result) else result)
    except ProviderFailure as failure:
        outcome = failure.kind, str(failure)
    except InspanError as error:
        outcome = "other", str(error)
    except Exception as error:
        outcome = "other", f"Getting credentials failed with an internal error ({type(error).__name__})."
    print(json.dumps(outcome))


def _adopt(variables: dict[str, str], agent_dir: AgentDir) -> None:
    """Takes on the caller's environment, with our proxy and certificates under the names that libraries know."""
    os.environ.clear()
    os.environ.update(variables)
    with suppress(KeyError, OSError):
        os.chdir(variables["PWD"])  # for relative paths in variables
    route = route_to("https://any.invalid", os.environ, read_settings(agent_dir).http_proxy)
    if route.proxy:
        os.environ["https_proxy"] = route.proxy
    if route.ca_file:
        os.environ.setdefault("REQUESTS_CA_BUNDLE", route.ca_file)
