"""Begins and ends the quarantines of the whole stream."""

import math

import numpy as np

from stream_elm.guard import jumps, lines, stuck
from stream_elm.guard.actions import GuardAction, number, quoted
from stream_elm.guard.lines import FAULT, FAULT_LEVEL, N_VALUES, NEXT_LOOK, RUN
from stream_elm.guard.rescaling import SCALE_VALUES
from stream_elm.guard.review import accept
from stream_elm.guard.rules import Quarantine
from stream_elm.guard.state import GuardState
from stream_elm.kernels.arrays import Ints
from stream_elm.rows.forms import NUMBER

BRIEF_VALUES = 64  # a fault that is over within this many was only a few rows' or entities'
# Something that comes back this often is a habit of the stream, such as a nightly stop.
HABIT_RELAPSES = 2
LIKE_LEVELS = 1.5  # the ratio within which two jumps end at the same size

_AS_MISSING = "it is read as missing until it is healthy again"


def on_long_run(state: GuardState, line: int) -> GuardAction | None:
    """Quarantine the value that an attribute keeps repeating, unless it may be at rest."""
    watch = state.watch
    counts = watch.counts[line]
    value = float(counts[lines.LAST])
    run = watch.places_with(line)[-int(counts[RUN]) :]
    is_number = watch.form(line) == NUMBER
    if is_number and jumps.is_of_few_owners(watch, run):
        return None
    if len(run) < lines.LEAST_RUN and not stuck.is_surely_broken(watch, line, run):
        return None

    is_impossible = is_number and value != 0 and lines.is_outside(watch.limits[line], value)
    is_habit = _count_relapse(state, line, value, value == counts[FAULT_LEVEL])
    if stuck.is_at_rest(watch, line) or (is_habit and not is_impossible):
        longest = lines.LONGEST_RUN if value else lines.LONGEST_ZEROS
        counts[longest] = max(counts[longest], counts[RUN])
        return None
    return quarantine_value(state, line, run)


def quarantine_value(state: GuardState, line: int, run: Ints) -> GuardAction:
    """Read an attribute as missing wherever it has its last value."""
    watch = state.watch
    value = float(watch.counts[line, lines.LAST])
    name = state.name(line)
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
    state.begin(line, lines.STUCK, value, run, quarantine)
    return GuardAction("quarantine", (name,), evidence, _AS_MISSING, remedy)


def on_repeats(state: GuardState, line: int) -> GuardAction | None:
    """Quarantine a number that has begun to repeat each key's own last value."""
    watch = state.watch
    counts = watch.counts[line]
    latest = watch.places_with(line)[-lines.LEAST_RUN :]
    if jumps.is_of_few_owners(watch, latest) or jumps.may_be_of_few_entities(watch, latest):
        return None
    if 2 * counts[RUN] >= len(latest):  # one value for all, which is judged as a run
        counts[lines.SHARE_REPEATED] = 0
        return None
    if _count_relapse(state, line, 0.0, counts[FAULT_LEVEL] == 0):
        counts[lines.USUAL_REPEATED] = 1
        return None

    name = state.name(line)
    evidence = (
        f"{quoted(name)} repeats each {watch.owner_name}'s last value, as it used to in "
        f"{counts[lines.USUAL_REPEATED]:.0%} of rows"
    )
    state.begin(line, lines.STUCK_BY_KEY, 0.0, latest, Quarantine(int(watch.features[line])))
    remedy = f"--ignore {name} would make that permanent"
    return GuardAction("quarantine", (name,), evidence, _AS_MISSING, remedy)


def on_jump(state: GuardState, line: int) -> GuardAction | None:
    """Quarantine a number whose sizes have left the usual ones, or take them as real, or wait."""
    watch = state.watch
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
        return on_long_run(state, line) if is_impossible and has_varied else None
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
    if not is_fault or _count_relapse(state, line, middle, is_like_last):
        accept(watch, np.array([line]), jump.after)
        return None

    # If the two scales are far apart, a value shows which it is on, and healthy ones may pass.
    trusted = (0.0, middle) if jump.has_grown else (middle, math.inf)
    feature = int(watch.features[line])
    quarantine = Quarantine(feature, trusted_sizes=trusted if jump.is_wild else None)
    state.begin(
        line, lines.GROWN if jump.has_grown else lines.SHRUNK, middle, jump.after, quarantine
    )
    counts[NEXT_LOOK] = counts[N_VALUES] + max(1, SCALE_VALUES - len(jump.after))
    name = state.name(line)
    evidence = (
        f"{quoted(name)} has jumped from about {jump.old_size:.4g} to about "
        f"{jump.new_size:.4g}, over its last {len(jump.after)} values"
    )
    action = "it is read as missing while a map back is sought"
    remedy = f"--ignore {name} would leave it out for good"
    return GuardAction("quarantine", (name,), evidence, action, remedy)


def release(state: GuardState, line: int) -> GuardAction:
    """End the quarantine of an attribute whose latest values are healthy."""
    watch = state.watch
    counts = watch.counts[line]
    rested_at_zero = counts[FAULT] == lines.STUCK and counts[FAULT_LEVEL] == 0
    episode = state.end(line)
    watch.recent[watch.places(watch.n_rows - episode.first_row), line] = np.nan

    n_values = int(counts[N_VALUES]) - episode.n_before
    n_faulty = max(0, n_values - lines.RECOVERY_VALUES)
    if n_values <= BRIEF_VALUES:  # so it must last longer to be believed again
        counts[lines.LONGEST_WILD_RUN] = max(counts[lines.LONGEST_WILD_RUN], n_faulty)
        counts[lines.LONGEST_RUN] = max(counts[lines.LONGEST_RUN], n_faulty / 2)
    if rested_at_zero:  # and came back by itself, as a light does
        counts[lines.LONGEST_ZEROS] = max(counts[lines.LONGEST_ZEROS], n_faulty)
    name = state.name(line)
    evidence = f"{quoted(name)} is healthy again, after {n_values:,} values"
    return GuardAction("release", (name,), evidence, "it is read as before")


def release_absent(state: GuardState) -> list[GuardAction]:
    """End the quarantines of attributes that no longer arrive, as after --ignore or --missing."""
    watch = state.watch
    actions = []
    for feature in list(state.episodes):
        line = watch.line_of(feature)
        if line is not None and np.isnan(watch.recent[:, line]).all():
            state.end(line)
            evidence = f"{quoted(state.name(line))} no longer arrives"
            actions.append(
                GuardAction("release", (state.name(line),), evidence, "its quarantine ends")
            )
    return actions


def _count_relapse(state: GuardState, line: int, level: float, is_like_last: bool) -> bool:
    """Count a suspected fault. Return whether it has come so often as to be a habit."""
    counts = state.watch.counts[line]
    counts[lines.N_LIKE_FAULTS] = counts[lines.N_LIKE_FAULTS] + 1 if is_like_last else 1
    counts[FAULT_LEVEL] = level
    return bool(counts[lines.N_LIKE_FAULTS] > HABIT_RELAPSES)
