"""Every example, in examples/extensions and in the docs, is run."""

import json
import re
from pathlib import Path

import pytest

from inspan.bus.model.conversation import lines_of
from inspan.extension import InspanError
from inspan.testing import Trial, call, say
from support.fleet import bash
from support.machines import make_checkout

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/extensions"


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text())


def test_every_example_has_a_test():
    assert all(f"test_{path.stem}" in globals() for path in EXAMPLES.glob("*.py"))


def test_word_count(harness):
    (harness.project / "a.txt").write_text("one two three")
    harness.model.play(call(("word_count", {"path": "a.txt"})), say("ok"))
    harness.run("-e", EXAMPLES / "word_count.py", "-p", "go")
    assert harness.model.requests[1].texts("tool") == ["3"]


def test_confirm_push():
    with Trial(EXAMPLES / "confirm_push.py") as trial:
        push = bash("echo git push ghp_abc")
        run = trial.prompt("go", call(push), call(push), say("ok"), answers=[False, True])
    assert [text.strip() for text in run.results] == ["The user does not want this pushed.", "git push [token]"]
    assert [question.title for question in run.questions] == ["Push?", "Push?"] and run.answer == "ok"


def test_todo():
    with Trial(EXAMPLES / "todo.py") as trial:
        trial.prompt("go", call(("set_todos", {"todo": ["b"], "done": ["a"]})), say("ok"))
        trial.prompt("/reload")
        assert lines_of(trial.display.widgets["todos"].view) == ["✓ a", "· b"]
        assert [shortcut.key for shortcut in trial.session.catalog.shortcuts] == ["ctrl+alt+t"]
        assert trial.prompt("/clear-todos").entries[0].data == {"todo": [], "done": []}
        trial.prompt("hi", say("ok"))
        assert not trial.display.widgets


def test_until_green(harness):
    harness.model.play(say("done?"), call(bash("touch fixed")), say("done"))
    assert harness.run("-e", EXAMPLES / "until_green.py", "--until=ls fixed", "-p", "go").stdout == "done\n"
    assert "`ls fixed` fails" in harness.model.requests[1].texts("user")[-1]


@pytest.mark.parametrize(("name", "value"), [("check", "touch ran"), ("permission-mode", "ask"), ("best-of", "2")])
def test_a_built_in_flag_that_an_extension_declares_too_is_refused(harness, name, value):
    make_checkout(harness.project)
    extension = harness.project / "old.py"
    extension.write_text(f"from inspan.extension import Extension\next = Extension()\next.flag({name!r}, 'text')")
    assert f"--{name} is a built-in flag" in harness.refused("-e", extension, f"--{name}={value}", "-p", "go")
    assert not harness.model.requests and not (harness.project / "ran").exists()
    assert harness.run("-e", extension, "-p", "go").stdout == "ok\n"


def test_own_summary(harness):
    harness.configure(compaction={"keepRecentTokens": 1})
    harness.model.play(*(call(bash(f"echo {n}")) for n in range(4)), say("ok"), say("DECISIONS"))
    client = harness.rpc("-e", EXAMPLES / "own_summary.py")
    client.prompt("go")
    assert [text.strip() for text in harness.model.requests[-1].texts("tool")] == ["(left out)", "1", "2", "3"]
    assert client.ask("compact")["summary"] == "DECISIONS"


def test_echo_provider(harness):
    assert harness.run("-e", EXAMPLES / "echo_provider.py", "--model", "echo/parrot", "-p", "a b").stdout == "a b \n"


def test_the_code_in_the_manual(tmp_path, monkeypatch):
    dice, careful, test = blocks("extensions.md", "python")
    monkeypatch.chdir(tmp_path)
    Path("dice.py").write_text(dice)
    Path("careful.py").write_text(careful)
    exec(test, names := {})
    names["test_the_model_gets_a_roll"]()
    with Trial("careful.py") as trial:
        run = trial.prompt("go", call(("write", {"path": "a", "content": ""})), say("ok"))
    assert run.results == ["The user said no."]


def test_the_skill_template_and_rules_in_the_manual(harness, put):
    skill, template = blocks("skills.md", "markdown")
    put(harness.agent_dir.path / "skills/release/SKILL.md", skill)
    put(harness.agent_dir.path / "prompts/fix.md", template)
    harness.configure(**json.loads(blocks("permissions.md", "json")[0]))
    harness.model.play(say("ok"), call(("read", {"path": ".env"})), say("ok"))
    harness.run("-p", "/fix a.py", "/skill:release 2.0")
    fix, release = harness.model.requests[-1].texts("user")
    assert fix == "Fix the bug in a.py." and "./check.sh" in release
    assert "do not allow" in harness.model.requests[-1].texts("tool")[0]


def test_a_trial_says_why_an_extension_does_not_load(extension):
    with pytest.raises(InspanError, match=r"ext\.py:3: NameError"), Trial(extension("oops")):
        pass


@pytest.mark.parametrize("given", [("--check", "go"), ("go", "--check"), ("--best-of", "go"), ("--sandbox=x", "go")])
def test_a_usage_error_that_such_a_flag_causes_names_it(harness, extension, given):
    name = next(each for each in given if each != "go").partition("=")[0]
    assert f"{name} is a built-in flag" in harness.refused("-e", extension(f"ext.flag({name!r})"), "-p", *given)
    assert "--help" in harness.refused("-e", extension("ext.flag('other')"), "-p", *given)
