"""Records what a session does to files, so that it can be taken back. The user's own repository is never touched.

A change is a list of steps, each one file's version before and after, filed under the turn that made it.
`write` and `edit` know their one step. A command may change anything, so the folder is compared before and after.

    recorder    when to look, for each session
    archive     one folder's private git directory: versions of files, and the steps between them
    scanning    brings an index up to date with a folder, within limits
    restoring   works steps backwards or forwards over the files as they now are
    pruning     forgets what is old
"""
