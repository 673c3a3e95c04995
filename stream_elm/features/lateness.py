"""Notices that observed rows come back late to be learned, at next to no cost.

It watches for one row at a time, by the bytes of its values.
"""

from dataclasses import dataclass

from stream_elm.rows.batch import Entries

LATE_ROWS = 8  # that must have been learned in between, by earlier calls
WATCH_GAP = 32  # rows that are learned between one watched row's return and the next's start
FIRST_PATIENCE = 4096  # rows; a row may never get a label, so another is then watched instead


@dataclass
class LatenessWatch:
    watched: bytes = b""
    since: int = 0  # the rows that had been learned when it was observed
    next_watch: int = 0
    patience: int = FIRST_PATIENCE
    has_told: bool = False

    def note_observed(self, rows: Entries, learned: int) -> None:
        if self.has_told or learned < self.next_watch or len(rows.starts) < 2:
            return
        if self.watched:
            self.patience *= 2
        self.watched = rows.values[rows.starts[0] : rows.starts[1]].tobytes()
        self.since = learned
        self.next_watch = learned + self.patience

    def lateness(self, rows: Entries, learned: int) -> int:
        """Return how late the watched row is, if it is among these and the first that is late."""
        if self.watched not in rows.values.tobytes():
            return 0
        self.watched = b""
        self.next_watch = learned + WATCH_GAP
        self.has_told = learned - self.since >= LATE_ROWS
        return learned - self.since if self.has_told else 0
