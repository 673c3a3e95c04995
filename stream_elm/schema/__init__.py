"""From raw rows to columns. Internal."""
