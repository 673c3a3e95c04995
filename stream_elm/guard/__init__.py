"""The guard: notices an attribute that goes wrong, with no labels, and keeps it from the model.

`watch.py` follows each attribute, row by row, and signals when one looks odd. `stuck.py`,
`jumps.py` and `renames.py` then weigh the evidence. `quarantining.py`, `rescaling.py`,
`renaming.py` and `entities.py` act on it, by changing the `rules.py` by which rows are mended
before any feature stage sees them.
"""
