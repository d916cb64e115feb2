"""Pi's keys for a model's chat template, sampling and images."""

import msgspec
import pytest

from inspan.actors.gateway.apis import adapter
from inspan.actors.gateway.apis.base import RequestOptions
from inspan.actors.gateway.models.specs import ConfiguredModel, ModelSpec
from inspan.common.config_repair import unknown_keys

VALUES = {
    "fixed": 1,
    "nothing": None,
    "on": {"$var": "thinking.enabled"},
    "only_on": {"$var": "thinking.enabled", "omitWhenOff": True},
    "effort": {"$var": "thinking.effort"},
    "budget": {"$var": "thinking.budget"},
}


def body(thinking, **entry):
    spec = msgspec.convert({"reasoning": True, "thinkingLevelMap": {"low": "some"}, **entry}, ModelSpec)
    return adapter("openai-completions").envelope(RequestOptions(spec, "", (), 9000, thinking))


@pytest.mark.parametrize(
    ("form", "key", "field"),
    [
        ("chat-template", "chatTemplateKwargs", "chat_template_kwargs"),
        ("baseten", "chatTemplateArgs", "chat_template_args"),
    ],
)
def test_a_chat_templates_arguments_follow_the_thinking_level(form, key, field):
    compat = {"thinkingFormat": form, key: VALUES}
    always = {"fixed": 1, "nothing": None}
    assert body("off", compat=compat)[field] == always | {"on": False}
    assert body("low", compat=compat)[field] == always | {"on": True, "only_on": True, "effort": "some", "budget": 2048}
    assert body("low", compat={"thinkingFormat": form})[field] == {"enable_thinking": True}


def test_pis_other_thinking_formats():
    assert body("low", compat={"thinkingFormat": "string-thinking"})["thinking"] == "some"
    assert body("off", compat={"thinkingFormat": "ant-ling"})["thinking"] == {"type": "disabled"}
    assert body("low", compat={"thinkingFormat": "qwen-chat-template"})["chat_template_kwargs"]["preserve_thinking"]


def test_a_levels_sampling_goes_over_the_models():
    entry = {"samplingParams": {"top_p": 1, "top_k": 5}, "samplingParamsByThinkingLevel": {"off": {"top_p": 0.8}}}
    assert [(body(level, **entry)["top_p"], body(level, **entry)["top_k"]) for level in ("off", "low")] == [
        (0.8, 5),
        (1, 5),
    ]


def test_input_limits_size_images_and_the_rest_of_them_is_named():
    entry = {"inputLimits": {"images": {"resize": {"maxWidth": 1568, "jpegQuality": 75}}}}
    limits = ConfiguredModel("p", msgspec.convert(entry, ModelSpec)).model.image_limits
    assert (limits.max_width, limits.max_height) == (1568, 2000)
    assert list(unknown_keys(entry, ModelSpec)) == [("inputLimits", "images", "resize", "jpegQuality")]
