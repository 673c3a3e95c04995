"""Health: one list of conditions, which the page shows, a metric exports, and the alerts read."""
