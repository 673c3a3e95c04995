"""Building a state folder from a file of past events."""
