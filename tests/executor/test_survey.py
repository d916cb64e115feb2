"""What a workspace offers: its tools and its instruction files."""

import subprocess
import sys

import jsonschema_rs
import pytest

from inspan.bus.errors import InspanError
from inspan.bus.tools import Survey
from inspan.bus.wire import encode


def survey(rig, folder=".", **options):
    return rig.ask(Survey(str(rig.project / folder), str(rig.user_home), **options))


def texts(rig, folder="."):
    return [found.text for found in survey(rig, folder).instructions if found.path.startswith(str(rig.project.parent))]


def test_four_tools_are_on_and_their_declarations_are_small(rig):
    tools = survey(rig).tools
    default = [tool.declaration for tool in tools if tool.on_by_default]
    assert [declaration.name for declaration in default] == ["read", "bash", "edit", "write"]
    assert len(encode(default)) < 3000
    assert {tool.name for tool in tools if tool.read_only} == {"read", "grep", "find", "ls"}
    assert all(jsonschema_rs.meta.is_valid(tool.declaration.parameters) for tool in tools)


def test_instructions_go_from_general_to_particular_with_one_file_a_folder(rig):
    (rig.user_home / "AGENTS.md").write_text("user")
    rig.file("CLAUDE.md", "\ufefftop\r\n")
    rig.file(".git/HEAD")
    for name in ("a/AGENTS.md", "a/CLAUDE.md", "a/b/AGENTS.override.md", "a/b/AGENTS.md", "a/b/c/AGENTS.md"):
        rig.file(name, name)
    assert texts(rig, "a/b") == ["user", "top\n", "a/AGENTS.md", "a/b/AGENTS.override.md"]
    assert survey(rig, instructions=False).instructions == ()


def test_a_file_reached_twice_is_loaded_once(rig):
    (rig.user_home / "CLAUDE.md").symlink_to(rig.file("AGENTS.md", "rules"))
    (rig.project / "a").mkdir()
    (rig.project / "a/AGENTS.md").symlink_to("../AGENTS.md")
    assert texts(rig, "a") == ["rules"]


def test_a_directory_or_a_broken_link_of_that_name_is_skipped(rig):
    (rig.project / "AGENTS.md").mkdir()
    (rig.project / "AGENTS.override.md").symlink_to("missing")
    rig.file("CLAUDE.md", "rules")
    assert texts(rig) == ["rules"]


def test_a_long_file_is_loaded_whole_and_a_huge_one_is_cut_with_a_warning(rig):
    rig.file("AGENTS.md", "a rule\n" * 6000)
    assert (texts(rig), survey(rig).warnings) == (["a rule\n" * 6000], ())
    path = rig.file("AGENTS.md", "a rule\n" * 200_000)
    assert texts(rig)[0].endswith("[The rest of this file was cut.]")
    assert survey(rig).warnings == (f"Only the first 1.0 MB of {path} were loaded.",)


def test_a_worktree_inside_its_checkout_hides_that_checkouts_file(rig):
    rig.file("AGENTS.md", "committed")
    git = "git -c user.name=a -c user.email=a@example.com"
    rig.ok("bash", command=f"git init -q && git add . && {git} commit -qm a && git worktree add trees/one")
    rig.file("AGENTS.md", "main")
    assert texts(rig, "trees/one") == ["committed"]


def test_a_folder_that_is_gone_is_named(rig):
    with pytest.raises(InspanError, match="missing is gone"):
        survey(rig, "missing")


@pytest.mark.parametrize(
    ("module", "heavy"), [("actors.executor", {"PIL", "rignore", "difflib", "shutil"}), ("bus.ledger", {"asyncio"})]
)
def test_heavy_modules_load_only_when_used(module, heavy):
    script = f"import sys, inspan.{module}; print(*sys.modules)"
    assert not heavy & set(subprocess.check_output([sys.executable, "-Ic", script], text=True).split())
