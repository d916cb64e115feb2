"""Which model a person gets, and where its key goes."""

import json
import shutil
import subprocess
import sys

import pytest

from inspan.frontends.testing.scripted_model import Response, chunk, say
from support.gateway import KEY, says

ON_THE_USUAL_PORT = """
import socket, subprocess, sys
from support.gateway import Server
server = Server()
server.needs_key = False
server.socket = socket.create_server(("127.0.0.1", int(sys.argv[1])))
server.pages["/v1/models"] = {"data": [{"id": "nomic-embed"}, {"id": "local-coder"}]}
with server:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    sys.exit(subprocess.run(sys.argv[2:]).returncode)
"""


@pytest.fixture
def anthropic(fresh):
    fresh.env |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": fresh.model.url}
    fresh.model.follow(lambda _: says("anthropic-messages"))
    return fresh


def replies(events):
    messages = (event["message"] for event in events if event["type"] == "message_end")
    return [message for message in messages if message["role"] == "assistant"]


def test_with_nothing_three_lines_say_how_to_start(fresh):
    said = fresh.run("-p", "hi", status=1).stderr
    assert said.count("\n") == 3 and "inspan login" in said and "Ollama" in said
    assert said.startswith(fresh.run("models").stdout.strip())


def test_a_key_in_the_environment_is_enough(anthropic):
    assert anthropic.run("-p", "hi").stdout == "ok\n"
    (request,) = anthropic.model.requests
    assert request.headers["x-api-key"] == KEY and request.json["model"].startswith("claude-opus")
    assert request.json["thinking"]["type"] == "adaptive" and b"cache_control" in request.body


def test_a_local_server_is_found_and_asked_for_its_window(fresh, server):
    server.needs_key = False
    server.pages = {
        "/v1/models": {"data": [{"id": "qwen3:8b"}]},
        "/api/ps": {"models": [{"model": "qwen3:8b", "context_length": 16_000}]},
    }
    fresh.env["OLLAMA_HOST"] = server.url.removeprefix("http://")
    assert fresh.run("-p", "hi").stdout == "ok\n" and server.requests[-1].json["model"] == "qwen3:8b"
    assert fresh.rpc("--model", "qwen3:8b").ask("get_state")["model"]["contextWindow"] == 16_000
    assert [model["contextWindow"] for model in fresh.json("models")] == [16_000]
    assert "ollama/qwen3:8b" in fresh.run("doctor").stdout


@pytest.mark.parametrize(
    ("port", "provider"), [(11434, "ollama"), (9931, "llama.cpp"), (8080, "llama.cpp"), (1234, "lmstudio")]
)
def test_the_usual_ports_are_searched(own_harness, pytestconfig, port, provider):
    """In a network namespace, so that the ports are the test's own."""
    apart = ["unshare", "--net", "--map-root-user"]
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.run([*apart, "true"]).returncode:
        pytest.skip("needs a network namespace")
    own_harness.agent_dir.models.unlink()
    own_harness.agent_dir.settings.unlink()
    own_harness.env |= {"INSPAN_OFFLINE": "0", "PYTHONPATH": str(pytestconfig.rootpath / "tests")}
    own_harness.command[:0] = [*apart, sys.executable, "-c", ON_THE_USUAL_PORT, str(port)]
    (reply,) = replies(own_harness.events("hi"))
    assert (reply["provider"], reply["model"], reply["stopReason"]) == (provider, "local-coder", "stop")


def test_a_fuzzy_name_takes_a_level(anthropic):
    anthropic.run("--model", "Sonnet-4.6:low", "-p", "hi")
    sent = anthropic.model.requests[-1].json
    assert (sent["model"], sent["output_config"]) == ("claude-sonnet-4-6", {"effort": "low"})


def test_an_unknown_id_gets_cautious_defaults_and_an_unknown_name_is_refused(anthropic):
    anthropic.run("--model", "anthropic/brand-new", "-p", "hi")
    (request,) = anthropic.model.requests
    assert (request.json["model"], request.json["max_tokens"]) == ("brand-new", 8192) and "thinking" not in request.json
    for pattern, problem in (("brand-new", "provider/id"), ("github-copilot/x", "not supported")):
        assert problem in anthropic.run("--model", pattern, "-p", "hi", status=1).stderr
    assert len(anthropic.model.requests) == 1


def test_the_key_from_the_flag_stays_with_its_provider(harness, server):
    providers = {"test": harness.model.provider(), "other": server.provider()}
    harness.agent_dir.models.write_text(json.dumps({"providers": providers}))
    client = harness.rpc("--api-key", KEY)
    for provider in ("test", "other", "test"):
        client.ask("set_model", provider=provider, modelId="scripted")
        client.prompt("hi")
    assert [request.headers["authorization"] for request in harness.model.requests] == [f"Bearer {KEY}"] * 2
    assert [request.headers["authorization"] for request in server.requests] == ["Bearer none"]
    harness.run("-c", "-p", "without the flag")
    assert harness.model.requests[-1].headers["authorization"] == "Bearer none"


@pytest.mark.parametrize("choice", [(), ("--model", "sonnet"), ("--models", "sonnet")])
def test_the_provider_for_the_flag_is_never_guessed(anthropic, choice):
    assert "--api-key" in anthropic.run("--api-key", "sk-of-some-router", *choice, "-p", "hi", status=1).stderr
    assert not anthropic.model.requests


@pytest.mark.parametrize("choice", [("--model", "claude-sonnet-4-6"), ("--provider", "anthropic")])
def test_a_model_with_one_provider_takes_the_flag(anthropic, choice):
    anthropic.run("--api-key", "sk-from-the-flag", *choice, "-p", "hi")
    assert anthropic.model.requests[0].headers["x-api-key"] == "sk-from-the-flag"


def test_each_reply_is_priced_at_the_tier_that_its_prompt_reaches(harness):
    dearer = {"inputTokensAbove": 100_000, "input": 6, "output": 20, "cacheRead": 0.6}
    harness.offer(contextWindow=1_000_000, cost={"input": 3, "output": 10, "cacheRead": 0.3, "tiers": [dearer]})
    cached = {"prompt_tokens": 150_000, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 100_000}}
    harness.model.play(say("a", prompt_tokens=100_000), Response([chunk({"content": "b"}, "stop", usage=cached)]))
    costs = [reply["usage"]["cost"]["total"] for reply in replies(harness.events("one", "two"))]
    assert costs == pytest.approx([0.3 + 0.00005, 0.3 + 0.06 + 0.0001])
    assert harness.rpc("-c").ask("get_session_stats")["cost"] == pytest.approx(sum(costs))
