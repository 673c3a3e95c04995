"""What the guard says of each of its actions."""

from collections.abc import Hashable
from typing import Literal, NamedTuple

from stream_elm.guard.rules import LinearMap

ActionKind = Literal["quarantine", "release", "rename", "rescale"]


class GuardAction(NamedTuple):
    """`evidence`, `action` and `remedy` are clauses. They name attributes, but never an entity."""

    kind: ActionKind
    attributes: tuple[Hashable, ...]  # for a rename, the old name and then the new
    evidence: str
    action: str
    remedy: str = ""
    entity: str | None = None

    def in_words(self, acts: bool) -> str:
        """Return it as one sentence. `acts` says whether the action was really taken."""
        action = self.action if acts else "nothing is done, since the guard is off"
        return "; ".join(filter(None, (self.evidence, action, self.remedy)))


def quoted(name: Hashable) -> str:
    return f"`{name}`"


def number(value: float) -> str:
    """Return a stuck value exactly enough to be given to a flag."""
    return f"{value:.15g}"


def formula(linear_map: LinearMap) -> str:
    """Return a map as it is read aloud, such as "divided by 25.4"."""
    slope, intercept = linear_map
    steps = []
    if slope != 1:
        steps.append(f"divided by {1 / slope:.4g}" if slope < 1 else f"multiplied by {slope:.4g}")
    if intercept:
        steps.append(f"{'raised' if intercept > 0 else 'lowered'} by {abs(intercept):.4g}")
    return " and ".join(steps)
