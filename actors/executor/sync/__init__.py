"""Synced copies of a git checkout, on this machine or another. Everything here blocks, and is called on a thread.

routes       the requests
origin/      the side of the user's checkout
copies/      the side where the tools run
checkpoints  a folder's files as a commit, over `trees` and `stores`
packs        git packs in transit, a chunk at a time
extra_files  the ignored files that the user wants in each copy
skills       the user's skills, for a workspace that cannot see them
"""
