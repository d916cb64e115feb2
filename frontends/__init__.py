"""Views of the log and senders of commands, all on one client core."""
