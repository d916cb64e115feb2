import json
import sqlite3
from contextlib import closing

import pytest
from msgspec import Raw

from inspan.bus.messages.store import Load
from inspan.bus.messages.store_admin import Delete, ReadOutline, Upload
from inspan.bus.model.models import ModelRef
from inspan.bus.model.records import LeafMoved, RunStarted, Settled
from inspan.common.errors import InspanError
from inspan.common.ids import long_entry_id
from inspan.frontends.client.transfer import _PIECES_IN_FLIGHT
from inspan.frontends.export.formats import export_session
from support.store import START, Story, call


def chat(session="story"):
    story = Story(session)
    story.add("thinking_level_change", thinkingLevel="high")
    story.user("héllo \u2028 世界")
    story.reply("looking", call("c1", command="ls"))
    story.result("c1", "a.txt")
    story.add("from_the_future", anything={"at": [1, None]})
    story.reply("done", model="last")
    story.entries[-1]["unknown"] = True
    return story


def long_chat(exchanges=1500):
    story = Story("long")
    for n in range(exchanges):
        story.user(f"question {n}")
        story.reply(f"answer {n} " + "lorem " * 200)
    return story


def test_a_file_is_imported_whole_and_left_as_it_is(store, tmp_path):
    story = chat()
    path = story.save(tmp_path / "a.jsonl")
    assert store.load(path) == "story"
    state = store.state("story")
    assert store.entries("story") == story.entries
    assert (state.leaf, state.model, state.thinking) == (story.leaf, ModelRef("rig", "last"), "high")
    assert (state.config.cwd, state.updated, state.totals.messages) == ("/project", story.at, 4)
    assert path.read_text() == story.text


def test_a_second_import_adds_only_what_the_file_has_gained(store):
    story = chat()
    store.load(story)
    before = store.state("story")
    store.load(story)
    assert store.state("story") == before
    story.user("more")
    store.load(story)
    assert store.entries("story") == story.entries
    assert (store.state("story").leaf, store.state("story").model.id) == (story.leaf, "last")


def test_a_file_that_has_not_grown_leaves_later_work_as_the_leaf(store):
    story = chat()
    store.load(story)
    store.append("story", {"type": "custom", "customType": "x", "id": "ours", "parentId": story.leaf})
    store.load(story)
    assert store.state("story").leaf == "ours"


def test_a_busy_session_takes_no_new_entries(store):
    story = chat()
    store.load(story)
    store.append("story", RunStarted(False))
    store.load(story)
    story.user("more")
    with pytest.raises(InspanError, match="at work"):
        store.load(story)
    store.append("story", Settled())


def test_a_fork_of_a_file_has_its_own_id_and_folder(store, tmp_path):
    path = chat().save(tmp_path / "a.jsonl")
    assert store.load(path, fork_as="new", cwd="/here") == "new"
    state = store.state("new")
    assert (store.sessions(), state.config.cwd, state.header.parent_session) == (["new"], "/here", str(path))
    assert state.updated > START + 3600_000


def test_an_import_into_memory_neither_hides_nor_touches_the_disk(store):
    story = chat()
    store.load(story)
    story.user("fleeting")
    session = store.load(story, ephemeral=True)
    assert store.entries(session) == story.entries
    assert store.entries("story") == story.entries[:-1]
    assert not any(b"fleeting" in path.read_bytes() for path in store.agent_dir.path.glob("*.db*"))


def test_version_1_gets_ids_that_stay_the_same(store, tmp_path):
    story = Story()
    for text in ("one", "two", "three"):
        story.user(text)
    story.add("compaction", summary="s", firstKeptEntryIndex=2, tokensBefore=1)
    story.message("hookMessage", customType="note", content="hooked", display=True)
    del story.header["version"]
    story.header["branchedFrom"] = "/old.jsonl"
    for entry in story.entries:
        del entry["id"], entry["parentId"]
    path = tmp_path / "v1.jsonl"
    path.write_text(story.text.replace("\n", "\n\n"))
    store.load(path)
    store.load(path)
    kept = [json.loads(bytes(raw)) for raw in reversed(store.ask(Load("story")).branch.entries)]
    assert [entry.get("message", {}).get("content") for entry in kept] == ["two", "three", None, "hooked"]
    assert kept[-1]["message"]["role"] == "custom"
    assert (len(store.entries("story")), store.state("story").header.parent_session) == (5, "/old.jsonl")


def test_version_2_renames_hook_messages(store):
    story = Story()
    story.header["version"] = 2
    story.message("hookMessage", customType="note", content="hooked", display=True)
    store.load(story)
    story.entries[0]["message"]["role"] = "custom"
    assert store.entries("story") == story.entries


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "\n \n" + text.replace("\n", "\n\n\t") + "\n",
        lambda text: text.rstrip("\n"),
    ],
    ids=["crlf", "bom", "blank lines", "no final newline"],
)
def test_a_file_as_editors_save_it_reads_as_a_clean_one(store, tmp_path, resave):
    story = chat()
    (tmp_path / "a.jsonl").write_bytes(resave(story.text).encode())
    store.load(tmp_path / "a.jsonl")
    assert (store.entries("story"), store.warnings) == (story.entries, [])


@pytest.mark.parametrize("torn", [b'{"type":"message","id":"x","mess', '{"a":"世'.encode()[:-1], b"\0\0\0\0", b"[1]"])
def test_a_torn_line_is_reported_and_the_rest_is_imported(store, tmp_path, torn):
    story = chat()
    (tmp_path / "a.jsonl").write_bytes(story.text.encode() + torn)
    store.load(tmp_path / "a.jsonl")
    assert store.entries("story") == story.entries
    assert len(store.warnings) == 1 and "a.jsonl, line 8:" in store.warnings[0]


def test_half_a_surrogate_pair_is_replaced(store, tmp_path):
    story = Story()
    story.user("cut HALF")
    story.add("custom", customType="x", extra="HALF")
    (tmp_path / "a.jsonl").write_text(story.text.replace("HALF", "\\ud83d"))
    store.load(tmp_path / "a.jsonl")
    assert store.entries("story")[0]["message"]["content"] == "cut \ufffd"
    assert store.entries("story")[1]["extra"] == "\ufffd"


@pytest.mark.parametrize("figure", [None, float("nan"), "n/a", 1.5, 10**400])
def test_a_senseless_figure_does_not_cost_the_message(store, figure):
    story = Story()
    story.reply("kept", cost=0.5)
    story.entries[-1]["message"]["usage"]["output"] = figure
    story.entries[-1]["timestamp"] = START
    story.compact("summary", story.leaf, usage={"input": "1", "cost": {"total": None}})
    store.load(story)
    totals = store.state("story").totals
    assert (totals.assistant_messages, totals.usage.input, totals.usage.cost.total, store.warnings) == (1, 11, 0.5, [])
    assert store.found("kept") + store.found("summary") == ["story-1", "story-2"]


def test_a_message_that_cannot_be_read_is_kept_and_reported(store):
    story = Story()
    story.message("oracle", content="?")
    story.user("hello")
    store.load(story)
    assert store.entries("story") == story.entries and "line 2: this message is kept" in store.warnings[0]


def spoil(story, fault):
    match fault:
        case "cycle":
            story.entries[0]["parentId"] = story.leaf
        case "own parent":
            story.entries[-1]["parentId"] = story.leaf
        case "duplicate":
            story.entries.append(story.entries[1])
        case "no id":
            del story.entries[-1]["id"]
        case "numbered":
            story.entries[-1]["id"] = 7
        case "two sessions":
            story.entries.append(story.header)
        case "no header":
            story.header = story.entries.pop(0)
        case "bad id":
            story.header["id"] = "../../x"
        case "deep":
            return story.text.encode() + b'{"id":"d","a":' + b"[" * 100_000 + b"]" * 100_000 + b"}"
        case "latin-1":
            return story.text.encode() + '{"type":"custom","id":"z","x":"é"}'.encode("latin-1")
        case "utf-16":
            return story.text.encode("utf-16")
        case "empty" | "prose" | "picture":
            return {"empty": b"\n", "prose": b"# Notes\n", "picture": b"\x89PNG\r\n\x1a\n\0\0"}[fault]
    return story.text.encode()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("cycle", r"line \d+: the entry .* is its own ancestor"),
        ("own parent", r"line 3001: the entry 'long-3000' is its own ancestor"),
        ("duplicate", r"line 3002: the id 'long-2' is also on line 3"),
        ("no id", r"line 3001: an entry needs an `id`"),
        ("numbered", r"line 3001: an entry needs an `id`"),
        ("two sessions", r"line 3002: a second session"),
        ("no header", "not a session file"),
        ("bad id", "128 letters"),
        ("deep", "nested too deeply"),
        ("latin-1", "line 3002: it is not UTF-8"),
        ("utf-16", "UTF-8"),
        ("empty", "it is empty"),
        ("prose", "not a session file"),
        ("picture", "not a session file"),
    ],
)
def test_a_bad_file_is_named_and_leaves_the_store_unchanged(store, tmp_path, fault, message):
    (tmp_path / "bad.jsonl").write_bytes(spoil(long_chat(), fault))
    with pytest.raises(InspanError, match=message) as refusal:
        store.load(tmp_path / "bad.jsonl")
    assert "bad.jsonl" in str(refusal.value) and "\n" not in str(refusal.value)
    assert (store.sessions(), store.ask(ReadOutline("long")), store.found("question")) == ([], None, [])


def test_new_entries_cannot_close_a_cycle_with_old_ones(store):
    story = Story()
    story.leaf = "later"
    orphan = story.user("an orphan")
    store.load(story)
    story.entries = [{"type": "custom", "customType": "x", "id": "later", "parentId": orphan}]
    with pytest.raises(InspanError, match="its own ancestor"):
        store.load(story)


def test_a_missing_file_or_a_folder_is_refused(store, tmp_path):
    for path in (tmp_path / "none.jsonl", tmp_path):
        with pytest.raises(InspanError, match="Cannot read"):
            store.load(path)


def test_an_import_that_a_crash_cuts_short_leaves_nothing(own_store):
    story = long_chat(8000)
    pieces = []

    def crash_once(_):
        pieces.append(1)
        if len(pieces) == _PIECES_IN_FLIGHT + 4:  # those still in flight would only be sent again
            own_store.restart()

    with pytest.raises(InspanError, match="try again"):
        own_store.load(story, advance=crash_once)
    assert own_store.sessions() == []
    with closing(sqlite3.connect(own_store.agent_dir.database)) as sql:
        own_store.until(lambda: sql.execute("SELECT count(*) FROM records").fetchall() == [(0,)])
    own_store.load(story)
    assert own_store.entries("long") == story.entries


def test_a_piece_out_of_order_is_refused(store):
    with pytest.raises(InspanError, match="try again"):
        store.ask(Upload("u", [(2, 0, None, None, Raw(b"{}"))]))


def test_an_export_keeps_every_branch_and_the_leaf(store, tmp_path):
    story = chat()
    store.load(story)
    store.append("story", LeafMoved("story-4"))
    path = store.wait(export_session(store.link, "story", str(tmp_path / "out.JSONL")))
    header, *entries, last = map(json.loads, (tmp_path / "out.JSONL").read_bytes().splitlines())
    assert (header, entries, last["parentId"]) == (story.header, story.entries, "story-4")
    before = store.state("story")
    store.load(path)
    assert store.state("story") == before
    store.ask(Delete(("story",)))
    store.load(path)
    assert (store.entries("story"), store.state("story").leaf) == (story.entries, "story-4")


def test_ids_made_after_a_round_trip_differ_from_those_made_before():
    assert long_entry_id("story", 20, START) != long_entry_id("story", 20, START + 1)
