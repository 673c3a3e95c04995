"""The model's record of its own changes, and of the guard's."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

MOST_CHANGES = 100  # that are kept

ChangeKind = Literal["merge", "growth", "drift", "quarantine", "release", "rename", "rescale"]


@dataclass(frozen=True)
class Change:
    """Attributes went (merge) or came (growth), the error rose (drift), or the guard acted."""

    number: int  # counted from 1
    kind: ChangeKind
    learned: int  # rows, when it happened
    attributes: tuple[Hashable, ...]
    nodes_kept: int
    observed: int = 0  # rows, when it happened
    detail: str = ""  # the guard's evidence and action, in words
    entity: str | None = None  # if it holds for only one

    @property
    def row(self) -> int:
        """How far the stream had come: in observed rows, or in learned ones if those are more."""
        return max(self.observed, self.learned)

    def listed(self, row: int) -> dict[str, Any]:
        """Return the change as users are given it, in a report or from Python."""
        listed = {"kind": self.kind, "row": row, "attributes": list(self.attributes)}
        return listed | ({"detail": self.detail} if self.detail else {})


@dataclass
class Journal:
    latest: list[Change] = field(default_factory=list)  # replaced, never changed in place
    merges: int = 0
    drifts: int = 0

    def __deepcopy__(self, _: object) -> "Journal":
        return replace(self)

    def record(
        self,
        kind: ChangeKind,
        learned: int,
        names: Sequence[Hashable],
        nodes_kept: int,
        observed: int = 0,
        detail: str = "",
        entity: str | None = None,
    ) -> None:
        number = self.latest[-1].number + 1 if self.latest else 1
        change = Change(number, kind, learned, tuple(names), nodes_kept, observed, detail, entity)
        self.latest = [*self.latest, change][-MOST_CHANGES:]
        self.merges += kind == "merge"
        self.drifts += kind == "drift"

    def forget(self, entities: Collection[str]) -> None:
        """Keep the changes of these entities, but not their names."""
        self.latest = [
            replace(each, entity="") if each.entity in entities else each for each in self.latest
        ]

    def after(self, number: int) -> list[Change]:
        """Return the kept changes whose numbers are above this one."""
        if not self.latest or self.latest[-1].number <= number:
            return []
        return [change for change in self.latest if change.number > number]
