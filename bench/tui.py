"""Times the terminal UI as a person meets it: the real command on a pseudo-terminal. Linux only.

python bench/tui.py [opening] [streaming] [board] [idle]
"""

import fcntl
import os
import pty
import select
import statistics
import struct
import sys
import termios
import time
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from inspan.bus.model.config import Config
from inspan.bus.model.placement import Checkpoint, SyncedCopy
from inspan.frontends.testing.scripted_model import Response, chunk, ending, say
from support.board import checkout, playing
from support.fleet import Harness
from support.store import StoreHarness
from support.tui import write_history

SECTION = (
    "## Step {0}\n\nSome **bold** prose with `code{0}` in it, long enough to wrap.\n\n```python\nx = f({0})\n```\n\n"
)
REPLIES = {
    "20 KB of sections": ("".join(map(SECTION.format, range(200))), 20),
    "300 KB in one listing": (
        "```python\n" + "".join(f"x{n} = f({n}, 'text')  # note\n" for n in range(9500)) + "```\n",
        300,
    ),
    "300 KB in one line": ("".join(f"wörd{n} 漢字 " for n in range(19_000)), 230),
}


class Terminal:
    def __init__(self, harness: Harness, *arguments: str) -> None:
        self.screen, tty = pty.openpty()
        fcntl.ioctl(tty, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 120, 0, 0))
        self.began = time.perf_counter()
        self.process = harness.start(*arguments, stdin=tty, stdout=tty, stderr=tty, start_new_session=True)
        os.close(tty)

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        os.close(self.screen)

    def press(self, keys: str) -> None:
        self.began = time.perf_counter()
        os.write(self.screen, keys.encode())

    def until(self, text: str) -> float:
        """Milliseconds since the launch or the last key."""
        tail = b""
        while text.encode() not in tail:
            if not select.select([self.screen], [], [], 60)[0]:
                raise TimeoutError(f"never saw {text!r}")
            tail = tail[-64:] + os.read(self.screen, 1 << 16)
        return (time.perf_counter() - self.began) * 1000

    def rest(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and select.select([self.screen], [], [], left)[0]:
            os.read(self.screen, 1 << 16)


def cpu_ms(pids: list[int]) -> float:
    threads = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e6


def memory_mb(pids: list[int]) -> float:
    sums = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(text.split("Pss:")[1].split()[0]) for text in sums) / 1024


def paced(text: str, size: int) -> Iterator[bytes]:
    for start in range(0, len(text), size):
        yield chunk({"content": text[start : start + size]})
        time.sleep(0.005)
    yield chunk({"content": "\n\nTHEEND"}) + ending()


def opening(harness: Harness) -> None:
    write_history(harness.root / "long.jsonl", harness.project, 50_000, compact_every=100)
    harness.run("import", harness.root / "long.jsonl")
    harness.run("search", "question")  # waits until the index is made
    empty, long = [], []
    for _ in range(7):
        with Terminal(harness) as terminal:
            empty.append(terminal.until("% of"))
        with Terminal(harness, "attach", "history") as terminal:
            long.append(terminal.until("answer 49999"))
    report("open an empty session, ms", statistics.median(empty))
    report("open 100,000 entries, ms", statistics.median(long))
    with Terminal(harness, "attach", "history") as terminal:
        terminal.until("answer 49999")
        terminal.press("\x1b[1;5H")
        report("go to their start, ms", terminal.until("question 0"))
        terminal.press("/tree\r")
        report("open their tree, ms", terminal.until("go there"))
        terminal.press("31337")
        report("search their tree, ms", terminal.until("answer 31337"))


def streaming(harness: Harness) -> None:
    for name, (text, size) in REPLIES.items():
        harness.model.play(say("READY"), Response(paced(text, size)), Response(paced(text, size)))
        with Terminal(harness, "hi") as terminal:
            terminal.until("READY")
            terminal.rest(0.5)
            app, everything = cpu_ms([terminal.process.pid]), cpu_ms(harness.pids())
            terminal.press("go\r")
            terminal.until("THEEND")
            report(f"{name}: CPU of the app, ms", cpu_ms([terminal.process.pid]) - app)
            report(f"{name}: CPU of app and fleet, ms", cpu_ms(harness.pids()) - everything)
            report(f"{name}: memory of app and fleet, MB", memory_mb(harness.pids()))
            terminal.press("again\r")
            echoes = []
            for number in range(150):
                terminal.rest(0.02)
                terminal.press(letter := chr(0xAC00 + number))
                echoes.append(terminal.until(letter))
            report(f"{name}: key echo, median ms", statistics.median(echoes))
            report(f"{name}: key echo, 99th percentile ms", statistics.quantiles(echoes, n=100, method="inclusive")[-1])
        harness.run("stop", "--all")


def board(harness: Harness) -> None:
    """The board with 500 tasks that are ready to review, and the review of a diff of 50,000 lines."""
    checkout(harness)
    harness.run("down")
    with StoreHarness(harness.root) as store:
        base = Checkpoint("0" * 40, None)
        config = Config(str(harness.project), placement=SyncedCopy(None, str(harness.project), "", base, base))
        for number in range(500):
            prompt = {"role": "user", "content": f"{chr(0xAC00 + number)} make loading async", "timestamp": 0}
            store.create(f"t{number:03}", config)
            store.append(
                f"t{number:03}", {"type": "message", "id": "a", "parentId": None, "timestamp": "", "message": prompt}
            )
    many_files = "for n in $(seq 100 199); do seq 500 | sed 's/.*/x& = f(&)/' > m$n.py; done; echo THEEND > z"
    harness.model.follow(playing({"large": [[many_files], "Written."]}))
    harness.run("--worktree", "-p", "large")
    with Terminal(harness) as terminal:
        terminal.until("% of")
        terminal.press("\x1bOQ")
        report("open the board with 500 tasks, at launch, ms", terminal.until("501 ready"))
        openings, moves = [], []
        for _ in range(5):
            terminal.press("q")
            terminal.until("% of")
            terminal.rest(0.2)
            terminal.press("\x1bOQ")
            openings.append(terminal.until("enter"))
        for number in range(100):
            terminal.rest(0.03)
            terminal.press("j")
            moves.append(terminal.until(chr(0xAC00 + number)))
        report("open it again, ms", statistics.median(openings))
        report("move its cursor, median ms", statistics.median(moves))
        report("move its cursor, slowest ms", max(moves))
        terminal.rest(0.3)
        terminal.press("\x1b[Hv")
        report("review 50,000 lines in 101 files, ms", terminal.until("x1"))
        terminal.rest(0.3)
        terminal.press("\x1b[F")
        report("go to their end, ms", terminal.until("THEEND"))


def idle(harness: Harness) -> None:
    with Terminal(harness, "hi") as terminal:
        terminal.until("ok")
        terminal.rest(3)
        app, everything = cpu_ms([terminal.process.pid]), cpu_ms(harness.pids())
        terminal.rest(10)
        report("idle app, % of a core", (cpu_ms([terminal.process.pid]) - app) / 100)
        report("idle app and fleet, % of a core", (cpu_ms(harness.pids()) - everything) / 100)


def report(figure: str, value: float) -> None:
    print(f"{figure:58}{value:9.2f}", flush=True)


if __name__ == "__main__":
    for workload in (opening, streaming, board, idle):
        if workload.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with Harness() as scratch:
                scratch.run("-p", "warm")
                workload(scratch)
