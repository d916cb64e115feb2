"""A session's instructions, tools and effort change, and the provider's cached prefix and thinking are kept."""

import json
from itertools import pairwise

import pytest

from support.gateway import KEY, calls, says
from support.strict_model import HISTORY

MARKER = b',"cache_control":{"type":"ephemeral"}'  # moves to the end each time, and is no part of what is cached


@pytest.mark.parametrize(("vendor", "api"), [("anthropic", "anthropic-messages"), ("openai", "openai-responses")])
def test_each_request_to_a_default_model_begins_with_the_one_before(fresh, vendor, api):
    harness = fresh
    harness.env |= {f"{vendor.upper()}_API_KEY": KEY, f"{vendor.upper()}_BASE_URL": harness.model.url}
    sent = []

    def turn(*arguments):
        harness.model.play(calls(api, "read", {"path": "AGENTS.md"}, f"SEAL{len(sent):04}"), says(api))
        harness.run("-c", "-p", *arguments)
        sent.extend(harness.model.requests)
        return json.dumps(sent[-2].json[HISTORY[api]][-4:])

    (harness.project / "AGENTS.md").write_text("Use tabs.")
    turn("-e", "plan", "--thinking", "high", "plan it")
    (harness.project / "AGENTS.md").write_text("Use spaces.")
    assert "Use spaces." in turn("again")
    accepted = turn("/plan accept")
    assert "section of your instructions no longer applies" in accepted
    harness.run("down")
    assert '{"effort": "low"}' in turn("--thinking", "low", "quickly")
    assert '{"effort": "high"}' in turn("--thinking", "high", "carefully")

    assert len(sent) == 10 and sent[-1].body.count(b"SEAL") == 5
    assert len({request.headers.get("anthropic-beta") for request in sent}) == 1
    for before, after in pairwise(request.body.replace(MARKER, b"") for request in sent):
        assert after.startswith(before.removesuffix(b"]}"))
