"""A store that is killed anywhere in the rewriting of its database leaves every record that it acknowledged."""

import shutil
import sys
from contextlib import closing

from inspan.bus.model.config import Config
from inspan.bus.model.records import Created, Notified, Record
from inspan.store.db import maintenance
from inspan.store.db.log import Log
from inspan.store.db.rewrite import Rewrite


def append(log, session):
    head = log.head(session)
    seq = head.state.seq + 1 if head else 1
    fact = Notified("more") if head else Created(session, "", Config("/project"))
    log.append(session, f"append {seq}", [Record(seq, 1, fact)], sync=True)


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.endswith("-shm")}


def files_at_each_line(folder, work):
    """Each different set of files that a kill would leave, were it to come between two lines of `work`."""
    seen = []

    def trace(frame, event, argument):
        if not frame.f_globals["__name__"].startswith("inspan.store.db"):
            return None
        files = files_in(folder)
        if files not in seen:
            seen.append(files)
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(earlier)
    return seen


def test_a_kill_at_any_line_of_the_swap_leaves_a_whole_database(tmp_path):
    live = tmp_path / "live"
    live.mkdir()
    log = Log(live / "inspan.db")
    for session in ("kept", "gone", "kept"):
        append(log, session)
    gone = log.head("gone").key
    log.mark_deleted(gone, "deleted")
    rewrite = Rewrite(log.path, [gone])
    rewrite.catch_up()
    for session in ("kept", "late"):  # only the old write-ahead log has these
        append(log, session)

    def swap():
        open(log.replace_file(rewrite), "rb").close()

    marked = set()
    for files in files_at_each_line(live, swap):
        after = tmp_path / "after"
        after.mkdir()
        for name, content in files.items():
            (after / name).write_bytes(content)
        reopened = Log(after / "inspan.db")
        with closing(reopened.sql):
            maintenance.check(reopened.sql)
            for session, seq in (("kept", 3), ("late", 1)):
                head = reopened.head(session)
                assert head.state.seq == seq
                assert maintenance.refold(reopened.sql, head.key) == head.state
            assert reopened.head("gone") is None
            marked.add(len(reopened.marked_deleted("deleted")))
        shutil.rmtree(after)
    log.sql.close()
    assert marked == {0, 1}, "both the old file and the new one were tried"
