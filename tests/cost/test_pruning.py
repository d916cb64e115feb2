"""What is pruned and when, with the real core and encoder before a provider that caches and bills."""

import json
import random
from itertools import pairwise

import pytest
from msgspec.structs import replace

from inspan.actors.coordinator.core.pruning.timing import MAX_COST_SHARE, MIN_CONTEXT_TOKENS
from inspan.actors.executor.tools import TOOLS
from inspan.actors.gateway.models.specs import Compat, ConfiguredModel, ModelSpec
from inspan.bus.codec import encode
from inspan.bus.messages import commands
from inspan.bus.messages.workspace_queries import Discovery, Instructions
from inspan.bus.model.config import Config, ToolChoice
from inspan.bus.model.conversation import FileStamp, Image, Text, text_of
from inspan.bus.model.entries import ContextEditEntry, MessageEntry, Replacement
from inspan.bus.model.resources import Skill
from inspan.bus.model.tools import ToolResult
from inspan.store.projections.branch import Branch
from inspan.store.projections.cut_points import summary_input_before
from inspan.store.search.recall import recall
from support import workloads
from support.billed_session import BilledSession, Turn, Use, encoded
from support.clouds import check_converse
from support.gateway import APIS, PICTURE, signed_reply
from support.sdk_types import problem_with
from support.workloads import edit, read, shell, text, write

AN_HOUR = 3600
BOUND = {"compat": {"bindsThinking": True}}


def filler(count=12, tokens=5000, **turn):
    return [Turn((shell(f"filler{at}", tokens),), **turn) for at in range(count)]


def pruned_after(*turns, session=None):
    """A session that ran these turns and then much else, and was prompted again once its cache had expired."""
    session = session or BilledSession(cacheWarming="off")
    session.prompt("the first prompt", [*turns, *filler()])
    session.pause(AN_HOUR)
    session.prompt("the second prompt")
    return session


def recalled(session, **arguments):
    return recall(map(encode, reversed(session.entries)), arguments)


def trace_ids(session):
    return [part.partition("]")[0] for part in session.context.split("recall id=")[1:]]


def tool_names(session):
    return [tool["name"] for tool in session.body["tools"]]


@pytest.mark.parametrize("workload", workloads.WORKLOADS)
def test_a_session_of_any_shape_that_goes_on_costs_no_more_than_without(workload):
    def run(**settings):
        session = BilledSession(**settings)
        workload(session, random.Random(1), 70)
        return session

    assert run().provider.dollars <= run(pruning=False, cacheWarming="off").provider.dollars


@pytest.mark.parametrize("seed", range(2))
def test_a_session_that_ends_just_after_a_batch_has_lost_at_most_the_stake(seed):
    def bills(**settings):
        session = BilledSession(**settings)
        workloads.long_test_output(session, random.Random(seed), 60)
        return [session.provider.price_of(charge) for charge in session.provider.charges]

    saving = bills()
    plain = bills(pruning=False)
    assert saving != plain
    assert all(sum(saving[:end]) <= (1 + MAX_COST_SHARE) * sum(plain[:end]) for end in range(len(plain)))


def test_batches_are_rare_and_each_later_one_reads_what_the_last_left_stable():
    session = BilledSession()
    session.prompt("go", [Turn((shell(at, 2500),), text("prose", 300)) for at in range(120)])
    charges = session.provider.charges
    misses = [after for before, after in pairwise(charges) if after.read < before.prompt]
    assert 2 < session.batches == len(misses) < 6
    assert all(before.read + 4000 < after.read for before, after in pairwise(misses))


def test_words_prose_and_the_last_ten_results_stay_and_no_call_is_altered():
    turns = [Turn((write(f"{at}.py", f"content{at}", 1500), shell(at, 1500)), f"prose{at}.") for at in range(40)]
    session = BilledSession(cacheWarming="off")
    session.prompt("my own words", turns)
    assert session.batches and "my own words" in session.context and "content0 " not in session.context
    assert all(f"prose{at}." in session.context for at in range(40))
    blocks = [block for message in session.body["messages"] for block in message["content"]]
    uses = [use for turn in turns for use in turn.uses]
    assert [b["content"][0]["text"] for b in blocks if b["type"] == "tool_result"][-10:] == [
        u.result for u in uses[-10:]
    ]
    assert all(block["input"] in [use.arguments for use in uses] for block in blocks if block["type"] == "tool_use")
    spoken = json.dumps([message for message in session.body["messages"] if message["role"] == "assistant"])
    assert "Pruned" in session.context and "Pruned" not in spoken and "Continue." not in session.context


@pytest.mark.parametrize(
    "why_not",
    [
        {"pruning": False},
        {"config": Config("/work", ToolChoice(exclude=("recall",)))},
        {"config": Config("/work", ToolChoice(("-recall",)))},
    ],
    ids=str,
)
def test_it_can_be_turned_off_and_needs_recall(why_not):
    assert not pruned_after(session=BilledSession(cacheWarming="off", **why_not)).batches


def test_a_small_context_is_left_alone_even_when_cold():
    session = BilledSession(cacheWarming="off")
    session.prompt("go", filler(24, 1900))
    session.pause(AN_HOUR)
    session.prompt("again")
    assert 40_000 < session.provider.charges[-1].prompt < MIN_CONTEXT_TOKENS and not session.batches


def test_a_warm_cache_is_not_rewritten_for_what_a_cold_one_is():
    session = BilledSession()
    session.prompt("go", filler())
    session.pause(900)
    session.prompt("soon")
    assert not session.batches
    session.pause(AN_HOUR)
    session.prompt("much later")
    assert session.batches == 1


def test_a_model_without_prices_keeps_its_warm_cache():
    session = BilledSession(model={"cost": {}})
    session.prompt("go", filler(60, 2000))
    assert not session.batches


def test_recall_comes_with_the_first_batch_even_if_the_tools_are_restricted():
    session = BilledSession(config=Config("/work", ToolChoice(("bash",))), cacheWarming="off")
    session.prompt("early")
    assert tool_names(session) == ["bash"]
    assert tool_names(pruned_after(session=session)) == ["bash", "recall"]


def test_skills_instructions_refusals_and_answers_are_never_pruned():
    discovery = Discovery(TOOLS)
    skills = (Skill("deploy", "", "/home/me/skills/deploy/SKILL.md", "user"),)
    discovery = replace(discovery, resources=replace(discovery.resources, skills=skills))
    session = pruned_after(
        Turn((read("/home/me/skills/deploy/SKILL.md", "THE-SKILL", 900), read("other.py", "BESIDE-IT", 900))),
        Turn((read("~/skills/deploy/steps.md", "ITS-STEPS", 900),)),
        Turn((Use("bash", {"command": "cat src/AGENTS.md"}, text("THE-RULES", 900)),)),
        Turn((Use("bash", {"command": "ask"}, ToolResult((Text(text("THE-ANSWER", 900)),), quotes_user=True)),)),
        Turn((read("deploy.py", "PLAIN-FILE", 900),)),
        session=BilledSession(discovery=discovery, cacheWarming="off"),
    )
    assert all(kept in session.context for kept in ("THE-SKILL", "ITS-STEPS", "THE-RULES", "THE-ANSWER"))
    assert "PLAIN-FILE" not in session.context and "BESIDE-IT" not in session.context
    assert any("BESIDE-IT" in text_of(recalled(session, id=each).content) for each in trace_ids(session))


def test_what_instructions_import_and_what_a_server_says_of_its_tools_are_never_pruned():
    loaded = (Instructions("/work/docs/style.md", ""), Instructions("/work/package.json", ""))
    search = ToolResult((Text(text("THE-SERVER-SAYS", 900)),), loaded_tools=("read",))
    session = pruned_after(
        Turn((read("web/AGENTS.md", "Follow @../rules/web.md and use @types/node.", 100),)),
        Turn((read("./docs/style.md", "THE-STYLE", 900),)),
        Turn((Use("bash", {"command": "search"}, search),)),
        Turn((read("package.json", "UNWANTED", 900),)),
        Turn((read("old-docs/style.md", "UNWANTED", 900),)),
        session=BilledSession(discovery=Discovery(TOOLS, instructions=loaded), cacheWarming="off"),
    )
    pruned_after(Turn((Use("bash", {"command": "cat rules/web.md"}, text("THE-RULES", 900)),)), session=session)
    assert session.batches > 1 and "UNWANTED" not in session.context
    assert all(kept in session.context for kept in ("THE-STYLE", "THE-SERVER-SAYS", "THE-RULES"))


def test_the_latest_pinned_result_outlives_pruning_and_any_number_of_compactions():
    def pinned(word):
        return Turn((Use("bash", {"command": "list"}, ToolResult((Text(text(word, 100)),), pinned=True)),))

    session = pruned_after(pinned("OLD-LIST"), pinned("NEW-LIST"))
    assert "NEW-LIST" in session.context and "OLD-LIST" not in session.context
    for turns, kept, gone in [((), "NEW-LIST", "OLD-LIST")] * 2 + [((pinned("LAST-LIST"),), "LAST-LIST", "NEW-LIST")]:
        session.prompt("more", [*turns, *(Turn((shell("bulk", 9000),)) for _ in range(6))])
        session.command(commands.Compact())
        session.restart()
        session.prompt("and now?")
        assert kept in session.context and gone not in session.context
    assert session.summaries == 3


def test_the_latest_view_of_a_file_in_work_stays_and_what_it_superseded_goes():
    session = BilledSession(cacheWarming="off")
    early = (read("a.py", "OLD-VIEW", 9000), edit("a.py", "OLD-EDIT"), read("/work/a.py", "NEW-VIEW", 9000))
    later = (edit("./a.py", "NEW-EDIT"), read("b.py", "ONLY-READ", 500))
    session.prompt("go", [*(Turn((use,)) for use in (*early, *later)), *filler(), Turn((edit("a.py", "LAST"),))])
    session.pause(AN_HOUR)
    session.prompt("again")
    seen = {word for word in ("OLD-VIEW", "OLD-EDIT", "NEW-VIEW", "NEW-EDIT", "ONLY-READ") if word in session.context}
    assert seen == {"NEW-VIEW", "NEW-EDIT"}


def test_recall_brings_back_calls_results_and_images():
    picture = Use("read", {"path": "a.png"}, ToolResult((Text("THE-PICTURE"), PICTURE)))
    session = pruned_after(Turn((write("a.py", "WRITTEN", 9000),)), Turn((picture,)), Turn((shell("NEEDLE", 10),)))
    assert "read a.png; changed a.py; 3 bash" in session.context and "NEEDLE" not in session.context
    (trace,) = trace_ids(session)
    stretch = text_of(recalled(session, id=trace).content)
    assert stretch.index("WRITTEN") < stretch.index("THE-PICTURE") < stretch.index("output of NEEDLE")
    assert len(stretch) < 18_000 and "filler2" not in stretch
    found = text_of(recalled(session, query="THE-PICTURE").content)
    assert isinstance(recalled(session, id=found.split()[0]).content[1], Image)


@pytest.mark.parametrize("when", ["before", "after"])
def test_what_someone_took_out_stays_out(when):
    session = BilledSession(cacheWarming="off")
    session.prompt("go", [Turn((shell("one", 10),), "fine"), Turn((shell("two", 10),), "a SECRET")])
    (reply,) = (entry for entry in session.entries if b"SECRET" in encode(entry))
    if when == "after":
        pruned_after(session=session)
    session.command(commands.AppendEntry(ContextEditEntry(reply.id, Replacement("redacted"))))
    pruned_after(session=session)
    assert "SECRET" not in session.context and "redacted" in session.context
    assert all("SECRET" not in text_of(recalled(session, id=each).content) for each in trace_ids(session))


def test_a_pruned_read_still_guards_its_file_and_is_listed_under_a_summary():
    result = ToolResult((Text(text("seen", 500)),), file_stamp=FileStamp("/work/a.py", "version1"))
    session = pruned_after(Turn((Use("read", {"path": "a.py"}, result),)))
    assert "seen " not in session.context
    assert session.core.branch.stamps == {"/work/a.py": "version1"}
    assert summary_input_before(session.core.branch, None).files == (("read", "a.py"),)


def test_a_restart_sends_the_same_prefix_and_a_branch_from_before_has_everything():
    session = pruned_after()
    before = session.provider.charges[-1].prompt
    session.restart()
    session.prompt("after the restart")
    assert session.provider.charges[-1].read == before
    first_edit = next(at for at, entry in enumerate(session.entries) if isinstance(entry, ContextEditEntry))
    assert b"filler0" in encode(Branch(session.entries[:first_edit]).model_messages)


def test_pruning_stands_in_for_a_summary_where_it_frees_enough():
    def summaries(**settings):
        session = BilledSession(window=100_000, **settings)
        session.prompt("go", filler(40, 2500))
        return session.summaries

    assert summaries() == 0 < summaries(pruning=False)


def test_a_summary_and_pruning_follow_each_other():
    session = pruned_after(Turn((shell("early", 10),), "prose"))
    session.command(commands.Compact())
    pruned_after(session=session)
    assert (session.batches, session.summaries) == (2, 1) and "<summary>" in session.context
    assert not problem_with(session.body, "anthropic-messages")


@pytest.mark.parametrize("api", APIS)
def test_a_pruned_history_is_valid_on_every_api_wherever_a_branch_ends(api):
    session = pruned_after(
        Turn((shell("a", 500), read("AGENTS.md", "rules", 10)), "one"),
        Turn((shell("b", 500),), "two"),
        Turn((shell("c", 500),), "three"),
    )
    signed = signed_reply(api)
    thought, prose, call = signed.content

    def as_this_api_signs(entry):
        if not (isinstance(entry, MessageEntry) and getattr(entry.message, "tool_calls", None)):
            return entry
        calls = (replace(each, thought_signature=call.thought_signature) for each in entry.message.tool_calls)
        return replace(entry, message=replace(signed, content=(thought, prose, *calls)))

    entries = list(map(as_this_api_signs, session.entries))
    target = ConfiguredModel("test", ModelSpec("m", api=api))
    first_edit = next(at for at, entry in enumerate(entries) if isinstance(entry, ContextEditEntry))
    for end in (*range(first_edit, first_edit + 6), len(entries)):
        branch = Branch(entries[:end])
        body = encoded(branch.model_messages, target, cache_points=branch.cache_points)
        sent = json.dumps(body)
        assert not problem_with(body, api) or api == "openai-completions"  # whose SDK has no `reasoning_details`
        assert "No result was recorded" not in sent
        assert sent.count("msg_1") == sent.count("rs_1")  # an item's id goes back only with its reasoning
    assert "output of b" not in sent and "output of a" not in sent and "rules abc" in sent


@pytest.mark.parametrize("workload", workloads.WORKLOADS)
def test_a_pruned_history_is_one_that_bedrock_takes(workload):
    session = BilledSession(cacheWarming="off")
    workload(session, random.Random(1), 20)
    pruned_after(session=pruned_after(Turn((shell("a", 500), read("AGENTS.md", "rules", 10)), " "), session=session))
    compat = Compat(thinking_format="anthropic", cache_control_format="anthropic")
    spec = ModelSpec("claude", api="bedrock-converse-stream", input=("text", "image"), compat=compat)
    entries = session.entries
    edits = [at for at, entry in enumerate(entries) if isinstance(entry, ContextEditEntry)]
    for end in (*edits[1:5], edits[-1] + 1):
        branch = Branch(entries[:end])
        body = encoded(branch.model_messages, ConfiguredModel("test", spec), cache_points=branch.cache_points)
        check_converse(spec.id, body)


def test_bound_thinking_is_never_sent_back_stale():
    session = pruned_after(session=BilledSession(model=BOUND, cacheWarming="off"))
    session.prompt("think", filler(thinking="hm"))
    pruned_after(session=session)
    session.prompt("more", filler(2, 10, thinking="fresh"))
    assert session.batches > 1 and session.context.count('"fresh"') == 2
    assert session.provider.stale_thinking == 0


def test_bound_thinking_is_not_cut_off_in_the_middle_of_a_thought():
    def batches(model, turns):
        session = BilledSession(model=model)
        session.prompt("go", turns)
        during = session.batches
        session.prompt("next")
        return during, session.batches

    thoughtful = filler(55, 2500, thinking="hm")
    assert batches(BOUND, thoughtful) == (0, 1)
    assert batches({}, thoughtful)[0] > 0
    assert batches(BOUND, [thoughtful[0], *filler(54, 2500)])[0] > 0
    assert batches(BOUND, [Turn((shell("a", 1),), thinking=text("deep", 30_000)), *filler(54, 2500)])[0] == 0
