"""The only code that logs a session's facts or changes its state. Each module has one part of the session.

    state_machine        the state, and the few verbs that transitions are written in
    commands             what frontends ask
    setup                the configuration, the run context and registered tools
    loop                 turns, queues, retry, budgets and abort
    tool_calls           one reply's tool calls
    timers               the calls of `sleep` among them
    checks               `--check`, before a run settles
    waits                what an idle agent is waiting for, and waking it
    model_mistakes       empty replies, calls written as text, and a failing call that is repeated
    environment          telling the model the date and the state of its workspace
    cost_limit           `--max-cost`, and what a run may still spend
    cache_warming        refreshing the provider's cache while the session waits
    pruning              taking stale tool calls out of the context
    compaction           when to summarise, and installing the result
    navigation           going to another entry in the tree
    placement            where the tools run: leasing a synced copy, and syncing it back
    landing              what has become of a task's changes
    user_shell           the user's own `!` commands
    hooks                where a run stops to ask its extensions
    extension_commands   their commands and questions

A part's `advance` is called again and again, so it must want the same effects for as long as nothing changes.
A function called `request_*`, `await_*` or `wait_*` wants an effect, and gives None or False until that is answered.
"""
