"""An entry of models.json or auth.json that cannot be used is skipped and named, and stops nothing else."""

import pytest

from inspan.bus.model.models import ModelRef
from inspan.common.errors import InspanError
from inspan.runtime.logins import importable_entry
from support.gateway import KEY

OTHERS = {"ANTHROPIC_API_KEY": KEY, "OPENROUTER_API_KEY": KEY}


def provide(gateway, server, **others):
    gateway.write("models.json", {"providers": {"test": server.provider(), **others}})


@pytest.mark.parametrize(
    ("name", "entry", "said"),
    [
        ("openai-codex", {"models": [{"id": "new", "api": "openai-codex-responses"}]}, "inspan login chatgpt"),
        ("github-copilot", {"modelOverrides": {"gpt-5": {"contextWindow": 1}}}, "openrouter"),
        ("odd", "https://example.invalid", "Expected `object`"),
        ("odd", {"models": {"m": {}}}, "models"),
        ("odd", {"headers": {"X": None}, "apiKey": "still-to-be-masked"}, "headers"),
        ("groq", {"models": [None, {"name": "no id"}]}, 'no "id"'),
    ],
)
def test_the_other_providers_go_on_working(gateway, server, name, entry, said):
    provide(gateway, server, **{name: entry})
    found = gateway.resolve("scripted")
    assert found.unusable is None and name in found.warnings[-1] and said in found.warnings[-1]
    assert ("still-to-be-masked" in found.secrets) == ("apiKey" in entry)
    assert not gateway.generate(model="test/scripted").failed


def test_a_faulty_model_is_refused_and_its_neighbours_are_not(gateway, server):
    mine = server.provider()
    mine["models"] += [{"id": "opus", "baseURL": "https://elsewhere.invalid"}, {"id": "opus-2"}]
    provide(gateway, server, test=mine)
    assert gateway.resolve("test/opus-2").unusable is None
    for pattern in ("opus", "test/opus"):
        with pytest.raises(InspanError, match=r'"opus" that is skipped.*baseUrl'):
            gateway.resolve(pattern, OTHERS)
    assert "skipped" in gateway.generate(model="test/opus").error_message
    assert not any(request.body for request in server.requests)


@pytest.mark.parametrize(
    ("fields", "settings"),
    [
        ({}, {}),
        ({"pattern": "anthropic/claude-opus-5"}, {}),
        ({"provider": "anthropic"}, {}),
        ({"current": ModelRef("anthropic", "claude-opus-5")}, {}),
        ({}, {"defaultProvider": "anthropic", "defaultModel": "claude-opus-5", "enabledModels": ["*opus*"]}),
    ],
)
def test_prompts_for_a_faulty_provider_go_nowhere_else(gateway, fields, settings):
    gateway.write("models.json", {"providers": {"anthropic": {"baseURL": "https://proxy.invalid"}}})
    gateway.write("settings.json", settings)
    with pytest.raises(InspanError, match='should be "baseUrl"'):
        gateway.resolve(env=OTHERS, **fields)


@pytest.mark.parametrize("entry", [KEY, None, [KEY], {"key": 7}, {"type": KEY}, {"key": KEY, "env": {"A": 1}}])
def test_an_odd_login_is_named_without_its_content(gateway, entry):
    gateway.write("auth.json", {"groq": entry, "xai": {"type": "api_key", "key": "xai-key"}})
    found = gateway.resolve("xai/grok-4.7")
    (warning,) = found.warnings
    assert found.unusable is None and '"groq" is skipped' in warning and KEY not in warning
    assert gateway.resolve(provider="groq").unusable == warning


def test_a_damaged_sign_in_is_not_replaced_by_a_key(gateway):
    gateway.write("auth.json", {"openai": {"type": "oauth", "expires": "soon"}})
    assert "inspan login chatgpt" in gateway.resolve(env={"OPENAI_API_KEY": KEY}, provider="openai").unusable


def test_a_key_that_stands_in_for_a_subscription_is_pointed_out(gateway):
    gateway.write("auth.json", {"anthropic": {"type": "oauth", "access": "pis-access-token", "refresh": "pis-refresh"}})
    found = gateway.resolve("anthropic/opus", OTHERS)
    assert "ANTHROPIC_API_KEY is used" in found.warnings[0] and {"pis-access-token", "pis-refresh"} < set(found.secrets)
    assert not gateway.resolve("test/m", OTHERS).warnings


def test_what_can_be_brought_from_pis_auth_json():
    oauth = {"type": "oauth", "access": "a$b", "refresh": "r", "expires": 9007199254740991}
    assert importable_entry("openrouter", oauth) == {"type": "api_key", "key": "a$$b"}
    profile = {"type": "api_key", "env": {"AWS_PROFILE": "work"}}
    assert importable_entry("amazon-bedrock", profile) == profile
    instead = {
        "openai": "login chatgpt",
        "openai-codex": "login chatgpt",
        "anthropic": "API key",
        "radius": "openrouter",
    }
    for provider, said in instead.items():
        with pytest.raises(InspanError, match=said):
            importable_entry(provider, oauth | {"app": "inspan"})
