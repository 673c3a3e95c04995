"""Learning in two halves, for Spark: `digest` reduces a share of rows, and `absorb` takes all.

The model learns the latest rows of a micro-batch as it always does. Of the earlier ones it gets
only their statistics, a sample of each class, and the entries that the feature stages read. No
result depends on how the rows were shared out, apart from rounding.
"""
