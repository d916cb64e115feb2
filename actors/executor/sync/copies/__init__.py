"""The synced copies in which this executor runs tools.

registry      all of them, by session
folders       where they lie, which executor has each, and removing them
state         what is saved of each, for an executor that takes it over
working_copy  one copy's files, with its `git_refs` and `ignored_files`
environment   keeps a worktree's commands out of the main checkout, with `python_hook`
admission     makes requests wait for a copy that is still being filled
ports         reserves ports for each copy
"""
