"""The model's record of its own merges, growths and drifts."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

MOST_CHANGES = 100

Kind = Literal["merge", "growth", "drift"]


@dataclass(frozen=True)
class Change:
    """Attributes retired (merge), attributes appeared (growth), or the error rose (drift)."""

    number: int
    kind: Kind
    learned: int
    attributes: tuple[Hashable, ...]
    nodes_kept: int


@dataclass
class Journal:
    latest: list[Change] = field(default_factory=list)
    merges: int = 0
    drifts: int = 0

    def __deepcopy__(self, _: object) -> "Journal":
        return replace(self)  # `latest` is replaced, never changed

    def record(self, kind: Kind, learned: int, names: Sequence[Hashable], nodes_kept: int) -> None:
        number = self.latest[-1].number + 1 if self.latest else 1
        change = Change(number, kind, learned, tuple(names), nodes_kept)
        self.latest = [*self.latest[1 - MOST_CHANGES :], change]
        self.merges += kind == "merge"
        self.drifts += kind == "drift"

    def after(self, number: int) -> list[Change]:
        if not self.latest or self.latest[-1].number <= number:
            return []
        return [change for change in self.latest if change.number > number]
