"""What `/context`, `/cost` and `inspan usage` show, as tables that any frontend can draw."""
