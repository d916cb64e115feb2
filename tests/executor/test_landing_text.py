"""Changelogs that two sides add to, and the messages of commits."""

import os

import pytest

from inspan.actors.executor.sync.origin.commit_message import message_for
from inspan.actors.executor.sync.origin.repository import open_repository
from inspan.actors.executor.sync.origin.text_merge import TextMerger
from inspan.actors.executor.sync.trees import FILE, TreeEntry
from inspan.bus.model.caller import Caller
from support.machines import git, make_checkout

SECTIONS = "### Added\n{}\n### Fixed\n{}"


@pytest.fixture(scope="module")
def merger(tmp_path_factory):
    project = tmp_path_factory.mktemp("project").resolve()
    make_checkout(project, **{".gitattributes": "words merge=union\n"})
    with open_repository(str(project), Caller.of({"PATH": os.environ["PATH"]}), project.parent) as repository:
        yield TextMerger(repository, git(project, "rev-parse", "HEAD").strip())


@pytest.mark.parametrize("saved", [str.encode, lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode()])
@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        ("T\n- old\n", "T\n- a\n- old\n", "T\n- b\n  more\n- old\n", "T\n- a\n- b\n  more\n- old\n"),
        ("T\n- old", "T\n- old\n- a\n", "T\n- old\n- b\n", "T\n- old\n- a\n- b\n"),
        ("T\n\nold\n", "T\n\nFirst.\n\nold\n", "T\n\nSecond.\n\nold\n", "T\n\nFirst.\n\nSecond.\n\nold\n"),
        (
            SECTIONS.format("", ""),
            SECTIONS.format("- a\n", "- c\n"),
            SECTIONS.format("- b\n", "- d\n"),
            SECTIONS.format("- a\n- b\n", "- c\n- d\n"),
        ),
    ],
)
def test_lines_that_both_sides_add_to_a_changelog_are_all_kept(merger, saved, base, ours, theirs, merged):
    assert merger.merge(b"docs/CHANGES.rst", saved(ours), saved(base), saved(theirs)) == saved(merged)


@pytest.mark.parametrize(
    ("path", "is_merged"),
    [(b"NEWS", True), (b"changelog-2.x.md", True), (b"words", True), (b"history.py", False), (b"README.md", False)],
)
def test_only_changelogs_are_merged_that_way(merger, path, is_merged):
    assert merger.merge(path, b"x\na\n", b"x\n", b"x\nb\n") == (b"x\na\nb\n" if is_merged else None)
    assert merger.merge(path, b"a\n", b"x\n", b"b\n") is None


@pytest.mark.parametrize(
    ("title", "subject"),
    [
        ("Could you please retry uploads? They fail at night.", "Retry uploads"),
        ("parse_date() should take e.g. 2024-01-02", "parse_date() should take e.g. 2024-01-02"),
        ("make " + "very " * 30 + "fast", "Make" + " very" * 13 + "…"),
        ("修正" * 50, "修正" * 35 + "修…"),
        ("", "Add a.py"),
    ],
)
def test_a_commits_subject_comes_from_the_task(title, subject):
    assert message_for(title, [], {}, {b"a.py": TreeEntry(FILE, "1")}) == f"{subject}\n\n- Add a.py\n"
