"""One random history of commands, writes, edits and kills, then rewind and undo, on the executor's own code."""

import os
import random
import shutil
import stat
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

from inspan.actors.executor.rewind.history import LONG_COMMAND_SECONDS, FolderHistory
from inspan.actors.executor.rewind.restoring import FileRewind
from inspan.bus.model.snapshots import RewindPath, Selection, SnapshotRequest, SnapshotSettings, TurnId
from inspan.common.atomic_write import is_temporary, write_atomically
from inspan.common.text import well_formed
from support.file_changes import PLAIN, TRACKED_BUT_IGNORED, Changer, differing, killed_midway, read_tree, tokens

LIMITS = SnapshotSettings(max_file_megabytes=1)
UMASK = 0o077  # which must show in nothing that is restored


def run_sequence(seed, folder: Path, repository) -> Counter:
    """Raises AssertionError with the story so far. Returns what happened, to show that a long run has met it all."""
    chance = random.Random(seed)
    root = folder / "project"
    outside = folder / "outside"
    root.mkdir(parents=True)
    outside.mkdir()
    is_plain = chance.random() < 0.4
    changer = Changer(root, outside, chance, plain=is_plain)
    session = RecordedSession(folder / "agent", outside, changer, chance, Counter(), is_plain=is_plain)
    try:
        changer.populate(repository if chance.random() < 0.6 else None, outside / "canary")
        session.look()
        for _ in range(1, chance.randint(2, 5)):
            session.take_turn()
            if not session.is_alone and chance.random() < 0.4:
                session.say("a person's edit")
                session.others_change()
        session.rewind()
        session.undo()
        assert not os.listdir(outside), "something was run, or written through a link"
    except Exception as error:
        raise AssertionError(f"seed {seed}: {error!r}\n  " + "\n  ".join(map(ascii, changer.log))) from error
    finally:
        session.history.close()
        shutil.rmtree(folder)
    return session.seen


class _Turn:
    def __init__(self, number, before):
        self.id = TurnId("turn", number)
        self.before = before
        self.by_session = set()
        self.by_others = set()  # during the turn, or after it
        self.doubtful = set()  # changed while nobody could tell by whom
        self.others_wrote = set()  # tokens
        self.others_removed = set()


class RecordedSession:
    """A session's turns in the folder of `changer`, and what a rewind of them has to do."""

    def __init__(self, agent_dir, home, changer, chance, seen, *, is_plain=True):
        self.chance = chance
        self.seen = seen
        self.changer = changer
        self.command = lambda: changer.change(chance.randint(1, 3))
        self.recalls_lines = False  # commands can bring back a line that is in no file, as `git stash pop` does
        self.root = changer.root
        self.agent_dir = agent_dir
        self.home = home
        self.is_plain = is_plain
        self.is_alone = chance.random() < 0.4
        self.watches = chance.random() < 0.5
        self.history = self.new_history()
        self.tree = read_tree(self.root)
        self.numbers = count(1)
        self.turns = []
        self.last_rewind = None  # with the tree before it, until anything else changes
        self.is_unscanned = False  # since a kill, so that all which changes may be the killed command's

    def new_history(self):
        variables = {"PATH": os.environ["PATH"], "HOME": str(self.home)}
        return FolderHistory(self.agent_dir, str(self.root), variables, watch=self.watches)

    def restart(self):
        self.history.close()
        self.history = self.new_history()

    def say(self, words):
        self.seen[words] += 1
        self.changer.log.append(f"== {words}")

    def take_turn(self):
        self.last_rewind = None
        self.turns.append(_Turn(next(self.numbers), self.tree))
        for _ in range(self.chance.randint(1, 2)):
            self.call(self.turns[-1])

    def look(self):
        old = self.tree
        self.tree = read_tree(self.root)
        return differing(old, self.tree)

    def others_change(self, change=None):
        """Runs `change`, or else makes a random one, as someone other than the session."""
        before = tokens(self.tree)
        old = self.tree
        (change or self.changer.change)()
        changed = self.look()
        self.last_rewind = None if changed else self.last_rewind
        if not self.turns:
            return changed
        turn = self.turns[-1]
        turn.by_others |= changed
        if self.is_unscanned:
            turn.doubtful |= changed
        turn.others_wrote |= tokens(self.tree) - before
        turn.others_removed |= tokens({path: old[path] for path in changed & old.keys()})
        return changed

    def call(self, turn):
        recording = SnapshotRequest(turn.id, LIMITS)
        kinds = ["command"] * 6 + ["write"] * 2
        if not self.is_alone:
            kinds += ["long command", "two sessions", "killed command", "killed write"]
        self.say(kind := self.chance.choice(kinds))
        if kind.endswith("write"):
            self.write(turn, recording, is_killed=kind == "killed write")
            return
        command = self.history.begin_command("session", recording)
        self.is_unscanned = False
        other = None
        if kind == "two sessions":
            other = self.history.begin_command("other", SnapshotRequest(TurnId("other", turn.id.at), LIMITS))
        self.command()
        changed = self.look()
        turn.by_session |= changed
        if kind != "command":
            self.say("meanwhile")
            turn.doubtful |= changed | self.others_change()
        if kind == "long command":
            command.began -= LONG_COMMAND_SECONDS
        if kind == "killed command":
            killed_midway(lambda: self.history.end_command(command, overlapped=True), self.chance.randrange(25))
            os.close(command.marker)
            self.is_unscanned = True
            self.restart()
            return
        self.history.end_command(command)
        if other:
            self.history.end_command(other)

    def write(self, turn, recording, *, is_killed):
        def write():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, [content], new_mode=0o644)

        def record():
            with suppress(OSError):
                self.history.record_write("session", recording, str(path), write)

        path = self.changer.pick()
        content = self.changer.content()
        self.changer.log.append(f"write {path.relative_to(self.root)}")
        if path.is_symlink():
            return
        if is_killed:
            killed_midway(record, self.chance.randrange(40))
            self.restart()
        else:
            record()
        changed = self.look()
        turn.by_session |= changed
        if is_killed:
            turn.doubtful |= {*changed, str(path.relative_to(self.root))}

    def rewind(self):
        turns = self.turns[self.chance.randrange(len(self.turns)) :]
        self.turns = []
        as_turn = TurnId("rewind", next(self.numbers))
        route = RewindPath(tuple(turn.id for turn in turns))
        include = Selection(all=self.chance.random() < 0.3)
        self.say(f"rewind{' --all' * include.all}")
        self.changer.log.append(f"to before turn {turns[0].id.at}")
        before = self.tree
        done = self.restore(route, as_turn, include)
        self.changer.log.append(repr(done))
        self.look()
        self.check(turns, before, done, include)
        self.say("rewound in part" if done.is_incomplete else "rewound whole")
        self.last_rewind = (as_turn, before)

    def undo(self):
        rewind, before = self.last_rewind
        self.last_rewind = None
        self.say("undo")
        undone = self.restore(RewindPath((rewind,)), TurnId("undo", next(self.numbers)), Selection())
        self.look()
        assert not undone.is_incomplete, f"the undo is incomplete: {undone}"
        assert not (wrong := self.differences_from(before)), f"the undo has left {wrong}"

    def restore(self, route, as_turn, include):
        def work():
            return FileRewind(self.history, str(self.root), route, LIMITS, UMASK).restore("session", as_turn, include)

        if self.chance.random() < 0.1:
            self.say("killed rewind")
            killed_midway(work, self.chance.randrange(400))
            self.restart()
        return work()

    def check(self, turns, before, done, include):
        def union(field):
            return set().union(*(getattr(turn, field) for turn in turns))

        def is_named(path):
            shown = well_formed(path)
            return shown in named or any(each.endswith("/") and f"{shown}/".startswith(each) for each in named)

        goal = turns[0].before
        own = union("by_session")
        others = union("by_others")
        doubtful = union("doubtful")
        named = {*done.conflicts, *(each.path for each in (*done.uncertain, *done.unrestored))}
        changed = differing(before, self.tree)
        self.seen["files restored"] += len(changed)

        for path in self.differences_from(goal) - others:
            holds_more = any(each.startswith(f"{path}/") for each in self.tree) and path not in goal
            is_above = any(each.startswith(well_formed(f"{path}/")) for each in named) and path not in self.tree
            assert is_named(path) or holds_more or is_above, f"{path!r} is not restored, and not named"
        for path in changed - own - (doubtful if include.all else set()):
            is_needed = path not in before and stat.S_ISDIR(self.tree[path][0])
            assert is_needed or self.is_hard_linked(path), f"{path!r} was someone else's"
        covered = {*PLAIN, *[TRACKED_BUT_IGNORED] * (self.root / ".git").exists()}
        for each in done.unrestored:
            assert each.path not in covered or "ignores" not in each.reason, f"{each.path!r} is not ignored"
        listed = {each.path.rstrip("/") for each in done.files}
        for path in changed:
            is_folder = stat.S_ISDIR((self.tree.get(path) or before[path])[0])
            assert well_formed(path) in listed or is_folder or self.is_hard_linked(path), f"{path!r} is not listed"
        if not include.all:
            precious = tokens(goal) | union("others_wrote")
            precious |= {token for token in tokens(before) if token.startswith(b"<outside")}
            lost = (precious & tokens(before)) - tokens(self.tree) - union("others_removed")
            if self.recalls_lines:  # that was no last copy, and the file that it came from has a snapshot
                lost -= tokens({path: each for path, each in goal.items() if is_named(path)})
            assert not lost, f"the last copy of {lost} is gone"
        if self.is_plain and not (others or doubtful or done.notes):
            assert not (done.is_incomplete or self.differences_from(goal)), "nothing stood in the way of a whole rewind"

    def differences_from(self, goal):
        """Where the tree differs from the goal. A killed write's temporary file is to stay deleted."""
        return {path for path in differing(goal, self.tree) if path in self.tree or not is_temporary(os.fsencode(path))}

    def is_hard_linked(self, path):
        return os.path.lexists(self.root / path) and (self.root / path).lstat().st_nlink > 1
