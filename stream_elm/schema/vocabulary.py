"""Numbers for names: rows are stored and passed around as tokens."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stream_elm.network.arrays import Floats, Ints, Mask, kernel

Key = tuple[Hashable, str | None]  # an attribute and one of its levels, or None for its number
UNKNOWN = -1
_FLOAT = np.dtype(np.float64)
_new_rows = tuple.__new__  # skips the Python function in which a named tuple binds its arguments


class Rows(NamedTuple):
    """Sparse rows: row `r` is the entries `starts[r]` up to `starts[r + 1]`.

    A level's value is 1. An entry whose value is not finite is missing.
    """

    starts: Ints
    tokens: Ints
    values: Floats

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    def part(self, start: int, stop: int) -> "Rows":
        return Rows(self.starts[start : stop + 1], self.tokens, self.values)

    def take(self, chosen: Ints) -> "Rows":
        starts = np.concatenate([[0], np.cumsum(np.diff(self.starts)[chosen])])
        taken = Rows(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1]))
        _copy(*self, chosen, taken.tokens, taken.values)
        return taken


@kernel
def _copy(
    starts: Ints, tokens: Ints, values: Floats, chosen: Ints, new_tokens: Ints, new_values: Floats
) -> None:
    end = 0
    for row in chosen:
        for entry in range(starts[row], starts[row + 1]):
            new_tokens[end], new_values[end] = tokens[entry], values[entry]
            end += 1


@dataclass
class Vocabulary:
    """A token for each attribute, and one for each level.

    The numbering depends on the order of keys and on when unused tokens were dropped, so no
    result may depend on it: `ordered` gives the canonical order.
    """

    keys: list[Key] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._tokens = {key: token for token, key in enumerate(self.keys)}
        owners = [self._tokens[name, None] for name, _ in self.keys]
        self.owners: Ints = np.array(owners, np.int32)  # each token's attribute; may be longer
        self.has = self._tokens.__contains__
        self._layout: tuple[tuple[Hashable, ...], Ints, Ints]
        self._layout = (), np.zeros(2, np.int64), np.zeros(0, np.int32)

    def __reduce__(self) -> tuple[type["Vocabulary"], tuple[list[Key]]]:
        return Vocabulary, (self.keys,)

    def token(self, key: Key, add: bool) -> int:
        token = self._tokens.get(key, UNKNOWN)
        if token != UNKNOWN or not add:
            return token
        owner = len(self.keys) if key[1] is None else self.token((key[0], None), add)
        token = self._tokens[key] = len(self.keys)
        self.keys.append(key)
        if token == len(self.owners):
            self.owners = np.resize(self.owners, 2 * token + 16)
        self.owners[token] = owner
        return token

    def layout(self, names: tuple[Hashable, ...], add: bool) -> Ints:
        """The tokens of these attributes. Streams repeat one layout, so the last is cached."""
        cached_names, _, tokens = self._layout
        if names != cached_names:
            found = [self.token((name, None), add) for name in names]
            tokens = np.array(found, np.int32)
            if UNKNOWN not in found:
                self._layout = names, np.array((0, len(names))), tokens
        return tokens

    def usual_row(self, x: Mapping[Any, Any]) -> Rows | None:
        """The quick way to read a row of numbers that has the cached layout."""
        names, starts, tokens = self._layout
        if tuple(x) != names:
            return None
        try:
            return _new_rows(Rows, (starts, tokens, np.fromiter(x.values(), _FLOAT, len(x))))
        except (ValueError, TypeError, OverflowError):
            return None

    def names(self, tokens: Ints) -> list[Hashable]:
        return [self.keys[token][0] for token in tokens.tolist()]

    def ordered(self, tokens: Ints) -> Ints:
        def spelling(token: int) -> tuple[str, str]:
            name, level = self.keys[token]
            return _spell(name), level or ""

        return np.array(sorted(tokens.tolist(), key=spelling), np.int32)

    def only(self, used: Ints) -> tuple["Vocabulary", Ints]:
        """A vocabulary of these tokens and their attributes, and each old token's new number."""
        kept: Mask = np.zeros(len(self.keys), bool)
        kept[used] = kept[self.owners[used]] = True
        smaller = Vocabulary([self.keys[token] for token in np.flatnonzero(kept).tolist()])
        return smaller, np.where(kept, np.cumsum(kept) - 1, UNKNOWN).astype(np.int32)


def _spell(name: Hashable) -> str:
    """Text that orders names of any type, the same in every process."""
    if isinstance(name, np.generic):
        name = name.item()
    if isinstance(name, tuple):
        return repr(tuple(map(_spell, name)))
    if isinstance(name, frozenset):
        return repr(sorted(map(_spell, name)))
    return repr(name)


def index_of(tokens: Ints) -> Ints:
    """A table from token to its position in `tokens`, or UNKNOWN. Later tokens are past its end."""
    table = np.full(tokens.max(initial=-1) + 1, UNKNOWN, np.int32)
    table[tokens] = np.arange(len(tokens))
    return table
