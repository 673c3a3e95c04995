"""The model's record of its own merges, growths and drifts."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

MOST_CHANGES = 100  # that are kept

ChangeKind = Literal["merge", "growth", "drift"]


@dataclass(frozen=True)
class Change:
    """Attributes retired (merge), attributes appeared (growth), or the error rose (drift)."""

    number: int  # counted from 1
    kind: ChangeKind
    learned: int  # rows, when it happened
    attributes: tuple[Hashable, ...]
    nodes_kept: int


@dataclass
class Journal:
    latest: list[Change] = field(default_factory=list)  # replaced, never changed in place
    merges: int = 0
    drifts: int = 0

    def __deepcopy__(self, _: object) -> "Journal":
        return replace(self)

    def record(
        self, kind: ChangeKind, learned: int, names: Sequence[Hashable], nodes_kept: int
    ) -> None:
        number = self.latest[-1].number + 1 if self.latest else 1
        change = Change(number, kind, learned, tuple(names), nodes_kept)
        self.latest = [*self.latest, change][-MOST_CHANGES:]
        self.merges += kind == "merge"
        self.drifts += kind == "drift"

    def after(self, number: int) -> list[Change]:
        """Return the kept changes whose numbers are above this one."""
        if not self.latest or self.latest[-1].number <= number:
            return []
        return [change for change in self.latest if change.number > number]
