"""The current format: every stored field, declared once for writing, reading and checking.

`stream_elm/fields.py` has the notation. Experts and feature stages declare their own fields. A
stored name never changes, so where the code has since found a better one, `attribute` gives it.
"""
