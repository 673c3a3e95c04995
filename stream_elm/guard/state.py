"""All that the guard knows: what it has watched, and what it is doing about it."""

import copy
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stream_elm.guard import lines
from stream_elm.guard.lines import FAULT, FAULT_LEVEL, HEALTHY, N_VALUES, NEXT_LOOK
from stream_elm.guard.rules import NO_RULES, MendingRules, Quarantine
from stream_elm.guard.watch import RECENT_ROWS, StreamWatch
from stream_elm.kernels.arrays import Floats, Ints

OLD_SCALE_VALUES = 512  # that are kept from before a fault, to compare the new values with


class Episode(NamedTuple):
    """A fault of the whole stream, from its first value on."""

    first_row: int
    n_before: int  # the values that the attribute had had
    old_values: Floats  # the last healthy ones


@dataclass
class GuardState:
    watch: StreamWatch = field(default_factory=StreamWatch)
    rules: MendingRules = NO_RULES
    episodes: dict[int, Episode] = field(default_factory=dict)  # by feature
    # For each new name of a rename, the last stretch between reviews in which a row had it.
    last_used: dict[int, int] = field(default_factory=dict)

    def __deepcopy__(self, memo: dict[int, Any]) -> "GuardState":
        watch = copy.deepcopy(self.watch, memo)
        return GuardState(watch, self.rules, dict(self.episodes), dict(self.last_used))

    def name(self, line: int) -> Hashable:
        """Return the name that rows now give a line's attribute."""
        return self.rules.name_in_rows(self.watch.name(line))

    def begin(self, line: int, fault: int, level: float, faulty: Ints, rule: Quarantine) -> None:
        """Start a quarantine. `faulty` are the places of the values that led to it."""
        watch = self.watch
        counts = watch.counts[line]
        counts[FAULT] = fault
        counts[FAULT_LEVEL] = level
        counts[lines.SHARE_FAULTY] = 1
        counts[[lines.SHARE_SMALL, lines.SHARE_LARGE, lines.WILD_RUN, lines.SHARE_REPEATED]] = 0

        first_row = watch.n_rows - 1 - (watch.n_rows - 1 - int(faulty[0])) % RECENT_ROWS
        healthy = watch.places_with(line, before=first_row)[-OLD_SCALE_VALUES:]
        n_before = max(0, int(counts[N_VALUES]) - len(faulty))
        self.episodes[rule.feature] = Episode(first_row, n_before, watch.recent[healthy, line])
        self.rules = self.rules.with_quarantine(rule)

    def end(self, line: int) -> Episode:
        """End a line's quarantine."""
        feature = int(self.watch.features[line])
        self.watch.counts[line, FAULT] = HEALTHY
        self.watch.counts[line, NEXT_LOOK] = 0
        self.rules = self.rules.without_quarantine(feature)
        return self.episodes.pop(feature)
