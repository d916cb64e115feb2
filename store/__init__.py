"""The log and its projections. Everything here is pure except `db`, which only the store actor uses."""
