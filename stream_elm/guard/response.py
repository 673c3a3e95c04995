"""Answers the watch's signals: weighs each, changes the rules, and says what was done."""

import copy
import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from stream_elm.guard import entities, jumps, lines, renames, samples, stuck
from stream_elm.guard.findings import Finding, formula, number, quoted
from stream_elm.guard.lines import FAULT, FAULT_LEVEL, HEALTHY, N_VALUES, NEXT_LOOK, RUN, SIGNALS
from stream_elm.guard.review import accept
from stream_elm.guard.rules import NO_RULES, LinearMap, Quarantine, Route, Rules
from stream_elm.guard.watch import RECENT_ROWS, Watch
from stream_elm.kernels.arrays import Floats, Ints
from stream_elm.rows.forms import LEVEL, NUMBER
from stream_elm.rows.names import attribute_id

SCALE_VALUES = 256  # on a new scale, from which a map back is sought
LEAST_SCALE_VALUES = 32  # among the latest rows
OLD_SCALE_VALUES = 512  # that are kept to compare them with
LAST_RENAME_LOOK = 1024  # values of a new attribute; it is looked at each time that they double
BRIEF_VALUES = 64  # a fault that is over within this many was only a few rows' or entities'
# Something that comes back this often is a habit of the stream, such as a nightly stop.
HABIT_RELAPSES = 2
LIKE_LEVELS = 1.5  # the ratio within which two jumps end at the same size

_AS_MISSING = "it is read as missing until it is healthy again"


class Episode(NamedTuple):
    """A fault of the whole stream, from its first value on."""

    first_row: int
    n_before: int  # the values that the attribute had had
    old_values: Floats  # the last healthy ones


@dataclass
class Responder:
    """Owns the watch, and the rules that follow from it."""

    watch: Watch = field(default_factory=Watch)
    rules: Rules = NO_RULES
    episodes: dict[int, Episode] = field(default_factory=dict)  # by feature

    def __deepcopy__(self, memo: dict[int, Any]) -> "Responder":
        return replace(self, watch=copy.deepcopy(self.watch, memo), episodes=dict(self.episodes))

    def respond(self, entity: str | None) -> list[Finding]:
        """Answer every signal that the last row set. `entity` is that row's."""
        watch = self.watch
        signalled = np.flatnonzero(watch.counts[:, SIGNALS])
        features = watch.features[signalled].tolist()
        all_signals = watch.counts[signalled, SIGNALS].tolist()
        watch.counts[:, SIGNALS] = 0
        findings = []
        for feature, signals in zip(features, all_signals, strict=True):
            line = watch.line_of(feature)  # an earlier answer may have moved it
            if line is not None and (finding := self._answer(line, int(signals), entity)):
                findings.append(finding)
        return findings

    def _answer(self, line: int, signals: int, entity: str | None) -> Finding | None:
        watch = self.watch
        finding = None
        if signals & lines.RECOVERED:
            return self._release(line)
        if signals & lines.LONG_RUN:
            finding = self._on_long_run(line)
        if signals & lines.JUMP and not finding:
            finding = self._on_jump(line)
        if signals & lines.REPEATS and not finding:
            finding = self._on_repeats(line)
        if signals & lines.ENTITY_CHANGE and entity is not None and not finding:
            self.rules, finding = entities.respond(watch, self.rules, line, entity)
        if signals & lines.DUE and not finding:
            has_jumped = watch.counts[line, FAULT] in (lines.GROWN, lines.SHRUNK)
            finding = self._on_new_scale(line) if has_jumped else self._on_newcomer(line)
        return finding

    # Quarantines begin.

    def _on_long_run(self, line: int) -> Finding | None:
        watch = self.watch
        counts = watch.counts[line]
        value = float(counts[lines.LAST])
        run = watch.places_with(line)[-int(counts[RUN]) :]
        is_number = watch.form(line) == NUMBER
        if is_number and jumps.is_of_few_owners(watch, run):
            return None
        if len(run) < lines.LEAST_RUN and jumps.may_be_chance(watch, line, run):
            return None

        is_impossible = is_number and value != 0 and lines.is_outside(watch.limits[line], value)
        is_habit = self._count_relapse(line, value, value == counts[FAULT_LEVEL])
        if stuck.is_at_rest(watch, line) or (is_habit and not is_impossible):
            longest = lines.LONGEST_RUN if value else lines.LONGEST_ZEROS
            counts[longest] = max(counts[longest], counts[RUN])
            return None
        return self._quarantine_value(line, run)

    def _quarantine_value(self, line: int, run: Ints) -> Finding:
        watch = self.watch
        value = float(watch.counts[line, lines.LAST])
        name = self._name(line)
        n_rows = int(watch.counts[line, RUN])
        evidence = f"{quoted(name)} has had one value for {n_rows:,} rows"
        remedy = f"--ignore {name} would make that permanent"
        if watch.form(line) == NUMBER:
            evidence = f"{quoted(name)} has read {number(value)} for {n_rows:,} rows"
        if watch.form(line) == NUMBER and lines.is_outside(watch.limits[line], value):
            low, high = watch.limits[line, [lines.LOW, lines.HIGH]]
            evidence += f", outside its usual {low:.4g} to {high:.4g}"
            remedy = f"--missing {number(value)} would make that permanent"

        quarantine = Quarantine(int(watch.features[line]), only_value=value)
        self._begin(line, lines.STUCK, value, run, quarantine)
        return Finding("quarantine", (name,), evidence, _AS_MISSING, remedy)

    def _on_repeats(self, line: int) -> Finding | None:
        watch = self.watch
        counts = watch.counts[line]
        latest = watch.places_with(line)[-lines.LEAST_RUN :]
        if jumps.is_of_few_owners(watch, latest) or jumps.may_be_of_few_entities(watch, latest):
            return None
        if 2 * counts[RUN] >= len(latest):  # one value for all, which is judged as a run
            counts[lines.SHARE_REPEATED] = 0
            return None
        if self._count_relapse(line, 0.0, counts[FAULT_LEVEL] == 0):
            counts[lines.USUAL_REPEATED] = 1
            return None

        name = self._name(line)
        evidence = (
            f"{quoted(name)} repeats each {watch.owner_name}'s last value, as it used to in "
            f"{counts[lines.USUAL_REPEATED]:.0%} of rows"
        )
        self._begin(line, lines.STUCK_BY_KEY, 0.0, latest, Quarantine(int(watch.features[line])))
        remedy = f"--ignore {name} would make that permanent"
        return Finding("quarantine", (name,), evidence, _AS_MISSING, remedy)

    def _on_jump(self, line: int) -> Finding | None:
        watch = self.watch
        counts = watch.counts[line]
        if not counts[[lines.SHARE_SMALL, lines.SHARE_LARGE, lines.WILD_RUN]].any():
            return None  # it has just been accepted along with another
        moving = jumps.moving_lines(watch)
        if len(moving) >= jumps.NEW_REGIME and counts[lines.WILD_RUN] < lines.LEAST_WILD_RUN:
            accept(watch, moving, watch.places(jumps.EDGE_VALUES))
            return None

        jump = jumps.latest_jump(watch, line)
        is_one_value = 2 * counts[RUN] > len(jump.after)
        if is_one_value and counts[RUN] < lines.LEAST_RUN:  # it is to be judged as a run
            is_impossible = jump.is_wild and counts[RUN] >= lines.LEAST_IMPOSSIBLE_RUN
            has_varied = counts[lines.N_CHANGES] >= lines.LEAST_CHANGES
            return self._on_long_run(line) if is_impossible and has_varied else None
        if jumps.is_of_few_owners(watch, jump.after):
            return None
        if jump.is_wild and jumps.may_be_chance(watch, line, jump.after):
            return None
        if not jump.is_wild and jumps.may_be_of_few_entities(watch, jump.after):
            return None

        n_wanted = jumps.values_wanted(watch, line, jump)
        if n_wanted is not None and len(jump.after) < n_wanted:
            counts[lines.NEXT_JUMP_LOOK] = counts[N_VALUES] + n_wanted - len(jump.after)
            return None

        middle = math.sqrt(jump.old_size) * math.sqrt(jump.new_size)
        is_like_last = middle / LIKE_LEVELS < counts[FAULT_LEVEL] < middle * LIKE_LEVELS
        is_fault = n_wanted is not None and not is_one_value and jumps.is_alone(watch, jump)
        if not is_fault or self._count_relapse(line, middle, is_like_last):
            accept(watch, np.array([line]), jump.after)
            return None

        # If the two scales are far apart, a value shows which it is on, and healthy ones may pass.
        trusted = (0.0, middle) if jump.has_grown else (middle, math.inf)
        feature = int(watch.features[line])
        quarantine = Quarantine(feature, trusted_sizes=trusted if jump.is_wild else None)
        self._begin(
            line, lines.GROWN if jump.has_grown else lines.SHRUNK, middle, jump.after, quarantine
        )
        counts[NEXT_LOOK] = counts[N_VALUES] + max(1, SCALE_VALUES - len(jump.after))
        name = self._name(line)
        evidence = (
            f"{quoted(name)} has jumped from about {jump.old_size:.4g} to about "
            f"{jump.new_size:.4g}, over its last {len(jump.after)} values"
        )
        action = "it is read as missing while a map back is sought"
        remedy = f"--ignore {name} would leave it out for good"
        return Finding("quarantine", (name,), evidence, action, remedy)

    def _count_relapse(self, line: int, level: float, is_like_last: bool) -> bool:
        """Count a suspected fault. Return whether it has come so often as to be a habit."""
        counts = self.watch.counts[line]
        counts[lines.N_LIKE_FAULTS] = counts[lines.N_LIKE_FAULTS] + 1 if is_like_last else 1
        counts[FAULT_LEVEL] = level
        return bool(counts[lines.N_LIKE_FAULTS] > HABIT_RELAPSES)

    def _begin(self, line: int, fault: int, level: float, faulty: Ints, rule: Quarantine) -> None:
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

    # Quarantines end.

    def _release(self, line: int) -> Finding:
        watch = self.watch
        counts = watch.counts[line]
        rested_at_zero = counts[FAULT] == lines.STUCK and counts[FAULT_LEVEL] == 0
        episode = self._end(line)
        watch.recent[watch.places(watch.n_rows - episode.first_row), line] = np.nan

        n_values = int(counts[N_VALUES]) - episode.n_before
        n_faulty = max(0, n_values - lines.RECOVERY_VALUES)
        if n_values <= BRIEF_VALUES:  # so it must last longer to be believed again
            counts[lines.LONGEST_WILD_RUN] = max(counts[lines.LONGEST_WILD_RUN], n_faulty)
            counts[lines.LONGEST_RUN] = max(counts[lines.LONGEST_RUN], n_faulty / 2)
        if rested_at_zero:  # and came back by itself, as a light does
            counts[lines.LONGEST_ZEROS] = max(counts[lines.LONGEST_ZEROS], n_faulty)
        name = self._name(line)
        evidence = f"{quoted(name)} is healthy again, after {n_values:,} values"
        return Finding("release", (name,), evidence, "it is read as before")

    def _on_new_scale(self, line: int) -> Finding | None:
        """Map a number that has stayed on its new scale back to the old, or learn it afresh."""
        watch = self.watch
        counts = watch.counts[line]
        episode = self.episodes[int(watch.features[line])]
        places = watch.places(watch.n_rows - episode.first_row)
        values = watch.recent[places, line]
        values = values[~np.isnan(values)][-SCALE_VALUES:]
        sizes = np.abs(values[values != 0])
        is_new = (sizes > counts[FAULT_LEVEL]) == (counts[FAULT] == lines.GROWN)
        old_sizes = np.abs(episode.old_values[episode.old_values != 0])
        overlap = np.mean((old_sizes > counts[FAULT_LEVEL]) == (counts[FAULT] == lines.GROWN))
        # With both scales in the stream, no one map is right, and the quarantine goes on.
        if len(sizes) < LEAST_SCALE_VALUES or is_new.mean() < (0.6 if overlap else 0.9):
            counts[NEXT_LOOK] = counts[N_VALUES] + SCALE_VALUES
            return None

        self._end(line)
        attribute = watch.attribute(line)
        name = self._name(line)
        in_force = self.rules.maps.get(attribute, LinearMap(1.0))
        found = samples.map_back(episode.old_values, values)
        if attribute in self.rules.maps and samples.fits(
            episode.old_values, values, in_force.undone
        ):
            found = in_force.undone
            self.rules = self.rules.with_map(attribute, None)
            evidence = f"{quoted(name)} is back on its old scale"
            finding = Finding("release", (name,), evidence, "it is read as it comes")
        elif found:
            self.rules = self.rules.with_map(attribute, found.after(in_force))
            evidence = f"{quoted(name)} has the same values as before, in another unit"
            action = f"it is {formula(found.after(in_force))}"
            remedy = "the model keeps that map until the old unit returns"
            finding = Finding("rescale", (name,), evidence, action, remedy)
        else:
            return self._restart(line, name)
        watch.recent[places, line] = found.slope * watch.recent[places, line] + found.intercept
        return finding

    def _restart(self, line: int, name: Hashable) -> Finding:
        """Read a number as a new attribute, since what was learned of the old no longer holds."""
        watch = self.watch
        attribute = watch.attribute(line)
        taken = {*self.rules.names.values(), *watch.names.values()}
        count = 2
        while (fresh := f"{name} ({count})") in taken:
            count += 1
        names = {attribute: watch.name(line), attribute_id(fresh): fresh}
        route = Route(attribute_id(fresh), is_restart=True)
        self.rules = self.rules.with_map(attribute, None).with_route(attribute, route, names)
        watch.drop_line(line)
        evidence = f"{quoted(name)} stays on its new scale, and no linear map back is clear"
        action = f"it is learned afresh, as {quoted(fresh)}"
        return Finding("release", (name,), evidence, action)

    def _end(self, line: int) -> Episode:
        feature = int(self.watch.features[line])
        self.watch.counts[line, FAULT] = HEALTHY
        self.watch.counts[line, NEXT_LOOK] = 0
        self.rules = self.rules.without_quarantine(feature)
        return self.episodes.pop(feature)

    # New names.

    def _on_newcomer(self, line: int) -> Finding | None:
        watch = self.watch
        counts = watch.counts[line]
        attribute = watch.attribute(line)
        if counts[N_VALUES] < LAST_RENAME_LOOK:
            counts[NEXT_LOOK] = 2 * counts[N_VALUES]
        if counts[FAULT] != HEALTHY:
            return None
        if attribute in self.rules.routes:
            return self._undo_rename(line)
        if watch.form(line) == LEVEL and stuck.stands_for_a_number(watch, line):
            return self._quarantine_value(line, watch.places_with(line))
        rename = renames.find_rename(watch, line)
        if not rename:
            return None

        old_name = watch.name(rename.old_line)
        last_name = self._name(rename.old_line)
        new_name = watch.name(line)
        target = watch.attribute(rename.old_line)
        names = {attribute: new_name, target: old_name}
        self.rules = self.rules.with_route(attribute, Route(target), names)
        watch.join_lines(line, into=rename.old_line)

        where = f" on {rename.n_owners:,} {watch.owners_name} so far" if rename.n_owners else ""
        evidence = (
            f"{quoted(last_name)} continues as {quoted(new_name)}{where}, with "
            + " and ".join(rename.evidence)
        )
        remedy = f"--rename {new_name}={old_name} would make that permanent"
        return Finding("rename", (last_name, new_name), evidence, "the two are read as one", remedy)

    def _undo_rename(self, line: int) -> Finding:
        """Part two attributes. The new name reaches the watch only in rows that have both."""
        attribute = self.watch.attribute(line)
        old_name = self.rules.names[self.rules.routes[attribute].target]
        new_name = self.watch.name(line)
        self.rules = self.rules.without_route(attribute)
        evidence = f"{quoted(old_name)} and {quoted(new_name)} now come in the same rows"
        return Finding("release", (old_name, new_name), evidence, "they are read as two")

    def _name(self, line: int) -> Hashable:
        return self.rules.name_in_rows(self.watch.name(line))
