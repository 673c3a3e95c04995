"""The names behind attributes' ids."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

import numpy as np

from stream_elm.network.arrays import Ints
from stream_elm.schema.batch import spell

T = TypeVar("T")

MOST_NAMES = 32_768  # then the older half of those that have no columns is dropped


class Names:
    def __init__(self, known: Mapping[int, Hashable] | None = None) -> None:
        self.known = dict(known or {})
        self._last: object = None

    def __reduce__(self) -> tuple[type["Names"], tuple[dict[int, Hashable]]]:
        return Names, (self.known,)

    def __deepcopy__(self, _: object) -> "Names":
        return Names(self.known)

    def note(self, names: Mapping[int, Hashable], followed: Ints) -> None:
        if names is self._last:
            return
        if len(self.known) > MOST_NAMES:
            kept = {own: self.known[own] for own in followed.tolist() if own in self.known}
            self.known = kept | dict(list(self.known.items())[-MOST_NAMES // 2 :])
        for own, name in names.items():
            self.known.pop(own, None)  # so that it counts as recent
            self.known[own] = name
        self._last = names

    def order(self, attributes: Ints, n_distinct: int) -> Ints:
        """Places, in the order of the attributes' names, as release 1.0 drew its nodes.

        Among so many distinct entries that a name may have been dropped, they stay as they are.
        """
        if n_distinct > MOST_NAMES // 4:
            return np.arange(len(attributes))
        return np.argsort(
            [spell(self.known.get(own, own)) for own in attributes.tolist()], kind="stable"
        )

    def of(self, ids: Iterable[int]) -> list[Hashable]:
        return sorted((self.known[own] for own in ids if own in self.known), key=repr)

    def by_name(self, values: Mapping[int, T]) -> dict[Hashable, T]:
        return {self.known[own]: value for own, value in values.items() if own in self.known}
