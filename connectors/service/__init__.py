"""The running service: its loop, its roles and its routes."""
