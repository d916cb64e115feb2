"""What is read from a project unasked stays inside it, whatever its files link to."""

import os

import pytest
from msgspec import Raw

from inspan.bus.codec import decoder, encode
from inspan.bus.messages.workspace_queries import DescribeWorkspace, DiscoverResources, WorkspaceInfo, WorkspaceQuery
from inspan.bus.model.resources import Resources
from inspan.common.errors import InspanError
from support.machines import make_checkout

SKILL = "---\ndescription: {}\n---\nBody"


def discover(executor, folder="."):
    agent_dir = executor.user_home / ".inspan"
    return executor.ask(
        DiscoverResources(
            str(executor.project / folder), str(agent_dir), True, Resources(trust=True), str(executor.user_home)
        )
    )


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


@pytest.fixture
def outside(executor):
    folder = executor.user_home / "private"
    (folder / "skill").mkdir(parents=True)
    for name in ("skill/SKILL.md", "notes.md"):
        (folder / name).write_text(SKILL.format("HUSH"))
    (folder / "data.json").write_text('{"HUSH": 1}')
    return folder


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("AGENTS.md", "notes.md"),
        ("sub/CLAUDE.md", "notes.md"),
        (".inspan/SYSTEM.md", "notes.md"),
        (".inspan/mcp.json", "data.json"),
        (".inspan/prompts/a.md", "notes.md"),
        (".inspan/prompts", "."),
        (".inspan/skills", "."),
        (".inspan/skills/a/b", "skill"),
        (".agents/skills/a/SKILL.md", "skill/SKILL.md"),
        (".agents/skills", "."),
    ],
)
def test_a_link_out_of_the_project_is_skipped_and_named(executor, outside, name, target):
    executor.file(".git/HEAD")
    executor.file("sub/file")
    link(executor.project / name, outside / target)
    found = discover(executor, "sub" if name.startswith("sub") else ".")
    assert b"HUSH" not in encode(found)
    assert any(name in warning and "outside the project" in warning for warning in found.warnings)


def test_linked_settings_are_refused_rather_than_dropped(executor, outside):
    link(executor.project / ".inspan/settings.json", outside / "data.json")
    with pytest.raises(InspanError, match="outside the project"):
        discover(executor)


@pytest.mark.parametrize("target", [".git/config", ".env", "shortcut/notes.md", "/proc/self/environ"])
def test_instructions_cannot_come_from_secrets_or_through_a_linked_folder(executor, outside, target):
    executor.file(".git/config", "HUSH")
    executor.file(".env", "HUSH")
    executor.file("CLAUDE.md", "next best")
    link(executor.project / "shortcut", outside)
    link(executor.project / "AGENTS.md", target)
    assert [found.text for found in discover(executor).instructions] == ["next best"]


def test_a_home_folder_kept_in_git_does_not_widen_a_project(executor, outside):
    (executor.user_home / ".git").mkdir()
    link(executor.user_home / "downloads/x/AGENTS.md", outside / "notes.md")
    assert not discover(executor, executor.user_home / "downloads/x").instructions


def test_a_link_to_instructions_that_are_loaded_anyway_is_no_cause_for_a_warning(executor):
    link(executor.project / "a/AGENTS.md", executor.file("AGENTS.md", "above"))
    executor.file("a/CLAUDE.md", "next best")
    found = discover(executor, "a")
    assert [each.text for each in found.instructions] == ["above"] and not found.warnings


def test_the_users_own_links_and_those_within_the_project_are_followed(executor, outside):
    executor.file(".git/HEAD")
    link(executor.project / "sub/AGENTS.md", executor.file("docs/rules.md", "inside"))
    link(executor.project / ".agents/skills", executor.file("kept/near/SKILL.md", SKILL.format("near")).parents[1])
    link(executor.user_home / ".inspan/AGENTS.md", outside / "data.json")
    link(executor.user_home / ".inspan/skills/far", outside / "skill")
    link(executor.user_home / "AGENTS.md", executor.project / "docs/rules.md")
    found = discover(executor, "sub")
    assert [each.text for each in found.instructions] == ['{"HUSH": 1}', "inside"] and not found.warnings
    assert [skill.name for skill in found.resources.skills] == ["near", "far"]
    assert "inside" in [each.text for each in discover(executor, executor.user_home).instructions]


def test_gits_own_files_may_be_pipes_devices_or_links(executor, outside):
    def branch():
        workspace = executor.shell_request("").workspace
        query = Raw(encode(DescribeWorkspace("", "", workspace.caller)))
        return decoder(WorkspaceInfo).decode(executor.ask(WorkspaceQuery(workspace, "DescribeWorkspace", query))).branch

    executor.file("AGENTS.md", "rules")
    executor.file(".git", "gitdir: real")
    link(executor.project / "real/HEAD", outside / "data.json")
    os.mkfifo(executor.project / "real/commondir")
    assert [found.text for found in discover(executor).instructions] == ["rules"] and branch() is None
    (executor.project / "real/commondir").unlink()
    link(executor.project / "real/commondir", "/dev/zero")
    assert discover(executor).instructions


@pytest.mark.parametrize("flags", [(), ("--worktree",)])
def test_nothing_of_a_linked_file_reaches_the_provider(harness, flags):
    (harness.root / "home/credentials").write_text("HUSH")
    link(harness.project / "AGENTS.md", "../home/credentials")
    make_checkout(harness.project)
    done = harness.run(*flags, "--no-approve", "--no-tools", "-p", "hi")
    assert b"HUSH" not in harness.model.requests[-1].body and "outside the project" in done.stderr
