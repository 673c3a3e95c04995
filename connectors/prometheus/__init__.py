"""The metrics and health routes of a running service."""
