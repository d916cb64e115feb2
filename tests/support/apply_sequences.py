"""Seeded sequences of commands, edits and kills, with rewind, undo and apply in any order, on real files and real git.

One session works in a copy, and another in the checkout, beside the user. Both are rewound.
The executor's own code runs in this process, without a fleet. What is expected is worked out from reading the folders.
"""

import codecs
import os
import random
import re
import shutil
import stat
import subprocess
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from inspan.actors.executor.sync.routes import SyncRoutes
from inspan.bus.messages import workspace_sync
from inspan.bus.model.caller import Caller
from inspan.bus.model.changes import MergeConflict
from inspan.common.callbacks import do_nothing
from support.file_changes import ATTRIBUTES, GIT_SETTINGS, Changer, differing, killed_midway, read_tree, tokens
from support.rewind_sequences import RecordedSession

SETTINGS = (*GIT_SETTINGS, "[core]\ntrustCtime = false\nignoreStat = true\nsplitIndex = true\n")
COMMITTING = "git add -A; git commit -qm work"
GIT_WORK = (
    COMMITTING,
    COMMITTING,
    "git commit -qam work",
    "git add -A; git commit -q --amend -m amended",
    "git stash -qu",
    "git stash pop -q || git reset -q --hard",
    "git reset -q --hard",
    "git reset -q HEAD~",
    f"git checkout -qB side; {COMMITTING}; git checkout -q -",
    "git checkout -qB other",
    "git checkout -q --detach",
)
IGNORED = "made.log"
_IDENTITY = {f"GIT_{who}_{what}": "t" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


class Author(Changer):
    """Signs its lines. Its hard links are outside the folder, so each change is to one path."""

    def __init__(self, name, root, sequence):
        super().__init__(root, sequence.outside, sequence.chance, plain=True)
        self.log = sequence.log
        self._name = name
        self._numbers = sequence.numbers
        self._favourites = sequence.favourites

    def pick(self):
        """Often one of a few files, so that both sides change the same one."""
        path = self.root / self._chance.choice(self._favourites or ["missing"])
        is_plain = path.is_file() and path.resolve() == path
        return path if is_plain and self._chance.random() < 0.6 else super().pick()

    def edit_line(self, name):
        self.log.append(f"{self._name.decode()} edits {name}")
        self._edit(self.root / name)
        if self._chance.random() < 0.4:
            self._chmod(self.root / name)

    def paste(self, line):
        """Puts a line from elsewhere into a file, among new ones."""
        path = self.pick()
        self.log.append(f"paste {line!r} into {path.relative_to(self.root)}")
        with suppress(OSError):
            path.write_bytes(self._read(path) + b"  # " + line + self.content())

    def _line(self, ending=b"\n"):
        return super()._line(ending).replace(b"<t", b"<" + self._name)

    def _hard_link(self, path):
        self._read(path)
        os.link(path, self._outside / f"{self._name.decode()}{next(self._numbers)}")


class Sequence:
    def __init__(self, seed, folder):
        self.chance = random.Random(seed)
        self.seen = Counter()
        self.log = []
        self.numbers = count(1)
        self.favourites = []
        self.folder = folder
        self.project = folder / "project"
        self.outside = folder / "outside"
        self.canary = folder / "canary"
        self.umask = self.chance.choice((0o022, 0o022, 0o002, 0o077))
        self.variables = {"PATH": os.environ["PATH"], "HOME": str(self.outside), "GIT_CONFIG_NOSYSTEM": "1"} | _IDENTITY
        self.caller = Caller.of(self.variables, self.umask)
        self.is_remote = self.chance.random() < 0.25
        self.user = Author(b"user", self.project, self)
        self.notes = ()
        self.is_synced = True
        self.ignored = None  # the version of the ignored file that the copy has
        self.in_checkout = self.in_copy = None
        self.sync = SyncRoutes(folder / "agent")

    def run(self):
        self.make_checkout()
        self.place = self.sync.snapshot_origin(workspace_sync.SnapshotOrigin(str(self.project), self.caller, None))
        self.start = self.applied = self.theirs = read_tree(self.project)
        texts = b"".join(content for _, content in self.start.values() if b"\0" not in content)
        self.users_lines = sorted(re.findall(rb"<user\d+>.*\n", texts))
        self.in_checkout = self.session_of(self.user)
        self.create()
        steps = (
            self.work,
            self.edit,
            self.edit,
            self.both_edit,
            self.both_edit,
            self.apply,
            self.work_and_kill,
            self.create,
        )
        chosen = self.chance.choices(steps, k=self.chance.randint(1, 3))
        chosen.insert(position := self.chance.randint(0, len(chosen)), self.rewind)
        if self.chance.random() < 0.6:
            chosen.insert(position + self.chance.choice((1, 1, 2)), self.undo)
        for step in (self.work, *chosen, self.apply):
            self.log.append(f"-- {step.__name__}")
            step()
        self.check_branches()
        assert not self.canary.exists(), "a program was run"

    def session_of(self, author):
        return RecordedSession(self.folder / "agent", self.outside, author, self.chance, self.seen)

    def close(self):
        for session in filter(None, (self.in_checkout, self.in_copy)):
            session.history.close()
        self.sync.copies.close()

    def sh(self, folder, script, feed=b""):
        self.log.append(script)
        return subprocess.run(
            ["sh", "-c", script], cwd=folder, env=self.variables, input=feed, capture_output=True
        ).stdout

    def make_checkout(self):
        chance = self.chance
        self.project.mkdir()
        (self.outside / ".config/git").mkdir(parents=True)
        (self.outside / ".config/git/ignore").write_text(IGNORED)
        Author(b"old", self.project, self).populate(None, self.canary)
        files = sorted(path for path, (mode, _) in read_tree(self.project).items() if stat.S_ISREG(mode))
        self.favourites += chance.sample(files, min(2, len(files)))
        object_format = chance.choice(("sha1",) * 7 + ("sha256",))
        history = chance.choice(("", *[COMMITTING] * 6, f"{COMMITTING}; git rev-parse HEAD > .git/shallow"))
        sparse = "git sparse-checkout set d" if history and chance.random() < 0.1 else ""
        self.sh(self.project, f"git init -q --template= --object-format={object_format}\n{history}\n{sparse}")
        settings = chance.choice(SETTINGS).format(canary=self.canary)
        with (self.project / ".git/config").open("a") as config:
            config.write(settings)
        attributes = chance.choice(("", "", "", "* text=auto\n", *ATTRIBUTES))
        (self.project / ".git/info").mkdir(exist_ok=True)
        (self.project / chance.choice((".git/info/attributes", ".gitattributes"))).write_text(attributes)
        self.log.append(f"{settings!r} {attributes!r} {self.is_remote=} {self.umask=:o}")
        self.user.change(chance.choice((0, 2, 4)))

    def create(self):
        """Makes the copy anew, as after its executor has stopped."""
        if self.in_copy:
            self.sync_back()
            self.in_copy.history.close()
        exported_origin = self.sync.export_origin(
            workspace_sync.ExportOrigin("s", self.place, self.caller, () if self.is_remote else None)
        )
        creating = workspace_sync.CreateCopy("s", "s", self.place, exported_origin, self.caller, sandboxed=True)
        self.copy = Path(self.sync.copies.create(creating))
        assert self.read_copy() == (self.theirs, self.ignored), "the copy is not exact"
        self.in_copy = self.session_of(Author(b"work", self.copy, self))
        self.in_copy.command = self.command
        self.in_copy.recalls_lines = True

    def read_copy(self):
        files = read_tree(self.copy)
        ignored = files.pop(IGNORED, None)
        return files, ignored

    def command(self):
        for _ in range(self.chance.randint(1, 2)):
            kind = self.chance.random()
            if kind < 0.25:
                self.sh(self.copy, self.chance.choice(GIT_WORK))
            elif kind < 0.35 and self.users_lines:
                self.in_copy.changer.paste(self.chance.choice(self.users_lines))
            else:
                self.in_copy.changer.change(2)

    def work(self):
        for _ in range(self.chance.randint(1, 2)):
            self.in_copy.take_turn()
        if self.chance.random() < 0.1:
            self.seen["ignored files"] += 1
            self.in_copy.others_change(lambda: (self.copy / IGNORED).write_text(f"{next(self.numbers)}\n"))
        self.note_change()

    def rewind(self):
        if sessions := [each for each in (self.in_copy, self.in_checkout) if each.turns]:
            self.take_back(self.chance.choice(sessions), RecordedSession.rewind)

    def undo(self):
        for session in (each for each in (self.in_copy, self.in_checkout) if each.last_rewind):
            self.take_back(session, RecordedSession.undo)

    def take_back(self, session, step):
        step(session)
        if session is self.in_copy:
            self.note_change()

    def note_change(self):
        """Syncing is most of a sequence's cost, so it often waits until something depends on it."""
        self.is_synced = False
        if self.chance.random() < 0.15:
            self.sync_back()

    def sync_back(self):
        if self.is_synced:
            return
        self.is_synced = True
        before = read_tree(self.project)
        exported_changes = self.sync.copies.export_changes(workspace_sync.ExportChanges("s", self.place))
        if exported_changes.checkpoint != self.place.latest:
            previous = self.place.latest.commit
            self.place = replace(self.place, latest=exported_changes.checkpoint)
            importing = workspace_sync.ImportChanges("s", self.place, self.caller, previous, exported_changes.pack)
            self.notes = self.sync.import_changes(importing).notes
        self.theirs, self.ignored = self.read_copy()
        assert read_tree(self.project) == before, "the user's files changed before an apply"

    def edit(self):
        if self.chance.random() < 0.5:
            self.in_checkout.take_turn()
        else:
            self.in_checkout.others_change(lambda: self.user.change(self.chance.randint(1, 4)))

    def both_edit(self):
        """Both change a line of one file, which then has to be merged."""
        texts = [path for path, each in sorted(self.in_copy.tree.items()) if each[1].count(b"\n") > 3]
        shared = [path for path in texts if self.in_checkout.tree.get(path) == self.in_copy.tree[path]]
        if shared:
            path = self.chance.choice(shared)
            for session in (self.in_checkout, self.in_copy):
                session.others_change(partial(session.changer.edit_line, path))
            self.note_change()

    def take(self):
        return self.sync.apply(workspace_sync.ApplyToOrigin("s", self.place, self.caller)).result

    def work_and_kill(self):
        """An apply is killed at one of its steps, and is then run again."""
        self.work()
        self.sync_back()
        ours = read_tree(self.project)
        journal = partial(self.folder.glob, "agent/applying/*/journal")
        if self.chance.random() < 0.4:
            killed_midway(self.take, self.chance.randint(55, 170))
        else:  # between two of its files
            killed_midway(self.take, self.chance.randint(1, 3), lambda event: event == "os.rename" and any(journal()))
        if any(journal()):
            self.seen["kills within a transaction"] += 1
            applied = self.sh(self.project, "git rev-parse refs/inspan/s/applied").decode().strip()
            if applied == self.place.latest.commit:
                ours = self.check_applied(ours)  # the refs change last, so it was done
            self.work()  # so that what was half applied is out of date
        self.apply(ours)

    def apply(self, before_kill=None):
        self.sync_back()
        ours = before_kill or read_tree(self.project)
        inodes = {path.stat().st_ino for path in self.outside.glob("[uo]*[0-9]")}
        linked = [path for path in ours if not before_kill and os.lstat(self.project / path).st_ino in inodes]
        outcome = self.take()
        self.in_checkout.others_change(do_nothing)
        self.seen["merge conflicts" if isinstance(outcome, MergeConflict) else "applies"] += 1
        if isinstance(outcome, MergeConflict):
            assert read_tree(self.project) == ours, "a refused apply changed files"
            for path in outcome.paths:
                self.check_conflict(path, ours)
            self.give_way(outcome.paths, ours)
            return
        now = self.check_applied(ours)
        for path in (path for path in linked if path in now and stat.S_ISREG(now[path][0])):
            assert (self.project / path).stat().st_ino in inodes, f"{path!r} lost its hard link"
        reported = [change.path.rstrip("/") for change in outcome.files]
        different = [_shown(path) for path in differing(ours, now)]
        assert set(reported) <= set(different), "an unchanged file was reported"
        assert before_kill or all(_touches(path, reported) for path in different), "a change was not reported"

    def check_applied(self, ours):
        """Checks the checkout after an apply, against what it had before. Returns what it has now."""
        now = read_tree(self.project)
        for path in {*ours, *now, *self.theirs}:
            self.check_path(path, ours, now)
        self.applied = self.theirs
        return now

    def give_way(self, conflicts, ours):
        """The user undoes their changes to the files with a merge conflict, if they are plain, and applies again."""

        def undo_changes():
            for path in conflicts:
                (self.project / path).unlink(missing_ok=True)
                if path in self.applied:
                    (self.project / path).write_bytes(self.applied[path][1])
                    (self.project / path).chmod(self.applied[path][0])

        def is_plain(path):
            versions = [tree[path] for tree in (self.applied, ours, self.theirs) if path in tree]
            folder = os.path.dirname(path)
            has_folder = not folder or (folder in ours and stat.S_ISDIR(ours[folder][0]))
            return (
                has_folder
                and ours.get(path) != self.applied.get(path)
                and all(stat.S_ISREG(mode) for mode, _ in versions)
            )

        if all(map(is_plain, conflicts)):
            self.log.append(f"the user gives way in {conflicts}")
            self.in_checkout.others_change(undo_changes)
            self.apply()

    def check_conflict(self, path, ours):
        for side in (ours, self.theirs):
            assert _touches(path, map(_shown, differing(self.applied, side))), f"{path!r} has no conflict"
        versions = [tree.get(path) for tree in (self.applied, ours, self.theirs)]
        if all(each and stat.S_ISREG(each[0]) and b"\0" not in each[1] for each in versions):
            old, *sides = (each[1].splitlines(keepends=True) for each in versions)
            if all(len(side) == len(old) for side in sides):
                mine, yours = ([number for number, line in enumerate(side) if line != old[number]] for side in sides)
                assert any(abs(one - other) <= 1 for one in mine for other in yours), f"{path!r} could be merged"

    def check_path(self, path, all_ours, all_now):
        base, ours, theirs, now = (tree.get(path) for tree in (self.applied, all_ours, self.theirs, all_now))
        about = f"{path!r}: {base=} {ours=} {theirs=} {now=}"
        if any(each.startswith(f"{path}/") for each in all_now) and not (ours and theirs):
            assert now in (ours, theirs), about  # a folder that is there for what is in it
        elif theirs in (base, ours):
            assert now == ours, about
        elif ours == base:
            assert now == theirs, about
        elif ours and theirs and stat.S_ISREG(ours[0]) and stat.S_ISREG(theirs[0]):
            self.seen["files merged"] += 1
            old, mine, yours, merged = (tokens({path: each}) if each else set() for each in (base, ours, theirs, now))
            assert merged == mine & yours | mine - old | yours - old, about
            assert now[0] == ours[0] or not base or base[0] != theirs[0], about
        elif ours and not stat.S_ISDIR(ours[0]) and now != ours:  # the user changed no more than its mode
            assert base and ours[1].replace(b"\r", b"") == base[1].replace(b"\r", b"") and now == theirs, about
        else:
            assert now in (ours, theirs) or (stat.S_ISDIR(ours[0]) and stat.S_ISDIR(theirs[0])), about

    def check_branches(self):
        """No branch has a user's file, or anywhere a line of one. Each of the model's lines is there, or is named."""
        if self.place.latest == self.place.base:
            return
        git = "git -c core.fsmonitor= --work-tree=."
        branches = "--branches --glob=refs/inspan/s/copy/heads refs/inspan/s/tip"
        listing = f"{git} log -m --raw -z --no-renames --no-abbrev --format= {branches}"
        blobs = re.findall(rb":\d+ 100\d+ \w+ (\w+) \w\0([^\0]+)\0", self.sh(self.project, listing))
        contents = self.read_blobs([blob for blob, _ in blobs])
        private = {content.replace(b"\r", b"") for _, content in self.start.values() if b"<user" in content}
        in_text = b"".join(self.users_lines)
        for (_, path), content in zip(blobs, contents, strict=True):
            own = self.start.get(os.fsdecode(path), (0, b""))[1]
            leaked = any(token in own or token in in_text for token in re.findall(rb"<user\d+>", content))
            assert not leaked and content.replace(b"\r", b"") not in private, f"the user's {path!r} is on a branch"
        notes = " ".join(self.notes)
        listing = self.sh(self.project, f"{git} ls-tree -r -z refs/inspan/s/tip")
        blobs = re.findall(rb"blob (\w+)\t([^\0]+)\0", listing)
        tip = dict(zip((path for _, path in blobs), self.read_blobs([blob for blob, _ in blobs]), strict=True))
        for path, (_, content) in self.theirs.items():
            is_named = " ".join(_shown(path).split()) in notes or " more." in notes
            found = all(token in tip.get(os.fsencode(path), b"") for token in re.findall(rb"<work\d+>", content))
            is_recoded = content.startswith(codecs.BOM_UTF16)  # by the copy's git, and back again for the branch
            assert found or is_named or is_recoded, f"the branch lacks {path!r}"

    def read_blobs(self, blobs):
        feed = b"".join(blob + b"\n" for blob in blobs)
        output = self.sh(self.project, "git --work-tree=. cat-file --batch='%(objectsize)'", feed)
        contents = []
        for _ in blobs:
            size, _, output = output.partition(b"\n")
            contents.append(output[: int(size)])
            output = output[int(size) + 1 :]
        return contents


def run_sequence(seed, folder):
    """Returns how often each thing of interest happened. Raises with the seed and the steps if anything is wrong."""
    umask = os.umask(0o022)
    folder.mkdir()
    sequence = Sequence(seed, folder)
    try:
        os.umask(sequence.umask)
        sequence.run()
    except Exception as error:
        raise AssertionError("\n".join([f"seed {seed}: {error!r}", *sequence.log])) from error
    finally:
        os.umask(umask)
        sequence.close()
        shutil.rmtree(folder)
    return sequence.seen


def _shown(path):
    return path.encode(errors="surrogateescape").decode(errors="replace")


def _touches(path, others):
    return any(path == other or path.startswith(f"{other}/") or other.startswith(f"{path}/") for other in others)
