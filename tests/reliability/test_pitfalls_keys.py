"""Keys that come from a command or a pipe."""

import asyncio
import json
import os
import subprocess

from inspan.bus.secret_commands import printed_by
from support.fleet import Lines


def test_a_key_command_never_runs_beside_itself_and_those_who_wait_share_its_output(tmp_path):
    command = f"cd {tmp_path}; mkdir held || exit 1; echo >> runs; sleep 0.05; echo $WHO $(grep -c '' runs); rmdir held"

    async def ask(*askers):
        return await asyncio.gather(*(printed_by(command, {**os.environ, "WHO": who}, "a key") for who in askers))

    assert asyncio.run(ask("a", "a", "b", "a", "b")) == ["a 1", "a 1", "b 2", "a 1", "b 2"]
    assert asyncio.run(ask("a")) == ["a 3"]


def test_login_says_that_it_waits_for_a_silent_pipe(site):
    login = site.start("login", "openai", stdin=subprocess.PIPE)
    assert "piped in" in Lines(login.stderr).next()
    login.communicate(b"sk-0123456789")
    assert json.loads(site.home.auth.read_text())["openai"]["key"] == "sk-0123456789"
