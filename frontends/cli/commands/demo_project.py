"""A scratch checkout, a private fleet and a scripted model. Only the model's replies are written in advance."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from inspan.bus.model.config import Config
from inspan.bus.model.conversation import text_of
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.frontends.client.changes import resolve_prompt
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.locate import new_header
from inspan.frontends.client.session import Session
from inspan.frontends.testing.scripted_model import Received, Response, ScriptedModel, call_chunks, chunk, ending
from inspan.runtime import fleet_control

TASK = "make config loading async, then run the tests"
CHECK = "python -B -m unittest"
NOTICE = "The model's replies are scripted. The fleet, the HTTP gateway, the edits and the test runs are real."
SETTINGS = {"shellCommandPrefix": f'python() {{ {shlex.quote(sys.executable)} "$@"; }}'}  # there may be no other
_FILES = {
    "config.py": """\
import json
from pathlib import Path


def load_config(path):
    return json.loads(Path(path).read_text())
""",
    "test_config.py": """\
import unittest

from config import load_config


class ConfigTest(unittest.TestCase):
    def test_reads_the_port(self):
        self.assertEqual(load_config("app.json")["port"], 8080)
""",
    "app.json": '{"port": 8080}\n',
}
_RUN_TESTS: tuple[str, JsonObject] = ("bash", {"command": CHECK})


def _edit(path: str, *pairs: tuple[str, str]) -> tuple[str, JsonObject]:
    return "edit", {"path": path, "edits": [{"oldText": old, "newText": new} for old, new in pairs]}


def _write(path: str, content: str) -> tuple[str, JsonObject]:
    return "write", {"path": path, "content": content}


Step = tuple[str, list[tuple[str, JsonObject]]]  # what the model says, and its calls
_STEPS: list[Step] = [
    ("I'll read the loader and its test.", [("read", {"path": "config.py"}), ("read", {"path": "test_config.py"})]),
    (
        "`load_config` blocks while it reads. I'll move the read to a thread.",
        [
            _edit(
                "config.py",
                ("import json", "import asyncio\nimport json"),
                ("def load_config", "async def load_config"),
                ("json.loads(Path(path).read_text())", "json.loads(await asyncio.to_thread(Path(path).read_text))"),
            )
        ],
    ),
    ("Now the tests.", [_RUN_TESTS]),
    (
        "The test still calls it as a plain function, so it has to await it.",
        [
            _edit(
                "test_config.py",
                ("unittest.TestCase", "unittest.IsolatedAsyncioTestCase"),
                ("def test_", "async def test_"),
                ('load_config("app.json")', '(await load_config("app.json"))'),
            )
        ],
    ),
    ("", [_RUN_TESTS]),
]
_READ_APP: Step = ("I'll look at the settings.", [("read", {"path": "app.json"})])
_PORT_TEST = """\
import json
import unittest
from pathlib import Path


class PortTest(unittest.TestCase):
    def test_needs_no_root(self):
        self.assertGreater(json.loads(Path("app.json").read_text())["port"], 1023)
"""
# By prompt. The first two change the same line, so whichever is applied later has a merge conflict.
PARALLEL_TASKS: dict[str, list[Step]] = {
    "turn on debug logging": [
        _READ_APP,
        ("The level belongs beside the port.", [_edit("app.json", ("8080", '8080, "log": "debug"'))]),
        ("`app.json` now sets the log level to `debug`.", []),
    ],
    "time out after 30 seconds": [
        _READ_APP,
        ("There is no timeout yet, so I'll add one.", [_edit("app.json", ("8080", '8080, "timeout": 30'))]),
        ("`app.json` now has a timeout of 30 seconds.", []),
    ],
    "test that the port needs no root": [
        _READ_APP,
        ("Ports up to 1023 need root, so the test asks for a higher one.", [_write("test_port.py", _PORT_TEST)]),
        ("Now I'll run it with the others.", [_RUN_TESTS]),
        ("`test_port.py` fails if the port is ever set below 1024.", []),
    ],
}
_RESOLVING: list[Step] = [
    ("Both changes are on one line.", [("read", {"path": "app.json"})]),
    ("I'll keep both.", [_write("app.json", '{"port": 8080, "log": "debug", "timeout": 30}\n')]),
    ("`app.json` has both the log level and the timeout.", []),
]
_THE_END: Step = ("The script ends here. Set a key and run `inspan` in a project of your own.", [])


class DemoProject(NamedTuple):
    """The demo's temporary agent directory and project."""

    agent_dir: AgentDir
    project: Path

    async def open(self, connection: Connection) -> Session:
        return await Session.open(connection, new_header(Config(str(self.project))))


@contextmanager
def demo_environment(seconds_per_word: float) -> Iterator[DemoProject]:
    """Sets the demo up, and removes all of it afterwards. The user's own sessions and settings are not touched."""
    with tempfile.TemporaryDirectory(prefix="inspan-demo-") as scratch, ScriptedModel() as model:
        demo = DemoProject(AgentDir(Path(scratch, "agent")), Path(scratch, "project").resolve())
        demo.agent_dir.prepare()
        lay_out(demo.project)
        demo.agent_dir.models.write_text(json.dumps({"providers": {"demo": model.provider()}}))
        demo.agent_dir.settings.write_text(
            json.dumps({"defaultProvider": "demo", "defaultModel": "scripted", **SETTINGS})
        )
        model.follow(script(seconds_per_word))
        try:
            yield demo
        finally:
            fleet_control.stop(demo.agent_dir)


def lay_out(project: Path) -> None:
    project.mkdir()
    for name, text in _FILES.items():
        (project / name).write_text(text)
    git(project, "init", "-q")
    git(project, "symbolic-ref", "HEAD", "refs/heads/main")
    own = {"user.name": "Demo", "user.email": "demo@localhost", "commit.gpgSign": "false", "core.hooksPath": os.devnull}
    for setting in own.items():
        git(project, "config", *setting)
    git(project, "add", "--force", ".")
    git(project, "commit", "-qm", "Load the configuration")


def git(project: Path, *arguments: str) -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        return subprocess.check_output(["git", *arguments], cwd=project, env=environment, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise InspanError(f"The demo needs git, which failed: {error}") from error


def script(seconds_per_word: float) -> Callable[[Received], Response]:
    return lambda request: Response(_reply(request, seconds_per_word))


def _reply(request: Received, seconds_per_word: float) -> Iterator[bytes]:
    text, calls = _next_step(request)
    for word in text.split(" ") if text else ():
        time.sleep(seconds_per_word)
        yield chunk({"content": f"{word} "})
    yield from call_chunks(*calls)
    yield ending("tool_calls" if calls else "stop", len(request.body) // 4)


def _next_step(request: Received) -> Step:
    """The step that follows those since the latest prompt. A prompt that the script does not know ends it."""
    roles = [message["role"] for message in request.json["messages"]]
    done = roles[::-1].index("user")
    step = roles[len(roles) - done :].count("assistant")
    prompt = request.texts("user")[-1]
    if prompt == TASK:
        steps = [*_STEPS, (_final_answer(request), [])]
    elif text_of(resolve_prompt(("app.json",)).content) in prompt:
        steps = _RESOLVING
    else:
        steps = PARALLEL_TASKS.get(prompt, [])
    return steps[step] if step < len(steps) else _THE_END


def _final_answer(request: Received) -> str:
    if "".join(request.texts("tool")[-1:]).rstrip().endswith("OK"):
        return "`load_config` is now a coroutine that reads its file on a thread. Its test awaits it, and passes."
    return "The tests did not pass on this machine; their output is above."
