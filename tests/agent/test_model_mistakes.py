"""The mistakes that real models make."""

import json
import threading
from itertools import count

import pytest

from inspan.actors.coordinator.core.text_calls import call_in_text
from inspan.frontends.testing.scripted_model import Response, call, call_chunks, chunk, ending, fail, say
from support.fleet import assert_paired, bash

WRITE = '{"name": "write", "arguments": {"path": "n.txt", "content": "ok"}}'


def appending(word):
    return bash(f"echo {word} >> ran")


def streamed(*deltas):
    return Response([*(chunk({"content": delta}) for delta in deltas), ending()])


@pytest.mark.parametrize("cycle", [["a"], ["a", "b"]])
def test_calls_repeated_without_end_are_stopped_and_run_once(harness, cycle):
    hung_up = threading.Event()

    class Endless:
        def __iter__(self):
            try:
                for index in count():
                    function = {"name": "bash", "arguments": json.dumps(appending(cycle[index % len(cycle)])[1])}
                    yield chunk({"tool_calls": [{"index": index, "id": f"c{index}", "function": function}]})
            finally:
                hung_up.set()

    harness.model.play(Response(Endless()), say("done"))
    replies = [event["message"] for event in harness.events("go") if event["type"] == "turn_end"]
    assert sorted((harness.project / "ran").read_text().split()) == cycle
    assert len(harness.model.requests[1].texts("tool")) == len(cycle) and hung_up.wait(30)
    assert replies[0]["stopReason"] == "toolUse" and replies[0]["usage"]["input"] and replies[0]["usage"]["output"]
    assert_paired(harness.model.requests[1])


@pytest.mark.parametrize("times", [2, 300])
def test_calls_repeated_up_to_the_output_limit_run_once(harness, times):
    harness.model.play(call(*[appending("a")] * times, ("bash", '{"command": "ec'), finish="length"), say("done"))
    harness.run("-p", "go")
    assert (harness.project / "ran").read_text() == "a\n" and len(harness.model.requests[1].texts("tool")) == 1


def test_repeats_that_a_model_may_mean_all_run(harness):
    between_changes = [each for word in "abcdef" for each in (appending(word), appending("test"))]
    harness.model.play(call(*between_changes), call(*[appending("sample")] * 3), say("done"))
    harness.run("-p", "go")
    ran = (harness.project / "ran").read_text().split()
    assert (ran.count("test"), ran.count("sample")) == (6, 3)


def test_calls_whose_arguments_come_after_all_their_names_are_distinct(harness):
    names = list(call_chunks(*[("bash", "")] * 8))
    functions = ({"arguments": json.dumps(appending(index)[1])} for index in range(8))
    arguments = [chunk({"tool_calls": [{"index": at, "function": each}]}) for at, each in enumerate(functions)]
    harness.model.play(Response([*names, *arguments, ending("tool_calls")]), say("done"))
    harness.run("-p", "go")
    assert len((harness.project / "ran").read_text().split()) == 8


@pytest.mark.parametrize("between", [[], [("read", {"path": "a"})]], ids=["in a row", "with a read between"])
def test_the_same_failing_call_is_warned_of_and_then_pauses(harness, between):
    (harness.project / "a").write_text("a")
    cycle = [bash("echo took $RANDOM ms; false"), *between]
    harness.model.follow(lambda request: call(cycle[len(request.texts("tool")) % len(cycle)]))
    assert "same bash call 6 times" in harness.run("-p", "go", status=3).stderr
    failed = [text for text in harness.model.requests[-1].texts("tool") if "took" in text]
    assert ["in the same way" in text for text in failed[:2]] == [False, False] and "in the same way" in failed[-1]
    harness.model.play(call(cycle[0]), say("resumed"))
    assert harness.run("-c", "-p").stdout == "resumed\n"


def test_a_test_that_fails_between_changes_is_no_loop(harness):
    turns = [call(each) for step in range(8) for each in (bash("false"), appending(step))]
    harness.model.play(*turns, say("done"))
    assert harness.run("-p", "go").stdout == "done\n"
    assert b"in the same way" not in harness.model.requests[-1].body


def test_a_call_written_as_text_is_asked_for_again(harness):
    harness.model.play(say(f"<tool_call>\n{WRITE}\n</tool_call>"), call(appending("real")), say("done"))
    assert harness.run("-p", "go").stdout == "done\n"
    assert harness.model.requests[1].texts("user")[-1] == "Call the write tool now."
    assert not harness.model.requests[1].texts("assistant")
    assert [path.name for path in harness.project.iterdir()] == ["ran"]


def test_a_call_written_as_text_beside_real_ones_is_reported_as_not_run(harness):
    def mixed(real):
        return Response([chunk({"content": WRITE}), *call_chunks(real), ending("tool_calls")])

    real_write = ("write", {"path": "n.txt", "content": "ok"})
    harness.model.play(*(mixed(appending(step)) for step in range(4)), mixed(real_write), say("done"))
    assert harness.run("-p", "go").stdout == "done\n"
    requests = harness.model.requests
    assert "a call to write written as text, which did not run" in requests[1].texts("user")[-1]
    assert requests[1].texts("assistant") == [WRITE]
    assert not any("tool_choice" in request.json for request in requests)
    assert requests[-1].json["messages"][-1]["role"] == "tool"


def test_a_model_that_only_writes_calls_as_text_pauses(harness):
    harness.model.follow(lambda _: say(WRITE))
    assert "tool calls as text" in harness.run("-p", "go", status=3).stderr
    assert [request.json.get("tool_choice") for request in harness.model.requests] == [None, None, "required"]
    assert not list(harness.project.iterdir())


def test_a_call_that_may_be_an_example_is_never_required(harness):
    harness.model.follow(lambda _: say(WRITE))
    harness.run("-p", "show me the format", status=3)
    assert harness.model.requests[1].texts("user")[-1].startswith("If you need the write tool")
    assert not any("tool_choice" in request.json for request in harness.model.requests)


def test_a_server_that_cannot_require_a_call_is_asked_without(harness):
    harness.model.play(
        say(WRITE), say(WRITE), fail(400, "only auto is supported"), call(appending("real")), say("done")
    )
    assert harness.run("-p", "go").stdout == "done\n"
    assert ["tool_choice" in request.json for request in harness.model.requests] == [False, False, True, False, False]


def test_a_call_that_the_model_has_only_read_is_not_asked_for(harness):
    (harness.project / "page").write_text(f"<tool_call>{WRITE}</tool_call>")
    harness.model.play(call(("read", {"path": "page"})), say(f"<tool_call>{WRITE}</tool_call>"))
    assert WRITE in harness.run("-p", "print the page").stdout and len(harness.model.requests) == 2


def test_an_example_that_the_model_stands_by_is_the_answer(harness):
    example = f"Here it is:\n```json\n{WRITE}\n```"
    harness.model.follow(lambda _: say(example))
    assert harness.run("-p", "what would you send?").stdout == example + "\n"
    assert len(harness.model.requests) == 2 and not list(harness.project.iterdir())


@pytest.mark.parametrize(
    ("text", "certainty"),
    [
        (f"I will write it.\n{WRITE}", "certain"),
        (f'["{WRITE}]', "certain"),
        ('{\n  "name": "bash",\n  "parameters": {"command": "ls"}\n}', "certain"),
        ("<function=bash>\n<parameter=command>ls</parameter>\n</function>", "certain"),
        ('<function_calls>\n<invoke name="bash">\n<parameter name="command">ls', "certain"),
        ("<tool_call>bash\n<arg_key>command</arg_key>", "certain"),
        ('[TOOL_CALLS]bash[ARGS]{"command": "ls"}', "certain"),
        ('<|tool_calls_section_begin|><|tool_call_begin|>functions.bash:0<|tool_call_argument_begin|>{"c', "certain"),
        ("<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>bash", "certain"),
        ('<tool_call>{"arguments": {"command": "ls"}, "name": "bash"}', "certain"),
        (f"```json\n{WRITE}\n```", "likely"),
        (f"I read it:\n```json\n{WRITE}\n```\nThe file was written.", "likely"),
        (f"A call looks like this:\n```\n<tool_call>{WRITE}</tool_call>\n```\nThe server parses it.", None),
        (f"The log has `<tool_call>{WRITE}`.", None),
        (f"> <tool_call>{WRITE}", None),
        ("The parser looks for <tool_call> tags, so we write them first.", None),
        ('<tool_call>{"name": "get_weather", "arguments": {}}</tool_call>', None),
        ('{"name": "bash", "version": "5.2"}', None),
        ("```bash\nls\n```", None),
    ],
)
def test_what_counts_as_a_call_in_text(text, certainty):
    found = call_in_text(text, ["read", "bash", "write"])
    assert found == (certainty and ("write" if WRITE in text else "bash", certainty))


@pytest.mark.parametrize("empty", ["", " \n", "<think>only this</think>"])
def test_an_empty_reply_is_retried_with_a_reminder(harness, empty):
    harness.model.play(call(bash("true")), say(empty), say("ok"))
    assert harness.run("-p", "go").stdout == "ok\n"
    assert b"reply was empty" in harness.model.requests[2].body


def test_replies_that_stay_empty_fail_with_a_message(harness):
    harness.model.follow(lambda _: say(""))
    assert "reply was empty" in harness.run("-p", "go", status=1).stderr
    assert len(harness.model.requests) == 4 and harness.model.requests[-1].body.count(b"reply was empty") == 1


@pytest.mark.parametrize("size", [1, 3, 100])
def test_a_leading_think_block_is_thinking_and_goes_back_as_it_came(harness, size):
    text = "\n<think>\nis 1 < 2?\n</think>\n\nYes, <think> aside."
    harness.model.play(streamed(*(text[at : at + size] for at in range(0, len(text), size))), say("ok"))
    reply = next(event["message"] for event in harness.events("go") if event["type"] == "turn_end")
    assert [(block["type"], block[block["type"]]) for block in reply["content"]] == [
        ("thinking", "is 1 < 2?"),
        ("text", "Yes, <think> aside."),
    ]
    harness.run("-c", "-p", "more")
    assert harness.model.requests[1].texts("assistant") == [text.lstrip()]


def test_a_think_block_is_thinking_while_it_streams(harness):
    client = harness.rpc()
    seen = threading.Event()

    def parts():
        yield chunk({"content": "<think>hmm</th"})
        seen.wait(30)
        yield chunk({"content": "ink>42"}) + ending()

    harness.model.play(Response(parts()))
    client.ask("prompt", message="go")
    assert client.until("message_update")["assistantMessageEvent"]["type"] == "thinking_start"
    assert client.until("message_update")["assistantMessageEvent"]["delta"] == "hmm"
    seen.set()
    client.until("agent_settled")
    assert client.ask("get_last_assistant_text")["text"] == "42"


@pytest.mark.parametrize("text", ["<", "<thin", "<thinker>a</thinker>", "a <think>b</think>"])
def test_other_text_is_left_alone(harness, text):
    harness.model.play(streamed(*text))
    assert harness.run("-p", "go").stdout == text + "\n"


PAIR = {"oldText": "alpha", "newText": "one\ntwo"}


@pytest.mark.parametrize(
    "arguments",
    [
        {"path": "f", "edits": [json.dumps(PAIR)]},
        {"path": "f", "edits": json.dumps([PAIR]).replace("\\n", "\n")},
        {"path": "f", "edits": json.dumps(json.dumps([PAIR]))},
        json.dumps(json.dumps({"path": "f", "edits": [PAIR]})),
        {"arguments": json.dumps({"path": "f", "edits": [PAIR]})},
        {"file_path": "f", "old_string": "alpha", "new_string": "one\ntwo"},
        {"filePath": "f", "edits": [{"old_str": "alpha", "new_text": "one\ntwo"}]},
    ],
)
def test_arguments_in_other_shapes_are_understood(harness, arguments):
    (harness.project / "f").write_text("alpha\n")
    harness.model.play(call(("edit", arguments)), say("done"))
    harness.run("-p", "go")
    assert (harness.project / "f").read_text() == "one\ntwo\n", harness.model.requests[1].texts("tool")


def test_a_tools_own_name_wins_and_json_content_stays_text(harness):
    harness.model.play(call(("write", {"path": "a", "file_path": "b", "contents": '"{\\"k\\": 1}"'})), say("done"))
    harness.run("-p", "go")
    assert {path.name: path.read_text() for path in harness.project.iterdir()} == {"a": '"{\\"k\\": 1}"'}


def test_after_an_abort_the_model_sees_its_partial_text_and_why_it_ends(harness):
    client = harness.rpc()
    released = threading.Event()

    def parts():
        yield chunk({"content": "First I will"}) + next(call_chunks(appending("UNRUN")))
        released.wait(30)

    harness.model.play(Response(parts()), say("ok"), say("ok"))
    client.ask("prompt", message="go")
    client.until("message_update")
    client.ask("abort")
    released.set()
    for message in ("no, stop", "more"):
        harness.run("-c", "-p", message)
    second, third = (request.json["messages"] for request in harness.model.requests[1:])
    assert (
        harness.model.requests[1].texts("assistant") == ["First I will"]
        and b"UNRUN" not in harness.model.requests[1].body
    )
    assert "interrupted" in harness.model.requests[1].texts("user")[1] and third[: len(second)] == second


def test_a_write_in_the_same_reply_as_the_first_read_is_refused(harness):
    for name in ("a", "b"):
        (harness.project / name).write_text("the user's")
    write_a, write_b, write_c = (("write", {"path": name, "content": "new"}) for name in "abc")
    reads = [("read", {"path": name}) for name in ("./a", "c")]
    harness.model.play(call(*reads, write_a, write_b, write_c), say("Done."))
    harness.run("-p", "go")
    assert [(harness.project / name).read_text() for name in "abc"] == ["the user's", "new", "new"]
    assert b"in this same reply" in harness.model.requests[-1].body
    harness.model.play(call(reads[0], write_a), say("Done."))
    harness.run("-c", "-p", "again")
    assert (harness.project / "a").read_text() == "new"
