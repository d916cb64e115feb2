"""The ways to start `inspan web`, and to reach it from another machine."""

import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.fleet import PATIENCE, Harness, Lines, wait_for
from support.machines import free_port, invite
from support.web import PHONE, Client, Device, WebServer, button, link, see, send, start_session


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """The paths of a certificate for `laptop.test`, and of its key."""
    paths = [str(tmp_path_factory.mktemp("tls") / name) for name in ("cert.pem", "key.pem")]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=laptop.test"]
    subprocess.run([*command, "-out", paths[0], "-keyout", paths[1]], check=True, capture_output=True)
    return paths


@contextmanager
def tls_proxy(certificate, upstream_port):
    """Ends TLS and passes the bytes on, as `tailscale serve` does. Gives its port."""

    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def relay(plain):
        with (
            suppress(OSError),
            context.wrap_socket(plain, server_side=True) as outer,
            socket.create_connection(("127.0.0.1", upstream_port)) as inner,
        ):
            threading.Thread(target=copy, args=(inner, outer), daemon=True).start()
            copy(outer, inner)

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=relay, args=(listener.accept()[0],), daemon=True).start()

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(*certificate)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]
        with suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)


def test_it_starts_the_fleet_opens_a_browser_and_ends_with_the_fleet(browser, own_harness):
    harness = own_harness
    opened = harness.root / "opened"
    opener = harness.root / "browser"
    opener.write_text(f'#!/bin/sh\necho "$1" > {opened}.new && mv {opened}.new {opened}\n')
    opener.chmod(0o755)
    process = harness.start("web", "--port", "0", env=harness.env | {"BROWSER": str(opener)})
    first_line = Lines(process.stdout).next().strip()
    assert first_line.startswith("http://127.0.0.1:")
    wait_for(opened.exists)
    address = opened.read_text().strip()
    assert "#" not in address and Path(address.removeprefix("file://")).stat().st_mode & 0o077 == 0
    with Device(browser, address) as device:
        see(device.page, "Nothing has been started yet")
    Client(first_line)  # the printed link is still good
    assert harness.run("web", "--no-open").stdout.startswith(first_line.partition("#")[0])
    assert "running on port" in harness.refused("web", "--url", "https://laptop.test")
    harness.run("down")
    assert process.wait(PATIENCE) == 1
    assert process.stderr.read().decode().startswith("The fleet was stopped.")
    assert not list(harness.agent_dir.run.glob("web-*"))


def test_what_would_be_unsafe_or_cannot_work_is_refused(harness, certificate):
    assert "needs TLS" in harness.refused("web", "--host", "0.0.0.0")
    assert "needs TLS" in harness.refused("web", "--host", "0.0.0.0", "--url", "https://laptop.test")
    assert "must start with https://" in harness.refused("web", "--url", "http://laptop.test")
    assert "with no path" in harness.refused("web", "--url", "https://laptop.test/inspan")
    assert "an IP address" in harness.refused("web", "--host", "laptop.test")
    assert "Cannot use the certificate" in harness.refused("web", "--cert", certificate[1])
    assert "give another --port" in harness.refused("web", "--port", harness.model.server_port)


@pytest.mark.parametrize("way", ["certificate", "proxy"])
def test_a_phone_comes_in_over_tls(browser, harness, certificate, way):
    port = free_port()
    with tls_proxy(certificate, port) as proxy_port:
        if way == "proxy":
            arguments = ["--url", f"https://laptop.test:{proxy_port}"]
        else:
            arguments = ["--url", f"https://laptop.test:{port}", "--cert", certificate[0], "--key", certificate[1]]
        with WebServer(harness, *arguments, port=port) as server:
            assert server.output.until("The link signs in").count("█") > 100  # its QR code
            with Device(browser, server.first_link, **PHONE, ignore_https_errors=True) as device:
                page = device.page
                assert device.context.cookies()[0]["secure"]
                link(page, "Settings").tap()
                button(page, "Add a watcher").tap()
                expect(page.get_by_role("img", name="A QR code of the link")).to_be_visible()
                second_link = page.locator(".invitation .listing code").inner_text()
                start_session(page, harness, "hello")
                see(page, "ok", within=".reply")
                assert not device.problems
            with Device(browser, second_link, ignore_https_errors=True) as watcher:
                see(watcher.page, "hello")
                assert not link(watcher.page, "New").count()


def test_it_serves_a_fleet_on_another_machine(browser, harness):
    tokens = [invite(harness, "--role", role) for role in ("frontend", "watch")]
    with Harness() as laptop:
        with WebServer(laptop, "--join", tokens[0]) as server, Device(browser, server.first_link) as device:
            arguments = subprocess.check_output(["ps", "-ww", "-o", "args=", "-p", str(server.process.pid)], text=True)
            assert " web " in arguments and tokens[0] not in arguments
            assert laptop.run("web", "--no-open", "--join", tokens[0]).stdout.startswith(server.origin)
            assert "running on port" in laptop.refused("web", "--no-open", "--join", tokens[1])
            session = start_session(device.page, harness, "from afar")
            see(device.page, "ok", within=".reply")
            for tab, text in (("Changes", "No files have changed"), ("Tree", "from afar"), ("Cost", "Time by turn")):
                link(device.page, tab).click()
                see(device.page, text, within="#content")
        with (
            WebServer(laptop, "--join", tokens[1]) as server,
            Client(server.first_link).tab(f"/sessions/{session}") as tab,
        ):
            tab.until("from afar")
            assert "only watch" in tab.call("send", {"text": "hello"})["error"]
        assert not laptop.pids("inspan fleet")
    harness.run("revoke", "--all")


def test_it_waits_for_a_fleet_on_another_machine_that_is_offline(browser, own_harness):
    harness = own_harness
    token = invite(harness, "--role", "frontend")
    harness.run("--session-id", "far", "-p", "before the outage")
    harness.run("down")
    with Harness() as laptop, WebServer(laptop, "--join", token) as server:
        warnings = Lines(server.process.stderr)
        with Device(browser, server.first_link, shown="body[data-fleet-offline]") as device:
            page = device.page
            banner = page.get_by_text("The fleet is offline; reconnecting")
            expect(banner).to_be_visible()
            warnings.until("offline")
            harness.run("status")
            link(page.locator("#content"), "before the outage").click()
            expect(banner).to_be_hidden()
            expect(page.locator(".status a[href$='/cost']")).to_be_visible()  # it is attached
            details = device.open("/sessions/far/details")
            harness.run("down")
            expect(banner).to_be_visible()
            button(details, "Clone").click()
            see(details, "try again once it is back", within="#toasts")
            send(page, "during the outage")
            see(page, "during the outage", within="#outbox")
            harness.run("status")
            expect(page.locator(".prompt")).to_have_text(["before the outage", "during the outage"])
            expect(banner).to_be_hidden()
        harness.run("revoke", "frontend1")
        assert server.process.wait(PATIENCE) == 1


def test_it_works_as_a_line_of_the_procfile(own_harness):
    harness = own_harness
    lines = (Path(__file__).parents[2] / "Procfile").read_text()
    (harness.project / "Procfile").write_text(f"{lines}web: exec inspan web --no-open --port 0\n")
    programs = Path(sys.executable).parent
    environment = harness.env | {"PATH": f"{programs}:{harness.env['PATH']}"}
    honcho = harness.start("start", command=[programs / "honcho"], env=environment)
    printed = Lines(honcho.stdout).until("/sign-in#").split()[-1]
    with Client(printed).tab("/new") as tab:
        tab.address = tab.call("start", {"folder": str(harness.project), "text": "hello"})["go"]
        tab.send(type="open", visit=2, address=tab.address)
        tab.until("<p>ok</p>")
    honcho.terminate()
    honcho.wait(PATIENCE)
    wait_for(lambda: not harness.pids())


def test_the_demo_needs_no_key(browser, own_harness):
    own_harness.agent_dir.models.unlink()
    process = own_harness.start("demo", "--web", "--no-open")
    with Device(browser, Lines(process.stdout).next().strip()) as device:
        link(device.page, "Review").first.click()
        button(device.page, "Apply and commit").click()
        see(device.page, "Committed")
        assert not device.problems
    process.terminate()
    assert process.wait(PATIENCE) == 0
    wait_for(lambda: not own_harness.pids())


def test_other_commands_load_none_of_it(harness):
    harness.env["PYTHONPROFILEIMPORTTIME"] = "1"
    for arguments in (("-p", "hello"), ("keys",), ("--help",)):
        imported = harness.run(*arguments).stderr
        assert "inspan.frontends.cli" in imported
        assert not [name for name in ("starlette", "uvicorn", "htpy", "segno") if name in imported]
