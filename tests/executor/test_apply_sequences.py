"""The short form of `bench/apply.py`, and proof that it notices faults."""

from collections import Counter

import pytest

from inspan.actors.executor.rewind import restoring
from inspan.actors.executor.snapshots.versions import Change
from inspan.actors.executor.sync import checkpoints
from inspan.actors.executor.sync.copies.ignored_files import IgnoredFiles
from inspan.actors.executor.sync.origin import branch, merging, pending, private_text, transaction
from support.apply_sequences import run_sequence

_changes = merging.FolderMerge.changes
# Each with a seed that is known to catch it, to keep the test short, and what to patch
FAULTS = {
    "merges from the first base": (1, pending.PendingChanges, "_last", lambda *_: None),
    "drops the user's permissions": (34, merging, "_merged_mode", lambda ours, ancestor, theirs: theirs.mode),
    "drops the user's lines": (0, merging.FolderMerge, "_merge_lines", lambda *arguments: arguments[-1]),
    "breaks hard links": (
        2,
        merging.FolderMerge,
        "changes",
        lambda self: [Change(each.path, each.before, each.after) for each in _changes(self)],
    ),
    "forgets permissions": (0, checkpoints, "with_modes", lambda manifest, *_: manifest),
    "leaks the user's files": (21, branch.BranchBuilder, "_without_users_work", lambda self, entries: entries),
    "commits nothing": (0, branch.BranchBuilder, "_with_uncommitted", lambda self, checked_out: checked_out),
    "never rolls back": (62, transaction.ApplyTransaction, "roll_back", lambda self: None),
    "leaks pasted lines": (26, private_text.PrivateText, "found_in", lambda *_: set()),
    "loses ignored files": (2, IgnoredFiles, "restore", lambda *_: None),
    "rewinds nothing": (0, restoring, "write_changes", lambda *_: {}),
}


def test_rewind_undo_and_apply_are_exact_whatever_happens(tmp_path):
    seen = sum((run_sequence(seed, tmp_path.resolve() / str(seed)) for seed in range(12)), Counter())
    assert all(seen[each] for each in ("applies", "merge conflicts", "kills within a transaction", "rewind", "undo"))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(tmp_path, monkeypatch, fault):
    first_seed, *patch = FAULTS[fault]
    monkeypatch.setattr(*patch)
    with pytest.raises(AssertionError, match=r"seed \d+: AssertionError"):
        for seed in range(first_seed, first_seed + 200):
            run_sequence(seed, tmp_path.resolve() / str(seed))
