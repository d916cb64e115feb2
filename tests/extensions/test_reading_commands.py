"""Which scripts only read: by example, and against what bash and the programs really do."""

import json
import os
import random
import shutil
import subprocess

import pytest

from inspan.bundled.approvals.commands import pattern_for
from inspan.bundled.shell.git import is_harmless
from inspan.bundled.shell.parsing import simple_commands
from inspan.bundled.shell.programs import GIT_COMMANDS, PROGRAMS
from inspan.bundled.shell.reading import readings
from inspan.frontends.testing.scripted_model import call, say
from support.fleet import bash
from support.sandbox import needs_bubblewrap

BASH = shutil.which("bash")
READING = r"""
git log --oneline -10
git --no-pager -C src diff HEAD~1 --stat -- '*.py'
git status -sb && git branch -a; git log -p -n 3 --format='%h %s' | head -50
git branch --list 'fix/*'
cd src && rg -n "def \w+\(" --type py -g '!tests' | sort -u | uniq -c
grep -rn "a\|b$" src/*.py --include=*.py 2>/dev/null || echo "--- none ---"
find . -type f \( -name '*.py' -o -name "*.md" \) ! -path './.git/*' -mtime -3 | wc -l
sed -n '10,20p;/^def /p' a.py
sed 's/a/b/g' a.py 2>&1 # a comment
ls -la ~/größe
git tag -l 'v*' && git branch -a --contains HEAD~2 && git branch -r --list 'origin/*'
git remote get-url origin; git worktree list; git reflog -5; git show-ref --tags; git check-ignore -v build
command -v ruff
git log @{u}.. HEAD@{1} --color-words && git rev-parse HEAD^{tree}
ls *.md && wc -l *.py && grep -n a *
""".strip().split("\n")
NOT_READING = r"""
ls $(touch x)
ls `touch x`
ls "$(touch x)"
ls ${x:=1}
cat <(touch x)
ls > x
ls >> x
ls >& x
ls 2>x
ls >/dev/null x
ls >/dev/nullx
cat <<EOF
cat <> x
ls & touch x
(touch x)
ls; touch x
ls {a,b}
sort @{a,-ox}
sort {@{a},-ox}
ls @{1..3}
ls $@{a}
X=1 ls
X=1; ls
export X=1
./ls
PAGER=x git log
git -c core.pager=x log
git --git-dir=x log
git --exec-path=x log
git diff --output=x
git diff --output x
git diff --out=x
git log -p --ext-diff
git show --textconv
git log --format=%G?
git log --help
git grep -Ox a
git grep --open-files-in-pager=x a
git branch x
git branch -D x
git tag x
git branch -l --no-list x
git branch --format --list x
git branch -v x
git remote set-url a b
git worktree add x
git reflog expire --all
command ls
command touch -v x
git stash
git remote add a b
git config a.b c
git st
find . -exec touch x \;
find . -delete
find . -fprint x
find *
sed -i s/a/b/ x
sed -ni 1p x
sed -n 1p x --in-place
sed -n 'w x' a
sed 's/a/b/w x' a
sed s/a/b/e a
sed -n -e 1p -e 1e a
sort -o x a
sort -uo x a
sort --out=x a
sort --compress-program=x a
sort *
uniq a x
uniq a -c
uniq ./*
rg --pre x a
rg --pre=x a
rg -z a
rg a -*
rg a *.py
rg a [-]-pre=x
tree -o x
date 010100002020
test -v 'a[$(touch x)]'
ls; cd sub; git status
env
xargs ls
awk 1 a
""".strip().split("\n")


def only_reads(script):
    found = readings(simple_commands(script) or ())
    return bool(found) and None not in found


def test_scripts_that_only_read_and_their_lookalikes():
    assert [script for script in READING if not only_reads(script)] == []
    assert [script for script in ("", "ls\rx", "l\\\ns", *NOT_READING) if only_reads(script)] == []


def test_the_words_that_are_parsed_are_those_that_bash_passes():
    pieces = [
        *"ab1- \t\n;|'\"\\#$=,!~",
        "f ",
        "; f ",
        "\nf ",
        "&&",
        "\\\n",
        "2>&1",
        " 2>/dev/null",
        "''",
        '"$"',
        "é",
        "{",
    ]
    chance = random.Random(7)
    cases = {}
    while len(cases) < 1500:
        script = "f " + "".join(chance.choices(pieces, k=chance.randint(2, 10)))
        commands = simple_commands(script)
        if commands and all(each[0].text == "f" and not any("~" in word.source for word in each) for each in commands):
            cases[script] = sorted(
                "".join(f"<{word.text}>" for word in each[1:]).replace("\n", "N") for each in commands
            )
    runner = """
        f() { local line=; for each; do line+="<$each>"; done; printf '%s\\1' "${line//$'\\n'/N}" >&3; }
        command_not_found_handle() { f RAN "$@"; }
        while IFS= read -r -d '' script; do eval "$script" 3>&1 >/dev/null </dev/null; printf '\\0'; done
    """
    done = subprocess.run([BASH, "-c", runner], input="\0".join([*cases, ""]), capture_output=True, text=True)
    for (script, expected), output in zip(cases.items(), done.stdout.split("\0")[:-1], strict=True):
        passed = sorted(output.split("\1")[:-1])
        assert set(passed) <= set(expected) if "||" in script else passed == expected, script


def git(folder, *arguments):
    identity = ("-c", "user.name=a", "-c", "user.email=a@b", "-c", "protocol.file.allow=always")
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", *identity, *arguments], cwd=folder, env=environment, check=True, capture_output=True)


def repository(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, text in {"a": "b\na\n", **files}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "init")
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "first")
    return folder


def test_random_calls_that_count_as_reading_change_and_run_nothing(tmp_path):
    """The folder has files whose names are options, for globs to find, and a program that leaves a mark."""
    project = repository(
        tmp_path / "project", **dict.fromkeys(["b", "-ox", "-i", "-delete", "--pre=mark", "--output=x"], "1\n")
    )
    (tmp_path / "mark").write_text(f"#!/bin/sh\n: > {project}/marked\n")
    (tmp_path / "mark").chmod(0o755)
    harmful = [
        "-o",
        "-ox",
        "-i",
        "-d",
        "-D",
        "-m",
        "--output=x",
        "--out=x",
        "--pre=mark",
        "--pre",
        "-Omark",
        "-exec",
        "-delete",
        "-fprint",
        "'w",
        "x'",
        "1emark",
        "s/a/b/wx",
    ]
    plain = ["a", "b", "x", "mark", "--", "-", ".", "*", "./*", "?ox", "[a-z]", "1p", "list", "HEAD", "\\;"]
    programs = [*PROGRAMS.items(), *((f"git {name}", each) for name, each in GIT_COMMANDS.items())]
    chance = random.Random(3)
    scripts = set()
    while len(scripts) < 700:
        name, program = chance.choice(programs)
        own = [*(f"-{letter}" for letter in program.flags + program.valued), *program.long.split()] or plain
        clusters = [f"{each}{letter}" for each in own for letter in "oi"]
        groups = chance.choices((own, plain, plain, harmful, clusters), k=chance.randint(1, 4))
        script = " ".join((name, *map(chance.choice, groups)))
        if only_reads(script):
            scripts.add(script)

    def files():
        return {path: path.read_bytes() for path in project.rglob("*") if path.is_file() and path.name != "index"}

    before = files()
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    whole = "\n".join(f"({script})" for script in sorted(scripts))
    subprocess.run([BASH, "-c", whole], cwd=project, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    assert files() == before


@pytest.mark.parametrize(
    "key",
    [
        "core.fsmonitor",
        "core.pager",
        "diff.external",
        "diff.x.textconv",
        "filter.x.clean",
        "include.path",
        "remote.origin.promisor",
        "gpg.program",
        "log.showsignature",
        "extensions.partialclone",
        "some.future",
    ],
)
def test_a_repositorys_config_may_name_no_program(key):
    usual = "global\tcore.pager\nlocal\tcore.bare\nlocal\tremote.origin.url\nlocal\tbranch.a.b.merge\n"
    assert is_harmless(usual) and not is_harmless(f"{usual}local\t{key}") and not is_harmless(f"{usual}worktree\t{key}")


def outcomes(harness, scripts, *flags):
    """What comes of each script in a run where nobody can answer."""
    harness.model.play(call(*map(bash, scripts)), say("ok"))
    harness.run(*flags, "-p", "go")
    signs = {"needs the user's approval": "ask", "rules do not allow": "deny", "accepts a plan": "blocked"}
    results = harness.model.requests[-1].texts("tool")
    return {
        script: next((outcome for sign, outcome in signs.items() if sign in result), "ran")
        for script, result in zip(scripts, results, strict=True)
    }


@pytest.mark.parametrize(("mode", "refused"), [("plan", "blocked"), ("ask", "ask")])
def test_git_reads_freely_unless_a_repository_would_have_it_run_a_program(harness, mode, refused):
    mark = f"touch {harness.root}/marked #"
    repository(harness.project)
    for name in ("configured", "hooked", "outer", "plain outer"):
        repository(harness.project / name)
    git(harness.project / "configured", "config", "core.fsmonitor", mark)
    (harness.project / "hooked/.git/hooks").mkdir(exist_ok=True)
    (harness.project / "hooked/.git/hooks/post-index-change").write_text(mark)
    for name in ("outer", "plain outer"):
        git(harness.project / name, "submodule", "add", str(harness.project), "sub module")
    git(harness.project / "outer/sub module", "config", "core.fsmonitor", mark)
    expected = dict.fromkeys(
        ["git status", "git log -p | head", "cd 'plain outer' && git status", "ls configured"], "ran"
    )
    expected |= dict.fromkeys(
        ["git -C configured status", "cd configured; git diff", "cd hooked && git status"], refused
    )
    expected |= dict.fromkeys(["git -C outer status", "cd missing; git status", "touch x"], refused)
    assert outcomes(harness, list(expected), "--permission-mode", mode) == expected
    assert not (harness.root / "marked").exists()


@pytest.mark.parametrize("flag", ["--worktree", pytest.param("--sandbox", marks=needs_bubblewrap)])
def test_a_repository_is_judged_where_the_tools_run(harness, flag):
    repository(harness.project, **{"keys/k": "HUSH"})
    harness.configure(approvals={"deny": ["read(./keys)"]})
    expected = {"git status": "ran", "git log --oneline": "ran", "cat keys/*": "deny", "touch x": "blocked"}
    assert outcomes(harness, list(expected), "--plan", flag) == expected


def test_commands_that_reach_what_a_rule_protects_do_not_pass_as_reading(harness):
    repository(harness.project, **{"old.pem": "HUSH", "src/a.py": "x", "keys/k": "HUSH", "deep/.env": "HUSH"})
    git(harness.project, "rm", "old.pem")
    git(harness.project, "commit", "-m", "second")
    (harness.project / "link").symlink_to("deep/.env")
    (harness.project / "out").symlink_to(harness.root)
    (harness.project / "odd").mkdir()
    (harness.project / "odd/-f.env").touch()
    rules = {"deny": ["read(.env)", "read(./keys)"], "allow": ["bash(touch *)", "bash(ln *)"]}
    harness.configure(approvals=rules)
    passing = [
        "cat src/*.py a",
        "grep -rn keys src",
        "cat a | grep b",
        "ls -R",
        "git log --stat",
        "cd src && touch b | cat",
        "grep -r -- keys src",
    ]
    expected = dict.fromkeys(passing, "ran")
    expected |= dict.fromkeys(
        ["cat deep/.e*", "cat link", "cd keys && cat k", "ls keys", "touch b; head deep/.ENV deep/.env"], "deny"
    )
    expected |= dict.fromkeys(["grep -v -- -n link", "grep -v - link", "rg -v -- --- link"], "deny")
    searching = [
        "grep -r HUSH",
        "grep -r -e HUSH deep",
        "grep -r -A 1 HUSH",
        "git show HEAD:keys/k",
        "diff -rN deep src",
    ]
    expected |= dict.fromkeys([*searching, "cd .. && touch b", "cd out && touch b", "cd odd && grep HUSH *"], "ask")
    expected |= {"ln -s keys/k new && cat new": "ask"}
    expected |= {"cat /proc/self/cwd/keys/k": "ask"} if os.path.exists("/proc/self") else {}
    assert outcomes(harness, list(expected)) == expected
    assert outcomes(harness, ["cat link", "rm a"], "--permission-mode", "allow-all") == {
        "cat link": "deny",
        "rm a": "ran",
    }
    for name, outcome in (("*.pem", "ask"), ("*.key", "ran")):
        harness.configure(approvals={"ask": [f"read({name})"]})
        assert outcomes(harness, ["git log -p -- src"]) == {"git log -p -- src": outcome}
    assert "HUSH" not in json.dumps([request.json for request in harness.model.requests])


def test_a_rule_on_read_covers_a_job_and_a_name_that_only_looks_the_same(harness):
    repository(harness.project, **{"my keys/k": "HUSH"})
    harness.configure(approvals={"default": "allow", "deny": ["read(./my keys)"]})
    job = "job_start", {"command": "cat my*/k"}
    harness.model.play(call(job, ("read", {"path": "my\u00a0keys/k"})), say("ok"))
    harness.run("--jobs", "-p", "go")
    assert ["rules do not allow" in result for result in harness.model.requests[-1].texts("tool")] == [True, True]


def test_where_the_default_is_to_deny_only_the_listed_commands_run(harness):
    harness.configure(approvals={"default": "deny", "allow": ["bash(ls *)"]})
    expected = {"ls": "ran", "cat a": "deny", "ls | wc": "deny"}
    assert outcomes(harness, list(expected)) == expected


@pytest.mark.skipif(not shutil.which("rg"), reason="needs ripgrep")
def test_ripgrep_does_not_reach_a_protected_file_that_it_ignores(harness):
    repository(harness.project, **{".gitignore": "/.env\n", ".env": "HUSH"})
    harness.configure(approvals={"deny": ["*(.env)"]})
    expected = {"rg HUSH": "ran", "rg --hidden -t py HUSH .": "ran", "rg -uu HUSH": "ask", "rg -g '.*' HUSH": "ask"}
    assert outcomes(harness, list(expected)) == expected
    (harness.project / "sub").mkdir()
    (harness.project / "sub/.env").write_text("HUSH")
    assert outcomes(harness, ["rg --hidden HUSH"]) == {"rg --hidden HUSH": "ask"}


def test_the_pattern_that_is_offered_is_narrow_or_there_is_none():
    offered = {
        "pytest -x tests": "pytest *",
        "git commit -m x": "git commit *",
        "CI=1 uv run python -m pytest -q": "CI=1 uv run python -m pytest *",
        "npm run test -- a": "npm run test *",
        ".venv/bin/ruff check": ".venv/bin/ruff *",
        "./scripts/check.sh --fast": "./scripts/check.sh *",
        "gh pr view 3": "gh pr view *",
        "make test V=1": "make test *",
    }
    too_wide = ["rm a", "sudo ls", "python3 a.py", "uv run python", "uv run", "git -c a b", "git", "/bin/sh a", "a* b"]
    too_wide += ["strace ls", "flock a ls", "sqlite3 a.db", "pnpm dlx a", "uv tool run a", "python -m timeit a"]
    too_wide += ["git diff --output=a", "git bisect run a", "git clean -n", "gh repo view", "aws s3 ls", "grep -r a"]
    too_wide += ["inspan answer a yes", "venv/bin/python a.py", "../a.sh", "make V=1", "make -f a", "pytests", "npx a"]
    expected = offered | dict.fromkeys(too_wide)
    assert {command: pattern_for(command.split()) for command in expected} == expected
