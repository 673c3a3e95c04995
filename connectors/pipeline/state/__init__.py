"""The state folder, and the commands that work on one."""
