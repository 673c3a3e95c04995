"""Feature stages: they stand before the model, and add columns that depend on earlier rows."""
