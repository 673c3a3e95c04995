"""Attributes' ids, which are hashes of their names, and the way back from ids to names."""

import functools
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

import numpy as np
import xxhash

from stream_elm.kernels.arrays import Ints

T = TypeVar("T")

MOST_NAMES = 32_768  # past this, the older half of the names that have no columns is dropped


@functools.lru_cache(1 << 15)
def attribute_id(name: Hashable) -> int:
    """Return an attribute's id, with its low 20 bits free for a feature's form and index.

    It is the same in every process, and for names that Python holds equal, such as 1 and 1.0.
    """
    hashed = xxhash.xxh3_64_intdigest(spell(name).encode())
    return max(1, hashed >> 21) << 20


def spell(name: Hashable) -> str:
    """Return text that tells names of any type apart, and is the same in every process."""
    if isinstance(name, np.generic):
        name = name.item()
    if isinstance(name, tuple):
        return repr(tuple(map(spell, name)))
    if isinstance(name, frozenset):
        return repr(sorted(map(spell, name)))
    if isinstance(name, int) or (isinstance(name, float) and name.is_integer()):
        return repr(int(name))
    return repr(name)


class Names:
    """The names of the attributes that a model has met, by id, the most recently met last."""

    def __init__(self, known: Mapping[int, Hashable] | None = None) -> None:
        self.known = dict(known or {})
        self.last_noted: object = None  # batches often share one dict of names

    def __deepcopy__(self, _: object) -> "Names":
        return Names(self.known)

    def note(self, names: Mapping[int, Hashable], in_use: Ints) -> None:
        """Add a batch's names. If there are too many, old ones go, apart from those `in_use`."""
        if names is self.last_noted:
            return
        if len(self.known) > MOST_NAMES:
            needed = {each: self.known[each] for each in in_use.tolist() if each in self.known}
            recent = dict(list(self.known.items())[-MOST_NAMES // 2 :])
            self.known = needed | recent
        for attribute, name in names.items():
            self.known.pop(attribute, None)  # so that it counts as recent
            self.known[attribute] = name
        self.last_noted = names

    def order(self, attributes: Ints, n_distinct: int) -> Ints:
        """Return the indexes that sort these attributes by name.

        `n_distinct` is how many distinct features and levels the rows had. If they are so many
        that a name may have been dropped, the order is left alone: which names are dropped
        depends on how the stream was split into calls, and the model must not.
        """
        if n_distinct > MOST_NAMES // 4:
            return np.arange(len(attributes))
        spellings = [spell(self.known.get(each, each)) for each in attributes.tolist()]
        return np.argsort(spellings, kind="stable")

    def of(self, attributes: Iterable[int]) -> list[Hashable]:
        """Return the names of these attributes, sorted."""
        return sorted((self.known[each] for each in attributes if each in self.known), key=repr)

    def by_name(self, by_id: Mapping[int, T]) -> dict[Hashable, T]:
        """Return the dict with names in place of ids."""
        return {self.known[each]: value for each, value in by_id.items() if each in self.known}


def printable(text: str) -> str:
    """Return text in which an attribute's name cannot move a terminal's cursor."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
