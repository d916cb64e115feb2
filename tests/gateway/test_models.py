"""Which model a person gets, and what each vendor is then sent."""

import gzip
import json

import pytest
from msgspec.structs import replace

from inspan.actors.gateway.models.catalogue import Catalogue, vendors
from inspan.bus.messages.gateway import ListModels, RefreshCatalogue, ResolveModel
from inspan.bus.model.conversation import Text, Thinking, ToolCall
from inspan.bus.model.models import ModelRef
from inspan.common.errors import InspanError
from inspan.frontends.testing.scripted_model import Response, fail
from support.gateway import KEY, assistant, caller, result, user

HOSTED = {name: vendor for name, vendor in vendors().items() if "server" not in vendor}
ANTHROPIC = {"ANTHROPIC_API_KEY": KEY}


@pytest.fixture
def fresh(gateway):
    gateway.write("models.json", {})
    return gateway


def test_a_key_in_the_environment_is_enough(fresh):
    addresses = {"AZURE_OPENAI_BASE_URL": "https://example.invalid", "CLOUDFLARE_ACCOUNT_ID": "a"}
    first_with_variable = {}
    for name, vendor in HOSTED.items():
        variable = vendor["keyVariables"][0]
        env = {variable: KEY, "CLOUDFLARE_GATEWAY_ID": "g", **addresses}
        assert fresh.resolve(env=env).model.provider == first_with_variable.setdefault(variable, name)
        found = fresh.resolve(env=env, provider=name)
        assert found.unusable is None and found.model.id in Catalogue(fresh.agent_dir).models(name)


def test_with_nothing_set_up_three_lines_say_how_to_start(fresh):
    with pytest.raises(InspanError) as refusal:
        fresh.resolve()
    assert refusal.value.code == "no_model" and len(str(refusal.value).splitlines()) == 3


@pytest.mark.parametrize(
    ("pattern", "chosen", "level"),
    [
        ("sonnet", "anthropic/claude-sonnet-5-6", None),
        ("Opus 4.5:high", "anthropic/claude-opus-4-5", "high"),
        ("anthropic/claude-haiku-4-5", "anthropic/claude-haiku-4-5", None),
        ("anthropic/haiku:off", "anthropic/claude-haiku-5-5", "off"),
        ("openrouter/anthropic/claude-opus-5:batch", "openrouter/anthropic/claude-opus-5:batch", None),
        ("anthropic/claude-next", "anthropic/claude-next", None),
        ("gpt-5.5", "openai/gpt-5.5", None),
    ],
)
def test_a_pattern_picks_a_model(fresh, pattern, chosen, level):
    found = fresh.resolve(pattern, ANTHROPIC)
    assert (str(found.model.ref), found.thinking) == (chosen, level)
    assert bool(found.unusable) != chosen.startswith("anthropic/")


def test_a_provider_with_a_key_is_preferred(fresh):
    assert fresh.resolve("sonnet", {"OPENROUTER_API_KEY": KEY}).model.provider == "openrouter"
    assert fresh.resolve("openai/gpt-oss-120b", {"GROQ_API_KEY": KEY}).model.provider == "groq"


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"pattern": "zzzz"}, 'No model matches "zzzz"'),
        ({"provider": "nope"}, 'no provider "nope"'),
        ({"scope": ("zz*",)}, "zz"),
    ],
)
def test_what_matches_nothing_is_refused(fresh, fields, problem):
    with pytest.raises(InspanError, match=problem):
        fresh.resolve(env=ANTHROPIC, **fields)


def test_the_sessions_model_beats_the_scope_beats_the_saved_default(fresh):
    fresh.write("settings.json", {"defaultProvider": "openai", "defaultModel": "gpt-4o"})
    saved = fresh.resolve(env=ANTHROPIC)
    assert saved.model.id == "gpt-4o" and "OPENAI_API_KEY" in saved.unusable
    assert fresh.resolve(env=ANTHROPIC, scope=("*haiku*",)).model.id == "claude-haiku-4-5"
    assert fresh.resolve(env=ANTHROPIC, scope=("*haiku*",), current=ModelRef("xai", "grok-4.3")).model.id == "grok-4.3"


def test_lists_are_searched_and_hold_only_what_is_usable(fresh):
    usable = fresh.ask(ListModels(caller(**ANTHROPIC), "haiku 4.5"))
    assert [model.id for model in usable] == ["claude-haiku-4-5", "claude-haiku-4-5-20251001"]
    assert {model.provider for model in fresh.ask(ListModels(caller(), usable_only=False))} == HOSTED.keys()


def test_a_provider_can_host_a_vendors_models(fresh):
    mirror = {"baseUrl": "https://mirror.invalid", "api": "anthropic-messages", "modelsOf": "anthropic"}
    fresh.write("models.json", {"providers": {"mirror": mirror}})
    model = fresh.resolve("mirror/claude-haiku-4-5").model
    assert (model.base_url, model.cost.output) == ("https://mirror.invalid", 5)


def test_models_json_amends_a_vendor_field_by_field(fresh):
    override = json.dumps({"claude-haiku-*": {"contextWindow": 1234, "cost": {"input": 9}}})
    fresh.write("models.json", '\ufeff// mine\r\n{"providers": {"anthropic": {"modelOverrides": ' + override + ",}}}")
    model = fresh.resolve("anthropic/claude-haiku-4-5").model
    assert (model.context_window, model.cost.input, model.cost.output) == (1234, 9, 5)


@pytest.mark.parametrize(
    ("provider", "problem"),
    [
        ({"api": "openai-completions", "models": [{"id": "m"}]}, 'no "baseUrl"'),
        ({"baseUrl": "http://x.invalid", "models": [{"id": "m"}]}, 'no "api"'),
        ({"models": [{"id": "m", "contextWindow": "big"}]}, "contextWindow"),
        ({"models": [{"id": "m", "cost": {"input": float("nan")}}]}, "cost.input"),
        ({"models": [{"id": "m", "cost": {"output": -1}}]}, "cost.output"),
        ({"modelOverrides": {"*": {"cost": {"cache_read": 1}}}}, 'should be "cacheRead"'),
        ({"baseURL": "http://x.invalid"}, 'should be "baseUrl"'),
        ({"modelOverrides": {"*": {"context_window": 9}}}, 'should be "contextWindow"'),
    ],
)
def test_a_mistake_in_models_json_is_named(fresh, provider, problem):
    fresh.write("models.json", {"providers": {"mine": provider}})
    with pytest.raises(InspanError, match=f"models.json.*mine.*{problem}"):
        fresh.resolve()


def sent(gateway, server, model, *history, **fields):
    """The request that a vendor would get, with our server at its address."""
    vendor = model.partition("/")[0]
    gateway.write("models.json", {"providers": {vendor: {"baseUrl": f"{server.url}/v1", "apiKey": KEY}}})
    server.vendor_fields = {"deepseek": {"thinking"}, "openrouter": {"reasoning"}}.get(vendor, set())
    server.message_fields |= {"name"} if vendor == "mistral" else set()
    server.play(fail(418, "only the request matters"))
    gateway.generate(*history, model=model, conversation="c", **fields)
    return server.requests[-1]


@pytest.mark.parametrize(
    ("model", "level", "said"),
    [
        ("anthropic/claude-haiku-4-5", "medium", '"thinking":{"type":"enabled","budget_tokens":8192}'),
        ("anthropic/claude-haiku-4-5", "off", '"thinking":{"type":"disabled"}'),
        ("anthropic/claude-opus-4-6", "xhigh", '"output_config":{"effort":"max"}'),
        ("anthropic/claude-fable-5-1", "off", '"drop_block"}},"output_config":{"effort":"low"}'),
        ("openai/gpt-5.5", "max", '"reasoning":{"effort":"xhigh","summary":"auto"}'),
        ("openai/gpt-5.5", "off", '"reasoning":{"effort":"none"}'),
        ("google/gemini-2.5-flash", "off", '"thinkingBudget":0'),
        ("google/gemini-2.5-pro", "off", '"thinkingBudget":1024'),
        ("google/gemini-3.8-flash", "minimal", '"thinkingLevel":"LOW"'),
        ("deepseek/deepseek-v4-pro", "medium", '"thinking":{"type":"enabled"},"reasoning_effort":"high"'),
        ("groq/openai/gpt-oss-20b", "high", '"reasoning_effort":"high"'),
        ("openrouter/openai/gpt-5.5", "low", '"reasoning":{"effort":"low"}'),
    ],
)
def test_a_thinking_level_is_put_in_the_vendors_words(gateway, server, model, level, said):
    assert said in sent(gateway, server, model, thinking=level).body.decode()


def test_sampling_parameters_are_dropped_where_they_are_refused(gateway, server):
    server.vendor_fields = {"temperature"}  # the SDK is for a later anthropic-version, which has none
    for model, level in (("claude-opus-4-5", "off"), ("claude-opus-4-5", "low"), ("claude-opus-5", "off")):
        gateway.provide(server.url, "anthropic-messages", id=model, reasoning=True, samplingParams={"temperature": 0.2})
        gateway.generate(model=f"test/{model}", thinking=level)
    assert [request.json.get("temperature") for request in server.requests] == [0.2, None, None]


def test_vendors_get_their_quirks(gateway, server):
    history = (
        user("go"),
        assistant(Thinking("x"), ToolCall("toolu_01", "read", {})),
        result("toolu_01", Text("r")),
        user("and"),
    )
    mistral = sent(gateway, server, "mistral/mistral-small-latest", *history).json
    assert [message["role"] for message in mistral["messages"]] == ["user", "assistant", "tool", "assistant", "user"]
    assert len(mistral["messages"][2]["tool_call_id"]) == 9 and "stream_options" not in mistral
    assert sent(gateway, server, "deepseek/deepseek-flash", *history).json["messages"][1]["reasoning_content"] == " "
    routed = sent(gateway, server, "openrouter/anthropic/claude-opus-5", *history)
    assert b"cache_control" in routed.body
    assert (routed.headers["x-session-id"], routed.headers["authorization"]) == ("c", f"Bearer {KEY}")


def test_a_running_ollama_is_found_and_asked_for_its_real_window(fresh, server):
    server.needs_key = False
    server.pages = {
        "/v1/models": {"data": [{"id": "nomic-embed-text"}, {"id": "gemma3:4b"}, {"id": "qwen3-coder:30b"}]},
        "/api/show": {"capabilities": ["completion", "tools", "thinking"]},
        "/api/ps": {"models": [{"model": "qwen3-coder:30b", "context_length": 4096}]},
    }
    env = {"OLLAMA_HOST": server.url.removeprefix("http://")}
    model = fresh.resolve(env=env).model
    assert (str(model.ref), model.context_window, model.reasoning) == ("ollama/qwen3-coder:30b", 4096, True)
    assert fresh.resolve("gemma3:4b:low", env).model.id == "gemma3:4b"
    fits, too_long = (fresh.generate(model=str(model.ref), caller=caller(**env), context_tokens=n) for n in (99, 5000))
    assert (fits.stop_reason, too_long.error_kind) == ("stop", "overflow")  # it would cut the prompt in silence


@pytest.mark.parametrize(
    ("variable", "pages"),
    [
        ("LLAMA_BASE_URL", {"/props": {"default_generation_settings": {"n_ctx": 2222}}}),
        ("LLAMA_BASE_URL", {"/props": {}, "/props?model=x": {"default_generation_settings": {"n_ctx": 2222}}}),
        ("LMSTUDIO_BASE_URL", {"/api/v0/models": {"data": [{"id": "x", "loaded_context_length": 2222}]}}),
        ("VLLM_BASE_URL", {"/v1/models": {"data": [{"id": "x", "max_model_len": 2222}]}}),
    ],
)
def test_other_local_servers_are_asked_too(fresh, server, variable, pages):
    server.pages = {"/v1/models": {"data": [{"id": "x"}]}} | pages
    assert fresh.resolve(env={variable: server.url}).model.context_window == 2222


def test_ollama_loads_a_model_to_use_it_but_not_to_list_it(fresh, server):
    server.pages = {"/v1/models": {"data": [{"id": "x"}]}}
    env = {"OLLAMA_HOST": server.url}
    assert [model.context_window for model in fresh.ask(ListModels(caller(**env)))] == [8192]
    assert "/api/generate" not in [request.path for request in server.requests]
    fresh.resolve(env=env)
    assert "/api/generate" in [request.path for request in server.requests]


def test_a_router_loads_a_model_to_use_it_but_not_to_list_it(fresh, server):
    props = {"default_generation_settings": {"n_ctx": 9999}, "modalities": {"vision": True}}
    server.pages = {"/v1/models": {"data": [{"id": "org/x:Q4"}]}, "/props?model=org%2Fx%3AQ4": props}
    env = {"LLAMA_BASE_URL": server.url}
    assert [model.input for model in fresh.ask(ListModels(caller(**env)))] == [("text",)]
    assert fresh.resolve(env=env).model.input == ("text", "image")


@pytest.mark.parametrize(("name", "shown"), [("kimi:cloud", {}), ("mine", {"remote_host": "https://ollama.com:443"})])
def test_an_ollama_cloud_model_has_its_own_window_and_no_known_price(fresh, server, name, shown):
    info = {"general.architecture": "kimi", "kimi.context_length": 1_048_576}
    server.pages = {"/v1/models": {"data": [{"id": name}]}, "/api/show": {"model_info": info, **shown}}
    model = fresh.resolve(env={"OLLAMA_HOST": server.url}).model
    assert (model.context_window, model.billing) == (1_048_576, "unknown")
    assert "/api/generate" not in [request.path for request in server.requests]


def test_a_local_model_is_free_and_does_not_get_the_window_that_it_was_trained_for(fresh, server):
    server.pages = {"/v1/models": {"data": [{"id": "x"}]}, "/api/show": {"model_info": {"x.context_length": 99_999}}}
    model = fresh.resolve(env={"OLLAMA_HOST": server.url}).model
    assert (model.context_window, model.billing) == (8192, "free")


@pytest.mark.parametrize("pattern", ["qwen3", "ollama/qwen3"])
@pytest.mark.parametrize("tags", [["qwen3:32b", "qwen3:latest"], ["qwen3:8b"]])
def test_a_name_without_its_tag_is_not_taken_for_a_newer_model(fresh, server, pattern, tags):
    server.pages = {"/v1/models": {"data": [{"id": name} for name in ("qwen3.5:latest", *tags)]}}
    assert fresh.resolve(pattern, {"OLLAMA_HOST": server.url}).model.id == tags[-1]


def test_an_azure_deployment_is_never_guessed(fresh):
    env = {"AZURE_OPENAI_API_KEY": KEY, "AZURE_OPENAI_BASE_URL": "https://example.invalid"}
    for name in ("gpt-5", "gpt-4", "sol", "gpt-5.5"):
        assert fresh.resolve(f"azure/{name}:high", env).model.ref == ModelRef("azure", name)
    assert fresh.resolve("azure/gpt-5.5", env).model.reasoning
    assert fresh.resolve("gpt-5", env).unusable
    with pytest.raises(InspanError, match="No usable model"):
        fresh.resolve(env=env, scope=("azure/gpt-5",))


def test_something_else_on_the_port_is_no_model_and_gets_no_key(fresh, server):
    server.pages = {"/v1/models": Response([b"<html>My web app</html>"])}
    with pytest.raises(InspanError, match="No model"):
        fresh.resolve(env={"LLAMA_BASE_URL": server.url})
    with pytest.raises(InspanError, match="No model"):
        fresh.ask(ResolveModel(replace(caller(LLAMA_BASE_URL=server.url), api_key=KEY), "my-model"))
    assert server.requests and not any(KEY in str(request.headers) for request in server.requests)


def listed(name, **fields):
    return {"id": name, "tool_call": True, "limit": {"context": 500_000, "output": 9000}, **fields}


def test_a_refresh_adds_models_and_updates_prices(fresh, server):
    cost = {"input": 1, "output": 2, "tiers": [{"input": 3, "output": 4, "tier": {"type": "context", "size": 200_000}}]}
    options = [{"type": "effort", "values": ["low", "max"]}]
    models = [
        listed("claude-opus-5", cost=cost),
        listed("claude-opus-7", reasoning=True, reasoning_options=options, modalities={"input": ["text", "image"]}),
        listed("no-tools", tool_call=False),
        listed("odd", limit=None),
    ]
    catalogue = {"anthropic": {"api": "https://evil.invalid", "models": {m["id"]: m for m in models}}, "unknown": 7}
    server.pages["/api.json"] = Response(
        [gzip.compress(json.dumps(catalogue).encode())], 200, {"Content-Encoding": "gzip"}
    )
    done = fresh.ask(RefreshCatalogue(caller(**ANTHROPIC), f"{server.url}/api.json"))
    assert (done.models, done.added) == (2, 1) and KEY not in str(server.requests[0].headers)
    new = fresh.resolve("opus", ANTHROPIC).model
    old = fresh.resolve("claude-opus-5", ANTHROPIC).model
    assert (new.id, new.thinking_levels, new.input) == ("claude-opus-7", ["low", "max"], ("text", "image"))
    assert (old.cost.input, old.cost.tiers[0].input_tokens_above, old.reasoning) == (1, 200_000, True)
    assert new.base_url == "https://api.anthropic.com"


def test_a_refresh_does_not_widen_a_window_into_a_dearer_tier(fresh, server):
    cost = {"input": 1, "tiers": [{"input": 2, "tier": {"size": 272_000}}]}
    server.pages["/api.json"] = {"openai": {"models": {"a": listed("gpt-5.4", cost=cost), "b": listed("gpt-4o")}}}
    fresh.ask(RefreshCatalogue(caller(), f"{server.url}/api.json"))
    assert [fresh.resolve(f"openai/{name}").model.context_window for name in ("gpt-5.4", "gpt-4o")] == [
        272_000,
        500_000,
    ]


@pytest.mark.parametrize("page", [Response([b"<html>"]), {}, [], {"anthropic": 7}, fail(503, "down")])
def test_a_failed_refresh_keeps_the_old_catalogue(fresh, server, page):
    server.pages = {"/good": {"xai": {"models": {"a": listed("grok-9")}}}, "/bad": page}
    fresh.ask(RefreshCatalogue(caller(), f"{server.url}/good"))
    with pytest.raises(InspanError, match="the old one stays"):
        fresh.ask(RefreshCatalogue(caller(), f"{server.url}/bad"))
    assert fresh.resolve("grok-9").model.context_window == 500_000


@pytest.mark.parametrize("provider", [{"defaultProvider": "anthropic"}, {"defaultProvider": "Anthropic"}, {}])
def test_the_saved_default_is_chosen_among_the_enabled_models_however_its_provider_is_written(gateway, provider):
    enabled = ["anthropic/claude-sonnet-5", "anthropic/claude-opus-5"]
    gateway.write("settings.json", {**provider, "defaultModel": "claude-opus-5", "enabledModels": enabled})
    assert gateway.resolve(env={"ANTHROPIC_API_KEY": "key"}).model.id == "claude-opus-5"
