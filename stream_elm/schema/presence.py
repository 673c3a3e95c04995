"""Which attributes still exist: one retires when its run of absences becomes implausible.

Only a row that should have had it counts as an absence. A row of another kind, such as another
type of machine, shows itself by holding an attribute that was never seen together with this one.
"""

from typing import NamedTuple

import numpy as np

from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.compiler import direct, inner, kernel
from stream_elm.schema.batch import ATTRIBUTE, FORM, HABIT, Entries
from stream_elm.schema.index import index_of, position_of
from stream_elm.schema.survey import Attributes

LEAST_PATIENCE = 32  # rows; a shorter gap is a hiccup, not a loss
SURPRISE = 20.0  # a run is implausible when its chance is under e to the minus this
RETURN_ROWS = 16  # a stray value or two does not bring an attribute back
KEEP = 0.998  # of the evidence about an attribute's rate, each time that it is seen
RECENT_KEEP = 0.99  # of the reported presence, a row
CHANGE_COST, CHANGE_BURST = 512, 2048  # rows: five changes at once, then one in 512 rows
MOST_RETIRED = 1024
# What a row of another kind counts as. A kind never met before may be this one, renamed. One that
# has taken turns with it counts just enough for a kind that has gone for good to be dropped.
NEW_KIND, OTHER_KIND = 1 / 4, 1 / 8192
# Gaps that an attribute has come back from make later ones, up to this many times as long, usual.
# That holds at once for a burst, and for a longer gap once it has come back twice.
GAP_FACTOR, BURST_ROWS, HABITUAL_RETURNS = 4, 128, 2
GAP_KEEP = 0.999999  # of the longest gap, each time that it is seen
MASK_WORDS = 4  # a set of attributes is kept as one bit for each, out of 256

# The columns of `Presence.table`. HITS / SPAN is the attribute's rate. Their order is stored.
N_FIELDS = 11
(
    LAST_SEEN, HITS, SPAN, RECENT, STREAK, RETIRED, SPARSE, IMPORTANCE, ABSENCES, LONGEST, RETURNS,
) = range(N_FIELDS)  # fmt: skip
COMPANIONS, EARLIER = 0, 1  # the attributes seen with it, and those seen before its last sighting
CLOCK, QUIET_UNTIL = 0, 1  # rows tracked, and the row before which no change is allowed


class Presence(NamedTuple):
    """One line for each attribute that has columns, or had them until it retired."""

    attributes: Ints
    table: Floats
    masks: Ints  # lines × (COMPANIONS, EARLIER) × words
    seen: Ints  # every attribute so far
    counters: Ints
    lookup: Ints

    @classmethod
    def empty(cls) -> "Presence":
        none, masks = np.zeros(0, np.int64), np.zeros((0, 2, MASK_WORDS), np.int64)
        seen, counters = np.zeros(MASK_WORDS, np.int64), np.array([0, -CHANGE_BURST])
        return cls(none, np.zeros((0, N_FIELDS)), masks, seen, counters, index_of(none))

    def track(self, rows: Entries) -> tuple[int, bool]:
        """Take rows until one retires or revives an attribute. Say how many, and if one did."""
        return _track(self, rows)

    def retired(self) -> Ints:
        return self.attributes[self.table[:, RETIRED] > 0]

    def expected(self) -> Ints:
        """The attributes whose absence from a row means something."""
        return np.compress(self.table[:, RETIRED] + self.table[:, SPARSE] == 0, self.attributes)

    def shares(self) -> Floats:
        """The share of recent rows that held each attribute."""
        gaps = self.counters[CLOCK] - self.table[:, LAST_SEEN]
        return np.asarray(np.minimum(self.table[:, RECENT] * RECENT_KEEP**gaps, 1))

    def note_importance(self, importances: dict[int, float]) -> None:
        """Keep the importance of these attributes as they go."""
        for line, attribute in enumerate(self.attributes.tolist()):
            self.table[line, IMPORTANCE] = importances.get(attribute, self.table[line, IMPORTANCE])

    def following(self, found: Attributes, window: Entries) -> "Presence":
        """Watch these attributes, and the retired. New ones start from the evidence given."""
        table = np.zeros((len(found.ids), N_FIELDS))
        table[:, LAST_SEEN], table[:, RECENT] = self.counters[CLOCK], found.hits / found.spans
        table[:, HITS] = np.minimum(found.hits, 1 / (1 - KEEP))
        table[:, SPAN] = table[:, HITS] / table[:, RECENT]
        masks = np.zeros((len(table), 2, MASK_WORDS), np.int64)
        masks[:, EARLIER] = self.seen
        _, known, lines = np.intersect1d(found.ids, self.attributes, return_indices=True)
        table[known], masks[known] = self.table[lines], self.masks[lines]
        table[:, SPARSE] = found.sparse
        retired = np.setdiff1d(np.flatnonzero(self.table[:, RETIRED]), lines)
        retired = retired[np.argsort(self.table[retired, LAST_SEEN], kind="stable")[-MOST_RETIRED:]]
        ids = np.concatenate([found.ids, self.attributes[retired]])
        table, masks = (
            np.vstack([table, self.table[retired]]),
            np.vstack([masks, self.masks[retired]]),
        )
        if not masks[:, COMPANIONS].any(axis=1).all():
            _meet(masks, index_of(ids), window)
        return Presence(ids, table, masks, self.seen, self.counters, index_of(ids))


@inner
def _patience(hits: float, span: float) -> float:
    """The shortest implausible run of absences, at a cautious estimate of the rate."""
    rate = hits / span * max(1 - 2 / np.sqrt(hits), 0.01)
    return float(max(LEAST_PATIENCE, SURPRISE / -np.log(1 - min(rate, 0.99))))


@kernel
def track(presence: Presence, rows: Entries) -> tuple[int, bool]:
    starts, slots, values = rows
    _, table, masks, seen, counters, lookup = presence
    held = np.empty(MASK_WORDS, np.int64)
    for row in range(len(starts) - 1):
        counters[CLOCK] = clock = counters[CLOCK] + 1
        _hold(rows, row, held)
        for entry in range(starts[row], starts[row + 1]):
            if np.isfinite(values[entry]) and slots[entry] & FORM < HABIT:
                line = position_of(lookup, slots[entry] & ATTRIBUTE)
                if line >= 0 and table[line, LAST_SEEN] != clock:
                    _see(table[line], clock)
        for word in range(MASK_WORDS):
            seen[word] |= held[word]
        changed = False
        for line in range(len(table)):
            present = table[line, LAST_SEEN] == clock
            if present:
                for word in range(MASK_WORDS):
                    masks[line, COMPANIONS, word] |= held[word]
                    masks[line, EARLIER, word] = seen[word]
            elif not table[line, SPARSE]:
                table[line, ABSENCES] += _absence(masks[line], held)
            doubtful = present if table[line, RETIRED] else table[line, ABSENCES] >= LEAST_PATIENCE
            if doubtful and clock >= counters[QUIET_UNTIL] and _flip(table[line]):
                changed = True
        if changed:
            counters[QUIET_UNTIL] = max(counters[QUIET_UNTIL], clock - CHANGE_BURST) + CHANGE_COST
            return row + 1, True
    return len(starts) - 1, False


_track = direct(track)


@direct
@kernel
def _meet(masks: Ints, lookup: Ints, rows: Entries) -> None:
    """Note companions from rows that came before their attributes had lines."""
    held = np.empty(MASK_WORDS, np.int64)
    for row in range(len(rows.starts) - 1):
        _hold(rows, row, held)
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            line = position_of(lookup, rows.slots[entry] & ATTRIBUTE)
            for word in range(MASK_WORDS if line >= 0 else 0):
                masks[line, COMPANIONS, word] |= held[word]


@inner
def _hold(rows: Entries, row: int, held: Ints) -> None:
    """The set of a row's attributes."""
    for word in range(MASK_WORDS):
        held[word] = 0
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        if np.isfinite(rows.values[entry]) and rows.slots[entry] & FORM < HABIT:
            bit = rows.slots[entry] >> 40
            held[(bit >> 6) & (MASK_WORDS - 1)] |= 1 << (bit & 63)


@inner
def _absence(masks: Ints, held: Ints) -> float:
    weight = 1.0
    for word in range(MASK_WORDS):
        foreign = held[word] & ~masks[COMPANIONS, word]
        if foreign:
            weight = min(weight, OTHER_KIND if foreign & masks[EARLIER, word] else NEW_KIND)
    return weight


@inner
def _see(line: Floats, clock: int) -> None:
    rows, gap = clock - line[LAST_SEEN], line[ABSENCES] + 1
    line[RECENT] = (
        line[RECENT] * (RECENT_KEEP if rows == 1 else RECENT_KEEP**rows) + 1 - RECENT_KEEP
    )
    line[LONGEST] = max(line[LONGEST] * GAP_KEEP, gap)
    line[LAST_SEEN], line[ABSENCES] = clock, 0
    if not line[RETIRED]:
        line[HITS], line[SPAN] = line[HITS] * KEEP + 1, line[SPAN] * KEEP + gap
    else:
        line[STREAK] = line[STREAK] + 1 if gap < _patience(line[HITS], line[SPAN]) else 1


@inner
def _flip(line: Floats) -> bool:
    """Retire or revive the attribute, if it is time to."""
    if line[RETIRED]:
        flips = line[STREAK] >= RETURN_ROWS
        line[RETURNS] += flips
    else:
        usual = line[LONGEST] <= BURST_ROWS or line[RETURNS] >= HABITUAL_RETURNS
        patience = max(_patience(line[HITS], line[SPAN]), GAP_FACTOR * line[LONGEST] * usual)
        flips = line[ABSENCES] >= patience and not line[SPARSE]
    if flips:
        line[RETIRED], line[STREAK] = 1 - line[RETIRED], 0
    return bool(flips)
