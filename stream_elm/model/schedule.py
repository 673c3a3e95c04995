"""When each step of learning is due, in counts of labelled rows."""

from dataclasses import dataclass, field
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
GROWTH_GAP, DRIFT_GAP = 256, 512  # rows, the least between the rebuilds that each causes
DRAWING_ROWS = 256  # of something new, enough to draw nodes from
OBSERVED_GRACE = 256  # labelled rows that one observed row makes old news
AUDIT_GAP = 16_384  # rows, at most, between two measurements of the importances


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
    next_audit: int = 0
    growth_start: int = 0  # the row at which something last appeared
    history_start: int = 0  # the first row that the long head may know
    rebuilds: int = 0
    observed: int = 0
    # Labels lag their events, so after a loss they still hold the attribute for a while. So many
    # labelled rows to come are not tracked, since their attributes have been observed already.
    observed_ahead: int = 0
    growths: Backoff = field(default_factory=Backoff)
    drifts: Backoff = field(default_factory=Backoff)

    def note_observed(self, rows: int, most_ahead: int) -> None:
        self.observed += rows
        ahead = max(self.observed_ahead + 1, OBSERVED_GRACE) + rows - 1
        self.observed_ahead = min(ahead, most_ahead)

    def note_learned(self, rows: int) -> None:
        self.learned += rows
        if self.observed_ahead:
            self.observed_ahead -= rows

    def note_drift(self, since: int) -> None:
        self.concept_start = max(self.concept_start, self.learned - since)

    def plan_after_drift(self, since: int, delay: int) -> None:
        if self.learned >= self.drifts.allowed_at:
            self.drifts.spend(self.learned, max(DRIFT_GAP, 2 * delay))
            again = max(GROWTH * max(since, DRAWING_ROWS), 2 * self.drifts.gap)
            self._restart_rebuilds(max(0, DRAWING_ROWS - since), again)

    def may_grow(self) -> bool:
        return self.learned >= self.growths.allowed_at

    def note_growth(self, rows: int) -> None:
        """The latest `rows` show something new: draw nodes from them, and again as they grow."""
        self.growth_start = self.learned - rows
        self.growths.spend(self.learned, GROWTH_GAP)
        wait = max(GROWTH * rows, 2 * self.growths.gap)
        self._restart_rebuilds(wait, GROWTH * wait)

    def keeps_history(self, replay_start: int) -> bool:
        """The history is dropped once a replay holds all of it, or a whole newer concept."""
        if replay_start and not self.history_start < self.concept_start <= replay_start:
            return True
        self.history_start = replay_start
        return False

    def plan_audit(self) -> None:
        self.next_audit = self.learned + min(self.learned // 2, AUDIT_GAP)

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
            max(self.next_rebuild, self.learned + 1),
        )

    def plan_rebuild(self) -> None:
        if self.learned >= self.next_rebuild:
            self.next_rebuild = self.learned + self.rebuild_gap
            self.rebuild_gap = min(GROWTH * self.rebuild_gap, LONGEST_GAP)

    def _restart_rebuilds(self, wait: int, gap: int) -> None:
        """Something new has begun: rebuild after `wait` rows, and again after `gap` more."""
        self.next_rebuild = min(self.next_rebuild, self.learned + wait)
        self.rebuild_gap = min(self.rebuild_gap, gap)
