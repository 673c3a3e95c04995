"""Which attributes still exist: one retires when its run of absences becomes implausible."""

from dataclasses import dataclass, field

import numpy as np

from stream_elm.network.arrays import Floats, Ints, Mask, kernel
from stream_elm.schema.vocabulary import Rows, index_of

LEAST_PATIENCE = 32  # rows; a shorter gap is a hiccup, not a loss
SURPRISE = 20.0  # a run is implausible when its chance is under e to the minus this
RETURN_ROWS = 16  # a stray value or two does not bring an attribute back
KEEP = 0.998  # of the evidence about an attribute's rate, each time that it is seen
RECENT_KEEP = 0.99  # of the reported presence, a row
CHANGE_COST, CHANGE_BURST = 512, 2048  # rows: five changes at once, then one in 512 rows
MOST_RETIRED = 1024

# The columns of `Presence.table`. HITS / SPAN is the attribute's rate.
N_FIELDS = 8
LAST_SEEN, HITS, SPAN, RECENT, STREAK, RETIRED, SPARSE, IMPORTANCE = range(N_FIELDS)


@dataclass
class Presence:
    """One line for each attribute that has columns, or had them until it retired."""

    attributes: Ints = field(default_factory=lambda: np.zeros(0, np.int32))
    table: Floats = field(default_factory=lambda: np.zeros((0, N_FIELDS)))
    clock: int = 0  # rows tracked
    quiet_until: int = -CHANGE_BURST  # no change is allowed before this row

    def __post_init__(self) -> None:
        self.line_of = index_of(self.attributes)

    def track(self, rows: Rows, owners: Ints) -> tuple[int, bool]:
        """Take rows until one retires or revives an attribute. Say how many, and if one did."""
        taken, changed = track(
            *rows, owners, self.line_of, self.table, self.clock, self.quiet_until
        )
        self.advance(taken, changed)
        return taken, changed

    def advance(self, rows: int, changed: bool) -> None:
        self.clock += rows
        if changed:
            self.quiet_until = max(self.quiet_until, self.clock - CHANGE_BURST) + CHANGE_COST

    def retired(self) -> Ints:
        return self.attributes[self.table[:, RETIRED] > 0]

    def shares(self) -> Floats:
        """The share of recent rows that held each attribute."""
        absences = self.clock - self.table[:, LAST_SEEN]
        return np.asarray(np.minimum(self.table[:, RECENT] * RECENT_KEEP**absences, 1))

    def note_importance(self, attributes: Ints, importance: Floats) -> None:
        """Keep, from the importance of every line, that of these attributes as they go."""
        lines = self.line_of[attributes]
        self.table[lines, IMPORTANCE] = importance[lines]

    def follow(self, attributes: Ints, hits: Ints, spans: Ints, sparse: Mask) -> None:
        """Watch these attributes, and the retired. New ones start from the evidence given."""
        table = np.zeros((len(attributes), N_FIELDS))
        table[:, LAST_SEEN], table[:, RECENT] = self.clock, hits / spans
        table[:, HITS] = np.minimum(hits, 1 / (1 - KEEP))
        table[:, SPAN] = table[:, HITS] / table[:, RECENT]
        known = np.isin(attributes, self.attributes)
        table[known] = self.table[self.line_of[attributes[known]]]
        table[:, SPARSE] = sparse
        retired = np.flatnonzero(self.table[:, RETIRED])
        retired = retired[np.argsort(self.table[retired, LAST_SEEN], kind="stable")[-MOST_RETIRED:]]
        self.table = np.vstack([table, self.table[retired]])
        self.renumber(np.concatenate([attributes, self.attributes[retired]]))

    def renumber(self, attributes: Ints) -> None:
        self.attributes, self.line_of = attributes, index_of(attributes)


@kernel
def _patience(hits: float, span: float) -> float:
    """The shortest implausible run of absences, at a cautious estimate of the rate."""
    rate = hits / span * max(1 - 2 / np.sqrt(hits), 0.01)
    return float(max(LEAST_PATIENCE, SURPRISE / -np.log(1 - min(rate, 0.99))))


@kernel
def track(
    starts: Ints, tokens: Ints, values: Floats,
    owners: Ints, line_of: Ints, table: Floats, clock: int, quiet_until: int,
) -> tuple[int, bool]:  # fmt: skip
    for row in range(len(starts) - 1):
        clock += 1
        for entry in range(starts[row], starts[row + 1]):
            if np.isfinite(values[entry]):
                owner = owners[tokens[entry]]
                if owner < len(line_of) and line_of[owner] >= 0:
                    _see(table, line_of[owner], clock)
        changed = False
        for line in range(len(table) if clock >= quiet_until else 0):
            absences = clock - table[line, LAST_SEEN]
            if table[line, RETIRED]:
                flips = table[line, STREAK] >= RETURN_ROWS and absences == 0
            else:
                flips = (
                    absences >= LEAST_PATIENCE
                    and not table[line, SPARSE]
                    and absences >= _patience(table[line, HITS], table[line, SPAN])
                )
            if flips:
                table[line, RETIRED], table[line, STREAK] = 1 - table[line, RETIRED], 0
                changed = True
        if changed:
            return row + 1, True
    return len(starts) - 1, False


@kernel
def _see(table: Floats, line: int, clock: int) -> None:
    gap = clock - table[line, LAST_SEEN]
    kept = RECENT_KEEP if gap == 1 else RECENT_KEEP**gap
    table[line, RECENT] = table[line, RECENT] * kept + 1 - RECENT_KEEP
    table[line, LAST_SEEN] = clock
    if not table[line, RETIRED]:
        table[line, HITS] = table[line, HITS] * KEEP + 1
        table[line, SPAN] = table[line, SPAN] * KEEP + gap
    elif gap < _patience(table[line, HITS], table[line, SPAN]):
        table[line, STREAK] += 1
    else:
        table[line, STREAK] = 1
