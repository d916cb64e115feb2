"""models, login, logout and doctor."""

import json
import os
import pty
import select
import sqlite3
import termios
from contextlib import closing

import pytest

from support.fleet import PATIENCE, wait_for
from support.gateway import KEY


def saved(harness):
    return json.loads(harness.agent_dir.auth.read_text())


def checks(harness, status):
    return {check["name"]: check for check in json.loads(harness.run("doctor", "--json", status=status).stdout)}


@pytest.mark.parametrize("command", ["models", "login", "logout", "doctor"])
def test_the_help_has_an_example(harness, command):
    assert f"    inspan {command}" in harness.run(command, "--help").stdout


def test_models_lists_what_is_usable_with_limits_and_prices(harness):
    harness.offer(cost={"input": 0.15, "output": 12}, reasoning=True)
    heading, row = harness.run("models").stdout.splitlines()
    assert heading.startswith("MODEL")
    assert row.split() == ["test/scripted", "200,000", "16,384", "0.15", "12", "thinking,", "images"]
    assert "--all" in harness.run("models", "sonnet").stdout
    assert {"anthropic", "openrouter"} <= {model["provider"] for model in harness.json("models", "--all", "sonnet")}
    harness.env["ANTHROPIC_API_KEY"] = KEY
    assert {model["provider"] for model in harness.json("models", "Sonnet", "4.6")} == {"anthropic"}
    assert harness.run("--list-models", "sonnet").stdout == harness.run("models", "sonnet").stdout


def test_a_refresh_happens_only_when_asked_for(harness, server):
    model = {"id": "claude-next", "tool_call": True, "limit": {"context": 5000, "output": 100}, "cost": {"input": 7}}
    server.pages["/api.json"] = {"anthropic": {"models": {"claude-next": model}}}
    assert "INSPAN_OFFLINE" in harness.refused("models", "refresh")
    assert "matches" in harness.run("--list-models", "refresh").stdout
    assert "HTTP 404" in harness.refused("models", "refresh", "--url", f"{server.url}/gone.json")
    assert harness.json("models", "refresh", "--url", f"{server.url}/api.json") == {"models": 1, "added": 1}
    (found,) = harness.json("models", "--all", "anthropic/claude-next")
    assert (found["contextWindow"], found["cost"]["input"]) == (5000, 7)


@pytest.mark.parametrize(
    ("piped", "sent"),
    [
        (KEY, KEY),
        (f"\ufeff  {KEY}\r\n\r\n", KEY),
        ("sk-with$HOME-and-$$-inside\n", "sk-with$HOME-and-$$-inside"),
        ("$ELSEWHERE\n", "from-a-variable"),
        ("!echo from-a-command\n", "from-a-command"),
    ],
)
def test_a_piped_key_is_saved_privately_and_sent_as_given(harness, piped, sent):
    harness.env["ELSEWHERE"] = "from-a-variable"
    done = harness.run("login", "TEST", stdin=piped)
    assert sent not in done.stdout + done.stderr and harness.agent_dir.auth.stat().st_mode & 0o777 == 0o600
    harness.run("-p", "hi")
    assert harness.model.requests[-1].headers["authorization"] == f"Bearer {sent}"


def test_a_typed_key_is_not_shown(harness):
    screen, terminal = pty.openpty()
    login, shown = harness.start("login", stdin=terminal, stdout=terminal, stderr=terminal, start_new_session=True), b""
    for prompt, answer in ((b"Provider:", "2"), (b"not shown", KEY), (b"Saved", "")):
        while prompt not in shown:
            assert select.select([screen], [], [], PATIENCE)[0], shown
            shown += os.read(screen, 1 << 16)
        os.write(screen, f"{answer}\n".encode())
    assert login.wait(PATIENCE) == 0 and KEY.encode() not in shown
    assert saved(harness) == {"anthropic": {"type": "api_key", "key": KEY}}
    wait_for(lambda: termios.tcgetattr(terminal)[3] & termios.ECHO, "the echo to be back")
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize(
    ("arguments", "piped", "problem"),
    [
        (["openai"], " \n", "No key"),
        (["openai"], f"{KEY}\nuser: me\n", "one line"),
        (["openai"], f"OPENAI_API_KEY={KEY}", "no name"),
        (["openai"], f'"{KEY}"', "quotes"),
        (["openai"], KEY.encode("utf-16"), "not a key"),
        (["openai"], KEY * 5000, "too long"),
        (["anthropic"], f"sk-ant-oat01-{KEY}", "OAuth"),
        (["github-copilot"], KEY, "OAuth"),
        (["anthropic", "--browser"], KEY, "only in its own apps"),
        (["groq", "--cloud"], KEY, "does not offer --cloud"),
        ([KEY], KEY, "no such provider"),
        (["openai", KEY], "", "history"),
        ([], KEY, "Name the provider"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_no_key_is_refused_without_being_repeated(harness, arguments, piped, problem):
    said = harness.refused("login", *arguments, stdin=piped)
    assert problem in said and KEY not in said and not harness.agent_dir.auth.exists()


def test_other_entries_survive_a_login_and_a_logout(harness):
    others = {"github-copilot": {"type": "oauth", "access": "a"}}
    harness.agent_dir.auth.write_text(json.dumps(others | {"azure": {"key": "old", "env": {"A": "b"}}}))
    harness.run("login", "azure", stdin=KEY)
    assert saved(harness) == others | {"azure": {"type": "api_key", "key": KEY, "env": {"A": "b"}}}
    assert "github-copilot, azure" in harness.refused("logout", "openai")
    harness.env["AZURE_OPENAI_API_KEY"] = KEY
    assert "still has one from AZURE_OPENAI_API_KEY" in harness.run("logout", "Azure").stdout
    assert saved(harness) == others


@pytest.mark.parametrize("name", ["auth.json", "models.json", "settings.json"])
def test_a_broken_file_is_named_by_every_command_and_never_overwritten(harness, name):
    (path := harness.agent_dir.path / name).write_text(broken := f'{{"openai": {{"key": "{KEY}"')
    for arguments in (["login", "openai"], ["models"], ["-p", "hi"], ["--mode", "json", "hi"]):
        done = harness.run(*arguments, stdin=KEY if "login" in arguments else "", status=1)
        assert name in done.stderr and KEY not in done.stderr
    assert checks(harness, 1)[name]["status"] == "problem"
    assert path.read_text() == broken


def test_the_doctor_passes_a_sound_setup_without_a_request(harness):
    harness.env["ANTHROPIC_API_KEY"] = KEY
    found = checks(harness, 0)
    assert {found[name]["status"] for name in ("fleet", "database", "test", "anthropic", "model", "shell")} == {"ok"}
    assert "ANTHROPIC_API_KEY" in found["anthropic"]["detail"] and KEY not in harness.run("doctor").stdout
    assert not harness.model.requests


def test_what_does_not_stop_the_work_is_only_a_note(harness):
    harness.agent_dir.auth.write_text(json.dumps({"anthropic": {"type": "oauth"}, "github-copilot": {"type": "oauth"}}))
    harness.env["PATH"] = str(harness.project)
    found = checks(harness, 0)
    assert {found[name]["status"] for name in ("anthropic", "github-copilot", "rg", "git")} == {"note"}
    assert "OAuth" in found["anthropic"]["detail"]


def test_odd_entries_are_named_once_by_a_prompt_and_by_the_doctor(harness):
    providers = {"test": harness.model.provider(), "radius": {}, "mine": {"baseURL": "https://mine.invalid"}}
    harness.agent_dir.models.write_text(json.dumps({"providers": providers}))
    harness.agent_dir.auth.write_text(json.dumps({"groq": KEY}))
    done = harness.run("-p", "hi")
    assert done.stdout == "ok\n"
    for said in (done.stderr, harness.run("doctor").stdout):
        assert [said.count(f'"{name}" is skipped') for name in ("radius", "mine", "groq")] == [1, 1, 1]


def test_the_doctor_finds_real_problems(harness):
    harness.configure(defaultProvider="openai", defaultModel="gpt-5", shellPath="/no/such/shell")
    harness.agent_dir.auth.write_text(json.dumps({"groq": {"key": "!exit 3"}}))
    harness.env["AZURE_OPENAI_API_KEY"] = KEY
    problems = {name: check["detail"] for name, check in checks(harness, 1).items() if check["status"] == "problem"}
    assert problems.keys() == {"model", "groq", "azure", "shell"}
    assert "OPENAI_API_KEY" in problems["model"] and "status 3" in problems["groq"]


def test_the_doctor_finds_a_damaged_page(own_harness):
    own_harness.run("-p", "word " * 20_000)
    own_harness.run("down")
    with closing(sqlite3.connect(own_harness.agent_dir.database)) as sql:
        sql.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        query = "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = 'records'"
        page, size = sql.execute(query).fetchone()
    with own_harness.agent_dir.database.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    assert checks(own_harness, 1)["database"]["status"] == "problem"


def test_the_doctor_finds_a_database_that_cannot_be_opened(own_harness):
    own_harness.agent_dir.database.write_bytes(b"not a database" * 1000)
    assert "inspan.db" in checks(own_harness, 1)["fleet"]["detail"]
