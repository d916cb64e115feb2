import random

import pytest

from inspan.bus.messages.store_admin import Fork, ReadSpending, Search
from inspan.bus.model.config import Config
from inspan.bus.model.records import Configured
from inspan.common.errors import InspanError
from support.store import START, Story, call

DAY = 24 * 3600 * 1000
TEXTS = [
    "The Café is at db-7.internal.example, port 5432.",
    "数据库连接失败了，请检查配置",
    "パスワードをリセットする",
    "open src/app/main.py and call parse_args()",
    "written in C++ with std::vector",
    "plan c is the fallback",
    "const f = (x) => x && y 🎉",
    'she said "NEAR the OR gate" AND left',
    "\x1b[31mFAILED\x1b[0m test_login",
    "Привет, МИР; STRASSE",
    "gate near the river",
    "서버에서 오류 발생",
    "हिन्दी भाषा",
]


@pytest.fixture
def texts(store):
    story = Story()
    ids = {story.user(text): number for number, text in enumerate(TEXTS)}
    store.load(story)
    return lambda words: sorted(ids[entry] for entry in store.found(words))


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("cafe PORT", [0]),
        ("CAFE\u0301", [0]),
        ("db-7.internal.example", [0]),
        ("5432?", [0]),
        ("连接", [1]),
        ("库", [1]),
        ("接连", []),
        ("リセット", [2]),
        ("app/main.py", [3]),
        ("parse_args()", [3]),
        ("args", [3]),
        ("c++", [4]),
        ("c", [4, 5]),
        ("std::vector", [4]),
        ("=>", [6]),
        ("&& const", [6]),
        ("🎉", [6]),
        ("AND", [3, 7]),
        ("NEAR gate", [7, 10]),
        ('"gate near"', [10]),
        ("failed", [8]),
        ("мир straße", [9]),
        ("서버", [11]),
        ("भाषा", [12]),
        ("fall", []),
        ("fall*", [5]),
        ("all", []),
        ("tags:all", []),
        ("", []),
    ],
)
def test_what_a_query_finds(texts, words, expected):
    assert texts(words) == expected


def test_any_text_is_a_query_and_finds_itself(store):
    rng, story = random.Random(1), Story()
    pieces = [*"\"'*()^:-+{}[],.\\%_ \t\n²½ǅİßé\u0301世ー・\u200d😀", "NEAR", "OR", "NOT", "text", "a1"]
    queries = ["".join(rng.choices(pieces, k=rng.randint(1, 6))) for _ in range(500)]
    ids = [story.user(query) for query in queries]
    store.load(story)
    missed = [q for q, entry in zip(queries, ids, strict=True) if entry not in store.found(q, limit=999)]
    assert [query for query in missed if query.replace("\u0301", "").strip()] == []
    assert store.found("\0") == []
    with pytest.raises(InspanError, match="at most"):
        store.found("word " * 1000)


def test_tool_calls_output_and_names_are_searched_but_not_the_system_prompt(store):
    story = Story()
    story.message("system", content="needle")
    expected = [
        story.reply(call("c", "write", content="first\nneedle")),
        story.result("c", "a needle"),
        story.shell("ls", "needle"),
        story.compact("needle", "none"),
        story.add("session_info", name="needle work"),
    ]
    store.load(story)
    hits = store.ask(Search("needle"))
    assert [hit.entry for hit in hits] == expected[::-1]
    assert [hit.kind for hit in hits] == ["name", "summary", "shell", "tool bash", "assistant"]
    assert {(hit.session, hit.title, hit.cwd) for hit in hits} == {("story", "needle work", "/project")}


def test_a_snippet_shows_where_the_words_meet(store):
    story = Story()
    story.user("timeout " + "filler " * 500 + "\x1b]0;title\x07Ärger:\n the TIMEOUT hit " + "more " * 500)
    store.load(story)
    (hit,) = store.ask(Search("timeout arger"))
    assert [hit.snippet[start:end] for start, end in hit.marks] == ["Ärger", "TIMEOUT"]
    assert hit.snippet.startswith("…filler") and hit.snippet.isprintable() and len(hit.snippet) < 210


def test_filters_and_order_follow_when_and_where_it_was_said(store):
    for session, cwd, day in (("late", "/a", 9), ("early", "/a", 0), ("other", "/b", 5)):
        story = Story(session, cwd, START + day * DAY)
        story.user("common")
        store.load(story)
    assert store.found("common") == ["late-1", "other-1", "early-1"]
    assert store.found("common", limit=1) == ["late-1"]
    assert store.found("common", cwd="/a") == ["late-1", "early-1"]
    assert store.found("common", cwd="/none") == store.found("common", session="none") == []
    assert store.found("common", session="other") == ["other-1"]
    moment = START + 5 * DAY + 1000
    assert store.found("common", since=moment, until=moment + 1) == ["other-1"]
    assert store.found("common", since=moment + 1) == ["late-1"]
    assert store.found("common", until=moment) == ["early-1"]
    store.append("late", Configured(Config("/b")))
    assert store.found("common", cwd="/b") == ["late-1", "other-1"]
    assert store.found("common", cwd="/a") == ["early-1"]


def test_a_search_sees_what_was_just_written(store):
    story = Story("s")
    store.create("s")
    for n in range(20):
        entry = story.user(f"fresh{n}")
        store.append("s", story.entries[-1])
        assert store.found(f"fresh{n}") == [entry]


def test_the_index_is_made_in_the_background_and_again_if_damaged(own_store):
    story = Story()
    story.user("zebra")
    own_store.load(story)
    own_store.until(lambda: any(b"zebra" in path.read_bytes() for path in own_store.agent_dir.path.glob("index.db*")))
    own_store.kill()
    for path in own_store.agent_dir.path.glob("index.db*"):
        path.write_bytes(b"rubbish" * 1000)
    own_store.start()
    assert own_store.found("zebra") == ["story-1"]


def test_spending_counts_a_copied_entry_once_and_a_summary_under_the_last_model(store):
    story = Story()
    story.reply("a", model="small", cost=1.0, cached=30)
    story.at += DAY
    story.reply("b", model="large", cost=2.0)
    story.compact("s", "none", usage={"input": 7, "output": 1, "cost": {"total": 0.5}})
    store.load(story)
    store.ask(Fork("story", "fork", whole=True, cwd="/elsewhere"))
    store.load(story, fork_as="from-file")

    def spent(**filters):
        rows = store.ask(ReadSpending(**filters))
        return [
            (row.at, row.model, row.cwd, row.requests, row.usage.prompt_tokens, row.usage.cost.total) for row in rows
        ]

    assert spent() == [
        (START, "rig/small", "/project", 1, 40, 1.0),
        (START + DAY, "rig/large", "/project", 1, 10, 2.0),
        (START + DAY, "rig/large", "/project", 1, 7, 0.5),
    ]
    assert spent(since=START + DAY) == spent()[1:]
    assert spent(cwd="/elsewhere") == []
