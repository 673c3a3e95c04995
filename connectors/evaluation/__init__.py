"""A trial of the model on a file, and its report."""
