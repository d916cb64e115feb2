"""A scratch agent directory, project and scripted model, and the real `inspan` command run against them."""

import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from inspan.bus.messages.store import ListSessions
from inspan.common.agent_dir import AgentDir
from inspan.frontends.testing.scripted_model import ScriptedModel, call
from inspan.runtime import fleet_control
from support.bus import BusHarness
from support.system import marked_processes

INSPAN = str(Path(sys.executable).with_name("inspan"))
PATIENCE = 30
GATED = "echo run >> ran; until [ -e gate ]; do sleep 0.01; done; echo finished"


def wait_for(condition, what="", seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while True:
        asked = time.monotonic()
        if value := condition():
            return value
        assert time.monotonic() < deadline, f"timed out waiting for {what or condition}"
        # A condition that runs a command would otherwise take a core from what it waits for.
        time.sleep(min(0.01 + time.monotonic() - asked, 0.3))


def bash(command):
    return "bash", {"command": command}


def json_lines(output):
    return [json.loads(line) for line in output.split("\n") if line]


def files_named(name, top):
    """Like `Path.rglob`, which raises if a folder is removed while it looks."""
    return [Path(folder, name) for folder, _, names in os.walk(top) if name in names]


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "state=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def assert_paired(request):
    messages = request.json["messages"]
    asked = [call["id"] for message in messages for call in message.get("tool_calls") or ()]
    assert asked == [message["tool_call_id"] for message in messages if message["role"] == "tool"]


class Harness:
    """`project` is where commands run. `enter` gives a clean one, and leaves the fleet running."""

    def __init__(self, command=(INSPAN,), model=None):
        self.root = Path(tempfile.mkdtemp(prefix="inspan-test-")).resolve()
        self.command = list(command)
        self.agent_dir = AgentDir(self.root / "agent")
        self.model = model or ScriptedModel()
        self._started = []
        self._projects = count()
        (self.root / "home").mkdir()

    def __enter__(self):
        self.model.__enter__()
        self.enter()
        return self

    def __exit__(self, *_):
        self.leave()
        for pid in self.pids():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)
        fleet_control.stop(self.agent_dir)
        for pid in self.pids():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        shutil.rmtree(self.root)
        if self.agent_dir.sockets != self.agent_dir.run:
            shutil.rmtree(self.agent_dir.sockets, ignore_errors=True)
        self.model.__exit__()  # last, since a strict one may fail the test

    def enter(self):
        self.project = self.root / f"project{next(self._projects)}"
        self.project.mkdir()
        self.agent_dir.prepare()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.root / "home"),
            "INSPAN_DIR": str(self.agent_dir.path),
            "INSPAN_OFFLINE": "1",  # keeps discovery off the ports where a developer's own servers may be
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "TEST_HARNESS": str(self.root),  # marks every process that descends from this harness
            "SPT_NOENV": "1",  # and keeps the mark readable once a process has a title
        }
        self.offer()
        self.configure()
        self.model.follow(ScriptedModel.default_script)

    def leave(self):
        while self._started:
            with self._started.pop() as process:
                process.kill()

    def stop_runs(self):
        """Ends the runs that a test has left. Most leave none, and asking the store is cheaper than a command."""
        if not self._is_idle():
            self.run("stop", "--all")

    def _is_idle(self):
        with closing(BusHarness(self.agent_dir.endpoint("store"))) as bus:
            active = bus.link().ask(ListSessions(active=True))
            bus.until(lambda: active.done() or not fleet_control.is_running(self.agent_dir))
            return active.done() and not any(state.has_work for state in active.result())

    def offer(self, *others, **fields):
        """Writes models.json: `test/scripted` with these fields, and any other models of the same server."""
        provider = self.model.provider(**fields)
        provider["models"] += others
        self.agent_dir.models.write_text(json.dumps({"providers": {"test": provider}}))

    def configure(self, **settings):
        defaults = {"defaultProvider": "test", "defaultModel": "scripted", "retry": {"baseDelayMs": 5}}
        self.agent_dir.settings.write_text(json.dumps(defaults | settings))

    def run(self, *arguments, stdin="", status=0):
        """`status=None` takes any."""
        done = subprocess.run(
            [*self.command, *map(str, arguments)],
            cwd=self.project,
            env=self.env,
            input=stdin if isinstance(stdin, bytes) else stdin.encode(),
            capture_output=True,
            timeout=2 * PATIENCE,
        )
        done.stdout = done.stdout.decode()
        done.stderr = done.stderr.decode()
        assert "Traceback" not in done.stderr and status in (None, done.returncode), done
        return done

    def refused(self, *arguments, stdin=""):
        """The one line that the command fails with."""
        done = self.run(*arguments, stdin=stdin, status=None)
        assert done.returncode and done.stderr.count("\n") == 1, done
        return done.stderr

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def events(self, *arguments):
        return json_lines(self.run("--mode", "json", *arguments).stdout)

    def start(self, *arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": self.project, "env": self.env, **pipes, **options}
        self._started.append(subprocess.Popen([*options.pop("command", self.command), *arguments], **options))
        return self._started[-1]

    def rpc(self, *arguments):
        return Rpc(self.start("--mode", "rpc", *arguments, stdin=subprocess.PIPE))

    def hold(self, client, *later):
        """Prompts "task", and returns while its command runs. That ends on `release`; `later` are the next replies."""
        self.model.play(call(bash(GATED)), *later)
        client.ask("prompt", message="task")
        self.wait_until_held()

    def wait_until_held(self):
        wait_for((self.project / "ran").exists, "the command to start")

    def release(self):
        (self.project / "gate").touch()

    def pids(self, title=""):
        """The harness's living processes whose command line starts with `title`."""
        return [pid for pid, command in marked_processes(f"TEST_HARNESS={self.root}") if command.startswith(title)]

    def kill(self, role, how=signal.SIGKILL):
        """`role` may also be `fleet`, the supervisor."""
        victims = wait_for(lambda: self.pids(f"inspan {role}"), f"a {role}")
        for pid in victims:
            os.kill(pid, how)
        return victims

    def cut_the_power(self):
        """Every process is frozen first, so that none can react to another's end."""
        while self.pids():
            for how in (signal.SIGSTOP, signal.SIGKILL):
                for pid in self.pids():
                    with suppress(ProcessLookupError):
                        os.kill(pid, how)


class Lines:
    """What a process prints, read on a thread."""

    def __init__(self, stream):
        self._lines = queue.Queue()
        threading.Thread(target=self._read, args=(os.dup(stream.fileno()),), daemon=True).start()

    def _read(self, descriptor):
        with open(descriptor, "rb") as stream:
            for line in stream:
                self._lines.put(line.decode())
        self._lines.put(None)

    def next(self):
        line = self._lines.get(timeout=PATIENCE)
        assert line is not None, "the output ended"
        return line

    def until(self, text):
        """Everything up to and including the next line that has `text`."""
        lines = [self.next()]
        while text not in lines[-1]:
            lines.append(self.next())
        return "".join(lines)


class Rpc:
    """A client of `inspan --mode rpc`."""

    def __init__(self, process):
        self.process = process
        self.seen = []
        self._lines = Lines(process.stdout)
        self._ids = count()
        self._unclaimed = []

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, kind, **fields):
        fields.setdefault("id", f"r{next(self._ids)}")
        self.write(json.dumps({"type": kind, **fields}).encode() + b"\n")
        return fields["id"]

    def until(self, kind, **fields):
        """The first such record that no earlier call has returned, whether it has already come or not."""
        place = 0
        while True:
            if place == len(self._unclaimed):
                self.seen.append(json.loads(self._lines.next()))
                self._unclaimed.append(self.seen[-1])
            if ({"type": kind} | fields).items() <= self._unclaimed[place].items():
                return self._unclaimed.pop(place)
            place += 1

    def answer(self, request):
        response = self.until("response", id=request)
        assert response["success"], response
        return response.get("data")

    def ask(self, kind, **fields):
        return self.answer(self.send(kind, **fields))

    def refused(self, kind, **fields):
        response = self.until("response", id=self.send(kind, **fields))
        assert not response["success"], response
        return response["error"]

    def prompt(self, message):
        self.ask("prompt", message=message)
        return self.until("agent_settled")

    def of_type(self, kind):
        return [record for record in self.seen if record["type"] == kind]

    @property
    def session(self):
        return self.ask("get_state")["sessionId"]

    @property
    def entries(self):
        return self.ask("get_entries")["entries"]


def own_commands(client):
    """The names of an RPC session's commands, without those that every session has."""
    listed = client.ask("get_commands")["commands"]
    return [command["name"] for command in listed if command["sourceInfo"]["source"] != "bundled"]
