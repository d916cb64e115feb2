"""The lists and questions that take the editor's place. Each is a function that asks, waits and acts."""
