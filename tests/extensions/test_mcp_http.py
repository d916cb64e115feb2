"""Servers on HTTP: sessions that expire, refusals, and OAuth against a server that enforces its rules."""

import base64
import hashlib
import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlencode

import httpx
import pytest

from inspan.common.oauth_redirect import query_of
from inspan.frontends.testing.scripted_model import call, say
from support.fleet import Lines, bash
from support.mcp_server import answer, configure, declared, tool

CALL = ("mcp__web__a", {})
WORKED = '["a", {}]'


class Site(ThreadingHTTPServer):
    """An MCP server and its authorization server, whose refresh tokens work once."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"
        self.numbers = count()
        self.sessions = set()
        self.expired_status = 404
        self.protected = False
        self.clients = {}  # by id
        self.codes = {}
        self.access = set()
        self.refresh = set()
        self.grants = []
        self.calls = 0

    def authorise(self, url):
        """Plays the user, who agrees. Returns the address that the browser ends on."""
        asked = query_of(url)
        assert url.startswith(f"{self.origin}/authorize") and asked["resource"] == self.url
        assert asked["redirect_uri"].endswith(self.clients[asked["client_id"]]["redirect_uris"][0])
        self.codes["code"] = asked
        return f"{asked['redirect_uri']}?{urlencode({'code': 'code', 'state': asked['state']})}"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=None, **headers):
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Type": "application/json", "Content_Length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        origin = self.server.origin
        endpoints = {"authorization": "authorize", "token": "token", "registration": "register", "revocation": "revoke"}
        metadata = {f"{kind}_endpoint": f"{origin}/{path}" for kind, path in endpoints.items()}
        metadata |= {"issuer": origin, "code_challenge_methods_supported": ["S256"]}
        pages = {
            "/resource": {"resource": self.server.url, "authorization_servers": [origin], "scopes_supported": ["read"]},
            "/.well-known/oauth-authorization-server": metadata,
            "/elsewhere": metadata | {"authorization_endpoint": f"{origin}/authorize/elsewhere"},
        }
        self.reply(200, pages[self.path]) if self.path in pages else self.reply(405)

    do_DELETE = do_GET

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        getattr(self, f"post_{self.path[1:]}")(json.loads(body) if body[0] == "{" else dict(parse_qsl(body)))

    def post_register(self, client):
        self.server.clients["dynamic"] = client
        self.reply(201, client | {"client_id": "dynamic"})

    def post_token(self, form):
        site = self.server
        site.grants.append(form["grant_type"])
        if form["grant_type"] == "refresh_token":
            is_valid = form["refresh_token"] in site.refresh
        else:
            digest = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            is_valid = digest.rstrip(b"=").decode() == site.codes[form["code"]]["code_challenge"]
        basic = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        client_id, secret = basic.split(":") if basic else (form["client_id"], form.get("client_secret"))
        if not is_valid or secret != site.clients[client_id].get("secret"):
            self.reply(400, {"error": "invalid_grant"})
            return
        number = next(site.numbers)
        site.access = {f"Bearer access-token{number}"}
        site.refresh = {f"refresh-token{number}"}
        self.reply(
            200,
            {
                "access_token": f"access-token{number}",
                "refresh_token": f"refresh-token{number}",
                "token_type": "Bearer",
            },
        )

    def post_revoke(self, form):
        self.server.refresh.discard(form["token"])
        self.reply(200)

    def post_mcp(self, asked):
        site = self.server
        session = self.headers["Mcp-Session-Id"]
        if site.protected and self.headers["Authorization"] not in site.access:
            self.reply(401, WWW_Authenticate=f'Bearer resource_metadata="{site.origin}/resource"')
            return
        if asked["method"] == "initialize":
            session = f"s{next(site.numbers)}"
            site.sessions.add(session)
        if session not in site.sessions:
            self.reply(site.expired_status if session else 400)
            return
        if "id" not in asked:
            self.reply(202)
            return
        site.calls += asked["method"] == "tools/call"
        if status := asked.get("params", {}).get("arguments", {}).get("status"):
            self.reply(status)
            return
        self.reply(200, answer({"tools": [tool("a")]}, asked), Mcp_Session_Id=session)


@pytest.fixture
def site(harness):
    harness.env["BROWSER"] = "true"
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        configure(harness, {"web": {"url": server.url}})
        yield server
        server.shutdown()


def results(harness, client, *calls):
    harness.model.play(call(*calls), say("ok"))
    client.prompt("go")
    return harness.model.requests[-1].texts("tool")[-len(calls) :]


def start_login(harness, *options):
    process = harness.start("mcp", "login", "web", *options, stdin=subprocess.PIPE)
    lines = Lines(process.stdout)
    while not (line := lines.next().strip()).startswith("http"):
        pass
    return process, line


def test_an_expired_session_is_renewed_and_no_call_runs_twice(harness, site):
    client = harness.rpc()
    assert results(harness, client, CALL) == [WORKED]
    for site.expired_status in (404, 400):
        site.sessions.clear()
        assert results(harness, client, CALL, CALL, CALL) == [WORKED] * 3 and len(site.sessions) == 1
    limited, broken, fine = results(harness, client, *(("mcp__web__a", {"status": each}) for each in (429, 502)), CALL)
    assert "failed: HTTP 429" in limited and "may have had an effect: HTTP 502" in broken and fine == WORKED
    assert site.calls == 10


def test_a_wrong_key_is_reported_with_its_status(harness, site):
    site.protected = True
    configure(harness, {"web": {"url": site.url, "headers": {"Authorization": "Bearer wrong"}}})
    assert "HTTP 401" in harness.run("-p", "go").stderr
    assert "Authorization header" in harness.refused("mcp", "login", "web")


def test_a_login_reaches_an_open_session_is_refreshed_once_and_is_revoked(harness, site):
    site.protected = True
    client = harness.rpc()
    client.prompt("go")
    assert "inspan mcp login web" in str(client.seen) and not declared(harness.model.requests[-1])
    process, url = start_login(harness)
    assert query_of(url)["scope"] == "read" and site.clients["dynamic"]["client_name"] == "inspan"
    assert httpx.get(site.authorise(url), trust_env=False).is_success and process.wait() == 0
    assert results(harness, client, CALL) == [WORKED]
    site.access.clear()
    assert results(harness, client, CALL, CALL, CALL) == [WORKED] * 3
    assert site.grants == ["authorization_code", "refresh_token"]
    assert (harness.agent_dir.path / "mcp-auth/oauth.sqlite3").stat().st_mode & 0o077 == 0
    assert "Logged out" in harness.run("mcp", "logout", "web").stdout and not site.refresh
    (refused,) = results(harness, client, CALL)
    assert "inspan mcp login web" in refused and "effect" not in refused


def test_a_registered_client_logs_in_by_a_pasted_address(harness, site):
    site.protected = True
    site.clients["mine"] = {"redirect_uris": ["/back"], "secret": "hush"}
    oauth = {"clientId": "mine", "clientSecret": "!echo hush", "callbackUrl": "http://localhost/back", "scope": "a b"}
    configure(
        harness, {"web": {"url": site.url, "oauth": oauth | {"authServerMetadataUrl": f"{site.origin}/elsewhere"}}}
    )
    process, url = start_login(harness, "--scope", "c")
    assert "/authorize/elsewhere" in url and query_of(url)["scope"] == "a b c"
    process.stdin.write(f"{site.authorise(url)}\n".encode())
    process.stdin.flush()
    assert process.wait() == 0
    site.access.clear()
    assert results(harness, harness.rpc(), CALL) == [WORKED] and site.grants[-1] == "refresh_token"


def test_tokens_are_masked_from_the_first_call_and_after_a_refresh(harness, site):
    site.protected = True
    process, url = start_login(harness)
    assert httpx.get(site.authorise(url), trust_env=False).is_success and process.wait() == 0
    configure(harness, {"web": {"url": site.url, "exposure": "deferred"}})  # so that the first prompt does not wait
    leak = bash('grep -aoE "(access|refresh)-token[0-9]+" "$INSPAN_DIR/mcp-auth/oauth.sqlite3"')
    (first,) = results(harness, harness.rpc(), leak)
    configure(harness, {"web": {"url": site.url}})
    site.access.clear()
    harness.model.play(call(CALL), call(leak), say("ok"))
    harness.run("-p", "go")
    worked, second = harness.model.requests[-1].texts("tool")
    assert worked == WORKED and "refresh_token" in site.grants and first != second
    assert all(text.count("[hidden key") >= 2 and "-token" not in text for text in (first, second))


def test_credentials_in_headers_and_variables_are_masked_and_nothing_else(harness, site):
    harness.env["DOCS"] = "from-a-variable"
    headers = {f"X-Key-{n}": f"written-key-{n}." for n in range(12)} | {"X-Team": "the-best-team"}
    headers |= {"Authorization": "Bearer ${DOCS}", "X-Pass": "!echo from-a-command"}
    local = {"command": "false", "env": {"GITHUB_TOKEN": "in-the-environment", "GIT_AUTHOR_NAME": "Somebody-Else"}}
    configure(harness, {"web": {"url": site.url, "headers": headers}, "local": local})
    secrets = " ".join(f"written-key-{n}." for n in range(12)) + " $DOCS from-a-command in-the-environment"
    client = harness.rpc()
    for _ in range(2):
        (shown,) = results(harness, client, bash(f"echo {secrets} the-best-team Somebody-Else"))
        assert re.sub(r"\[hidden key \w+] ", "", shown).strip() == "the-best-team Somebody-Else"
