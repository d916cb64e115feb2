"""Keys that come from a command or a pipe."""

import asyncio
import json
import os
import re
import subprocess
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from inspan.actors.coordinator.core.redaction import masked, masked_across_pieces
from inspan.bus.messages.workers import Delta
from inspan.common.secret_commands import run_secret_command
from inspan.frontends.testing.scripted_model import call, say
from support.fleet import Lines, bash


def test_a_key_command_never_runs_beside_itself_and_those_who_wait_share_its_output(tmp_path):
    command = f"cd {tmp_path}; mkdir held || exit 1; echo >> runs; sleep 0.05; echo $WHO $(grep -c '' runs); rmdir held"

    async def ask(*askers):
        return await asyncio.gather(
            *(run_secret_command(command, {**os.environ, "WHO": who}, "a key", tmp_path) for who in askers)
        )

    assert asyncio.run(ask("a", "a", "b", "a", "b")) == ["a 1", "a 1", "b 2", "a 1", "b 2"]
    assert asyncio.run(ask("a")) == ["a 3"]


def test_login_says_that_it_waits_for_a_silent_pipe(harness):
    login = harness.start("login", "openai", stdin=subprocess.PIPE)
    assert "piped in" in Lines(login.stderr).next()
    login.communicate(b"sk-0123456789")
    assert json.loads(harness.agent_dir.auth.read_text())["openai"]["key"] == "sk-0123456789"


def test_a_key_that_is_printed_in_pieces_is_masked_in_the_live_output(harness):
    harness.env["OPENAI_API_KEY"] = "sk-first-part-MIDDLE-last-part"
    client, shown = harness.rpc(), ""
    pieces = ("is sk-first-part", "-MIDDLE-", "last-part, it says")
    steps = (f"printf %s '{piece}'; until [ -e seen{n} ]; do sleep 0.01; done" for n, piece in enumerate(pieces))
    request = client.send("bash", command="; ".join(steps))
    for number in range(len(pieces)):
        shown += client.until("bash_execution_update")["delta"]
        (harness.project / f"seen{number}").touch()
    assert re.fullmatch(r"is (\[hidden key \w+])+, it says", shown)
    assert re.fullmatch(r"is \[hidden key \w+], it says", client.answer(request)["output"])


@given(st.lists(st.integers(0, 60), max_size=6))
@settings(derandomize=True, database=None)
def test_however_output_is_cut_no_more_than_the_start_of_a_key_shows(cuts):
    key = "KEY0123456789ABCDEF"
    output, places = f"one {key} two {key}{key} three", [0, *sorted(cuts), None]
    pieces = (masked_across_pieces(output[:start], output[start:end], [key]) for start, end in pairwise(places))
    shown = "".join(masked(Delta(0, "text", piece), [key]).text for piece in pieces)
    assert re.fullmatch(
        r"one (K?E?Y?0?1?2?3?#+) two (K?E?Y?0?1?2?3?#+)+ three", re.sub(r"\[hidden key \w+]", "#", shown)
    )


def test_most_of_a_key_is_masked_where_the_output_was_cut_through_it(harness):
    key = harness.env["OPENAI_API_KEY"] = "sk-proj-Zq81LmTx04WbRk77HcYv52NdGs39"
    harness.model.play(call(bash(f"echo {key[:-5]}; echo {key[9:]}; echo {key[:8]}")), say("ok"))
    harness.run("-p", "go")
    start, end, prefix = harness.model.requests[-1].texts("tool")[0].splitlines()
    assert start == end and start.startswith("[hidden key") and prefix == "sk-proj-"
