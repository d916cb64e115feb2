"""`--output-schema`: a script gets JSON that fits its schema, or a failure."""

import asyncio
import json
import os

import pytest

from inspan.bus.model.output_schema import OutputSchema
from inspan.frontends.testing.scripted_model import call, say
from inspan.sdk import Agent, RunError, SyncAgent, SyncTasks, Tasks
from support.fleet import bash, json_lines
from support.machines import make_checkout

SCHEMA = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}


@pytest.fixture
def sdk_options(harness, monkeypatch):
    monkeypatch.setattr(os, "environ", harness.env)
    harness.run("status")
    return {"cwd": harness.project}


@pytest.fixture
def flag(harness):
    path = harness.root / "schema.json"
    path.write_bytes(json.dumps(SCHEMA, indent=1).replace("\n", "\r\n").encode("utf-8-sig"))
    return f"--output-schema={path}"


@pytest.mark.parametrize(
    ("schema", "answer", "value"),
    [
        (SCHEMA, ' {"count": 1}\n', {"count": 1}),
        (SCHEMA, 'Here it is:\r\n```json\r\n{"count": 1}\r\n```\r\nAnything else?', {"count": 1}),
        ({"type": "string"}, json.dumps("a\n```\nb\n```\n"), "a\n```\nb\n```\n"),
        ({"type": "null"}, "null", None),
        ({"type": "integer"}, str(10**30), 10**30),
    ],
)
def test_an_answer_may_be_bare_or_in_one_code_block(schema, answer, value):
    output = OutputSchema(schema).read(answer)
    assert (output.value, output.problem) == (value, None)


@pytest.mark.parametrize(
    ("schema", "answer", "problem"),
    [
        (SCHEMA, "", "not one JSON value"),
        (SCHEMA, '{"count": 1} or so', "not one JSON value"),
        (SCHEMA, '```\n{"count": 1}\n```\nor\n```\n{"count": 2}\n```', "not one JSON value"),
        (SCHEMA, '{"count": "1"}', 'count: "1" is not of type "integer"'),
        (SCHEMA, json.dumps("x" * 9000), 'is not of type "object"'),
        ({"type": "number"}, "NaN", "not one JSON value"),
        ({"type": "array"}, "[" * 5000 + "]" * 5000, "nested"),
        ({"type": "string", "format": "date"}, '"tomorrow"', '"date"'),
    ],
)
def test_nothing_is_guessed_or_converted(schema, answer, problem):
    assert problem in OutputSchema(schema).read(answer).problem


def test_a_wrong_answer_goes_back_and_only_the_json_is_printed(harness, flag):
    harness.model.play(call(bash("true")), say('{"count": "two"}'), say('```json\n{\n "count": 2\n}\n```'))
    assert harness.run(flag, "--check", "echo >> ran", "-p", "go").stdout == '{"count":2}\n'
    first, _, last = harness.model.requests
    assert '"required":["count"]' in first.texts("system")[0]
    assert 'count: "two" is not of type "integer"' in last.texts("user")[-1]
    assert (harness.project / "ran").read_text() == "\n"


def test_one_that_never_fits_prints_nothing_and_can_be_resumed_or_lifted(harness, flag):
    done = harness.run(flag, "-p", "go", status=1)
    assert not done.stdout and "does not fit the output schema" in done.stderr
    assert len(harness.model.requests) == 4
    harness.model.play(say("No."), say('{"count": 3}'), say("Plain."))
    assert harness.run("-c", "-p").stdout == '{"count":3}\n'
    assert harness.run("-c", "--output-schema", "", "-p", "again").stdout == "Plain.\n"


def test_it_can_be_added_to_an_answer_that_was_given(harness, flag):
    harness.model.play(say("Four."), say('{"count": 4}'))
    harness.run("-p", "go")
    assert harness.run("-c", flag, "-p").stdout == '{"count":4}\n'


def test_json_that_fits_is_not_printed_if_the_check_fails(harness, flag):
    harness.model.play(say('{"count": 4}'))
    assert not harness.run(flag, "--check", "false", "--check-rounds", "0", "-p", "go", status=1).stdout


def test_json_mode_ends_with_the_value_or_fails(harness, flag):
    harness.model.play(say('{"count": 5}'), say("{}"))
    assert json_lines(harness.run("--mode", "json", flag, "go").stdout)[-1] == {"type": "output", "value": {"count": 5}}
    events = json_lines(harness.run("--mode", "json", flag, "--check-rounds", "0", "go", status=1).stdout)
    (rejected,) = [event for event in events if event["type"] in ("answer_rejected", "output")]
    assert '"count" is a required property' in rejected["problem"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "not a JSON Schema"),
        ("[]", "not a JSON Schema"),
        ("{}", "accept anything"),
        ('{"name": "answer", "schema": {"type": "object"}}', "accept anything"),
        ('{"type": "strin"}', 'type: "strin"'),
        ('{"$ref": "file:///schema.json"}', "never fetched"),
    ],
)
def test_a_bad_schema_is_refused_before_anything_is_spent(harness, text, complaint):
    (harness.project / "schema.json").write_text(text)
    assert complaint in harness.refused("--output-schema", "schema.json", "-p", "go")
    assert not harness.model.requests


def test_a_subagent_answers_in_its_own_words(harness, flag):
    harness.model.play(call(("subagent", {"task": "count"})), say("Six."), say('{"count": 6}'))
    assert harness.run(flag, "-e", "subagents", "-p", "go").stdout == '{"count":6}\n'
    assert "output_schema" not in harness.model.requests[1].texts("system")[0]


def test_a_batch_has_each_task_s_value(harness, flag):
    make_checkout(harness.project, tasks='{"prompt": "{\\"count\\": 7}"}\nwords\n')
    harness.model.follow(lambda request: say(request.texts("user")[0]))
    good, bad = json_lines(harness.run("batch", "tasks", flag, "--check-rounds", "1", "--json", status=1).stdout)[0]
    assert (good["state"], good["output"], good["result"]) == ("done", {"count": 7}, '{"count":7}')
    assert (bad["state"], bad["output"]) == ("failed", None) and "output schema" in bad["result"]
    stricter = harness.root / "stricter.json"
    stricter.write_text('{"type": "array"}')
    harness.model.follow(lambda request: say("[]"))
    assert [row["output"] for row in harness.json("batch", "tasks", "--output-schema", str(stricter))] == [[], []]


def test_the_sdk_checks_each_of_two_queued_prompts(harness, sdk_options):
    async def ask_both():
        async with Agent(output_schema=SCHEMA, **sdk_options) as agent:
            return await asyncio.gather(agent.prompt("one"), agent.prompt("two"))

    harness.model.play(call(bash("true")), say("One."), say('{"count": 1}'), say("Two."), say('{"count": 2}'))
    assert asyncio.run(ask_both()) == ['{"count":1}', '{"count":2}']


def test_the_sdk_raises_and_tasks_have_an_output(harness, sdk_options):
    make_checkout(harness.project)
    with SyncAgent(Agent(output_schema=SCHEMA, check_rounds=0, **sdk_options)) as agent:
        with pytest.raises(RunError, match="output schema"):
            agent.prompt("go")
        harness.model.play(say('```\n{"count": 8}\n```'), say('{"count": 9}'))
        agent.start("again")
        assert agent.wait() == '{"count":8}'
    with SyncTasks(Tasks(output_schema=SCHEMA, **sdk_options)) as tasks:
        assert tasks.output(tasks.start("go")) == {"count": 9}
