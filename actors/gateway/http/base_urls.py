"""A provider's base URL, from the forms in which people write it."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from inspan.actors.gateway.models.specs import ProviderSpec
from inspan.common.errors import InspanError
from inspan.common.http_route import is_loopback

_PARTS = re.compile(r"(?:(?P<scheme>\w+)://)?(?P<host>[^/?]*)(?P<path>[^?]*)(?P<query>.*)", re.DOTALL)
_ENDPOINT = r"/(chat/completions|responses|(?<=/v1/)messages)$"
_PLACEHOLDER = re.compile(r"\{([A-Z][A-Z0-9_]*)\}")


def from_variable(value: str, provider: ProviderSpec) -> str:
    """The base URL for `host`, `host:port` or a URL. What is missing comes from the provider's usual address."""
    scheme, host, path, query = _split(value)
    usual_scheme, usual_host, usual_path, _ = _split(provider.base_url)
    if not scheme:
        scheme = "http" if usual_scheme == "http" or is_loopback(f"//{host}") else "https"
        usual_name, _, usual_port = usual_host.partition(":")
        if host.startswith(":"):
            host = usual_name + host
        elif usual_port and not re.search(r":\d+$", host):
            host += f":{usual_port}"
    if provider.server:  # the variable names the server's root, which may lie under a reverse proxy's path
        path = path.removesuffix(usual_path) + usual_path
    return f"{scheme}://{host}{path or usual_path}{query}"


def without_endpoint(url: str) -> str:
    """The base of a URL that may have been copied with the endpoint's own path."""
    scheme, host, path, query = _split(url)
    return f"{scheme}://{host}{path}{query}" if scheme else url


def for_azure_responses(url: str) -> str:
    """The base of Azure's Responses API, for any of the addresses that its portal shows."""
    scheme, host, path, query = _split(url)
    is_dated = path.endswith("/openai") and "api-version=" in query
    found = re.fullmatch(r"|(.*)/openai(/deployments/[^/]+)?", path)
    if scheme and found and not is_dated:
        return f"{scheme}://{host}{found[1] or ''}/openai/v1"
    return url


def unset_placeholders(url: str, variables: Mapping[str, str]) -> list[str]:
    """The variables that a URL names as `{NAME}`, such as an account's id, and that are not set."""
    return [name for name in _PLACEHOLDER.findall(url) if not variables.get(name)]


def with_placeholders(url: str, variables: Mapping[str, str]) -> str:
    if unset := unset_placeholders(url, variables):
        raise InspanError(f"{unset[0]} is not set, and the provider's address needs it. Set it and try again.")
    return _PLACEHOLDER.sub(lambda match: quote(variables[match[1]].strip(), safe=""), url)


def host_label(value: str, what: str) -> str:
    """A region's name, checked because it becomes part of the host that credentials go to."""
    if not re.fullmatch(r"[a-z0-9-]+", value):
        raise InspanError(f'"{value}" is not a valid {what}; correct it and try again.')
    return value


def _split(url: str) -> tuple[str, str, str, str]:
    """Scheme, host, path without an endpoint, and query. Unlike `urlsplit`, it reads `host:port` as a host."""
    parts = _PARTS.fullmatch(url.strip())
    assert parts  # every group may be empty
    path = re.sub(_ENDPOINT, "", parts["path"].rstrip("/"))
    return parts["scheme"] or "", parts["host"], path, parts["query"]
