"""Gemini and Claude on Google's Vertex AI. The bodies and streams are their own APIs', at other paths."""

from urllib.parse import quote

from inspan.actors.gateway.apis.anthropic import AnthropicMessages
from inspan.actors.gateway.apis.base import RequestOptions
from inspan.actors.gateway.apis.gemini import Gemini
from inspan.actors.gateway.models.specs import ModelSpec
from inspan.common.json_values import JsonObject


class GeminiOnVertex(Gemini):
    """Writes requests for Gemini on Vertex AI."""

    def path(self, spec: ModelSpec) -> str:
        return f"/publishers/google{super().path(spec)}"


class ClaudeOnVertex(AnthropicMessages):
    """Writes requests for Claude on Vertex AI."""

    def path(self, spec: ModelSpec) -> str:
        return f"/publishers/anthropic/models/{quote(spec.id, safe='@')}:streamRawPredict"

    def envelope(self, options: RequestOptions) -> JsonObject:
        body = super().envelope(options)
        del body["model"]
        return body | {"anthropic_version": "vertex-2023-10-16"}
