"""Only the owner gets in: each guard, tried as a browser or another local program would meet it."""

import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.server import serve

from inspan.frontends.testing.scripted_model import call, say
from inspan.frontends.web.pages import base
from inspan.frontends.web.pages.routes import PAGES
from inspan.frontends.web.protocol import MAX_MESSAGE_BYTES, SIGNED_OUT
from support.fleet import PATIENCE, bash, wait_for
from support.web import (
    PHONE,
    Client,
    Device,
    WebServer,
    assert_usable,
    button,
    editor,
    request,
    see,
    send,
    sign_in,
    start_session,
)


def get(url, **headers):
    return request("GET", url, headers)


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            socket.recv(PATIENCE)
    return closed.value.rcvd.code


@contextmanager
def other_server(page_text):
    """Another program on this host, with one page. It keeps the cookies that it is sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            other.cookies.append(self.headers.get("Cookie"))
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(page_text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as other:
        other.cookies = []
        threading.Thread(target=other.serve_forever, args=(0.01,), daemon=True).start()
        yield other
        other.shutdown()


def test_every_address_needs_the_cookie_and_every_answer_has_the_policy(server):
    client = Client(server.link())
    assert {"httponly", "samesite=strict"} <= {part.strip() for part in client.set_cookie.lower().split(";")}
    for path, status in (("/", 200), ("/usage", 200), ("/static/main.js", 200), ("/static/..%2Fapp.py", 200)):
        refused = get(server.origin + path, Cookie=client.cookie + "x")
        allowed = get(server.origin + path, Cookie=client.cookie)
        assert (refused.status_code, allowed.status_code) == (401, status)
        assert "not signed in" in refused.text and "build_app" not in allowed.text
        for answer in (refused, allowed):
            policy = answer.headers["content-security-policy"]
            assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
            assert answer.headers["x-content-type-options"] == "nosniff"
    client.cookie = "inspan-x=wrong"
    with pytest.raises(InvalidStatus, match="403"):
        client.dial()


def test_a_link_works_once_and_leaves_no_secret_behind(browser, server, harness):
    link = server.link()
    token = link.partition("#")[2]
    with Device(browser, link) as device:
        page = device.page
        history = device.context.new_cdp_session(page).send("Page.getNavigationHistory")
        assert token not in json.dumps([entry["url"] for entry in history["entries"]])
        (cookie,) = device.context.cookies()
        key = json.loads((harness.agent_dir.path / "devices.json").read_text())["devices"][-1]["key"]
        assert key not in page.evaluate("JSON.stringify([localStorage, sessionStorage, document.cookie])")
        exported = """async () => {
            const { deviceKey } = await import("/static/handshake.js");
            return crypto.subtle.exportKey("raw", await deviceKey()).then(() => "read", (error) => error.name);
        }"""
        assert page.evaluate(exported) == "InvalidAccessError"
    for path in (harness.agent_dir.path / "devices.json", harness.agent_dir.log):
        assert token not in path.read_text() and cookie["value"] not in path.read_text()
        assert path.stat().st_mode & 0o077 == 0
    with browser.new_context(**PHONE) as context:
        page = context.new_page()
        page.goto(link)
        see(page, "This link has been used, or has expired.", within="main")
        assert "#" not in page.url
        assert_usable(page)


def test_a_link_and_a_device_expire(server, harness):
    client = Client(server.link())
    token = server.link().partition("#")[2]
    path = harness.agent_dir.path / "devices.json"
    saved = json.loads(path.read_text())
    with client.tab() as tab:
        saved["links"][-1]["expires"] = saved["devices"][-1]["expires"] = 1
        path.with_suffix(".new").write_text(json.dumps(saved))
        path.with_suffix(".new").replace(path)
        assert close_code(tab.socket) == SIGNED_OUT
    assert get(server.origin, Cookie=client.cookie).status_code == 401
    assert sign_in(server.origin, token).status_code == 401


def test_another_local_server_gets_the_cookie_and_can_do_nothing_with_it(browser, server, harness):
    session = harness.run("--detach", "a private matter").stdout.strip()
    with Device(browser, server.link()) as device, other_server(f'<iframe src="{server.origin}/"></iframe>') as other:
        page = device.context.new_page()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        assert page.frames[1].locator("#side").count() == 0  # it is not framed
        attempts = """async (origin) => [
            await fetch(origin, { credentials: "include" }).then(() => "read", () => "refused"),
            await new Promise((resolve) => Object.assign(new WebSocket(`${origin.replace("http", "ws")}/socket`), {
                onopen: () => resolve("open"), onclose: () => resolve("refused"),
            })),
        ]"""
        assert page.evaluate(attempts, server.origin) == ["refused", "refused"]
        thief = Client(server.link())
        thief.cookie = other.cookies[0]
        for address in ("/", f"/sessions/{session}", "/search?q=private"):
            answer = get(server.origin + address, Cookie=thief.cookie)
            assert answer.status_code == 200 and "private" not in answer.text
        with pytest.raises(ConnectionClosed) as closed, thief.tab():  # with the key of another device
            pass
        assert closed.value.rcvd.code == SIGNED_OUT
        with thief.dial() as socket:
            socket.send(json.dumps({"type": "open", "visit": 1, "address": "/"}))
            assert close_code(socket) == SIGNED_OUT


def test_a_tab_tells_nothing_to_a_program_that_has_taken_over_the_port(browser, harness):
    heard = []

    def impostor(socket):
        heard.append(socket.recv(PATIENCE))
        socket.send(f"{os.urandom(32).hex()} {os.urandom(32).hex()}")
        heard.extend(socket)

    with WebServer(harness) as first, Device(browser, first.first_link) as device:
        start_session(device.page, harness)
        first.kill()
        send(device.page, "a secret plan")
        with serve(impostor, "127.0.0.1", first.port) as listening:
            threading.Thread(target=listening.serve_forever, daemon=True).start()
            expect(device.page.get_by_text("This browser is signed out.")).to_be_visible()
        assert heard and all(len(bytes.fromhex(nonce)) == 32 for nonce in heard)
        assert len(set(heard)) == len(heard)


def test_a_foreign_host_or_origin_is_refused(browser, server):
    client = Client(server.link())
    token = server.link().partition("#")[2]
    assert get(server.origin, Cookie=client.cookie, Host=f"rebound.test:{server.port}").status_code == 403
    for origin in ("http://127.0.0.1:1", "https://elsewhere.test", "null"):
        assert get(server.origin, Cookie=client.cookie, Origin=origin).status_code == 403
        assert sign_in(server.origin, token, Origin=origin).status_code == 403
        with pytest.raises(InvalidStatus, match="403"):
            client.dial(origin)
    assert request("POST", f"{server.origin}/sign-in", {}, token).status_code == 403
    with pytest.raises(InvalidStatus, match="403"):  # it is ours, but the device did not sign in there
        client.dial(f"http://localhost:{server.port}")
    with browser.new_context() as context:
        assert context.new_page().goto(f"http://rebound.test:{server.port}/sign-in#{token}").status == 403
    assert sign_in(server.origin, token).status_code == 200


def test_the_policy_stops_markup_that_has_got_into_the_page(browser, server):
    with Device(browser, server.link()) as device, other_server("") as other:
        markup = f'<img src="http://127.0.0.1:{other.server_port}/" onerror="window.ran = true">'
        device.page.evaluate("markup => document.body.insertAdjacentHTML('beforeend', markup)", markup)
        wait_for(lambda: device.page.evaluate("1") and len(device.problems) >= 2)
        assert not other.cookies and not device.page.evaluate("window.ran")


def test_revoking_a_device_ends_its_connections_and_no_others(browser, server, harness):
    staying = Client(server.link())
    with Device(browser, server.link(), **PHONE) as device, staying.tab() as tab:
        unused = server.link().partition("#")[2]
        listed = harness.json("keys")["devices"][-1]
        assert listed | {"expires": 0} == {
            "name": "phone1",
            "role": "frontend",
            "state": "valid",
            "expires": 0,
            "origin": server.origin,
        }
        assert "phone1" in harness.run("keys").stdout
        harness.run("revoke", "phone1")
        expect(device.page.get_by_text("This browser is signed out.")).to_be_visible()
        expect(device.page.locator("#content")).to_be_empty()
        assert device.page.reload().status == 401
        assert sign_in(server.origin, unused).status_code == 401
        assert "no action" in tab.call("enter")["error"]
        harness.run("revoke", "--all")
        assert close_code(tab.socket) == SIGNED_OUT


def test_a_watch_link_can_read_everything_and_change_nothing(browser, server, harness):
    harness.model.play(call(bash("touch made")), say("Done."))
    session = harness.run("--detach", "-e", "approvals", "make a file").stdout.strip()
    printed = harness.run("web", "--watch", "--port", server.port).stdout.partition("\n")[0]
    with Device(browser, printed) as device:
        page = device.page
        page.goto(f"/sessions/{session}")
        see(page, "make a file", "touch made", "You are watching.")
        assert not editor(page).count() and not button(page, "Allow once").count()
        log = harness.run("tail", session, "--json").stdout
        assert not harness.json("ps")[0]["frontends"]
        changing = {handler.__name__ for handler, changes in base._CHANGES_THINGS.items() if changes}
        assert {"send", "answer", "apply", "start", "invite", "delete"} <= changing
        with Client(server.link("watch")).tab() as tab:
            for path, page_class in PAGES.items():
                tab.address = path.format(session=session, group="none")
                for action in changing & set(dir(page_class)):
                    fields = {"task": session, "text": "hello", "value": "Allow once", "folder": "/"}
                    assert tab.call(action, fields).keys() == {"type", "id", "error"}, (path, action)
            tab.address = f"/sessions/{session}"
            assert tab.call("send", {"text": "!touch made"})["error"] == base.WATCH_ONLY
        assert harness.run("tail", session, "--json").stdout == log
        harness.run("answer", session, "Deny")
        see(page, "Done.")
    assert not (harness.project / "made").exists()


def test_sizes_are_limited(page, server, harness):
    assert sign_in(server.origin, "x" * 2000).status_code == 413
    client = Client(server.link())
    with client.tab() as tab:
        header = b"\x81\xff" + (MAX_MESSAGE_BYTES + 1).to_bytes(8) + bytes(4)  # of a frame that is too long
        tab.socket.socket.sendall(header)
        assert close_code(tab.socket) == 1009
    with client.tab() as tab:
        tab.send(type="call", id=[])
        assert close_code(tab.socket) == 1007
    start_session(page, harness)
    page.evaluate("import('/static/socket.js').then(({ socket }) => (socket.maxBytes = 1 << 20))")
    picture = {"name": "large.png", "mimeType": "image/png", "buffer": bytes(1 << 20)}
    page.get_by_label("Attach images").set_input_files(picture)
    expect(button(page, "Remove image 1")).to_be_visible()
    send(page, "too much")
    see(page, "The message is over the limit of 32 MiB")
    expect(editor(page)).to_have_value("too much")


def test_failed_sign_ins_are_limited_but_cannot_keep_the_owner_out(harness):
    with WebServer(harness) as server:
        assert [sign_in(server.origin, "guess").status_code for _ in range(10)] == [401] * 10
        refusal = sign_in(server.origin, "guess")
        assert refusal.status_code == 429
        assert "too many failed sign-ins" in refusal.text and int(refusal.headers["retry-after"]) <= 60
        with Client(server.first_link).tab() as tab:
            tab.until("Board")


def test_a_watch_link_and_a_stolen_cookie_sign_nobody_out(server):
    owner = Client(server.link())
    assert sign_in(server.origin, server.link("watch").partition("#")[2], Cookie=owner.cookie).status_code == 200
    assert get(server.origin, Cookie=owner.cookie).status_code == 200
    assert sign_in(server.origin, server.link().partition("#")[2], Cookie=owner.cookie).status_code == 200
    assert get(server.origin, Cookie=owner.cookie).status_code == 401
