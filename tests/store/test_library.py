import random
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from inspan.bus.messages.store import Append, AwaitActivity, Cursor, Follow, Load, Recall
from inspan.bus.messages.store_admin import Backup, CheckDatabase, Delete, Fork, Rebuild
from inspan.bus.model.config import Config, ToolChoice
from inspan.bus.model.conversation import UserMessage, text_of
from inspan.bus.model.entries import read_entry
from inspan.bus.model.inputs import Input
from inspan.bus.model.models import ModelRef
from inspan.bus.model.records import Configured, LeafMoved, Notified, Queued, Record, RunStarted, Settled
from inspan.bus.transport.loop import ignore_result
from inspan.common.errors import InspanError
from inspan.frontends.client.transfer import read_entries
from inspan.runtime.branch_reader import read_branch
from inspan.store.projections.tree import Tree
from support.store import StoreHarness, Story, call


def branched():
    story = Story()
    story.add("thinking_level_change", thinkingLevel="low")
    story.user("start")
    fork_point = story.reply("first", model="early")
    story.label(fork_point, "outdated")
    story.user("one way")
    story.leaf = fork_point
    story.add("thinking_level_change", thinkingLevel="high")
    story.label(fork_point, "good")
    story.reply("another", model="late")
    return story


def tree_of(store, session):
    return Tree(map(read_entry, store.wait(read_entries(store.link, session))))


def on_disk(store, text):
    return [path.name for path in store.agent_dir.path.glob("*.db*") if text.encode() in path.read_bytes()]


def test_a_fork_has_one_path_with_its_model_and_the_live_labels(store):
    story = branched()
    store.load(story)
    store.ask(Fork("story", "new", "story-5"))
    store.ask(Fork("story", "new", "story-5"))
    state = store.state("new")
    assert store.entries("new")[:-1] == story.entries[:5]
    assert {target: label.text for target, label in tree_of(store, "new").labels.items()} == {"story-3": "good"}
    assert (state.leaf, state.model, state.thinking) == ("story-5", ModelRef("rig", "early"), "low")
    assert store.entries("story") == story.entries


def test_a_whole_fork_keeps_the_restrictions_and_the_leaf_but_no_work(store):
    story, config = branched(), Config("/project", ToolChoice(only=("read",)), max_cost=1.0)
    store.load(story)
    waiting = Queued(Input("q", "followUp", UserMessage("later", timestamp=0)))
    store.append("story", Configured(config), LeafMoved("story-5"), RunStarted(False), waiting)
    store.ask(Fork("story", "new", whole=True, cwd="/here"))
    store.append("story", Settled())
    state = store.state("new")
    assert store.entries("new") == story.entries
    assert state.config == Config("/here", ToolChoice(only=("read",)), max_cost=1.0)
    assert (state.leaf, state.busy, state.queue, state.header.parent_session) == ("story-5", False, (), "story")
    assert state.model == store.state("story").model


def test_a_fork_before_the_first_entry_is_empty_but_keeps_the_model(store):
    store.load(branched())
    store.ask(Fork("story", "empty"))
    assert (store.entries("empty"), store.state("empty").model.id) == ([], "late")


def test_a_fork_of_nothing_or_over_another_session_is_refused(store):
    store.load(branched())
    for fork, message in (
        (Fork("none", "n"), "no session"),
        (Fork("story", "n", "x"), "no entry"),
        (Fork("story", "story"), "already"),
    ):
        with pytest.raises(InspanError, match=message):
            store.ask(fork)
    assert store.sessions() == ["story"]


def test_a_long_fork_asked_twice_at_once_is_made_once(store):
    story = Story()
    for n in range(3000):
        story.user(f"{n} " + "x" * (200_000 if n % 100 == 0 else 10))
    store.load(story)
    for answer in [store.link.ask(Fork("story", "new", story.leaf)) for _ in range(2)]:
        store.wait(answer)
    assert store.entries("new") == story.entries


def test_a_fork_of_a_session_in_memory_never_reaches_the_disk(store):
    story = Story()
    story.user("fleeting")
    store.ask(Fork(store.load(story, ephemeral=True), "in-memory", whole=True))
    assert store.entries("in-memory") == story.entries
    assert (store.found("fleeting"), store.sessions(), on_disk(store, "fleeting")) == ([], [], [])
    store.ask(Delete(("in-memory",)))
    with pytest.raises(InspanError, match="no session"):
        store.state("in-memory")


def test_deleting_takes_the_text_out_of_every_file_while_others_write(store):
    rng = random.Random(3)
    stories = [Story(f"s{n}") for n in range(6)]
    for story in stories:
        store.create(story.id)
    for _ in range(900):
        story = rng.choice(stories)
        story.user(f"secret{story.id} {rng.random()}qq{story.id} " * rng.choice([1, 3, 20, 300]))
        store.append(story.id, story.entries[-1])
        if rng.random() < 0.02:
            store.found("secret")
    *doomed, kept = stories
    for story in doomed:
        assert on_disk(store, f"secret{story.id}")
        deletion = store.link.ask(Delete((story.id,)))
        while not deletion.done():
            store.append(kept.id, Notified("meanwhile"))
        deletion.result()
        assert on_disk(store, f"secret{story.id}") == on_disk(store, f"qq{story.id}") == []
        assert store.found(f"secret{story.id}") == []
    assert store.entries(kept.id) == kept.entries
    assert len(store.found(f"secret{kept.id}", limit=999)) == len(kept.entries)


def bulky(session, megabytes):
    story = Story(session)
    for n in range(megabytes * 10):
        story.shell("cat", f"secret{session} {n} " + "." * 100_000)
    return story


def test_all_that_is_written_while_the_file_is_rewritten_is_kept(own_store):
    store, kept, live = own_store, bulky("kept", 12), Story("live")
    for story in (kept, bulky("gone", 3)):
        store.load(story)
    store.create("live")
    before = store.ask(AwaitActivity(None)).cursor
    deletion = store.link.ask(Delete(("gone",)))
    fork = store.link.ask(Fork("kept", "fork", whole=True))
    while not deletion.done():
        live.user("meanwhile")
        store.append("live", live.entries[-1])
    assert deletion.result() == ("gone",) and on_disk(store, "secretgone") == []
    store.wait(fork)
    assert store.ask(AwaitActivity(before)).sessions["live"] == 1
    store.restart()
    assert [store.entries(session) for session in ("kept", "fork", "live")] == [kept.entries] * 2 + [live.entries]
    assert store.state("live").seq == len(live.entries) + 1
    store.ask(CheckDatabase())


def test_a_position_in_the_log_is_not_used_again_after_deleting(own_store):
    own_store.load(branched())
    cursor = own_store.ask(AwaitActivity(None)).cursor
    own_store.ask(Delete(("story",)))
    own_store.create("next")
    assert own_store.ask(AwaitActivity(cursor)).sessions == {"next": 0}


def test_a_crash_while_the_file_is_rewritten_loses_nothing_and_the_next_store_finishes(own_store):
    store, kept = own_store, bulky("kept", 3)
    for story in (kept, bulky("gone", 1)):
        store.load(story)
    with closing(sqlite3.connect(store.agent_dir.database)) as reader:  # it keeps the new file from being installed
        reader.execute("SELECT count(*) FROM sessions").fetchall()
        ignore_result(store.link.ask(Delete(("gone",))))
        store.until((store.agent_dir.path / "inspan.db-new").exists)
        store.kill()
        store.link.abandon(InspanError("The asker has gone too."))
    store.start()
    store.until(lambda: subprocess.run(["grep", "-rqs", "secretgone", store.agent_dir.path]).returncode == 1)
    assert (store.sessions(), store.entries("kept")) == (["kept"], kept.entries)


def test_the_file_is_not_replaced_under_another_program_but_as_soon_as_that_lets_go(own_store):
    store = own_store
    store.load(bulky("gone", 1))
    with closing(sqlite3.connect(store.agent_dir.database)) as reader:
        reader.execute("SELECT count(*) FROM sessions").fetchall()
        with pytest.raises(InspanError, match="Another program has"):
            store.ask(Delete(("gone",)))
        store.load(branched())
        assert reader.execute("SELECT id FROM sessions WHERE id IS NOT NULL").fetchall() == [("story",)]
    store.until(lambda: subprocess.run(["grep", "-rqs", "secretgone", store.agent_dir.path]).returncode == 1)
    assert store.entries("story") == branched().entries


def test_a_database_that_is_a_link_stays_one(tmp_path):
    harness, real = StoreHarness(tmp_path), tmp_path / "elsewhere.db"
    harness.agent_dir.database.symlink_to(real)
    with harness:
        harness.load(bulky("gone", 1))
        harness.load(branched())
        harness.ask(Delete(("gone",)))
        assert harness.agent_dir.database.is_symlink() and b"secretgone" not in real.read_bytes()
        assert harness.entries("story") == branched().entries


def test_the_write_ahead_log_stays_small_under_appends_that_never_pause(own_store):
    own_store.create("s")
    appends = (Append("s", str(n), 1, [Record(n, 1, Notified("x" * 200_000))], False) for n in range(2, 602))
    largest = 0
    for append in appends:
        own_store.ask(append)
        largest = max(largest, (own_store.agent_dir.path / "inspan.db-wal").stat().st_size)
    assert largest < 90 << 20


def test_a_long_branch_comes_in_pages_that_end_where_the_compaction_keeps(store):
    story = bulky("story", 8)
    story.compact("summary", "story-12")
    story.user("after")
    store.load(story)
    assert len(store.ask(Load("story")).branch.entries) < 30
    path = store.wait(read_branch(store.link, "story", story.leaf))
    assert [entry.id for entry in path] == [entry["id"] for entry in story.entries[11:]]


def test_deleting_leaves_forks_whole_and_ends_followers(store):
    story = branched()
    store.load(story)
    store.ask(Fork("story", "new", whole=True))
    following = store.link.ask(Follow("story", Cursor(store.state("story").seq)))
    store.ask(Delete(("story",)))
    store.ask(Delete(("story",)))
    with pytest.raises(InspanError, match="no session"):
        store.wait(following)
    assert (store.sessions(), store.entries("new"), store.found("another")) == (["new"], story.entries, ["story-8"])


def test_a_busy_session_is_not_deleted_and_nor_are_those_named_with_it(store):
    store.load(branched())
    store.load(branched(), fork_as="idle")
    store.append("story", RunStarted(False))
    with pytest.raises(InspanError, match="at work"):
        store.ask(Delete(("idle", "story")))
    assert sorted(store.sessions()) == ["idle", "story"]
    store.append("story", Settled())


def test_a_backup_made_during_appends_is_whole_and_can_be_restored(own_store, tmp_path):
    store, story, copy = own_store, branched(), tmp_path / "copy.db"
    store.load(story)
    seq = store.state("story").seq
    appends = [Append("story", str(n), 1, [Record(seq + n, 1, Notified("x" * 9999))], False) for n in range(1, 200)]
    for answer in [store.link.ask(request) for request in (*appends[:50], Backup(str(copy)), *appends[50:])]:
        store.wait(answer)
    later = Story("later")
    later.user("afterwards")
    store.load(later)
    assert store.found("afterwards") and copy.stat().st_mode & 0o777 == 0o600
    store.kill()
    for path in store.agent_dir.path.glob("inspan.db*"):
        path.unlink()
    shutil.copy(copy, store.agent_dir.database)
    store.start()
    assert (store.sessions(), store.entries("story")) == (["story"], story.entries)
    assert len(store.ask(Follow("story", Cursor(0))).records) == store.state("story").seq >= seq + 50
    later.entries[0]["message"]["content"] = "different"
    store.load(later)
    assert (store.found("afterwards"), store.found("different")) == ([], ["later-1"])


def test_a_backup_to_a_missing_folder_names_it(store):
    with pytest.raises(InspanError, match="Cannot write /none/copy"):
        store.ask(Backup("/none/copy.db"))


def test_state_rows_are_rebuilt_from_the_log(own_store):
    own_store.load(branched())
    before = own_store.state("story")
    with closing(sqlite3.connect(own_store.agent_dir.database)) as sql, sql:
        sql.execute("UPDATE sessions SET state = 'rubbish', cwd = NULL")
    with pytest.raises(InspanError, match="inspan sessions rebuild"):
        own_store.sessions()
    assert own_store.ask(Rebuild()) == 1
    assert (own_store.state("story"), own_store.found("start", cwd="/project")) == (before, ["story-2"])


@pytest.mark.parametrize("ephemeral", [False, True])
def test_recall_finds_a_host_name_that_the_summary_lost(store, ephemeral):
    story = Story()
    first = story.user("Deploy to the host kestrel-7.internal when the tests pass. " + "Details follow. " * 2000)
    story.user("another branch names the host wrong.internal")
    story.leaf = first
    story.shell("cat hosts", "host private.internal", excludeFromContext=True)
    story.add("context_edit", targetId=story.user("host redacted.internal"), replacement=None)
    for n in range(100):
        story.reply(f"the host is busy, try {n}")
    story.compact("We are deploying.", story.leaf)
    story.reply(call("r", "recall", query="deploy host name"))
    session = store.load(story, ephemeral=ephemeral)

    def recall(**arguments):
        return text_of(store.ask(Recall(session, story.leaf, arguments)).content)

    assert recall(query="deploy host name").startswith(f"[{first}] user: Deploy to the host kestrel-7.internal")
    assert "kestrel" in recall(query="host") and len(recall(query="host")) < 4000
    assert recall(query="internal").count(".internal") == 1
    assert "offset=16000" in recall(id=first) and len(recall(id=first)) < 16_200
    assert recall(id=first, offset=32_000).endswith("Details follow. ")
    assert "No entry" in recall(query="zebra")
    for arguments in ({}, {"id": "story-2"}, {"id": "story-3"}, {"id": "story-4"}, {"query": "x" * 9999}):
        assert store.ask(Recall(session, story.leaf, arguments)).is_error
