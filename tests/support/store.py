"""A real store process, and sessions to put in it. Run as a program, this file is that process."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import uvloop
from msgspec import Raw

from inspan.actors.actor import Actor
from inspan.actors.store import serve
from inspan.bus.messages.store import Append, ListSessions, ReadState
from inspan.bus.messages.store_admin import Search
from inspan.bus.model.config import Config
from inspan.bus.model.records import Added, Created, Record
from inspan.bus.transport.loop import SmallLoop, sleep
from inspan.bus.transport.sockets import Link
from inspan.common.agent_dir import AgentDir
from inspan.common.ids import iso_time, now_ms
from inspan.frontends.client.transfer import import_file, read_entries

START = 1_767_225_600_000  # 2026-01-01


class StoreHarness:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.agent_dir = AgentDir(folder / "agent")
        self.agent_dir.prepare()
        self.warnings: list[str] = []
        self.loop = SmallLoop()
        self.launcher: list[str] = []
        self._epoch = 0

    def __enter__(self):
        self.start()
        self.link = Link(self.loop, self.agent_dir.endpoint("store"))
        return self

    def __exit__(self, *_):
        self.kill()
        self.link.close(0)

    def start(self):
        self._epoch += 1
        command = [*self.launcher, sys.executable, "-P", __file__, str(self._epoch)]
        self.process = subprocess.Popen(command, env={"INSPAN_DIR": str(self.agent_dir.path)})

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def wait(self, future):
        async def result():
            return await future

        return self.loop.run(result())

    def until(self, condition):
        while not condition():
            self.wait(sleep(self.loop, 0.01))

    def ask(self, request):
        return self.wait(self.link.ask(request))

    def state(self, session):
        return self.ask(ReadState(session))

    def sessions(self):
        return [state.id for state in self.ask(ListSessions())]

    def entries(self, session):
        return [json.loads(bytes(raw)) for raw in self.wait(read_entries(self.link, session))]

    def found(self, words, **filters):
        return [hit.entry for hit in self.ask(Search(words, **filters))]

    def load(self, source, **options):
        """Imports a `Story`, or the file at a path."""
        path = source.save(self.folder / f"{source.id}.jsonl") if isinstance(source, Story) else source
        return self.wait(import_file(self.link, str(path), warn=self.warnings.append, **options))

    def create(self, session, config=None, ephemeral=False):
        header = Created(session, iso_time(now_ms()), config or Config("/project"), ephemeral=ephemeral)
        self.ask(Append(session, "create", 1, [Record(1, now_ms(), header)], False))

    def append(self, session, *facts):
        """As the coordinator would. An entry is given as a dict."""
        seq = self.state(session).seq
        facts = [Added(Raw(json.dumps(fact).encode())) if isinstance(fact, dict) else fact for fact in facts]
        records = [Record(seq + n, now_ms(), fact) for n, fact in enumerate(facts, 1)]
        self.ask(Append(session, os.urandom(4).hex(), 1, records, False))


class Story:
    """Builds a session in Pi's format. Each method adds an entry under `leaf` and returns its id."""

    def __init__(self, session="story", cwd="/project", at=START):
        self.id, self.at, self.leaf = session, at, None
        self.header = {"type": "session", "version": 3, "id": session, "timestamp": iso_time(at), "cwd": cwd}
        self.entries = []

    def add(self, kind, /, **fields):
        self.at += 1000
        entry_id = f"{self.id}-{len(self.entries) + 1}"
        self.entries.append(
            {"type": kind, "id": entry_id, "parentId": self.leaf, "timestamp": iso_time(self.at), **fields}
        )
        self.leaf = entry_id
        return entry_id

    def message(self, role, **fields):
        return self.add("message", message={"role": role, **fields, "timestamp": self.at})

    def user(self, text):
        return self.message("user", content=text)

    def reply(self, *blocks, model="m", stop=None, cost=0.0, cached=0):
        content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
        stop = stop or ("toolUse" if any(block["type"] == "toolCall" for block in content) else "stop")
        prices = {"input": cost, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": cost}
        usage = {
            "input": 10,
            "output": 5,
            "cacheRead": cached,
            "cacheWrite": 0,
            "totalTokens": 15 + cached,
            "cost": prices,
        }
        made_by = {"api": "openai-completions", "provider": "rig", "model": model}
        return self.message("assistant", content=content, usage=usage, stopReason=stop, **made_by)

    def result(self, call_id, text, name="bash", error=False):
        content = [{"type": "text", "text": text}]
        return self.message("toolResult", toolCallId=call_id, toolName=name, content=content, isError=error)

    def shell(self, command, output, **fields):
        return self.message("bashExecution", command=command, output=output, cancelled=False, truncated=False, **fields)

    def compact(self, summary, first_kept, **fields):
        return self.add("compaction", summary=summary, firstKeptEntryId=first_kept, tokensBefore=1, **fields)

    def label(self, target, label):
        return self.add("label", targetId=target, label=label)

    @property
    def text(self):
        return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in (self.header, *self.entries))

    def save(self, path):
        path.write_text(self.text)
        return path


def call(call_id, name="bash", **arguments):
    return {"type": "toolCall", "id": call_id, "name": name, "arguments": arguments}


def random_story(random, session="story", size=60):
    """Any entry may follow any other, as after crashes, edits and moves."""
    story = Story(session)
    for n in range(size):
        ids = [entry["id"] for entry in story.entries] or ["nothing"]
        if story.entries and random.random() < 0.15:
            story.leaf = random.choice([*ids, None, "lost"])
        calls = [call(f"c{random.randrange(6)}", command=f"echo {n}") for _ in range(random.randrange(4))]
        ending = random.choice([None, None, None, "error", "aborted", "length"])
        edit = random.choice([None, {"content": "edited"}, {"content": []}, {"content": 7}])
        match random.randrange(14):
            case 0 | 1:
                story.user(random.choice([f"prompt {n}", ""]))
            case 2 | 3 | 4:
                story.reply(random.choice([f"reply {n}", ""]), *calls, stop=ending, model=f"m{n % 3}")
            case 5 | 6 | 7:
                story.result(f"c{random.randrange(6)}", f"result {n}")
            case 8:
                story.compact(f"summary {n}", random.choice(ids))
            case 9:
                story.add("context_edit", targetId=random.choice(ids), replacement=edit)
            case 10:
                story.add("branch_summary", fromId=random.choice(ids), summary=f"left {n}")
            case 11:
                story.label(random.choice(ids), random.choice([f"label {n}", None]))
            case 12:
                story.shell("ls", "out", excludeFromContext=random.random() < 0.5)
            case _:
                story.add(random.choice(["thinking_level_change", "from_the_future"]), thinkingLevel="high")
    return story


if __name__ == "__main__":
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.run(serve(Actor(AgentDir(), "store", int(sys.argv[1]))))
