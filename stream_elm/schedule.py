"""When each step of learning is due, in counts of labelled rows."""

from dataclasses import dataclass
from typing import NamedTuple


class Pace(NamedTuple):
    """Rows between steps: an eighth of those learned up to `usual`, then up to `most`."""

    usual: int
    most: int

    def after(self, learned: int, age: int) -> int:
        """`age` may count from the last drift, which makes a model young again."""
        mature = min(self.most, self.usual * age // MATURE_ROWS)
        young = min(self.usual, learned // 8, max(age // 2, AFTER_DRIFT))
        return learned + max(1, young, mature)


BLOCK = Pace(32, 128)  # rows scored together, for one step of the blend
BATCH = Pace(256, 512)  # rows accumulated together, for one solve
MATURE_ROWS = 2048  # past this age, steps lengthen in proportion
AFTER_DRIFT = 128  # rows between steps, at most, just after a drift
GROWTH = 4  # of the gap between rebuilds; doubling cost more and scored no better
LONGEST_GAP = 32_768


@dataclass
class Backoff:
    """Allows something at once when it is rare, and ever less often while it keeps coming."""

    allowed_at: int = 0
    gap: int = 0

    def spend(self, now: int, least: int) -> None:
        persistent = now < self.allowed_at + GROWTH * self.gap
        self.gap = min(GROWTH * self.gap, LONGEST_GAP) if persistent else least
        self.allowed_at = now + self.gap


@dataclass
class Schedule:
    learned: int = 0
    scored: int = 0
    accumulated: int = 0
    concept_start: int = 0  # the row at which the last drift began
    next_block: int = 1
    next_batch: int = 1
    next_rebuild: int = 1
    rebuild_gap: int = 1
    next_freeze: int = 0

    def take_block(self) -> int:
        """The number of rows that wait to be scored, which now count as scored."""
        count, self.scored = self.learned - self.scored, self.learned
        return count

    def take_batch(self) -> int:
        """The number of rows that wait to be accumulated, which now count as accumulated."""
        count, self.accumulated = self.learned - self.accumulated, self.learned
        self.next_batch = BATCH.after(self.learned, self.learned - self.concept_start)
        return count

    def plan_block(self) -> None:
        self.next_block = min(
            BLOCK.after(self.learned, age=self.learned),
            self.next_batch,
            self.next_rebuild,
        )

    def plan_rebuild(self) -> None:
        if self.learned >= self.next_rebuild:
            self.next_rebuild = self.learned + self.rebuild_gap
            self.rebuild_gap = min(GROWTH * self.rebuild_gap, LONGEST_GAP)

    def restart_rebuilds(self, wait: int, gap: int) -> None:
        """Something new has begun: rebuild after `wait` rows, and again after `gap` more."""
        self.next_rebuild = min(self.next_rebuild, self.learned + wait)
        self.rebuild_gap = min(self.rebuild_gap, gap)
