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
        ("T\n- old\n", "T\n- a\n- b\n- old\n", "T\n- b\n- old\n", "T\n- a\n- b\n- old\n"),
        ("T\n\n- old\n", "T\n\n## 1.1\n\n- old\n", "T\n\n- b\n- old\n", "T\n\n- b\n\n## 1.1\n\n- old\n"),
        ("T\n\n- old\n", "T\n\n1.1\n---\n- old\n", "T\n\n- b\n- old\n", "T\n\n- b\n\n1.1\n---\n- old\n"),
        ("T\n- old\n", "T\n- old\n\n## Fixed\n- a\n", "T\n- old\n- b\n", "T\n- old\n- b\n\n## Fixed\n- a\n"),
        ("T\n", "T\n## Fixed\n- a\n", "T\n## Added\n- b\n", "T\n## Fixed\n- a\n\n## Added\n- b\n"),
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
    ("ours", "theirs"),
    [
        (b"## 1.1\n- a\n", b"## 2.0\n- b\n"),
        (b"## Next\n- a\n", b"### Fixed\n- b\n"),
        (b"- a\n### Fixed\n- c\n", b"- b\n### Fixed\n- d\n"),
    ],
)
def test_additions_that_would_end_up_under_a_wrong_or_a_repeated_heading_conflict(merger, ours, theirs):
    assert merger.merge(b"CHANGELOG.md", b"T\n" + ours, b"T\n", b"T\n" + theirs) is None


@pytest.mark.parametrize(
    ("path", "is_merged"),
    [
        *((path, True) for path in (b"NEWS", b"ChangeLog", b"changelog-2.x.md", b"NEWS-3.1.txt", b"words")),
        *((path, False) for path in (b"history.py", b"README.md", b"bin/changelog", b"docs/history-api.md")),
    ],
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
