"""What comes back from a worktree: through `apply`, on the branch, or by name."""

import os
import shutil
import sqlite3
import stat
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from support.fleet import wait_for
from support.machines import Machine, git, invite, make_checkout, obedient
from support.worktrees import LINES, branch, prepare_checkout, read, replacing, sh, work

SUBMODULE = """git init -q ../$$; (cd ../$$; echo inner > s.txt; git add -A; git commit -qm s)
git -c protocol.file.allow=always submodule -q add "$PWD/../$$" sub; git commit -qm sub"""


@pytest.fixture
def harness(harness):
    return prepare_checkout(harness)


def modes(harness, *names):
    return [stat.S_IMODE((harness.project / name).stat().st_mode) for name in names]


def test_apply_writes_as_the_user_would(harness):
    sh(harness, "chmod 640 text; echo a > tool; chmod 600 tool; echo a > key; chmod 644 key; ln README ../$$.link")
    work(harness, "echo z >> text; echo z >> README; chmod u+x tool; chmod 600 key; mkdir d empty; echo 1 > d/f")
    applying = harness.start("apply", umask=0o027)
    assert applying.wait(30) == 0
    assert modes(harness, "text", "tool", "key", "d", "d/f", "empty") == [0o640, 0o700, 0o600, 0o750, 0o640, 0o750]
    assert read(harness, "README") == "hello\nz\n" and (harness.project / "README").stat().st_nlink == 2


def test_apply_merges_from_what_was_last_applied(harness):
    work(harness, f"{replacing('line 3', 'first')}; echo x > debug.py; echo x > unwanted")
    harness.run("apply")
    (harness.project / "unwanted").unlink()
    work(harness, f"rm debug.py; {replacing('first', 'second')}")
    assert harness.run("apply").stdout.splitlines()[-2:] == ["delete debug.py", "modify text"]
    assert read(harness, "text") == LINES.replace("line 3", "second") and not (harness.project / "unwanted").exists()
    sh(harness, "git checkout -q text")
    assert "--again" in harness.run("apply").stdout and read(harness, "text") == LINES
    harness.run("apply", "--again")
    assert "second" in read(harness, "text")
    harness.run("--fork", harness.project.name, "-p", replacing("second", "third"))
    harness.run("apply")
    assert "third" in read(harness, "text")


def test_a_merge_conflict_is_called_that_and_changes_nothing(harness):
    work(harness, f"{replacing('line 3', 'theirs')}; touch new")
    sh(harness, replacing("line 3", "ours"))
    assert "text has a merge conflict" in harness.refused("apply")
    assert sh(harness, "git status --short") == " M text\n" and "ours" in read(harness, "text")


def test_an_apply_that_fails_at_its_last_step_is_rolled_back(harness):
    work(harness, "echo more >> text; rm README; mkdir d; touch d/new")
    lock = harness.project / f".git/refs/{branch(harness)}/applied.lock"
    lock.touch()
    assert "applied.lock" in harness.refused("apply")
    assert not sh(harness, "git status --short") and not (harness.project / "d").exists()
    lock.unlink()
    harness.run("apply")
    assert sh(harness, "git status --short") == " D README\n M text\n?? d/\n"


def test_a_filter_loses_nothing_and_what_it_hides_stays_off_the_branch(harness):
    (harness.project / "n.nb").write_text("cell\n2\n3\n4\nOUTPUT\n")
    sh(harness, "git config filter.strip.clean 'sed /^OUTPUT/d'; echo '*.nb filter=strip' > .gitattributes")
    sh(harness, "git add -A; git commit -qm notebook")
    done = work(
        harness,
        f"git reset -q --hard; {replacing('cell', 'CELL', 'n.nb')}; cp n.nb m.nb; git add m.nb; git commit -qm m",
    )
    assert "git filter" in done.stderr and "m.nb, n.nb" in done.stderr
    harness.run("apply")
    assert read(harness, "n.nb") == read(harness, "m.nb") == "CELL\n2\n3\n4\nOUTPUT\n"
    assert "OUTPUT" not in git(harness.project, "log", "-p", "--branches")


@pytest.mark.parametrize("setting", ["git config core.autocrlf true", "echo 'text eol=crlf' > .git/info/attributes"])
def test_files_keep_their_line_endings_and_the_branch_has_gits(harness, setting):
    sh(harness, f"{setting}; rm text; git checkout -q text")
    work(harness, r"printf 'more\r\n' >> text")
    assert sh(harness, f"git diff --numstat main {branch(harness)}") == "1\t0\ttext\n"
    assert int(git(harness.project, "cat-file", "-s", f"{branch(harness)}:text")) == len(f"{LINES}more\n")
    harness.run("apply")
    assert read(harness, "text") == f"{LINES}more\n".replace("\n", "\r\n")


def test_the_branch_never_has_the_users_own_work_and_merges(harness):
    sh(harness, f"{replacing('line 1', 'PRIVATE edit')}; echo PRIVATE >> README; echo mine > .git/info/exclude")
    sh(harness, "echo PRIVATE notes > notes; echo PRIVATE plans > plans")
    commands = f"{replacing('line 20', 'agent')}; echo new > new; cp notes copy; git add -A; git commit -qm All"
    done = work(harness, f"{commands}\necho more >> plans; git mv text moved; echo PRIVATE > mine")
    assert "copy, plans" in done.stderr and "mine" in done.stderr
    history = git(harness.project, "log", "-p", "--branches")
    assert "PRIVATE" not in history and "All" in history
    sh(harness, f"git checkout -q text; git merge -q {branch(harness)}")
    assert read(harness, "moved") == LINES.replace("line 20", "agent") and read(harness, "new") == "new\n"
    assert sh(harness, "git status --short") == " M README\n?? notes\n?? plans\n"


@pytest.mark.parametrize(
    "commands",
    [
        "git mv text moved; sed 's/^line/changed/' moved > new; mv new moved",
        "sed 's/^/# see /; s/$/ and so on/' notes > new; seq 500 >> new",
        "sed -n 2p notes | cut -c1-50 >> README",
        "cat notes > new; seq 500 >> new; git add new; git commit -qm Add; git rm -q new; git commit -qm Remove",
        'git commit -q --allow-empty -m Subject -m "$(cat notes)"',
        "tar cf new.tar notes",
        "seq 400000 > new; head -1 notes >> new",
        "iconv -t UTF-16 notes > new",
        "tail -1 data.csv > new",
    ],
)
def test_the_users_text_stays_off_the_branch_wherever_the_model_puts_it(harness, commands):
    sh(harness, f"{replacing('line 1', 'PRIVATE edit')}; seq 200000 > data.csv; echo PRIVATE,row >> data.csv")
    (harness.project / "notes").write_text(
        "PRIVATE plans for the year\nPRIVATE is one of many words in a line so long\n"
    )
    done = work(harness, f"{commands}; echo own work > own")
    added = sh(harness, "git log -p --text --branches | LC_ALL=C tr -cd '[:alpha:]'")
    assert "PRIVATE" not in added and "ownwork" in added
    assert "mixed with uncommitted" in done.stderr or "git commit" in commands


def test_lines_that_anyone_would_write_or_that_are_committed_reach_the_branch(harness):
    common = 'import os\nfrom a import b\ndef main():\n    return None\nif __name__ == "__main__":\nline 7\n'
    (harness.project / "mine.py").write_text(common + "".join(f"private({number})\n" for number in range(50)))
    done = work(harness, "head -6 mine.py > new.py; seq 1000 1100 >> new.py")
    assert git(harness.project, "show", f"{branch(harness)}:new.py").startswith(common) and "mixed" not in done.stderr


def test_ignored_files_outlive_the_copy_and_stay_off_the_branch(harness):
    sh(harness, "echo out/ >> .gitignore; git commit -qam Ignore")
    made = "mkdir -p out/d node_modules/p; echo report > out/d/r; chmod 600 out/d/r; echo 1 > a.secret; touch b.secret"
    done = work(harness, f"{made}; touch node_modules/p/i; head -c 17000000 /dev/zero > out/big\nrm b.secret")
    assert "ignores them: a.secret, out." in done.stderr and "unreadable: node_modules, out/big." in done.stderr
    harness.run("down")
    again = work(harness, "cat out/d/r *.secret; ls -l out/d/r | cut -c1-10; ls out; echo 2 >> a.secret")
    assert again.stdout.split() == ["report", "1", "-rw-------", "d"]
    harness.run("apply")
    assert not sh(harness, f"git status --short --ignored; git diff main refs/{branch(harness)}/tip")
    sh(harness, f"git restore --overlay --source refs/{branch(harness)}/ignored -- .")
    assert read(harness, "out/d/r") == "report\n" and read(harness, "a.secret") == "1\n2\n"


def test_the_branch_can_be_merged_again_and_applied_after_that(harness):
    work(harness, f"{replacing('line 3', 'first')}; echo 1 > one; echo 2 > two")
    sh(harness, f"git commit -qm Mine --allow-empty; git merge -q --no-edit {branch(harness)}")
    work(harness, f"{replacing('first', 'second')}; rm one")
    sh(harness, f"git merge -q --no-edit {branch(harness)}")
    assert "second" in read(harness, "text") and not (harness.project / "one").exists()
    work(harness, f"{replacing('second', 'third')}; rm two")
    harness.run("apply")
    assert sh(harness, "git status --short") == " M text\n D two\n" and "third" in read(harness, "text")


def test_branches_tags_and_stashes_come_back_and_outlive_the_copy(harness):
    sh(harness, "echo PRIVATE > notes")
    side = "git checkout -qb feature; echo WORK > f; git add -A; git commit -qm f; git tag v1; git checkout -q -"
    done = work(harness, f"{side}; echo STASHED >> text; git stash -q; echo x > x.secret; git add -f x.secret")
    own = f"refs/{branch(harness)}/copy"
    assert all(f"{own}/{name}" in done.stderr for name in ("heads/feature", "tags/v1", "stash/0"))
    assert "WORK" in (log := git(harness.project, "log", "-p", f"{own}/heads/feature")) and "PRIVATE" not in log
    assert "uncommitted version of notes" in harness.run("apply").stdout and read(harness, "x.secret") == "x\n"
    assert git(harness.project, "show", f"refs/{branch(harness)}/base:notes") == "PRIVATE\n"
    harness.run("down")
    assert work(harness, "git stash pop -q; tail -1 text; git show feature:f").stdout.split() == ["STASHED", "WORK"]
    assert "stash" not in git(harness.project, "for-each-ref", own)


def test_what_cannot_come_back_is_named_once(harness):
    nested = "git init -q n; echo 1 > n/f; git -C n add f; git -C n commit -qm n"
    done = work(harness, f"echo x > x.secret; mkfifo pipe; {nested}; mkdir __pycache__\ntouch later")
    for said in (done.stderr, harness.run("diff").stderr.partition("\n")[2], harness.run("apply").stdout):
        assert [said.count(each) for each in ("x.secret", "pipe", "commits: n.", "pycache")] == [1, 1, 1, 0], said
    assert read(harness, "n/f") == "1\n"


def test_a_submodule_is_copied_and_is_applied_to(harness):
    sh(harness, SUBMODULE)
    done = work(harness, "git submodule -q update --init && echo WORK >> sub/s.txt; git status --short; touch top")
    assert (
        "submodule" in done.stderr and git(harness.project, "diff", "--name-only", "main", branch(harness)) == "top\n"
    )
    harness.run("apply")
    assert read(harness, "sub/s.txt") == "inner\nWORK\n"
    work(harness, f"git update-index --cacheinfo 160000,{'1' * 40},sub; git commit -qm Bump")
    assert "another commit the submodules sub" in harness.run("apply").stdout


def test_a_submodule_that_the_user_lacks_is_not_filled(harness):
    sh(harness, f"{SUBMODULE}; git submodule -q deinit sub")
    work(harness, "git -c protocol.file.allow=always submodule -q update --init; echo WORK >> sub/s.txt")
    assert "not checked out: sub" in harness.run("apply").stdout and not os.listdir(harness.project / "sub")
    assert "WORK" in git(harness.project, "show", f"refs/{branch(harness)}/files:sub/s.txt")


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("clone", ["--filter=blob:none --sparse", "--depth 1 --sparse", "--filter=tree:0"])
def test_sparse_partial_and_shallow_clones(harness, clone, remote):
    sh(harness, "git config uploadpack.allowFilter true; mkdir far; echo 1 > far/f; git add -A; git commit -qm far")
    sh(
        harness,
        f"git clone -q {clone} file://$PWD ../$$; mv ../$$ clone; git init -q clone/unborn; touch clone/unborn/f",
    )
    harness.project /= "clone"
    where = ("--worktree",)
    if remote:
        Machine(harness, name := harness.project.parent.name).join(invite(harness))
        where = ("--on", name)
    commands = "git status --short; echo more >> text; git commit -qam More; touch new"
    done = harness.run(*where, "-p", commands, status=None)
    if remote and "tree:0" in clone and done.returncode:
        assert "partial clone" in done.stderr
        return
    assert not done.returncode and done.stdout.split() == ["??", "unborn/"], done.stderr
    made = git(harness.project, "branch", "--list", "inspan/*").strip()
    assert git(harness.project, "diff", "--name-status", "--no-renames", "HEAD", made) == "A\tnew\nM\ttext\n"
    harness.run("apply")
    assert sh(harness, "git status --short").split() == ["M", "text", "??", "new", "??", "unborn/"]


def test_a_sha256_repository(harness):
    sh(harness, "rm -rf .git; git init -q --object-format=sha256; git add -A; git commit -qm First")
    work(harness, "echo more >> text; git commit -qam More")
    harness.run("apply")
    assert read(harness, "text") == git(harness.project, "show", f"refs/{branch(harness)}/tip:text") == f"{LINES}more\n"


def test_file_times_and_commit_dates_mislead_nothing(harness):
    sh(harness, "touch -t 203701010000 text; GIT_COMMITTER_DATE='2037-01-01 00:00' git commit -qm Future --allow-empty")
    same_size_and_time = f"cp -p text ../old; {replacing('line 3', 'LINE 3')}; touch -r ../old text"
    work(harness, f"GIT_COMMITTER_DATE='1999-01-01 00:00' git commit -qm Past --allow-empty\n{same_size_and_time}")
    harness.run("apply")
    assert (
        "LINE 3" in read(harness, "text")
        and git(harness.project, "rev-list", "--count", f"main..refs/{branch(harness)}/tip") == "2\n"
    )


PLANT = """for name in filter.x.clean filter.x.smudge filter.x.process diff.x.textconv diff.external merge.x.driver \
core.fsmonitor core.pager core.sshCommand core.alternateRefsCommand gpg.program remote.origin.uploadpack
do git config $name "touch MARK; cat"; done; git config commit.gpgSign true; git config log.showSignature true; \
git config remote.origin.url "$PWD"; git config remote.origin.promisor true; \
echo '* filter=x diff=x merge=x' > .gitattributes; hooks=$(git rev-parse --git-common-dir)/hooks; mkdir -p $hooks; \
for name in reference-transaction post-index-change post-checkout
do printf '#!/bin/sh\\ntouch MARK' > $hooks/$name; chmod +x $hooks/$name; done""".replace("\ndo", "; do")


@pytest.mark.parametrize(
    "before",
    [
        "",
        "mkdir .git/c; cp -r .git/objects .git/refs .git/config .git/c/; echo c > .git/commondir",
        f"{SUBMODULE}; cd sub; touch -t 200001010000 s.txt",
    ],
    ids=["config", "commondir", "submodule"],
)
def test_no_program_that_a_repository_names_is_run(harness, before):
    mark = harness.root / f"{harness.project.name}.mark"
    plant = PLANT.replace("MARK", str(mark))
    sh(harness, f"{before}\n{plant}\necho mine >> README")
    work(harness, f"echo theirs >> text; {plant}\ntouch new")
    assert "+theirs" in harness.run("diff").stdout
    harness.run("apply")
    assert read(harness, "text").endswith("theirs\n") and not mark.exists()
    subprocess.run(
        ["git", "add", "-A"], cwd=harness.project / ("sub" * ("sub" in before)), env=harness.env, capture_output=True
    )
    assert mark.exists()  # the plant does work


def test_a_git_that_the_checkout_puts_on_the_path_is_not_run(harness):
    mark = harness.root / f"{harness.project.name}.mark"
    sh(harness, f"mkdir bin; printf '#!/bin/sh\\ntouch {mark}' > bin/git; chmod +x bin/git")
    harness.env["PATH"] = f"{harness.project}/bin:{harness.env['PATH']}"
    harness.configure(snapshots={"enabled": False})
    work(harness, "touch new")
    harness.run("apply")
    assert (harness.project / "new").exists() and not mark.exists()


def test_a_repository_cannot_point_a_copy_at_other_files(harness):
    other = harness.project.with_suffix(".other")
    other.mkdir()
    make_checkout(other, private="HUSH")
    sh(harness, f"git config core.worktree {other}")
    assert work(harness, "ls").stdout.split() == ["README", "text"]
    sh(harness, f"rm -rf .git; echo 'gitdir: {other}/.git' > .git")
    assert "leads to a repository elsewhere" in harness.refused("--sandbox", "--worktree", "-p", "git log -p")


def test_deleting_a_session_removes_its_copy_and_a_fork_goes_on(harness):
    work(harness, "echo kept > file; echo HUSH > x.secret; mkdir -p ro/d; chmod 555 ro")
    (copy,) = (
        path.parent
        for path in harness.agent_dir.path.glob("workspaces/*/*/session")
        if path.read_text() == harness.project.name
    )
    harness.run("--fork", harness.project.name, "--session-id", "fork", "-p", "true")
    harness.run("sessions", "delete", harness.project.name, "--yes")
    wait_for(lambda: not copy.exists(), "the copy to be removed")
    harness.run("down")
    assert harness.run("--session", "fork", "-p", "cat file").stdout.strip() == "kept"


def test_an_old_git_is_refused(harness):
    (wrapper := harness.root / "old/git").parent.mkdir()
    real = shutil.which("git")
    wrapper.write_text(f'#!/bin/sh\ncase "$*" in *version) echo git version 2.25.1;; *) exec {real} "$@";; esac\n')
    wrapper.chmod(0o755)
    harness.env["PATH"] = f"{wrapper.parent}:{harness.env['PATH']}"
    assert "needs git 2.32 or later" in harness.refused("--worktree", "-p", "true")


def test_a_session_of_the_first_release_is_diffed_applied_and_resumed(own_harness):
    """The archive was made by version 0.1.0, and is never rewritten."""
    harness = own_harness
    archive = Path(__file__).parents[1] / "databases/0.1.0-worktree.tar.gz"
    subprocess.run(["tar", "--no-same-owner", "-xf", archive, "-C", harness.root], check=True)
    harness.project = harness.root / "project"
    shutil.move(harness.root / "sessions.db", harness.agent_dir.database)
    with closing(sqlite3.connect(harness.agent_dir.database)) as sql, sql:
        moved = (*sql.execute("SELECT cwd FROM sessions").fetchone(), str(harness.project))
        for table, column in (("sessions", "cwd"), ("sessions", "state"), ("records", "fact")):
            sql.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", moved)
    harness.model.follow(obedient)
    assert "+CELL" in (shown := harness.run("diff").stdout) and "uncommitted" not in shown
    harness.run("apply")
    assert [read(harness, name) for name in ("n.nb", "run.bat")] == ["CELL\n2\n3\n4\nOUTPUT\n", "ONE\r\ntwo\r\n"]
    resumed = harness.run("-c", "-p", "git log -1 --format=%s; cat notes; rm made")
    assert resumed.stdout.split("\n")[:2] == ["By the model", "private notes"]
    harness.run("apply")
    assert sorted(os.listdir(harness.project)) == [
        ".git",
        ".gitattributes",
        ".gitignore",
        "README",
        "n.nb",
        "notes",
        "run.bat",
    ]
    assert "private notes" not in git(harness.project, "log", "-p", "--branches")
