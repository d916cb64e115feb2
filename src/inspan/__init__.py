"""A coding agent for the terminal, run as an event-sourced fleet of processes."""
