"""The I/O shell of one open session: it reports events to the core and carries out its effects.

actor                builds the parts, and is the one place where events reach the core
command_handler      puts commands in order, and does the waiting that each one needs
command_dedup        finds the commands that were accepted before a restart
context_loader       loads the run context: resources, settings, extensions and model
input_preprocessor   expands slash commands, skills and templates, and calls input hooks
log_writer           takes records to the store
effect_runner        runs effects as tasks, with `model_client` and `progress_buffer`
attached_clients     the frontends; `idle_timer` counts how long they have been away
notifier             runs `notifyCommand` when nobody is attached
status               says what the session is waiting for
"""
