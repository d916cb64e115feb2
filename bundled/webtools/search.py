"""Web search, by the engine that the user has configured."""

import html
import re

import httpx
import msgspec
from msgspec import Struct

from inspan.bundled.webtools.download import explained, parse_url, send
from inspan.bundled.webtools.settings import SearchSettings
from inspan.extension import Context, ToolError

_SNIPPET_CHARACTERS = 500
_ERROR_CHARACTERS = 300


class _Result(Struct, frozen=True):
    url: str | None = None
    title: str | None = None
    content: str | None = None  # Tavily's and SearXNG's snippet
    description: str | None = None  # Brave's, as HTML


class _Results(Struct, frozen=True):
    results: list[_Result]


class _BraveResults(Struct, frozen=True):
    web: _Results | None = None  # missing if nothing was found


async def search(query: str, count: int, settings: SearchSettings, ctx: Context) -> str:
    """The results, each as a link and a snippet. The user chose the engine's address, so it may be private."""
    is_searxng = settings.engine == "searxng"
    template = settings.api_key or ("" if is_searxng else f"${settings.engine.upper()}_API_KEY")
    key = await ctx.credential(template, "web search")
    request = _request(query, count, settings, key)
    with explained(request.url):
        answer = await send(request, ctx.http_route(str(request.url)))
    if answer.status != 200:
        said = " ".join(answer.body.decode(errors="replace").split())[:_ERROR_CHARACTERS]
        if is_searxng and answer.status == 403:
            said = "Its settings.yml must list json under search.formats."
        raise ToolError(f"The search engine ({settings.engine}) answered {answer.status} {answer.reason}. {said}")
    try:
        if settings.engine == "brave":
            found = msgspec.json.decode(answer.body, type=_BraveResults).web
        else:
            found = msgspec.json.decode(answer.body, type=_Results)
    except msgspec.DecodeError as error:
        raise ToolError(f"{request.url.host} does not answer as {settings.engine} does: {error}.") from error
    results = [result for result in found.results if result.url][:count] if found else []
    return "\n\n".join(f"{number}. {_describe(result)}" for number, result in enumerate(results, 1)) or "No results."


def _request(query: str, count: int, settings: SearchSettings, key: str) -> httpx.Request:
    accept = {"accept": "application/json"}
    bearer = {"authorization": f"Bearer {key}"} if key else {}
    match settings.engine:
        case "brave":
            url = parse_url(settings.url or "https://api.search.brave.com/res/v1/web/search")
            headers = accept | {"x-subscription-token": key}
            return httpx.Request("GET", url, params={"q": query, "count": count}, headers=headers)
        case "tavily":
            url = parse_url(settings.url or "https://api.tavily.com/search")
            return httpx.Request("POST", url, json={"query": query, "max_results": count}, headers=accept | bearer)
        case "searxng":
            url = parse_url(f"{(settings.url or '').rstrip('/').removesuffix('/search')}/search")
            return httpx.Request("GET", url, params={"q": query, "format": "json"}, headers=accept | bearer)


def _describe(result: _Result) -> str:
    snippet = result.content or html.unescape(re.sub("</?strong>", "", result.description or ""))
    lines = (result.title or "", result.url, snippet[:_SNIPPET_CHARACTERS])
    return "\n".join(" ".join(line.split()) for line in lines if line)
