"""Made-up sessions of several shapes, for `BilledSession`. Each takes a source of chance and a number of turns."""

from inspan.bus.model.conversation import Text
from inspan.bus.model.tools import ToolResult
from support.billed_session import Turn, Use
from support.gateway import PICTURE


def text(label, tokens):
    return f"{label} " + "abc " * tokens


def shell(label, tokens, seconds=1):
    return Use("bash", {"command": f"run {label}"}, text(f"output of {label}", tokens), seconds)


def read(path, label, tokens):
    return Use("read", {"path": path}, text(label, tokens))


def edit(path, label, tokens=50):
    return Use("edit", {"path": path, "edits": [{"oldText": "old", "newText": text(label, tokens)}]}, "Done.")


def write(path, label, tokens):
    return Use("write", {"path": path, "content": text(label, tokens)}, "Done.")


def long_test_output(session, chance, turns):
    """One task, in which every other call prints as much as a result can hold."""
    uses = (shell(at, chance.randint(6000, 12_000), 40) if at % 2 else edit("main.py", at) for at in range(turns))
    session.prompt("Fix the tests.", [Turn((use,)) for use in uses])


def many_small_prompts(session, chance, turns):
    """A conversation with a short pause after each answer, and few calls."""
    for at in range(turns // 2):
        looks = [Turn((shell(at, chance.randint(20, 1500)),))] * (chance.random() < 0.8)
        session.prompt(text(f"question {at}", 30), [*looks, Turn(prose=text("answer", chance.randint(50, 900)))])
        session.pause(chance.randint(5, 120))


def images(session, chance, turns):
    """Changes to a page, each followed by a few screenshots."""
    screenshot = Use("read", {"path": "page.png"}, ToolResult((Text("Image file page.png"), PICTURE)))
    uses = ((screenshot,) * chance.randint(1, 3) if at % 2 else (edit("page.css", at, 200),) for at in range(turns))
    session.prompt("Match the design.", map(Turn, uses))


def wide_reading(session, chance, turns):
    """A review, which now and then reads dozens of files in one reply."""
    counts = (chance.choice((1, 1, 1, 2, 3, 24)) for _ in range(turns))
    uses = ([read(f"{at}/{each}.py", at, chance.randint(50, 1500)) for each in range(n)] for at, n in enumerate(counts))
    session.prompt("Review it all.", [Turn(tuple(each), text("note", 40)) for each in uses])


def coding_with_breaks(session, chance, turns):
    """Tasks of ten turns on a few files, with slow builds and with breaks of up to two hours."""
    for task in range(turns // 10):
        path = f"file{chance.randrange(5)}.py"
        choices = (
            read(path, task, chance.randint(1000, 8000)),
            write(f"new{task}.py", task, chance.randint(500, 3000)),
            edit(path, task, chance.randint(30, 400)),
            shell(task, chance.randint(20, 3000), chance.choice((1, 1, 30, 700))),
        )
        session.prompt(f"Task {task}", [Turn((use,), "Next.") for use in chance.choices(choices, (2, 1, 3, 3), k=9)])
        session.pause(chance.choice((30, 30, 200, 600, 7200)))


WORKLOADS = (long_test_output, many_small_prompts, images, wide_reading, coding_with_breaks)
