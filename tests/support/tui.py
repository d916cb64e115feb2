"""Two ways to drive the terminal UI on a `Harness`: in this process with Pilot, and as the real command in tmux."""

import asyncio
import json
import queue
import shlex
import subprocess
import time
from contextlib import asynccontextmanager
from itertools import count

from textual import events

from inspan.bus.model.caller import Caller
from inspan.bus.model.config import Config
from inspan.frontends.client.connect import open_connection
from inspan.frontends.client.locate import new_header
from inspan.frontends.client.session import Session
from inspan.frontends.testing.scripted_model import Response, chunk, ending
from inspan.frontends.tui.app import Inspan
from inspan.frontends.tui.input.keymap import Keymap
from inspan.frontends.tui.preferences import read_preferences
from support.fleet import PATIENCE, wait_for


def drive(harness, session=None, size=(100, 30)):
    """Runs the decorated coroutine function at once, with a `Person` at the app."""

    async def run(story):
        async with opened(harness, session, size) as person:
            await story(person)

    return lambda story: asyncio.run(run(story))


class Stream:
    """A reply that the test writes as it goes."""

    def __init__(self):
        self._parts = queue.Queue()
        self.response = Response(iter(lambda: self._parts.get(timeout=PATIENCE), None))

    def say(self, text, kind="content"):
        self._parts.put(chunk({kind: text}))

    def end(self):
        self._parts.put(ending())
        self._parts.put(None)


class Person:
    """Someone at the app, who presses keys and reads the screen."""

    def __init__(self, app, pilot):
        self.app = app
        self.pilot = pilot

    @property
    def screen(self):
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())

    @property
    def state(self):
        return self.app.session_view.session.state

    @property
    def draft(self):
        return self.app.editor.text

    def press(self, *keys):
        for key in keys:
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))

    def type(self, text):
        self.press(*text)

    def paste(self, text):
        self.app.post_message(events.Paste(text))

    def send(self, text):
        self.press(*text, "enter")

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            assert time.monotonic() < deadline and not self.app.return_code, self.screen
            await asyncio.sleep(0.01)
        return value

    async def see(self, *texts, without=()):
        await self.until(lambda: all(t in self.screen for t in texts) and not any(t in self.screen for t in without))

    async def turn(self, prompt, answer):
        self.send(prompt)
        await self.see(answer)
        await self.settled()

    async def settled(self):
        await self.until(lambda: not self.state.busy)
        await self.see(without=["esc stops"])


@asynccontextmanager
async def opened(harness, session=None, size=(100, 30)):
    await asyncio.to_thread(harness.run, "status")  # so that the fleet is the harness's own
    connection = await open_connection(asyncio.get_running_loop(), harness.agent_dir, Caller.of(harness.env))
    try:
        attached = await Session.open(connection, session or new_header(Config(str(harness.project))))
        app = Inspan(attached, Keymap.read(harness.agent_dir), read_preferences(harness.agent_dir), [], None)
        async with app.run_test(size=size) as pilot:
            person = Person(app, pilot)
            await person.until(lambda: app.session_view.workspace)
            yield person
    finally:
        await connection.leave()


class Tmux:
    """A server of its own, whose windows have the harness's environment."""

    def __init__(self, harness):
        self.harness = harness
        self._names = count()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.run("kill-server", check=False)

    def run(self, *arguments, check=True):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", str(self.harness.root / "tmux"), *map(str, arguments)]
        return subprocess.run(command, env=self.harness.env, capture_output=True, text=True, check=check).stdout

    def shell(self, size=(100, 30), colours="default"):
        window = Window(self, f"w{next(self._names)}")
        options = ("-s", window.name, "-x", size[0], "-y", size[1], "-c", self.harness.project)
        self.run("new-session", "-d", *options, "env PS1='sh> ' COLORTERM=truecolor bash --norc")
        self.run("set", "-t", window.name, "window-style", colours)
        window.see("sh>")
        return window

    def inspan(self, *arguments, **options):
        window = self.shell(**options)
        window.send(f"clear; {shlex.join([*self.harness.command, *arguments])}; echo status $?")
        return window


class Window:
    """One tmux window, to type in and read."""

    def __init__(self, tmux, name):
        self.tmux = tmux
        self.name = name

    def capture(self, *flags):
        return self.tmux.run("capture-pane", "-p", *flags, "-t", self.name)

    def press(self, *keys):
        self.tmux.run("send-keys", "-t", self.name, *keys)

    def type(self, text):
        self.press("-l", "--", text)

    def send(self, text):
        self.type(text)
        self.press("Enter")

    def see(self, *texts, without=()):
        def shown():
            screen = self.capture()
            return all(text in screen for text in texts) and not any(text in screen for text in without) and screen

        try:
            return wait_for(shown)
        except AssertionError:
            raise AssertionError(f"waited for {texts} without {without} in:\n{self.capture()}") from None

    def variable(self, names):
        return self.tmux.run("display", "-p", "-t", self.name, names).strip()


def write_history(path, cwd, exchanges, compact_every):
    """A session file with the id `history`: question 0, answer 0, and so on."""
    lines = [
        {"type": "session", "version": 3, "id": "history", "timestamp": "2026-01-01T00:00:00.000Z", "cwd": str(cwd)}
    ]

    def add(kind, **fields):
        parent = lines[-1]["id"] if len(lines) > 1 else None
        lines.append(
            {"type": kind, "id": f"{len(lines):08x}", "parentId": parent, "timestamp": lines[0]["timestamp"], **fields}
        )

    for number in range(exchanges):
        if number and number % compact_every == 0:
            add("compaction", summary=f"summary {number}", firstKeptEntryId=lines[-2]["id"], tokensBefore=5000)
        add("message", message={"role": "user", "content": f"question {number}", "timestamp": 1})
        reply = {"role": "assistant", "content": [{"type": "text", "text": f"answer {number}"}], "timestamp": 1}
        source = {
            "api": "openai-completions",
            "provider": "test",
            "model": "scripted",
            "usage": {},
            "stopReason": "stop",
        }
        add("message", message=reply | source)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
