"""Data files: reading them, and running the pipeline on their rows."""
