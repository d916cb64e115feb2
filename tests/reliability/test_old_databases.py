"""What a released version stored opens whole. These files are never rewritten; a release adds its own."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from inspan.bus.caller import Caller
from inspan.bus.commands import ConfigChange
from inspan.bus.loop import SmallLoop
from inspan.bus.records import Fact
from inspan.bus.wire import decoder, encode
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.session import Session
from support.fleet import assert_paired, json_lines, wait_for

DATABASES = sorted((Path(__file__).parents[1] / "databases").glob("*.db"))


@pytest.fixture(params=DATABASES, ids=lambda path: path.stem)
def frozen(request, own_site):
    shutil.copyfile(request.param, own_site.home.database)
    own_site.run("status")
    return json.loads(request.param.with_suffix(".json").read_text("utf-8"))


def test_every_entry_and_every_field_is_still_there(own_site, frozen):
    listed = own_site.json("sessions", "list", "--all")
    for session, entries in frozen.items():
        own_site.run("export", session, f"{session}.jsonl")
        assert json_lines((own_site.project / f"{session}.jsonl").read_text())[1 : len(entries) + 1] == entries
        assert own_site.run("tail", "-n", "1000", session).stdout
    with closing(sqlite3.connect(own_site.home.database)) as sql:
        for (fact,) in sql.execute("SELECT fact FROM records"):
            assert json.loads(encode(decoder(Fact).decode(fact))) == json.loads(fact)
    own_site.run("sessions", "rebuild")
    assert own_site.json("sessions", "list", "--all") == listed and len(listed) == len(frozen)
    assert own_site.json("search", "größe")


def test_an_interrupted_run_goes_on_with_its_queue(own_site, frozen):
    async def reopen(connection):
        await Session.open(connection, "interrupted", ConfigChange(cwd=str(own_site.project)))
        connection.close()

    loop = SmallLoop()
    loop.run(reopen(Connection(loop, own_site.home, Caller.of(own_site.env))))
    wait_for(lambda: len(own_site.model.requests) == 2)
    assert own_site.model.requests[-1].texts("user") == ["task", "queued"]
    assert_paired(own_site.model.requests[-1])
