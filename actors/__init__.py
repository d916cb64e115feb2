"""The processes of the fleet, and the supervisor that keeps them running."""
