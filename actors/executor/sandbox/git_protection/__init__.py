"""Keeps a sandboxed command from leaving anything in git's or inspan's files that would later run outside.

guard         decides what to protect and when to check; the sandbox uses nothing else here
rules         which of git's files and settings are harmless
private_copy  a copy of each of the user's git directories, synced with `refs`, `index` and `new_objects`
cleaning      for git directories that were made inside, which `tree_scan` finds
user_config   the user's git settings, as the sandbox gets them
placeholder   keeps `.inspan` from being made inside
folder        file access that follows no link
"""
