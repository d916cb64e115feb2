"""Where a key comes from, where it goes, and where it must not."""

import json
import subprocess
import sys

import pytest
from msgspec.structs import replace

from inspan.bus.messages.gateway import ListProviders, ResolveModel
from inspan.common.errors import InspanError
from inspan.common.http_route import route_to
from inspan.frontends.testing.scripted_model import Response, fail, say
from support.gateway import KEY, Server, caller, serve_tls


def sent_key(gateway, server, who=None, model="test/m"):
    server.play(say("ok"))
    reply = gateway.generate(model=model, caller=who or caller())
    assert not reply.failed, reply.error_message
    return server.requests[0].headers.get("authorization", "").removeprefix("Bearer ")


def test_the_flag_beats_auth_json_beats_models_json_beats_the_environment(gateway, server):
    groq = {"baseUrl": f"{server.url}/v1"}
    who = caller(GROQ_API_KEY="environment")
    gateway.write("models.json", {"providers": {"groq": groq}})
    assert sent_key(gateway, server, who, "groq/openai/gpt-oss-20b") == "environment"
    gateway.write("models.json", {"providers": {"groq": groq | {"apiKey": "models"}}})
    assert sent_key(gateway, server, who, "groq/openai/gpt-oss-20b") == "models"
    gateway.write("auth.json", {"groq": {"type": "api_key", "key": "auth"}})
    assert sent_key(gateway, server, who, "groq/openai/gpt-oss-20b") == "auth"
    flagged = replace(who, api_key="flag", api_key_provider="groq")
    assert sent_key(gateway, server, flagged, "groq/openai/gpt-oss-20b") == "flag"


def test_the_flag_is_for_one_provider(gateway, server):
    assert sent_key(gateway, server, replace(caller(), api_key="flag", api_key_provider="groq")) == KEY


@pytest.mark.parametrize(
    ("written", "key"),
    [("$A", "one"), ("${A}-$B", "one-two"), ("$$A", "$A"), ("$!x", "!x"), ("A", "A"), ("!echo from-$B", "from-two")],
)
def test_a_key_may_be_a_variable_or_a_command(gateway, server, written, key):
    gateway.write("auth.json", {"test": {"type": "api_key", "key": written}})
    assert sent_key(gateway, server, caller(A="one", B="two")) == key


def test_each_session_has_its_own_environment_and_never_the_gateways(gateway, server, monkeypatch):
    monkeypatch.setenv("MINE", "the-gateways")
    gateway.provide(server.url, provider={"apiKey": "$MINE"})
    assert [sent_key(gateway, server, caller(MINE=key)) for key in ("one", "two")] == ["one", "two"]
    reply = gateway.generate()
    assert reply.error_kind == "auth" and "$MINE is not set" in reply.error_message


def test_a_command_runs_once_until_its_key_is_refused(gateway, server, tmp_path):
    gateway.write(
        "auth.json", {"test": {"type": "api_key", "key": f"!echo >> {tmp_path}/runs; grep -c '' {tmp_path}/runs"}}
    )
    assert [sent_key(gateway, server) for _ in range(2)] == ["1", "1"]
    server.play(fail(401, "expired"))
    assert "inspan login test" in gateway.generate().error_message
    assert sent_key(gateway, server) == "2"


def test_a_command_that_fails_is_reported_without_its_text(gateway):
    gateway.write("auth.json", {"test": {"type": "api_key", "key": f"!echo {KEY}; exit 3"}})
    for problem in (gateway.generate().error_message, gateway.resolve("test/m").unusable):
        assert "status 3" in problem and KEY not in problem


@pytest.mark.parametrize(
    ("api", "header", "value", "path"),
    [
        ("openai-completions", "authorization", f"Bearer {KEY}", "/v1/chat/completions"),
        ("openai-responses", "authorization", f"Bearer {KEY}", "/v1/responses"),
        ("anthropic-messages", "x-api-key", KEY, "/v1/messages"),
        ("google-generative-ai", "x-goog-api-key", KEY, "/v1/models/m:streamGenerateContent?alt=sse"),
    ],
)
def test_each_api_takes_the_key_in_its_own_header(gateway, server, api, header, value, path):
    gateway.provide(server.url, api, {"headers": {"X-Team": "$TEAM"}})
    gateway.generate(caller=caller(TEAM="blue"))
    (request,) = server.requests
    assert {name: text for name, text in request.headers.items() if KEY in text} == {header: value}
    assert (request.path, request.headers["x-team"]) == (path, "blue")


def test_azure_takes_its_address_and_key_from_the_environment(gateway, server):
    server.base_path = "/openai/v1"
    gateway.generate(model="azure/gpt-5.5", caller=caller(AZURE_OPENAI_API_KEY=KEY, AZURE_OPENAI_BASE_URL=server.url))
    assert (server.requests[0].path, server.requests[0].headers["api-key"]) == ("/openai/v1/responses", KEY)
    assert "AZURE_OPENAI_BASE_URL" in gateway.resolve("azure/gpt-5.5", {"AZURE_OPENAI_API_KEY": KEY}).unusable


def test_a_key_never_follows_a_redirect(gateway, server):
    with Server() as elsewhere:
        server.play(Response([], 307, {"Location": f"{elsewhere.url}/v1/chat/completions"}))
        reply = gateway.generate()
    assert reply.error_kind == "other" and "redirect" in reply.error_message and not elsewhere.requests


@pytest.mark.parametrize("status", [400, 401])
def test_a_key_that_the_provider_echoes_is_masked(gateway, server, status):
    server.play(fail(status, f"What is {KEY}?"))
    assert "What is [key]?" in gateway.generate().error_message


@pytest.mark.parametrize("key", [f"{KEY}\nX-Other: 1", f"{KEY}’"])
def test_a_key_that_cannot_be_a_header_is_not_quoted(gateway, server, key, caplog):
    gateway.provide(server.url, provider={"apiKey": key})
    reply = gateway.generate()
    assert "character" in reply.error_message and KEY not in reply.error_message + caplog.text


def test_every_known_key_is_reported_for_masking_but_no_placeholder(gateway):
    gateway.write("auth.json", {"xai": {"type": "api_key", "key": "xai-saved-key"}, "ollama": {"key": "ollama"}})
    found = gateway.resolve("test/m", {"OPENAI_API_KEY": "sk-from-the-shell", "GROQ_API_KEY": "not-needed"})
    assert set(found.secrets) == {KEY, "xai-saved-key", "sk-from-the-shell"}


def test_a_key_in_a_header_of_a_provider_that_is_not_in_use_is_masked_too(gateway, server):
    headers = {"Authorization": "Bearer $PROXY_TOKEN", "X-Team": "the-whole-team", "X-Key": "$UNSET", "Key": "!false"}
    model = {"id": "m", "headers": {"X-Api-Key": "the-models-own-key"}}
    other = {"api": "openai-completions", "baseUrl": server.url, "headers": headers, "models": [model]}
    gateway.write("models.json", {"providers": {"other": other}})
    found = gateway.resolve("groq/openai/gpt-oss-20b", {"PROXY_TOKEN": "from-the-shell"})
    assert set(found.secrets) == {"from-the-shell", "the-models-own-key"}


def test_providers_are_listed_with_the_source_of_their_key(gateway):
    listed = {status.id: status for status in gateway.ask(ListProviders(caller(OPENAI_API_KEY=KEY)))}
    assert (listed["test"].key_source, listed["openai"].key_source) == ("models.json", "OPENAI_API_KEY")
    assert "GEMINI_API_KEY" in listed["google"].unusable
    assert listed["ollama"].local and not listed["ollama"].unusable
    assert KEY not in repr(listed)


def test_what_is_not_supported_says_so(gateway, server):
    gateway.write("auth.json", {"anthropic": {"type": "oauth", "access": "a", "refresh": "r", "expires": 1}})
    assert "OAuth" in gateway.resolve("anthropic/opus").unusable
    gateway.provide(server.url, "openai-codex-responses")
    assert "inspan login chatgpt" in gateway.generate().error_message
    for provider, instead in (("github-copilot", "openrouter"), ("google-ai-ultra", "API key"), ("codex", "login")):
        with pytest.raises(InspanError, match=instead):
            gateway.resolve(f"{provider}/some-model")


@pytest.mark.parametrize("name", ["auth.json", "models.json", "settings.json"])
def test_a_broken_file_is_named_and_left_alone(gateway, name):
    gateway.write(name, '{"a": oops}')
    with pytest.raises(InspanError, match=f"{name} is not valid JSON.*line 1"):
        gateway.ask(ResolveModel(caller()))
    assert name in gateway.generate().error_message
    assert (gateway.agent_dir.path / name).read_text() == '{"a": oops}'


def test_processes_that_save_at_once_keep_each_others_keys(tmp_path):
    saver = (
        "import sys, pathlib; from inspan.common.config_file import update_config\n"
        "for n in range(15): update_config(pathlib.Path(sys.argv[1]), lambda c: c.update({f'{sys.argv[2]}{n}': {}}))"
    )
    savers = [subprocess.Popen([sys.executable, "-c", saver, tmp_path / "auth.json", name]) for name in "abc"]
    assert [process.wait() for process in savers] == [0] * 3
    assert len(json.loads((tmp_path / "auth.json").read_text())) == 45


def test_a_session_uses_its_own_proxy(gateway, server):
    gateway.provide("http://models.invalid")
    server.follow(lambda _: say("ok"))
    assert gateway.generate(caller=caller(HTTP_PROXY=server.url.replace("//", "//me:pw@"))).stop_reason == "stop"
    assert server.requests[0].path == "http://models.invalid/v1/chat/completions"
    assert server.requests[0].headers["proxy-authorization"] == "Basic bWU6cHc="


@pytest.mark.parametrize(
    ("url", "no_proxy", "proxied"),
    [
        ("https://api.example.com", "", True),
        ("https://api.example.com", "other.com, .example.com", False),
        ("https://api.notexample.com", "example.com", True),
        ("https://10.1.2.3:8443", "10.0.0.0/8", False),
        ("https://api.example.com", "*", False),
        ("https://localhost:8443", "", False),
    ],
)
def test_no_proxy_is_honoured(url, no_proxy, proxied):
    assert bool(route_to(url, {"HTTPS_PROXY": "proxy.example.com:3128", "NO_PROXY": no_proxy}).proxy) == proxied


def test_a_private_ca_is_trusted_only_by_the_session_that_names_it(gateway, tmp_path):
    certificate = serve_tls(harness := Server(), tmp_path)
    with harness:
        gateway.provide(harness.url.replace("http:", "https:"))
        for variable in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"):
            assert gateway.generate(caller=caller(**{variable: certificate})).stop_reason == "stop"
        assert "Cannot trust" in gateway.generate().error_message
        assert "/missing.pem" in gateway.generate(caller=caller(SSL_CERT_FILE="/missing.pem")).error_message
    assert len(harness.requests) == 2
