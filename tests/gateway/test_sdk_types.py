"""Our request bodies, checked against the request types of the vendors' own SDKs.

Those types are `TypedDict`s that nothing checks at run time, and pydantic would skip their lazy
`Iterable` fields. So `mismatch` walks them, and also refuses fields that they do not have.
"""

import json
import typing
from collections.abc import Mapping
from functools import cache
from types import UnionType

import pytest
import typing_extensions

from inspan.actors.gateway.apis.base import Options
from inspan.actors.gateway.catalogue import Catalogue
from inspan.actors.gateway.specs import Compat, ModelSpec, Target
from inspan.actors.gateway.transcript import Transcript
from inspan.bus.conversation import SystemMessage, Text, ToolDeclaration
from inspan.bus.home import Home
from support.gateway import APIS, PICTURE, assistant, random_history, result, signed_reply, user

SCHEMA = {
    "type": "object",
    "properties": {
        "path": {"type": "string"},
        "limit": {"type": "integer", "minimum": 1},
        "kind": {"type": "string", "const": "a"},
    },
    "required": ["path"],
}
SYSTEM = SystemMessage("Be brief.", tools_added=(ToolDeclaration("read", "Reads.", SCHEMA),), timestamp=0)


@cache
def fields_of(shape):
    return typing_extensions.get_type_hints(shape, include_extras=True)


def mismatch(value, shape, path="body"):
    """What is wrong with `value` as a `shape`, or None."""
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return mismatch(value, arguments[0], path)
    if origin in (typing.Union, UnionType):
        problems = [mismatch(value, choice, path) for choice in arguments]
        return max(problems, key=lambda problem: problem.count(".")) if all(problems) else None
    if origin is typing.Literal:
        return None if value in arguments else f"{path} is {value!r}"
    if typing_extensions.is_typeddict(shape) and isinstance(value, dict):
        fields = fields_of(shape)
        missing = [
            name for name, kind in fields.items() if typing.get_origin(kind) is typing.Required and name not in value
        ]
        if wrong := missing + [name for name in value if name not in fields]:
            return f"{path} lacks or has no use for {wrong}"
        return next(
            filter(None, (mismatch(item, fields[name], f"{path}.{name}") for name, item in value.items())), None
        )
    if origin and isinstance(value, dict if issubclass(origin, Mapping) else list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return next(filter(None, (mismatch(item, arguments[-1], f"{path}.{at}") for at, item in items)), None)
    fits = shape in (object, typing.Any) or type(value) is shape or (shape is float and type(value) is int)
    return None if fits else f"{path} is {value!r}"


def problem_with(body, api):
    if api == "google-generative-ai":
        return gemini_problem(dict(body))
    if api == "anthropic-messages":
        from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming as Request
    elif api == "openai-responses":
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Request
    else:
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Request
    return mismatch(body, Request)


def gemini_problem(body):
    """Its SDK has pydantic models, which refuse unknown fields themselves, for each part of the body."""
    from google.genai import types

    config = body.pop("generationConfig")
    contents = body.pop("contents")
    try:
        types.GenerateContentConfig.model_validate_json(json.dumps(config | body))
        for content in contents:
            types.Content.model_validate_json(json.dumps(content))
    except ValueError as error:
        return str(error)
    return None


def request_body(target, history, thinking="off", caching="short"):
    transcript = Transcript()
    transcript.update(0, history)
    system = transcript.system_text(target)
    options = Options(target.spec, system, transcript.tools, 32_000, thinking, {}, caching, "session")
    return json.loads(b"".join(transcript.body(target, options)))


def journey(last_api):
    """Images, an aborted turn, a hand-off from each API, and then a signed turn of the model's own."""
    history = [SYSTEM, user((Text("Look."), PICTURE)), assistant(Text("I wi"), stop="aborted"), user("Again.")]
    for api in APIS:
        history += [signed_reply(api, model="other/m"), result("call_1", Text("failed"), PICTURE, is_error=True)]
    history += [SystemMessage("", {"rules": "Be kind."}, timestamp=0)]
    return history + [signed_reply(last_api), result("call_1", PICTURE)] * (last_api != "openai-completions")


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("strict", [False, True])
def test_histories_with_thinking_images_aborts_and_hand_offs_validate(api, strict):
    # OpenAI's own Chat Completions never shows reasoning, so its types have no place to send any back.
    compat = Compat(strict_tools=strict, supports_mid_convo_system_messages=strict, replays_reasoning=False)
    spec = ModelSpec("m", api=api, reasoning=True, input=("text", "image"), compat=compat)
    for history in (journey(api), *map(random_history, range(60))):
        assert problem_with(request_body(Target("test", spec), history, "high"), api) is None


@pytest.mark.parametrize("provider", ["anthropic", "openai", "google", "xai"])
def test_every_listed_model_validates_at_every_level(tmp_path, provider):
    for target in Catalogue(Home(tmp_path)).models(provider).values():
        for level in target.model.thinking_levels:
            body = request_body(target, [SYSTEM, user("go")], level, "long")
            assert problem_with(body, target.spec.api) is None, (target.spec.id, level)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(("right", "wrong"), [('"role"', '"rôle"'), ('"Again."', "7"), ('"name"', '"label"')])
def test_the_check_can_fail(api, right, wrong):
    body = json.dumps(request_body(Target("test", ModelSpec("m", api=api)), journey(api)))
    assert problem_with(json.loads(body.replace(right, wrong)), api)
