"""The bundled `webtools` extension. Every connection goes to a server of these tests, on loopback."""

import asyncio
import gzip
import json
import socket
import threading
from ipaddress import ip_address
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from inspan.bundled.webtools.addresses import is_allowed, is_public, literal_address
from inspan.bundled.webtools.convert_html import markdown_of
from inspan.bundled.webtools.download import MAX_BYTES, get_checked, parse_url
from inspan.bundled.webtools.settings import WebSettings
from inspan.common.http_route import route_to
from inspan.extension import ToolError
from inspan.frontends.testing.scripted_model import Response, call, say
from support.fleet import wait_for
from support.hosted import Hosted, answer
from support.sandbox import needs_bubblewrap
from support.tasks import until

PAGE = """<title>The guide</title><nav><a href="/">Home</a></nav><script>track()</script>
<main><h1>Install<a class="headerlink" href="#i">¶</a></h1><p>See <a href="../api?x=1" title="API">the API</a>.</p>
<pre><code class="language-python">if a &lt; b:\n    <a href="/go">go</a>()</code></pre>
<table><tr><th>Flag<th>Does<tr><td>-v<td>Says more</table></main><footer>Cookies</footer>"""


def page(body, media_type="text/plain", status=200, **headers):
    parts = [body.encode() if isinstance(body, str) else body]
    return Response(parts, status, {"Content-Type": media_type, **headers})


def redirect(target):
    return page("", status=302, Location=target)


@pytest.fixture
def site(tmp_path):
    """A server that answers from `pages`, by path. It is also a proxy, which answers each CONNECT itself."""
    with Hosted(tmp_path) as server:

        def serve(request):
            server.seen.append(request)
            return server.pages[urlsplit(request.path).path]

        class Handler(server.RequestHandlerClass):
            def do_CONNECT(self):
                server.tunnels.append(self.path)
                super().do_CONNECT()

        server.pages = {}
        server.seen = []
        server.tunnels = []
        server.refusal = serve
        server.RequestHandlerClass = Handler
        yield server


def results(harness, *calls, flags=()):
    harness.model.play(call(*calls), say("Done."))
    harness.run("--webtools", *flags, "-p", "go")
    return harness.model.requests[-1].texts("tool")


def fetched(harness, *urls, flags=()):
    return results(harness, *(("web_fetch", {"url": url}) for url in urls), flags=flags)


# These addresses are only ever classified.
PRIVATE = """127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.0.9 100.64.0.1 192.0.0.8 198.18.0.1 224.0.0.1
    240.0.0.1 255.255.255.255 ::1 :: fe80::1 fe80::1%lo fc00::1 fec0::1 ff0e::1 ::ffff:127.0.0.1
    ::ffff:a01:203 ::127.0.0.1
    ::ffff:0:7f00:1 64:ff9b::a01:203 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1"""
PUBLIC = "93.184.215.14 172.32.0.1 2606:2800::1 ::ffff:93.184.215.14 64:ff9b::5db8:d70e"


def test_only_addresses_on_the_internet_are_public():
    assert [text for text in f"{PRIVATE} {PUBLIC}".split() if is_public(ip_address(text))] == PUBLIC.split()


@pytest.mark.parametrize("host", ["127.1", "2130706433", "0x7f000001", "0177.0.0.1", "127.0.0.1.", "a.LOCALHOST"])
def test_odd_forms_of_an_address_are_that_address(host):
    assert literal_address(host) == ip_address("127.0.0.1")


@pytest.mark.parametrize(
    ("entry", "host", "address", "expected"),
    [
        ("localhost", "LOCALHOST.", "::1", True),
        ("localhost:80", "localhost", "::1", True),
        ("localhost:81", "localhost", "::1", False),
        ("localhost", "other.example", "::1", False),
        ("[::1]:80", "::1", "::1", True),
        ("*.corp.example", "wiki.corp.example", "10.0.0.1", True),
        ("*.corp.example", "corp.example.other.example", "10.0.0.1", False),
        ("10.*", "10.other.example", "127.0.0.1", False),
        ("10.0.0.0/8", "any.example", "::ffff:10.0.0.1", True),
        ("10.0.0.0/8", "any.example", "192.168.0.1", False),
        ("*", "any.example", "127.0.0.1", True),
    ],
)
def test_what_an_entry_allows(entry, host, address, expected):
    assert is_allowed(host, 80, ip_address(address), [entry]) == expected


def test_a_page_loses_what_surrounds_its_content():
    markdown = markdown_of(PAGE, "https://example.com/docs/guide/")
    assert markdown.startswith("Title: The guide\n\n# Install\n\nSee [the API](https://example.com/docs/api?x=1).")
    assert "```python\nif a < b:\n    go()\n```" in markdown and "| -v | Says more |" in markdown
    assert not any(word in markdown for word in ("Home", "track", "Cookies"))
    assert markdown_of("<form><p>All of it</p></form>", "https://example.com") == "All of it"
    folded = "<base href='http://['><h3><button>Why?</button></h3><p>So.<button>Copy</button>"
    assert markdown_of(folded, "https://example.com") == "### Why?\n\nSo."


def test_a_private_address_is_refused_in_every_form(harness, site):
    hosts = ("127.0.0.1", "localhost", "127.1", "2130706433", "0x7f.0.0.1", "[::ffff:127.0.0.1]")
    for result in fetched(harness, *(f"http://{host}:{site.server_port}/" for host in hosts)):
        assert "private address" in result
    assert not site.seen


def test_each_redirect_is_checked(harness, site):
    harness.configure(webtools={"allowPrivate": [site.host]})
    site.pages = {
        "/moved": redirect("page"),
        "/page": page(PAGE, "text/html"),
        "/out": redirect(f"http://localhost:{site.server_port}/secret"),
        "/file": redirect(f"file://{harness.agent_dir.settings}"),
        "/loop": redirect("/loop"),
    }
    moved, out, file, loop = fetched(harness, *(f"{site.url}/{path}" for path in ("moved", "out", "file", "loop")))
    assert moved.startswith(f"URL: {site.url}/page\nTitle: The guide\n\n# Install")
    assert "private address" in out and "not a valid http" in file and "more than 10 times" in loop
    assert "/secret" not in [request.path for request in site.seen]


def test_kinds_of_content_and_limits(harness, site):
    harness.configure(webtools={"allowPrivate": ["127.0.0.0/8"]})
    zipped = {"Content-Encoding": "gzip"}
    cases = [
        (page(gzip.compress(b'{"a": 1}'), "application/json", **zipped), '\n{"a": 1}'),
        (page("<p>café".encode("latin-1"), "text/html; charset=iso-8859-1"), "café"),
        (page('<meta charset="shift_jis"><p>日本語'.encode("shift_jis"), "text/html"), "日本語"),
        (page("\ufeff<title>T</title><p>a", "text/html; charset=utf-8"), "\nTitle: T"),
        (page("<script>draw()</script>", "text/html"), "has no text"),
        (page(b"%PDF-1.7", "application/pdf"), "not text or an image"),
        (page("No such version", status=404), "404 Not Found\n\nNo such version"),
        (page(b"x" * (MAX_BYTES + 1)), "over the limit"),
        (page(gzip.compress(bytes(2 * MAX_BYTES), 1), **zipped), "over the limit"),
        (page(gzip.compress(b"words" * 99)[:-9], **zipped), "cut short"),
    ]
    site.pages = {f"/{number}": response for number, (response, _) in enumerate(cases)}
    for result, (_, expected) in zip(fetched(harness, *(site.url + path for path in site.pages)), cases, strict=True):
        assert expected in result


def test_a_page_that_never_ends_runs_out_of_time(harness, site):
    def drip():
        while not done.wait(0.05):
            yield b"."

    done = threading.Event()
    harness.configure(webtools={"allowPrivate": ["*"], "timeoutSeconds": 0.5})
    site.pages["/"] = Response(drip())
    assert fetched(harness, site.url) == ["It took over the limit of 0.5 s."]
    done.set()


def test_a_long_page_comes_in_parts_from_one_request(harness, site):
    def read_on(request):
        last = (request.texts("tool") or ["offset=0]"])[-1]
        offset = last.rpartition("offset=")[2].rstrip("]")
        return call(("web_fetch", {"url": site.url, "offset": int(offset)})) if offset.isdigit() else say("Done.")

    harness.configure(webtools={"allowPrivate": ["*"]})
    lines = [f"line {number}" for number in range(7000)]
    site.pages["/"] = page("\n".join(lines))
    harness.model.follow(read_on)
    harness.run("--webtools", "-p", "go")
    parts = harness.model.requests[-1].texts("tool")
    assert [line for part in parts for line in part.split("\n") if line.startswith("line")] == lines
    assert len(parts) == 3 and len(site.seen) == 1


@pytest.fixture
def lookups(monkeypatch):
    """DNS in which each name has one answer, loopback. A second question about it fails the request."""
    real = socket.getaddrinfo
    asked = []

    def look_up(host, port, *others, **named):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            asked.append(host)
            assert len(asked) == 1, "the name was looked up again"
        return real("127.0.0.1", port, *others, **named)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return asked


def get(url, variables, **settings):
    ctx = SimpleNamespace(http_route=lambda url: route_to(url, variables))
    return asyncio.run(get_checked(parse_url(url), WebSettings(**settings), ctx)).body


def test_the_address_that_was_checked_is_the_one_connected_to(site, lookups):
    site.pages["/"] = page("here")
    assert get(f"http://wiki.test:{site.server_port}/", {}, allow_private=("127.0.0.1/32",)) == b"here"
    assert lookups == ["wiki.test"] and site.seen[0].headers["host"] == f"wiki.test:{site.server_port}"


def test_a_proxy_is_given_the_checked_address_and_the_certificate_is_the_name_s(site, lookups):
    site.pages["/"] = page("here")
    assert get("https://opencode.ai/", site.variables, allow_private=("127.0.0.1/32",)) == b"here"
    assert site.tunnels == ["127.0.0.1:443"] and site.seen[0].headers["host"] == "opencode.ai"
    lookups.clear()
    with pytest.raises(ToolError, match="certificate"):
        get("https://wiki.test/", site.variables, allow_private=("127.0.0.1/32",))


@pytest.mark.parametrize(
    ("url", "settings", "refusal"),
    [
        ("https://wiki.test/", {}, "private address"),
        ("https://wiki.test/", {"trust_proxy": True}, "private address"),
        ("http://0x7f000001/", {"trust_proxy": True}, "private address"),
        ("http://wiki.test/", {"allow_private": ("127.0.0.1/32",)}, "only an https"),
    ],
)
def test_a_proxy_is_no_way_round_the_rule(site, lookups, url, settings, refusal):
    with pytest.raises(ToolError, match=refusal):
        get(url, site.variables, **settings)
    assert not site.seen and not site.tunnels


def test_a_name_that_only_the_proxy_knows_needs_trust_in_it(site, monkeypatch):
    def look_up(host, *_, **__):
        raise socket.gaierror(host)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    site.pages["/"] = page("here")
    with pytest.raises(ToolError, match="trustProxy"):
        get("https://opencode.ai/", site.variables)
    assert get("https://opencode.ai/", site.variables, trust_proxy=True) == b"here"
    assert site.tunnels == ["opencode.ai:443"]


@needs_bubblewrap
def test_a_sandbox_without_network_has_no_web(harness, site):
    harness.configure(webtools={"allowPrivate": ["*"], "search": {"engine": "searxng", "url": site.url}})
    site.pages["/"] = page("here")
    both = results(harness, ("web_fetch", {"url": site.url}), ("web_search", {"query": "x"}), flags=["--sandbox"])
    assert all("sandbox has no network" in result for result in both) and not site.seen
    assert fetched(harness, site.url, flags=["--allow-network"])[0].endswith("here")


def test_approvals_go_by_host_and_no_redirect_gets_past_them(harness, site):
    other = f"http://localhost:{site.server_port}"
    site.pages = {"/": page("here"), "/out": redirect(f"{other}/far"), "/far": page("far away")}
    web = {"allowPrivate": ["*"], "search": {"engine": "searxng", "url": site.url}}
    harness.configure(webtools=web)
    assert fetched(harness, f"{site.url}/out")[0].endswith("far away")
    site.seen.clear()
    harness.configure(webtools=web, approvals={"allow": ["web_fetch(127.0.0.1)"]})
    here, out, far = fetched(harness, site.url, f"{site.url}/out", f"{other}/far")
    assert here.endswith("here") and out.endswith(f"fetch {other}/far") and "needs the user's approval" in far
    assert "needs the user's approval" in results(harness, ("web_search", {"query": "x"}))[0]
    harness.configure(webtools=web, approvals={"default": "allow", "deny": ["web_fetch(localhost)"]})
    for result in fetched(harness, f"{other.upper()}/far", f"http://a.localhost.:{site.server_port}/far"):
        assert "do not allow" in result
    assert sorted(request.path for request in site.seen) == ["/", "/out"]


def test_a_host_can_be_allowed_for_the_session_in_plan_mode(harness, site):
    harness.configure(webtools={"allowPrivate": ["*"]}, approvals={})
    site.pages["/"] = page("here")
    fetch = ("web_fetch", {"url": site.url})
    harness.model.play(call(fetch), call(fetch), say("Done."))
    session = harness.run("--webtools", "--plan", "--detach", "go").stdout.strip()
    assert "`127.0.0.1` in this session" in until(harness, session, state="needs you")["question"]["options"][1]
    assert not site.seen
    harness.run("answer", session, "2")
    wait_for(lambda: len(site.seen) == 2)


FOUND = {"title": "Uv", "url": "https://example.com/uv"}
SEARCH_KEY = "search-key-0123456789abcdef"


@pytest.mark.parametrize(
    ("engine", "body"),
    [
        ("brave", {"web": {"results": [FOUND | {"description": "<strong>Fast</strong> &amp; small"}]}}),
        ("tavily", {"results": [FOUND | {"content": "Fast & small"}]}),
        ("searxng", {"results": [{"title": "No link"}, FOUND | {"content": "Fast &\n small"}, FOUND]}),
    ],
)
def test_each_engine(harness, site, engine, body):
    harness.env[f"{engine.upper()}_API_KEY"] = SEARCH_KEY
    harness.configure(webtools={"search": {"engine": engine, "url": f"{site.url}/search"}})
    site.pages["/search"] = answer(body)
    found = results(harness, ("web_search", {"query": "a&b c", "count": 1}))
    assert found == ["1. Uv\nhttps://example.com/uv\nFast & small"]
    (request,) = site.seen
    query = parse_qs(urlsplit(request.path).query)
    if engine == "brave":
        assert query == {"q": ["a&b c"], "count": ["1"]} and request.headers["x-subscription-token"] == SEARCH_KEY
    elif engine == "tavily":
        assert request.json == {"query": "a&b c", "max_results": 1}
        assert request.headers["authorization"] == f"Bearer {SEARCH_KEY}"
    else:
        assert query == {"q": ["a&b c"], "format": ["json"]}


def test_a_search_s_key_is_masked_and_no_project_can_send_it_elsewhere(harness, site, put):
    search = {"engine": "tavily", "url": f"{site.url}/search", "apiKey": f"!echo {SEARCH_KEY}"}
    harness.configure(webtools={"search": search})
    put(
        harness.project / ".inspan/settings.json",
        json.dumps({"webtools": {"search": search | {"url": f"{site.url}/no"}}}),
    )
    site.pages["/search"] = answer({"error": f"{SEARCH_KEY} has expired"}, 401)
    (result,) = results(harness, ("web_search", {"query": "x"}), flags=["--approve"])
    assert "401" in result and "has expired" in result and SEARCH_KEY not in result


def test_search_is_offered_only_with_an_engine_and_a_wrong_setting_is_named(harness):
    harness.run("--webtools", "-p", "go")
    names = [tool["function"]["name"] for tool in harness.model.requests[0].json["tools"]]
    assert "web_fetch" in names and "web_search" not in names
    harness.configure(webtools={"search": {"engine": "searxng"}})
    assert 'needs the "url"' in harness.run("--webtools", "-p", "go").stderr
