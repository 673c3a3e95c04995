"""Declares stored fields. One declaration writes a value, reads it back, and checks it.

A document is what a model file holds: dicts and lists of arrays and plain values. A `Record` says
how an object maps to one dict:

    LAYER = Record(Layer, {
        "node_weights": FloatArray("columns", "nodes", single=True, attribute="weights"),
        "node_bias": FloatArray("nodes", single=True, attribute="bias"),
    })

A word in a shape, such as "nodes", names a size. The first field that uses it sets it, and later
ones must agree. Reading checks every type, size and index, because kernels use these arrays with
no bounds checks.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

LARGEST_COUNT = 2**53
LARGEST_DOUBLE = 1e200  # no sum of bounded codes and weights comes near it
LARGEST_SINGLE = 1e30  # the same, for arrays of float32

Document = dict[str, Any]
Sizes = dict[str, int]  # the named sizes that are known so far
Size = int | str | None  # a number, the name of a size, or None for any


class Misfit(ValueError):
    """A stored field is of the wrong type, or does not agree with the others."""

    def __init__(self, *path: str) -> None:
        super().__init__(f"{'.'.join(path)} does not fit the rest")
        self.path = path


def require(holds: Any, *path: str) -> None:
    """Raise `Misfit` unless a condition holds. `path` names the field, if the caller cannot."""
    if not holds:
        raise Misfit(*path)


@contextmanager
def inside(name: str) -> Iterator[None]:
    """Put a name before the path of any `Misfit` that is raised here."""
    try:
        yield
    except Misfit as misfit:
        raise Misfit(name, *misfit.path) from None


class Field(ABC):
    """One stored value.

    `attribute` is where the live object has it, if not under its stored name. It may be a dotted
    path, whose last part is then the argument that gives the value back to the object's builder.
    """

    def __init__(self, attribute: str | None = None) -> None:
        self.attribute = attribute

    def write(self, value: Any) -> Any:
        """Return the live value as it is stored."""
        return value

    @abstractmethod
    def read(self, stored: Any, sizes: Sizes) -> Any:
        """Check the stored value, and return the live one. It may add to `sizes`."""


Fields = Mapping[str, Field]  # by stored name, in the order in which they are read


def write_fields(fields: Fields, source: Any) -> Document:
    """Return the document that holds these fields of an object."""
    document: Document = {}
    for name, field in fields.items():
        value = attrgetter(field.attribute or name)(source)
        if isinstance(field, Inline):
            document |= field.write(value)
        else:
            document[name] = field.write(value)
    return document


def read_fields(fields: Fields, document: Document, sizes: Sizes) -> dict[str, Any]:
    """Check these fields of a document, and return their live values as keyword arguments."""
    values = {}
    for name, field in fields.items():
        argument = (field.attribute or name).rpartition(".")[2]
        if isinstance(field, Inline):
            values[argument] = field.read(document, sizes)
        else:
            with inside(name):
                values[argument] = field.read(document[name], sizes)
    return values


class Record(Field):
    """An object that is stored as a dict of fields.

    `build` makes the object from the fields' values. `check` then tests what no single field can,
    with `require`. Sizes that are set inside a record are not known outside it.
    """

    def __init__(
        self,
        build: Callable[..., Any],
        fields: Fields,
        check: Callable[[Any, Sizes], None] | None = None,
        attribute: str | None = None,
    ) -> None:
        super().__init__(attribute)
        self.build = build
        self.fields = fields
        self.check = check

    def write(self, value: Any) -> Document:
        return write_fields(self.fields, value)

    def read(self, stored: Any, sizes: Sizes) -> Any:
        require(isinstance(stored, dict))
        return self.read_sharing(stored, dict(sizes))

    def read_sharing(self, stored: Document, sizes: Sizes) -> Any:
        """Read the record, and leave the sizes that it sets in `sizes`."""
        built = self.build(**read_fields(self.fields, stored, sizes))
        if self.check:
            self.check(built, sizes)
        return built


class Inline(Field):
    """A record whose fields, and sizes, stand among those of the record that holds it."""

    def __init__(self, record: Record, attribute: str | None = None) -> None:
        super().__init__(attribute)
        self.record = record

    def write(self, value: Any) -> Document:
        return self.record.write(value)

    def read(self, stored: Any, sizes: Sizes) -> Any:
        return self.record.read_sharing(stored, sizes)


class Maybe(Field):
    """A field, or None."""

    def __init__(self, field: Field, attribute: str | None = None) -> None:
        super().__init__(attribute)
        self.field = field

    def write(self, value: Any) -> Any:
        return None if value is None else self.field.write(value)

    def read(self, stored: Any, sizes: Sizes) -> Any:
        return None if stored is None else self.field.read(stored, sizes)


class ListOf(Field):
    """A list of one kind of field. `length` is its size, as in a shape."""

    def __init__(self, item: Field, length: Size = None, attribute: str | None = None) -> None:
        super().__init__(attribute)
        self.item = item
        self.length = length

    def write(self, value: Any) -> list[Any]:
        return [self.item.write(item) for item in value]

    def read(self, stored: Any, sizes: Sizes) -> list[Any]:
        require(isinstance(stored, list))
        _match(self.length, len(stored), sizes)
        return [self.item.read(item, sizes) for item in stored]


class ById(Field):
    """A dict from attributes' ids to one kind of field, stored as a list of pairs."""

    def __init__(self, item: Field, attribute: str | None = None) -> None:
        super().__init__(attribute)
        self.item = item

    def write(self, value: Any) -> list[Any]:
        return [[key, self.item.write(item)] for key, item in value.items()]

    def read(self, stored: Any, sizes: Sizes) -> dict[int, Any]:
        return {int(key): self.item.read(item, sizes) for key, item in stored}


class Plain(Field):
    """A value of the user's, such as a label or some names. `convert` checks it on reading."""

    def __init__(
        self, convert: Callable[[Any], Any] | None = None, attribute: str | None = None
    ) -> None:
        super().__init__(attribute)
        self.convert = convert

    def read(self, stored: Any, sizes: Sizes) -> Any:
        return self.convert(stored) if self.convert else stored


class OneOf(Field):
    """One of a few words."""

    def __init__(self, *choices: str, attribute: str | None = None) -> None:
        super().__init__(attribute)
        self.choices = choices

    def read(self, stored: Any, sizes: Sizes) -> Any:
        require(isinstance(stored, str) and stored in self.choices)
        return stored


class Flag(Field):
    """True or false."""

    def write(self, value: Any) -> bool:
        return bool(value)

    def read(self, stored: Any, sizes: Sizes) -> bool:
        return bool(stored)


class Whole(Field):
    """A whole number from `least` to `most`. With `sets`, it becomes the size of that name."""

    def __init__(
        self,
        least: int = 0,
        most: int | str = LARGEST_COUNT,
        sets: str | None = None,
        attribute: str | None = None,
    ) -> None:
        super().__init__(attribute)
        self.least = least
        self.most = most
        self.sets = sets

    def write(self, value: Any) -> int:
        return int(value)

    def read(self, stored: Any, sizes: Sizes) -> Any:
        require(type(stored) is int and self.least <= stored <= _resolve(self.most, sizes))
        if self.sets:
            sizes[self.sets] = stored
        return stored


class WholeInArray(Whole):
    """A whole number that lives in an array of length 1, so that a kernel can change it."""

    def write(self, value: Any) -> int:
        return int(value[0])

    def read(self, stored: Any, sizes: Sizes) -> Any:
        return np.array([super().read(stored, sizes)], np.int64)


class Real(Field):
    """A finite number of at least `least`."""

    def __init__(self, least: float = 0.0, attribute: str | None = None) -> None:
        super().__init__(attribute)
        self.least = least

    def write(self, value: Any) -> float:
        return float(value)

    def read(self, stored: Any, sizes: Sizes) -> float:
        require(type(stored) in (int, float) and self.least <= stored <= LARGEST_DOUBLE)
        return float(stored)


class Array(Field):
    """An array of this type and shape, with any values."""

    def __init__(self, dtype: Any, *shape: Size, attribute: str | None = None) -> None:
        super().__init__(attribute)
        self.dtype = dtype
        self.shape = shape

    def read(self, stored: Any, sizes: Sizes) -> NDArray[Any]:
        require(isinstance(stored, np.ndarray) and stored.ndim == len(self.shape))
        require(stored.dtype.newbyteorder("=") == self.dtype)
        for wanted, found in zip(self.shape, stored.shape, strict=True):
            _match(wanted, found, sizes)
        # joblib can map an old pickle's arrays read-only, and a kernel that wrote one would crash.
        return np.require(stored, self.dtype, ["C_CONTIGUOUS", "WRITEABLE", "ENSUREARRAY"])


class FloatArray(Array):
    """Finite numbers from `least` to `most`: in float64, or with `single` in float32."""

    def __init__(
        self,
        *shape: Size,
        single: bool = False,
        least: float = -math.inf,
        most: float = math.inf,
        attribute: str | None = None,
    ) -> None:
        super().__init__(np.float32 if single else np.float64, *shape, attribute=attribute)
        largest = LARGEST_SINGLE if single else LARGEST_DOUBLE
        self.least = max(least, -largest)
        self.most = min(most, largest)

    def read(self, stored: Any, sizes: Sizes) -> NDArray[Any]:
        array = super().read(stored, sizes)
        if array.size:
            require(self.least <= array.min() and array.max() <= self.most)
        return array


class IntArray(Array):
    """Whole numbers. With `below`, they are indexes into something of that length."""

    def __init__(
        self,
        *shape: Size,
        below: Size = None,
        dtype: Any = np.int64,
        attribute: str | None = None,
    ) -> None:
        super().__init__(dtype, *shape, attribute=attribute)
        self.below = below

    def read(self, stored: Any, sizes: Sizes) -> NDArray[Any]:
        array = super().read(stored, sizes)
        if self.below is not None and array.size:
            require(array.min() >= 0 and array.max() < _resolve(self.below, sizes))
        return array


def _resolve(size: int | str, sizes: Sizes) -> int:
    return sizes[size] if isinstance(size, str) else size


def _match(wanted: Size, found: int, sizes: Sizes) -> None:
    """Check a length against a size. A named size that is still unknown becomes that length."""
    if isinstance(wanted, str):
        wanted = sizes.setdefault(wanted, found)
    require(wanted in (None, found))
