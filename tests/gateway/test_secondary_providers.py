"""Gateways, plans and regional twins: where their requests go, and that they take no name from a model's maker."""

import pytest

from support.gateway import APIS, KEY, caller, says

CLOUDFLARE = {"CLOUDFLARE_API_KEY": KEY, "CLOUDFLARE_ACCOUNT_ID": "acct", "CLOUDFLARE_GATEWAY_ID": "gw"}
CHAT, RESPONSES, MESSAGES, GEMINI = APIS


@pytest.mark.parametrize(
    ("model", "api", "address", "header"),
    [
        ("opencode/claude-opus-5", MESSAGES, "opencode.ai/inference/anthropic/v1/messages", "x-opencode-session"),
        ("opencode-go/gpt-6-luna", RESPONSES, "opencode.ai/inference/go/openai/v1/responses", "x-opencode-session"),
        ("opencode/gemini-3.5-flash", GEMINI, "opencode.ai/inference/google/v1beta/models/", "x-goog-api-key"),
        ("opencode-go/minimax-m3", MESSAGES, "opencode.ai/inference/go/anthropic/v1/messages", "x-api-key"),
        (
            "cloudflare-ai-gateway/gpt-4o",
            RESPONSES,
            "gateway.ai.cloudflare.com/v1/acct/gw/openai/",
            "cf-aig-authorization",
        ),
    ],
)
def test_a_gateway_has_an_address_for_each_api(gateway, hosted, model, api, address, header):
    hosted.services[address.partition("/")[0]] = lambda _: says(api)
    reply = gateway.generate(model=model, caller=caller(OPENCODE_API_KEY=KEY, **CLOUDFLARE, **hosted.variables))
    (request,) = hosted.requests
    assert not reply.failed and (request.headers["host"] + request.path).startswith(address) and request.headers[header]
    if header == "cf-aig-authorization":  # any other header would be passed on to the model's maker
        assert {name: text for name, text in request.headers.items() if KEY in text} == {header: f"Bearer {KEY}"}


def test_an_account_id_that_is_missing_is_named(gateway):
    found = gateway.resolve(env={"CLOUDFLARE_API_KEY": KEY}, provider="cloudflare-workers-ai")
    assert "CLOUDFLARE_ACCOUNT_ID" in found.unusable


@pytest.mark.parametrize(
    ("name", "variable", "provider"),
    [
        ("gpt-5", "OPENAI_API_KEY", "openai"),  # an exact id at OpenCode
        ("kimi-k3", "MOONSHOT_API_KEY", "moonshotai"),  # its twin in China has the same variable
        ("claude-opus-5", "OPENCODE_API_KEY", "opencode"),
        ("nova-pro", "AWS_BEARER_TOKEN_BEDROCK", "amazon-bedrock"),
    ],
)
def test_a_bare_name_means_the_provider_that_is_set_up(gateway, name, variable, provider):
    found = gateway.resolve(name, {variable: KEY})
    assert (found.model.provider, found.unusable) == (provider, None)
