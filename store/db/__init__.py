"""The SQLite file. Only the store actor imports this."""
