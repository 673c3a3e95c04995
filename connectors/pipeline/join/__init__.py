"""Each answered event waits here for its label."""
