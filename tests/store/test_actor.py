import os
import resource
import shutil
import sqlite3
from contextlib import closing

import pytest
import zmq

from inspan.bus.messages.store import Append, AwaitActivity, ClaimEpoch, Cursor, FindSession, Follow, ListSessions, Load
from inspan.bus.messages.store_admin import Search
from inspan.bus.model.config import Config
from inspan.bus.model.records import Created, Notified, Record, RunStarted
from inspan.bus.transport.wire import PROTOCOL, pack, unpack
from inspan.common.errors import InspanError
from support.store import StoreHarness, Story


def warning(seq, append_id, epoch=1, session="s"):
    return Append(session, append_id, epoch, [Record(seq, 1, Notified(f"number {seq}"))], True)


def test_a_repeated_append_lands_once_even_after_a_restart(own_store):
    own_store.create("s")
    own_store.ask(warning(2, "a"))
    own_store.ask(warning(2, "a"))
    own_store.restart()
    own_store.ask(warning(2, "a"))
    assert [record.seq for record in own_store.ask(Follow("s", Cursor(0))).records] == [1, 2]


@pytest.mark.parametrize("seqs", [[1], [3], [2, 4], [2, 2]])
def test_an_append_with_a_stale_seq_writes_nothing(own_store, seqs):
    own_store.create("s")
    with pytest.raises(InspanError) as refusal:
        own_store.ask(Append("s", "a", 1, [Record(seq, 1, Notified("x")) for seq in seqs], False))
    assert (refusal.value.code, own_store.state("s").seq) == ("stale", 1)


def test_a_replaced_coordinator_cannot_append(own_store):
    own_store.create("s")
    own_store.link.send(ClaimEpoch(5))
    with pytest.raises(InspanError, match="replaced"):
        own_store.ask(warning(2, "a", epoch=4))
    own_store.ask(warning(2, "b", epoch=5))
    assert own_store.state("s").seq == 2


def test_a_follower_waits_at_its_cursor_and_goes_on_after_a_restart(own_store):
    own_store.create("s")
    own_store.ask(warning(2, "a"))
    feed = own_store.ask(Follow("s", Cursor(1)))
    assert [record.fact for record in feed.records] == [Notified("number 2")]
    waiting = own_store.link.ask(Follow("s", feed.cursor))
    activity = own_store.link.ask(AwaitActivity(own_store.ask(AwaitActivity(None)).cursor))
    own_store.state("s")
    assert not waiting.done() and not activity.done()
    own_store.restart()
    own_store.ask(warning(3, "b"))
    assert [record.seq for record in own_store.wait(waiting).records] == [3]
    assert own_store.wait(activity).sessions == {"s": 2}


def test_malformed_frames_are_dropped_and_the_store_goes_on(own_store):
    own_store.create("s")
    with zmq.Context.instance().socket(zmq.DEALER) as socket:
        socket.linger, socket.rcvtimeo = 0, 20_000
        socket.connect(own_store.agent_dir.endpoint("store"))
        socket.send(b"")
        token = unpack(socket.recv())[1]
        for frames in ([b"\xff" * 300], [b"1 x\n"], [b"a", b"b", b"c"], [b"9 t Load 1\n{}"]):
            socket.send_multipart(frames)
        for frame in (
            pack(token, b"Nothing", 1, {}),
            pack(token, b"Append", 2, {"session": 3}),
            b"%d %b Load 3\n{" % (PROTOCOL, token),
        ):
            socket.send(frame)
            while (kind := unpack(socket.recv())[2]) == b"Beat":
                pass
            assert kind == b"failed"
    assert own_store.state("s").seq == 1


def test_loading_reads_back_only_to_the_first_kept_entry(store):
    story = Story()
    ids = [story.user(f"prompt {n}") for n in range(10)]
    story.compact("summary", ids[7])
    store.load(story)
    assert len(store.ask(Load("story")).branch.entries) == 4


def test_a_session_is_found_by_either_end_of_its_id_or_by_name(store):
    for session in ("abc-111", "abc-222"):
        story = Story(session)
        story.add("session_info", name=f"name of {session}")
        store.load(story)
    assert [store.ask(FindSession(handle)) for handle in ("abc-1", "222", "name of abc-111")] == [
        "abc-111",
        "abc-222",
        "abc-111",
    ]
    for handle, message in (("abc", "several"), ("%", "no session"), ("", "no session")):
        with pytest.raises(InspanError, match=message):
            store.ask(FindSession(handle))


@pytest.fixture
def database(tmp_path):
    """As a store leaves it, with a session and no log of pages."""
    with StoreHarness(tmp_path) as harness:
        story = Story()
        for n in range(200):
            story.user(f"{n} " + "words " * 200)
        harness.load(story)
    with closing(sqlite3.connect(harness.agent_dir.database)) as sql:
        sql.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return harness.agent_dir.database


def refuses(tmp_path, message):
    with StoreHarness(tmp_path) as harness:
        for attempt in (
            lambda: harness.create("new"),
            lambda: harness.entries("story"),
            lambda: harness.ask(Search("words")),
        ):
            with pytest.raises(InspanError, match=message):
                attempt()


def test_a_database_of_a_newer_version_is_refused_and_left_alone(database, tmp_path):
    with closing(sqlite3.connect(database)) as sql, sql:
        sql.execute("PRAGMA user_version = 999")
    before = database.read_bytes()
    refuses(tmp_path, "newer inspan")
    assert database.read_bytes() == before


def test_a_file_that_is_no_database_is_refused_and_left_alone(database, tmp_path):
    database.write_bytes(b"not a database " * 999)
    refuses(tmp_path, "restore a backup")
    assert database.read_bytes() == b"not a database " * 999


def test_damage_deep_in_the_file_is_named_by_whatever_meets_it(database, tmp_path):
    with database.open("r+b") as file:
        file.seek(4096 * 30)
        file.write(b"\xff" * 4096 * 20)
    with StoreHarness(tmp_path) as harness:
        for request in (Load("story"), Follow("story", Cursor(0)), Search("words")):
            with pytest.raises(InspanError, match=r"inspan\.db .*restore a backup"):
                harness.ask(request)


def test_a_read_only_database_acknowledges_nothing_and_works_once_mended(database, tmp_path):
    harness = StoreHarness(tmp_path)
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root writes to any file")
        harness.launcher = [shutil.which("setpriv"), "--bounding-set=-dac_override"]
    database.chmod(0o400)
    with harness:
        with pytest.raises(InspanError, match="can be written") as refusal:
            harness.create("new")
        assert refusal.value.code == "unsaved"
        for path in database.parent.glob("inspan.db*"):
            path.chmod(0o600)
        harness.create("new")
        assert len(harness.entries("story")) == 200


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_acknowledges_nothing_and_work_resumes_with_space(own_store):
    own_store.create("s")
    large = Append("s", "a", 1, [Record(2, 1, Notified("x" * 2_000_000))], True)
    resource.prlimit(own_store.process.pid, resource.RLIMIT_FSIZE, (500_000, resource.RLIM_INFINITY))
    with pytest.raises(InspanError, match="free some space"):
        own_store.ask(large)
    assert own_store.state("s").seq == 1
    resource.prlimit(own_store.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    own_store.ask(large)
    own_store.restart()
    assert own_store.ask(Follow("s", Cursor(1))).records == large.records


def test_a_list_can_leave_out_the_sessions_that_extensions_started(own_store):
    for session, child in (("parent", False), ("child", True)):
        header = Created(session, "2026-01-01T00:00:00Z", Config("/"), child=child)
        own_store.ask(Append(session, "a", 1, [Record(1, 1, header), Record(2, 1, RunStarted(False))], True))
    assert [state.id for state in own_store.ask(ListSessions())] == ["child", "parent"]
    assert [state.id for state in own_store.ask(ListSessions(children=False))] == ["parent"]
