"""The fields that switch thinking on and off. Each family of servers has its own."""

from inspan.actors.gateway.apis.base import RequestOptions
from inspan.actors.gateway.models.specs import TemplateValues, ThinkingVariable
from inspan.common.json_values import JsonObject


def thinking_switch(options: RequestOptions) -> JsonObject:
    compat = options.spec.compat
    effort = options.effort
    level = {"reasoning_effort": effort} if effort and compat.supports_reasoning_effort else {}
    match compat.thinking_format:
        case "openrouter":
            return {"reasoning": {"effort": effort or "none"}}
        case "deepseek" | "ant-ling" | "zai" if not options.thinks:
            return {"thinking": {"type": "disabled"}}
        case "deepseek" | "ant-ling":
            return {"thinking": {"type": "enabled"}, **level}
        case "zai":  # unless told, it drops earlier reasoning from the prompt, and so misses its cache
            return {"thinking": {"type": "enabled", "clear_thinking": False}, **level}
        case "string-thinking":
            return {"thinking": effort or "none"}
        case "together":
            return {"reasoning": {"enabled": options.thinks}, **(level if options.thinks else {})}
        case "qwen":
            return {"enable_thinking": options.thinks, **(level if options.thinks else {})}
        case "baseten":
            return {"chat_template_args": _filled(compat.chat_template_args, options), **level}
        case "chat-template":
            return {"chat_template_kwargs": _filled(compat.chat_template_kwargs, options)}
        case "qwen-chat-template":  # as for Z.ai
            return {"chat_template_kwargs": {"enable_thinking": options.thinks, "preserve_thinking": True}}
    return level


def _filled(values: TemplateValues | None, options: RequestOptions) -> JsonObject:
    """The arguments for a server's chat template. A variable that has no value at this level is left out."""
    if values is None:
        return {"enable_thinking": options.thinks}
    variables = {
        "thinking.enabled": options.thinks,
        "thinking.effort": options.effort,
        "thinking.budget": options.budget if options.thinks else None,
    }
    filled: JsonObject = {}
    for name, value in values.items():
        if not isinstance(value, ThinkingVariable):
            filled[name] = value
        elif variables[value.name] is not None and (options.thinks or not value.omit_when_off):
            filled[name] = variables[value.name]
    return filled
