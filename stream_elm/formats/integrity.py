"""Reads a document's fields, and checks each. The kernels index them with no bounds checks."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

LARGEST_COUNT = 2**53
LARGEST = 1e200  # no sum of bounded codes and weights comes near it


class Fields:
    def __init__(self, fields: Any, path: str = "") -> None:
        self._fields, self._path = dict(fields), path

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def part(self, name: str) -> "Fields":
        return Fields(self[name], f"{self._path}{name}.")

    def optional(self, name: str) -> "Fields | None":
        return None if self[name] is None else self.part(name)

    def parts(self, name: str) -> list["Fields"]:
        return [Fields(each, f"{self._path}{name}.") for each in self[name]]

    def whole(self, name: str, least: int = 0, most: int = LARGEST_COUNT) -> int:
        value = self[name]
        self.require(name, type(value) is int and least <= value <= most)
        return int(value)

    def number(self, name: str, least: float = 0.0) -> float:
        value = self[name]
        self.require(name, type(value) in (int, float) and least <= value <= LARGEST)
        return float(value)

    def floats(
        self, name: str, *shape: int | None, single: bool = False, least: float = -math.inf
    ) -> NDArray[Any]:
        """Finite, and of this shape, in which None is any length."""
        array = self.array(name, np.float32 if single else np.float64, *shape)
        bound = 1e30 if single else LARGEST
        self.require(
            name, max(least, -bound) <= array.min(initial=bound) and array.max(initial=0) <= bound
        )
        return array

    def ints(
        self, name: str, *shape: int | None, below: int | None = None, dtype: Any = np.int64
    ) -> NDArray[Any]:
        """With `below`, they are places in something of that length."""
        array = self.array(name, dtype, *shape)
        if below is not None and array.size:
            self.require(name, array.min() >= 0 and array.max() < below)
        return array

    def array(self, name: str, dtype: Any, *shape: int | None) -> NDArray[Any]:
        array = self[name]
        self.require(name, isinstance(array, np.ndarray) and array.ndim == len(shape))
        fits = all(
            wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
        )
        self.require(name, fits and array.dtype.newbyteorder("=") == dtype)
        return np.ascontiguousarray(array, dtype)

    def require(self, name: str, holds: Any) -> None:
        if not holds:
            raise ValueError(f"{self._path}{name} does not fit the rest")
