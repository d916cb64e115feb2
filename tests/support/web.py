"""`inspan web` on a `Harness`, and two ways to use it: Chromium, and a bare client for what no browser would send."""

import hmac
import json
import os
import re
import shutil
import ssl
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from playwright.sync_api import expect, sync_playwright
from websockets.sync.client import connect

from inspan.frontends.web.access.devices import Devices
from support.fleet import PATIENCE, Lines

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {
    "viewport": {"width": 375, "height": 667},
    "is_mobile": True,
    "has_touch": True,
    "user_agent": "Mozilla/5.0 (Linux; Android 15) Chrome/150 Mobile",
}
_OFF_THE_NETWORK = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
)
# Each window would load the address bar's pop-ups, for a second of CPU time. A list of features replaces Playwright's
# own, so this repeats those of its entries that keep Chromium from calling out or holding back a page.
_UNWANTED_FEATURES = (
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup"),
    *("HttpsUpgrades", "MediaRouter", "OptimizationHints", "NetworkTimeServiceQuerying", "AimEnabled"),
    *("PreconnectToSearch", "PaintHolding", "DestroyProfileOnBrowserClose"),
)
expect.set_options(timeout=PATIENCE * 1000)


@contextmanager
def chromium():
    """While this is open the thread has a running event loop, so `asyncio.run` cannot be used."""
    with sync_playwright() as playwright:
        arguments = [*_OFF_THE_NETWORK, f"--disable-features={','.join(_UNWANTED_FEATURES)}"]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=arguments)
        yield browser
        browser.close()


class WebServer:
    """A running `inspan web`. It is not among the harness's processes for one test, so that tests can share it."""

    def __init__(self, harness, *arguments, port=0):
        self.harness = harness
        self.arguments = arguments
        self.port = port
        self.start()

    def start(self):
        self.process = self.harness.start("web", "--no-open", "--port", str(self.port), *self.arguments)
        self.harness._started.remove(self.process)
        self.output = Lines(self.process.stdout)
        self.first_link = self.output.next().strip()
        self.origin = self.first_link.partition("/sign-in")[0]
        self.port = self.port or urlsplit(self.origin).port

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.process.terminate()
            _, errors = self.process.communicate(timeout=PATIENCE)
            assert (self.process.returncode, errors.decode()) == (0, "")

    def link(self, role="frontend"):
        return Devices(self.harness.agent_dir).new_link(self.origin, role)


class Device:
    """A browser profile that has signed in. `problems` gets its pages' script errors and breaches of the policy."""

    def __init__(self, browser, link, shown="body[data-page]", **options):
        self.origin = link.partition("/sign-in")[0]
        self.context = browser.new_context(base_url=self.origin, **(options or DESKTOP))
        self.context.set_default_timeout(PATIENCE * 1000)
        self.problems = []
        self.context.on("weberror", lambda error: self.problems.append(str(error.error)))
        self.context.on("console", self._note)
        self.page = self.open(link, shown)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.context.close()

    def open(self, address, shown="body[data-page]"):
        """A new tab, once it has an element that matches `shown`."""
        page = self.context.new_page()
        page.goto(address)
        expect(page.locator(shown)).to_be_attached()
        return page

    def _note(self, message):
        if "Content Security Policy" in message.text:
            self.problems.append(message.text)


def editor(page):
    return page.get_by_role("textbox", name="Message")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def send(page, text):
    """Sends a draft with its button, as on a phone."""
    editor(page).fill(text)
    page.locator(".editor .primary").click()


def see(page, *texts, within="#page"):
    for text in texts:
        expect(page.locator(within)).to_contain_text(text)


def settled(page):
    expect(page.locator(".activity")).to_be_empty()


def session_of(page):
    page.wait_for_url(re.compile("/sessions/"))
    return page.url.partition("/sessions/")[2].split("/")[0]


def request(method, url, headers, content=None):
    """For plain HTTP. Left to itself, httpx would read every root certificate for each request."""
    unused = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return httpx.request(method, url, headers=headers, content=content, trust_env=False, verify=unused)


def sign_in(origin, token, **headers):
    return request("POST", f"{origin}/sign-in", {"Origin": origin, **headers}, token)


class Client:
    """A signed-in device without a browser."""

    def __init__(self, link):
        self.origin, _, token = link.partition("/sign-in#")
        answer = sign_in(self.origin, token)
        assert answer.status_code == 200, answer.text
        self.key = bytes.fromhex(answer.text)
        self.set_cookie = answer.headers["set-cookie"]
        self.cookie = self.set_cookie.partition(";")[0]

    def dial(self, origin=None, **options):
        headers = {"Cookie": self.cookie}
        address = f"{self.origin.replace('http', 'ws')}/socket"
        return connect(address, origin=origin or self.origin, additional_headers=headers, proxy=None, **options)

    @contextmanager
    def tab(self, address="/", key=None, **options):
        with self.dial(**options) as socket:
            nonce = os.urandom(32).hex()
            socket.send(nonce)
            claim = f"browser {self.origin} {nonce} {socket.recv(PATIENCE).split()[0]}"
            socket.send(hmac.new(key or self.key, claim.encode(), "sha256").hexdigest())
            yield Tab(socket, address)


class Tab:
    """One socket of a `Client`, with the parts that it has been sent."""

    def __init__(self, socket, address):
        self.socket = socket
        self.address = address
        self.parts = {}
        self.cursor = {}
        assert self.receive()["type"] == "hello"
        self.send(type="open", visit=1, address=address)

    def send(self, **message):
        self.socket.send(json.dumps(message))

    def receive(self):
        message = json.loads(self.socket.recv(PATIENCE))
        if message["type"] == "frame":
            self.cursor = message["cursor"]
            for slot, change in message["slots"].items():
                self.parts.update(((slot, key), html) for key, _, html in change["parts"])
            self.send(type="ack")
        return message

    def until(self, text):
        while not any(text in html for html in self.parts.values()):
            self.receive()

    def call(self, action, fields=(), call_id=None, **more):
        """The reply."""
        call_id = call_id or os.urandom(8).hex()
        message = {"address": self.address, "action": action, "fields": list(dict(fields).items()), **more}
        self.send(type="call", id=call_id, **message)
        while (reply := self.receive()).get("id") != call_id:
            pass
        return reply


def start_session(page, harness, prompt=""):
    """Starts a session in the harness's project from the New page, and returns its id."""
    link(page.get_by_role("navigation", name="Main"), "New").click()
    page.get_by_role("combobox", name="Folder", exact=True).fill(str(harness.project))
    editor(page).fill(prompt)
    button(page, "Start").click()
    session = session_of(page)
    expect(page.locator(".status a[href$='/cost']")).to_be_visible()  # it is attached
    return session


def assert_usable(page):
    """Nothing sticks out of the screen, every control has a name, and all text has enough contrast in both themes."""
    for theme in ("dark", "light"):
        page.emulate_media(color_scheme=theme)
        problems = page.evaluate(_AUDIT)
        assert not problems, "\n".join((theme, *problems))


_AUDIT = (Path(__file__).parent / "audit.js").read_text()
