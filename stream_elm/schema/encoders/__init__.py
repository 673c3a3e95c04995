"""One file for each kind of value. Each turns a value into the forms and values of its entries."""

from collections.abc import Sequence

Encoded = tuple[Sequence[int], Sequence[float]]
