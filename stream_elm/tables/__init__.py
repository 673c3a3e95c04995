"""What the labels have said of each key and word. These tables grow large."""
