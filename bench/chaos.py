"""Kills and freezes a real fleet at random while sessions work, then checks that the promises held.

    python bench/chaos.py [--kills 1000] [--sessions 20] [--honcho] [--seed 1]

The sessions are of four kinds: with an extension that checks each call and runs some of the commands in its host; in
ask mode; with a context that is pruned and kept warm; and plain. Beside them, tasks are started, checked and applied.
`chaos_model.py` has the model, and `chaos_audit.py` the promises.
"""

import argparse
import asyncio
import os
import random
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter, deque
from contextlib import AsyncExitStack, suppress
from itertools import cycle, islice
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(CHECKOUT / "tests"))

from chaos_audit import FEATURES, Audit, finished_token  # noqa: E402
from chaos_model import ENDLESS, FOR_TASKS, LARGE, LAST_PROMPT, SMALL, UNFINISHED, ChaosModel  # noqa: E402

from inspan.bus.codec import encode  # noqa: E402
from inspan.bus.messages.store import ReadState  # noqa: E402
from inspan.bus.model.changes import Applied  # noqa: E402
from inspan.bus.model.records import Record  # noqa: E402
from inspan.common.errors import InspanError  # noqa: E402
from inspan.frontends.client.follower import Follower  # noqa: E402
from inspan.frontends.sdk.agent import Agent  # noqa: E402
from inspan.frontends.sdk.options import connect  # noqa: E402
from inspan.frontends.sdk.tasks import Tasks  # noqa: E402
from inspan.runtime.fleet_control import ROLES  # noqa: E402
from support.fleet import Harness, wait_for  # noqa: E402
from support.machines import git, make_checkout  # noqa: E402

STUCK_SECONDS = 60
KILLS_FOR_EVERY_FEATURE = 100  # a shorter run may not come to use them all
SESSIONS_PER_TASK = 5
FAULTS = {"kill": 88, "pause": 6, "freeze": 0.5, "supervisor": 3, "fleet": 2.5, "host": 10}
EXTENSION = """
import asyncio, contextlib, os
from inspan.extension import Extension
ext = Extension()
ext.on("tool_call")(lambda: None)

@ext.tool
async def hosted(command: str) -> str:
    "Run a command."
    process = await asyncio.create_subprocess_shell(command, stdout=asyncio.subprocess.PIPE, process_group=0)
    try:
        return (await process.communicate())[0].decode()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, 9)
"""


class Chaos:
    def __init__(self, harness, options):
        self.harness = harness
        self.options = options
        self.random = random.Random(options.seed)
        self.model = ChaosModel(self.random, harness.project / "effects")
        self.audit = Audit()
        self.checkout = harness.root / "checkout"  # of the tasks
        self.acknowledged = {}  # session to the texts of its inputs
        self.applied = {}  # a task's id to its prompt
        self.commits = 0
        self.views = []  # (session, the records that one follower saw)
        self.latest_done = 0.0  # when the model asked for the latest command that has a result
        self.recoveries = []
        self.faults = Counter()
        self.honcho = None
        self.over = False

    async def work(self, agent):
        texts = self.acknowledged.setdefault(agent.id, [])
        while not self.over:
            text = f"input {agent.id} {len(texts)}."
            await (agent.steer(text) if agent.state.run else agent.start(text, detach=True))
            texts.append(text)
            await asyncio.sleep(self.random.random() * 3)
            run = agent.state.run
            if run and any(ENDLESS in call.asked.arguments.get("command", "") for call in run.calls):
                await agent.abort()

    async def answer(self, _question):
        await asyncio.sleep(self.random.random() * 0.3)
        return self.random.choice((True, True, True, False, "not that"))

    async def work_on_tasks(self, tasks):
        while not self.over:
            prompt = f"task {self.random.random()}"
            task = await tasks.start(prompt)
            while (ready := await tasks.wait(task)).state != "ready to review":
                with suppress(InspanError):  # it may have gone on by itself
                    await tasks.resume(task)
                await asyncio.sleep(0.1)
            commit = self.random.random() < 0.5
            outcome = await tasks.apply(task, commit=commit)
            self.audit.require(isinstance(outcome, Applied), "a task had a merge conflict with nothing")
            self.commits += commit and ready.changes.files > 0  # an apply that was repeated does not name its commit
            self.applied[task] = prompt

    async def follow(self, connection, state):
        follower, seen = Follower(connection, state, 0), []
        self.views.append((state.id, seen))
        while True:
            for record in (news for news in await follower.next() if isinstance(news, Record)):
                seen.append(record)
                if (token := finished_token(record)) is not None:
                    self.latest_done = max(self.latest_done, self.model.asked_at[token])

    async def strike(self):
        if self.honcho and self.honcho.poll() is not None:  # it ends with any of its lines
            self.start_honcho()
        (fault,) = self.random.choices(list(FAULTS), list(FAULTS.values()))
        role = {"supervisor": "fleet", "fleet": "", "host": "extensions"}.get(fault, self.random.choice(ROLES))
        while not (victims := self.harness.pids(f"inspan {role}")):
            await asyncio.sleep(0.01)
        if fault != "fleet":
            # Until it execs, a child such as git has its parent's title.
            victims = [self.random.choice([pid for pid in victims if parent_of(pid) not in victims])]
        send(victims, signal.SIGSTOP)
        if fault == "pause":
            await asyncio.sleep(self.random.random() * 2)
            send(victims, signal.SIGCONT)
        elif fault != "freeze":
            send(victims, signal.SIGKILL)
        struck = time.monotonic()
        self.faults[fault] += 1
        replaced = fault in ("pause", "host")  # a host comes back only when it is needed
        while self.latest_done < struck or not (replaced or set(self.harness.pids(f"inspan {role}")) - set(victims)):
            assert time.monotonic() < struck + STUCK_SECONDS, f"nothing moved after a {fault} of {role or 'all'}"
            await asyncio.sleep(0.02)
        if fault == "kill":
            self.recoveries.append(time.monotonic() - struck)

    def start_honcho(self):
        self.harness.env["PATH"] = f"{Path(sys.executable).parent}:{self.harness.env['PATH']}"
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.honcho = self.harness.start("start", "-c", "executor=2", command=["honcho"], cwd=CHECKOUT, **quiet)

    def session_options(self):
        """The arguments of `Agent` for each session."""
        extension = self.harness.root / "hosted.py"
        extension.write_text(EXTENSION)
        asking = {"permission_mode": "ask", "on_question": self.answer}
        kinds = ({"extensions": [extension]}, asking, {"model": f"test/{LARGE['id']}"}, {})
        return list(islice(cycle(kinds), self.options.sessions))

    def note_exception(self, loop, context):
        self.audit.require(False, "the SDK met a bug")
        loop.default_exception_handler(context)

    async def run(self):
        asyncio.get_running_loop().set_exception_handler(self.note_exception)
        if self.options.honcho:
            self.start_honcho()
        self.checkout.mkdir()
        make_checkout(self.checkout)
        git(self.checkout, "config", "user.name", "Chaos")
        git(self.checkout, "config", "user.email", "chaos@example.com")
        async with AsyncExitStack() as stack:
            kinds = {
                await stack.enter_async_context(Agent(cwd=self.harness.project, **kind)): kind
                for kind in self.session_options()
            }
            tasks = Tasks(cwd=self.checkout, model=f"test/{FOR_TASKS['id']}", check=f"test ! -e {UNFINISHED}")
            await stack.enter_async_context(tasks)
            watchers = [await connect(None, None) for _ in range(3)]
            followers = [asyncio.create_task(self.follow(each, agent.state)) for agent in kinds for each in watchers]
            await self.strike_while_working(kinds, tasks)
            self.model.is_over = True
            for agent, kind in kinds.items():
                async with asyncio.timeout(STUCK_SECONDS):
                    await self.audit_session(watchers[0], agent, asks="permission_mode" in kind)
            for task, prompt in self.applied.items():
                log, state = await read_log(watchers[0], task)
                self.audit.log(log, state, [prompt])
                self.audit.task(log, state)
            for task in followers:
                task.cancel()
            for watcher in watchers:
                watcher.close()
        self.audit_machine()

    async def strike_while_working(self, agents, tasks):
        async with asyncio.timeout(None) as deadline, asyncio.TaskGroup() as group:
            for agent in agents:
                group.create_task(self.work(agent))
            for _ in range(0, len(agents), SESSIONS_PER_TASK):
                group.create_task(self.work_on_tasks(tasks))
            while self.faults.total() - self.faults["pause"] - self.faults["host"] < self.options.kills:
                await self.strike()
            self.over = True
            deadline.reschedule(asyncio.get_running_loop().time() + STUCK_SECONDS)

    async def audit_session(self, connection, agent, *, asks):
        await agent.abort()
        await agent.prompt(f"{LAST_PROMPT}{agent.id}")
        await agent.wait()
        log, state = await read_log(connection, agent.id)
        self.audit.log(log, state, self.acknowledged[agent.id])
        self.audit.context(log, self.model.last_requests[agent.id])
        if asks:
            self.audit.approvals(log, state)
        for seen in (seen for viewed, seen in self.views if viewed == agent.id):
            while len(seen) < len(log):
                await asyncio.sleep(0.01)
            self.audit.require(encode(seen[: len(log)]) == encode(log), "a follower's view differs from the log")

    def audit_machine(self):
        audit = self.audit
        runs = Counter(map(int, self.model.effects.read_text().split()))
        audit.commands(runs)
        audit.checkout(self.checkout, self.commits)
        audit.model(self.model.served)
        audit.require(not self.harness.pids("sleep"), "a process was orphaned")
        wait_for(lambda: not self.harness.pids("inspan extensions"), "the hosts to end with their sessions")
        audit.require("Traceback" not in self.harness.agent_dir.log.read_text(), "an actor met a bug")
        for feature in FEATURES if self.options.kills >= KILLS_FOR_EVERY_FEATURE else ():
            audit.require(audit.used[feature], f"there were no {feature} to check")
        records = sum(len(seen) for _, seen in self.views) // 3
        slow = statistics.quantiles(self.recoveries, n=20)[-1]
        print(f"faults: {dict(self.faults)}")
        print(f"{len(runs)} commands, {sum(map(len, self.acknowledged.values()))} inputs, {records} records")
        print(", ".join(f"{audit.used[feature]} {feature}" for feature in FEATURES))
        print(f"a whole new turn after a kill: median {statistics.median(self.recoveries):.2f} s, p95 {slow:.2f} s")


async def read_log(connection, session):
    """A session's records, and the state that the store has for the last of them."""
    state = await connection.store.ask(ReadState(session))
    follower = Follower(connection, state, 0, live=False)
    log = []
    while len(log) < state.seq:
        log += await follower.next()
    return log[: state.seq], state  # a summary that was begun in the background may have ended since


def parent_of(pid):
    """The parent's pid, or None if the process has ended."""
    listed = subprocess.run(["ps", "-o", "ppid=", "-p", str(pid)], capture_output=True).stdout.strip()
    return int(listed) if listed else None


def send(pids, how):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, how)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--sessions", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--honcho", action="store_true", help="start the fleet from the Procfile")
    options = parser.parse_args()
    with Harness() as harness:
        harness.offer(LARGE, FOR_TASKS, **SMALL)
        harness.configure(compaction={"keepRecentTokens": 1000}, defaultTools=["+sleep"])
        harness.model.requests = deque(maxlen=1)
        os.environ.clear()
        os.environ.update(harness.env)
        chaos = Chaos(harness, options)
        harness.model.script = chaos.model.reply
        try:
            asyncio.run(chaos.run())
        except BaseException:
            chaos.audit.broken.append("the run did not finish")
            raise
        finally:
            if chaos.audit.broken:
                lines = harness.agent_dir.log.read_text().splitlines()
                unusual = [line for line in lines if " INFO " not in line and "killed by signal 9" not in line]
                print(*unusual[-200:], sep="\n")
    print("\n".join(f"BROKEN: {what}" for what in sorted(set(chaos.audit.broken))) or "Every promise held.")
    return bool(chaos.audit.broken)


if __name__ == "__main__":
    sys.exit(main())
