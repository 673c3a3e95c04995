"""What a model is made with."""

from collections.abc import Collection, Hashable
from typing import NamedTuple


class Settings(NamedTuple):
    """`StarELMClassifier` describes these. Only the last two can be changed afterwards."""

    n_hidden: int
    nominal: Collection[Hashable] | None
    times: Collection[Hashable] | None
    seed: int | None
    history: bool = True
    clock: Hashable | None = None
