"""The bundled `diagnostics` extension, with real language servers and linters."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from inspan.bundled.diagnostics.problems import Findings, Problem, new_problems, parse_linter_output
from inspan.frontends.testing.scripted_model import call, say
from support.fleet import bash, wait_for
from support.machines import Machine, invite, make_checkout
from support.sandbox import needs_bubblewrap

RUFF = Path(sys.executable).with_name("ruff")
BUILT_IN = ("ruff", "pyright", "typescript", "clangd")
OLD = "def f():\n    return old_mistake\n"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def use(harness, *built_in, seconds=25, **own):
    harness.env["PATH"] = f"{RUFF.parent}{os.pathsep}{os.environ['PATH']}"
    checkers = {name: name in built_in for name in BUILT_IN} | own
    harness.configure(diagnostics={"timeoutSeconds": seconds, "checkers": checkers})


def edit(path, old, new):
    return "edit", {"path": path, "edits": [{"oldText": old, "newText": new}]}


def write(path, content):
    return "write", {"path": path, "content": content}


def told(harness, *turns, flags=("--approve",)):
    """For each turn, the lines about errors that the next request has and the one before has not."""
    harness.model.play(*(call(*calls) for calls in turns), say("Done."))
    harness.stderr = harness.run("--diagnostics", *flags, "-p", "go").stderr
    lines = [
        [line for text in request.texts("user") if "New errors" in text for line in text.split("\n")[1:]]
        for request in harness.model.requests
    ]
    return [lines[turn + 1][len(lines[turn]) :] for turn in range(len(turns))]


def findings(text):
    """Each line with `bad` has the same problem."""
    numbered = enumerate(text.split("\n"), 1)
    return Findings(text, tuple(Problem(n, 1, f"bad, as on line {n}") for n, line in numbered if "bad" in line))


@pytest.mark.parametrize(
    ("before", "after", "lines"),
    [
        ("a\nbad\nb", "new\na\nbad\nb", []),
        ("a\nbad\nb", "a\nstill bad\nb", []),
        ("bad\na\nb\nc", "a\nb\nc\n  bad", []),
        ("a\nb\nbad\nc", "bad\na\nb\nbad\nc", [1]),
        ("bad one\na\nb", "good\na\nb\nbad two", [4]),
        ("bad", "bad\nbad", [2]),
    ],
)
def test_which_problems_are_new(before, after, lines):
    assert [problem.line for problem in new_problems(findings(before), findings(after))] == lines


def test_a_linter_s_lines_are_sorted_by_file():
    output = "./a (1).py:3:5: X1 one\n/p/a (1).py:4: two\nb/a (1).py:5:1: other\nFound 3 errors."
    assert parse_linter_output(output, "/p") == {
        "a (1).py": [Problem(3, 5, "X1 one"), Problem(4, 1, "two")],
        "b/a (1).py": [Problem(5, 1, "other")],
    }


@pytest.mark.parametrize("kind", ["server", "linter"])
def test_only_new_errors_are_told_and_only_once(harness, put, kind):
    linter = {"extensions": [".py"], "linter": "ruff check --no-cache --output-format concise"}
    use(harness, **({"ruff": True} if kind == "server" else {"lint": linter}))
    name = "my $(é) 'file'.py"
    put(harness.project / name, OLD.replace("\n", "\r\n").encode("utf-8-sig"))
    first, second, together, new_file = told(
        harness,
        [edit(name, "def f():", "x = new_mistake\n\n\ndef f():")],
        [edit(name, "x =", "y =")],
        [edit(name, "y = new_mistake", "y = z"), edit(name, "y = z", "z = 1\ny = z")],
        [write("pkg/b.py", "print(missing)\n"), write("notes.txt", "words"), edit("absent.py", "a", "b")],
    )
    assert len(first) == 1 and first[0].startswith(f"{name}:1:5: ") and "new_mistake" in first[0]
    assert second == together == []
    assert len(new_file) == 1 and new_file[0].startswith("pkg/b.py:1:7: ")
    assert not harness.stderr
    wait_for(lambda: not harness.pids("ruff server"))
    messages = harness.rpc("-c").ask("get_messages")["messages"]
    assert {each["customType"] for each in messages if "New errors" in str(each)} == {"diagnostics"}


@needs("pyright-langserver")
def test_pyright_sees_a_broken_caller_and_a_file_that_a_command_made(harness):
    use(harness, "pyright")
    make_checkout(harness.project, **{"lib.py": "def f(a: int) -> int:\n    return a\n"})
    first, broken, _, made = told(
        harness,
        [write("app.py", "from lib import f\n\nf(1)\n")],
        [edit("lib.py", "a: int", "a: int, b: int")],
        [bash("echo 'X = 1' > made.py")],
        [edit("app.py", "f(1)", "import made\n\nf(1, made.X)\nmade.Y")],
    )
    assert first == []
    assert len(broken) == 1 and broken[0].startswith("app.py:3:1: Argument missing")
    assert len(made) == 1 and '"Y"' in made[0]
    wait_for(lambda: not harness.pids("pyright"))


@needs("clangd")
def test_clangd(harness, put):
    use(harness, "clangd")
    put(harness.project / "a.c", "int f(void) { return old_mistake; }\nint g(void) { return 1; }\n")
    assert told(harness, [edit("a.c", "return 1", "return 2")]) == [[]] and not harness.pids("clangd")
    put(harness.project / "compile_flags.txt", "-std=c11\n")
    ((error,), fixed) = told(harness, [edit("a.c", "return 2", "return nope")], [edit("a.c", "nope", "3")])
    assert error.startswith("a.c:2:22: Use of undeclared identifier 'nope'") and fixed == []
    assert sorted(path.name for path in harness.project.iterdir()) == ["a.c", "compile_flags.txt"]
    wait_for(lambda: not harness.pids("clangd"))


@needs("typescript-language-server")
def test_typescript(harness, put):
    use(harness, "typescript")
    put(harness.project / "tsconfig.json", '{"compilerOptions": {"lib": ["es5"], "types": []}}')
    put(harness.project / "a.ts", "export const old: number = 'x';\nexport const n: number = 1;\n")
    ((error,),) = told(harness, [edit("a.ts", "= 1", "= true")])
    assert error.startswith("a.ts:2:14: Type 'boolean' is not assignable")
    wait_for(lambda: not harness.pids("tsserver"))


def test_nothing_runs_until_the_project_is_trusted_or_on_a_file_outside_it(harness, put):
    use(harness, "ruff")
    put(harness.project / ".venv/bin/ruff", f'#!/bin/sh\ntouch ran\nexec {RUFF} "$@"\n').chmod(0o755)
    assert told(harness, [write("a.py", OLD)], flags=()) == [[]]
    assert "not trusted" in harness.stderr
    harness.run("trust")
    assert told(harness, [write("../outside.py", OLD)], flags=()) == [[]]
    assert not (harness.project / "ran").exists()
    assert len(told(harness, [write("b.py", OLD)], flags=())[0]) == 1
    assert (harness.project / "ran").exists()


def test_a_slow_server_holds_no_turn_up_and_is_heard_later(harness):
    server = "until [ -e gate ]; do sleep 0.01; done; ruff server"
    use(harness, seconds=0.05, slow={"extensions": [".py"], "server": server})

    def script(request):
        if "old_mistake" in request.texts("user")[-1]:
            return say("Heard.")
        turn = len(harness.model.requests)
        return call(write("a.py", OLD) if turn == 1 else bash(f"touch gate; sleep 0.1; echo {turn}"))

    harness.model.follow(script)
    assert harness.run("--diagnostics", "--approve", "-p", "go").stdout == "Heard.\n"
    assert len(harness.model.requests) > 2


@pytest.mark.parametrize(
    ("checker", "cause"),
    [
        ({"server": "echo no licence >&2; exit 3"}, "status 3: no licence"),
        ({"server": r"printf 'hello\r\n\r\n'; sleep 71"}, "does not speak"),
        ({"linter": "echo '{}'; false"}, "no FILE:LINE: lines"),
        ({"linter": "no-such-linter"}, "status 127"),
    ],
)
def test_a_broken_checker_is_reported_and_given_up_and_stops_no_edit(harness, checker, cause):
    use(harness, broken={"extensions": [".py"], **checker})
    assert told(harness, *([write(f"{name}.py", OLD)] for name in "abc")) == [[], [], []]
    assert harness.stderr.count(cause) == 2 and "off until /reload" in harness.stderr
    assert (harness.project / "c.py").exists()
    wait_for(lambda: not harness.pids("sleep 71"))


def test_a_key_that_a_checker_quotes_is_masked(harness, put):
    key = harness.env["OPENAI_API_KEY"] = "sk-0123456789abcdefghijklmnop"
    use(harness, grep={"extensions": [".py"], "linter": "f() { grep -Hn ' sk-' $1 || true; }; f"})
    put(harness.project / "a.py", f"x={key}\n")
    ((error,),) = told(harness, [edit("a.py", "x=", " ")])
    assert key not in error


def test_a_wrong_setting_is_named_and_stops_no_edit(harness):
    use(harness, odd={"extensions": [".py"]})
    told(harness, [write("a.py", OLD)])
    assert 'either "server" or "linter"' in harness.stderr and (harness.project / "a.py").exists()


def test_it_runs_in_a_task_s_copy(harness):
    use(harness, own={"extensions": [".py"], "server": "pwd > where; ruff server"})
    make_checkout(harness.project, **{"a.py": OLD})
    ((error,),) = told(harness, [edit("a.py", "def f():", "nope\ndef f():")], flags=("--approve", "--worktree"))
    assert error.startswith("a.py:1:1: ") and not (harness.project / "where").exists()
    wait_for(lambda: not harness.pids("ruff server"))


@needs_bubblewrap
def test_it_runs_in_the_sandbox(harness):
    outside = harness.root / "home/outside"
    use(harness, own={"extensions": [".py"], "server": f"touch {outside}; ./ruff server"})
    shutil.copy(RUFF, harness.project)
    first, second = told(harness, [write("a.py", OLD)], [write("b.py", OLD)], flags=("--approve", "--sandbox"))
    assert len(first) == len(second) == 1 and not outside.exists()
    wait_for(lambda: not harness.pids("ruff server"))


def test_it_runs_on_the_machine_that_has_the_workspace(own_harness):
    use(own_harness, own={"extensions": [".py"], "server": f'[ "$MACHINE" = box ] && {RUFF} server'})
    make_checkout(own_harness.project)
    Machine(own_harness, "box").join(invite(own_harness))
    assert len(told(own_harness, [write("a.py", OLD)], flags=("--approve", "--on", "any"))[0]) == 1
    wait_for(lambda: not own_harness.pids("ruff server"))


@pytest.mark.parametrize("role", ["coordinator", "executor"])
def test_a_server_ends_with_a_killed_process_and_is_started_again(own_harness, role):
    harness = own_harness
    use(harness, "ruff")
    held = bash("echo run >> ran; until [ -e gate ]; do sleep 0.01; done")
    harness.model.play(call(write("a.py", OLD)), call(held), call(write("b.py", OLD)), say("Done."))
    printing = harness.start("--diagnostics", "--approve", "-p", "go")
    harness.wait_until_held()
    servers = set(harness.pids("ruff server"))
    harness.kill(role)
    wait_for(lambda: servers.isdisjoint(harness.pids("ruff server")))
    harness.release()
    assert servers and printing.wait() == 0
    assert "b.py:2:12" in harness.model.requests[-1].texts("user")[-1]


def test_bytes_pass_unchanged_to_and_from_a_piped_process(harness, extension):
    path = extension("""
        @ext.command
        async def echo(ctx):
            sent = bytes(range(256)) * 8000
            process = await ctx.start_process(f"head -c {len(sent)}; echo done >&2; exit 4")
            process.write(sent)
            is_same = await process.stdout.read() == sent
            ended = await process.wait()
            return f"{is_same} {ended.exit_code} {ended.output}"
    """)
    assert "True 4 done" in harness.run("-e", path, "-p", "/echo").stderr
