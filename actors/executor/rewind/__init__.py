"""Rewind: keeps a journal of file changes for each turn, and works through journals backwards or forwards.

Recording:
    recorder         takes snapshots around each tool call, off the event loop; `overlaps` notices other sessions' calls
    history          one folder's snapshots and journals, and whose each change is; `index_file` has its index
    journal          one turn's records; `legacy` reads those of version 0.1.0

Restoring:
    steps            reads the journals between two places in a session
    planning         what those steps mean for the files as they now are
    data_loss_guard  which files a rewind must not take away
    restoring        previews or carries out a rewind, and says what it could not restore

Cleaning up:
    retention        deletes old journals, and `session_cleanup` those of deleted sessions
    folder_limits    the limits that a project has set for its own snapshots
"""
