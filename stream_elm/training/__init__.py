"""Learning from rows that have their columns. Classes are numbers here, and attributes are ids."""
