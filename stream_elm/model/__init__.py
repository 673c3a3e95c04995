"""The learner: a `Model`, and the parts that it owns."""
