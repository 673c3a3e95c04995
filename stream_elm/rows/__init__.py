"""From raw rows to arrays: reading values, and encoding them as the model's columns."""
