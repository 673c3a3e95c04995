"""When each step of learning is due, in counts of labelled rows."""

from dataclasses import dataclass

BLOCK = 32  # rows scored together, for one step of the blend
BATCH = 256  # rows accumulated together, for one solve
YOUTH = 8  # a young model waits for no more than this share (1/8) of its rows
LONGEST_GAP = 32_768  # between rebuilds
DRIFT_GAP = 512
FOLLOW = 3
GROW = 2
YGROW = 2
DRIFT_WAIT = 256


@dataclass
class Backoff:
    """Allows something at once when it is rare, and ever less often while it keeps coming."""

    allowed_at: int = 0
    gap: int = 0

    def spend(self, now: int, least: int) -> None:
        persistent = self.gap and now < self.allowed_at + 2 * self.gap
        self.gap = min(2 * self.gap, LONGEST_GAP) if persistent else least
        self.allowed_at = now + self.gap


@dataclass
class Schedule:
    learned: int = 0
    scored: int = 0
    accumulated: int = 0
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
        self.next_batch = self._after(BATCH)
        return count

    def plan_block(self) -> None:
        self.next_block = min(self._after(BLOCK), self.next_batch, self.next_rebuild)

    def plan_rebuild(self) -> None:
        """After a rebuild that was due: the next comes when the evidence has doubled again."""
        if self.learned >= self.next_rebuild:
            self.next_rebuild = self.learned + self.rebuild_gap
            self.rebuild_gap = min((GROW if self.learned > 256 else YGROW) * self.rebuild_gap, LONGEST_GAP)

    def restart_rebuilds(self, wait: int, gap: int) -> None:
        """Something new has begun, and its evidence starts from little."""
        self.next_rebuild = min(self.next_rebuild, self.learned + wait)
        self.rebuild_gap = min(self.rebuild_gap, gap)

    def _after(self, most: int) -> int:
        return self.learned + min(most, max(1, self.learned // YOUTH))
