"""Pruning takes old tool calls and results out of the model's context. `docs/cost.md` has the rules.

selection      which calls are stale
instructions   which read a skill or instructions, and so never are
batch          the context edits that take them out
timing         whether it is worth rewriting the provider's cache now
"""
