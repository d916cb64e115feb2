import click
import pytest

from inspan.frontends.cli.main_command import main_command
from inspan.frontends.cli.subcommands import SUBCOMMANDS, load_subcommand


def walk(command, program):
    yield program, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from walk(inner, f"{program} {name}")


COMMANDS = {"inspan": main_command} | dict(
    pair for name in SUBCOMMANDS for pair in walk(load_subcommand(name), f"inspan {name}")
)


@pytest.mark.parametrize("program", COMMANDS)
def test_every_help_has_an_example_and_fits_80_columns(program):
    lines = click.Context(COMMANDS[program], info_name=program, terminal_width=78).get_help().split("\n")
    assert any(line.startswith("    ") and line[4] != " " and program in line for line in lines)
    assert max(map(len, lines)) <= 80


def test_the_overview_has_each_flag_and_command_under_a_heading(own_harness):
    text = own_harness.run("--help").stdout
    sections = {part.split(":\n")[0]: part for part in text.split("\n\n")}
    assert "--fork" in sections["Session"] and "  logout " in sections["Commands for models and keys"]
    assert all(f"\n  {name} " in text for name in SUBCOMMANDS) and "" not in sections
    assert all(option.opts[-1] in text for option in main_command.params[1:] if not option.hidden)


@pytest.mark.parametrize("words", [(), ("ps",), ("sessions", "tree")])
def test_help_is_the_same_as_the_flag_and_starts_no_fleet(own_harness, words):
    assert own_harness.run("help", *words).stdout == own_harness.run(*words, "--help").stdout
    assert not own_harness.agent_dir.database.exists() and not own_harness.pids()


@pytest.mark.parametrize("words", [("me", "fix", "this"), ("ps", "all"), ("mcp", "nothing")])
def test_help_on_what_is_no_command_says_how_to_send_it(own_harness, words):
    assert "put `--` before" in own_harness.refused("help", *words)


def test_a_command_of_pis_is_not_sent_to_the_model(own_harness):
    assert "`inspan login`" in own_harness.refused("auth", "login", "anthropic")
    assert not own_harness.model.requests
    assert own_harness.run("--", "auth", "login").stdout == "ok\n"


def test_words_that_people_try_are_commands_and_not_prompts(harness):
    assert "settings.json" in harness.run("config").stdout
    assert "The terminal UI" in harness.run("docs").stdout
    assert harness.run("docs", "tui").stdout.startswith("# The terminal UI")
    assert "has no page" in harness.refused("docs", "../README")
    assert "asks in a terminal" in harness.refused("resume")
    assert "inspan continue" in harness.refused("contniue")
    assert not harness.model.requests
    harness.run("-p", "--name", "mine", "first")
    harness.run("continue", "-p", "second")
    harness.run("resume", "mine", "-p", "third")
    harness.run("-c", "continue")
    assert harness.model.requests[-1].texts("user") == ["first", "second", "third", "continue"]
    (editor := harness.project / "editor").write_text('#!/bin/sh\necho \'{"retry": 5}\' >"$1"')
    editor.chmod(0o755)
    harness.env["EDITOR"] = str(editor)
    assert "retry" in harness.refused("config", "--edit")
    harness.configure()
