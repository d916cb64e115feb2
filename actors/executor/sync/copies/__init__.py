"""The synced copies in which this executor runs tools.

registry      all of them, by session
working_copy  one copy's files, with its `git_refs` and `ignored_files`
environment   keeps a worktree's commands out of the main checkout, with `python_hook`
admission     makes requests wait for a copy that is still being filled
ports         reserves ports for each copy
"""
