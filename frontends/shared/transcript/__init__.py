"""A session's conversation as a list of blocks, whatever draws them.

blocks        the kinds of block
entries       the blocks of one log entry, or of a reply that is streaming
pieces        cuts a reply into pieces, so that only its last block changes
timeline      the blocks of a whole branch, kept up with the log
tool_summary  what the heading of a tool call says
tool_bodies   what is shown under it
"""
