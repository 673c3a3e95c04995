"""The two passes over a row: derive its columns from the tables, and teach them its label."""

from typing import NamedTuple

import numpy as np

from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.compiler import direct, inner, kernel
from stream_elm.schema.batch import (
    ATTRIBUTE,
    FORM,
    HABIT,
    LEVEL,
    NUMBER,
    PLACE,
    PROFILE,
    STREAM,
    WIDE,
    Entries,
)
from stream_elm.schema.index import scatter
from stream_elm.schema.lessons import Lessons
from stream_elm.tables import profiles, wide
from stream_elm.tables.state import (
    CLOCK,
    COUNTS,
    HABITS,
    MOST_CHANNELS,
    N_CLASSES,
    N_HABITS,
    STREAM_COUNTS,
    STREAM_SUMS,
    SUMS,
    WEIGHT,
    State,
    bit,
    channels,
)
from stream_elm.tables.table import claim, find

# What a lesson does: count in the profiles, train the wide model, or only add to or take from sums.
COUNTING, WEIGHING, CORRECTING, UNDOING = 1, 2, 4, 8
CHOICE = -1  # the label of a lesson whose slots are the new habits
# After so many levels in a row that were all new, an attribute is taken for an id that never
# repeats. Only one level in `PROBE` is then kept, until one of those is met again.
NEVER_REPEATS, PROBE = 16_384, 64


class Scratch(NamedTuple):
    keys: Ints
    scales: Floats
    rows: Ints  # entries × channels
    numbers: Floats  # the row's values of the habits' attributes
    logits: Floats
    errors: Floats
    parts: Floats  # of the wide logit, that each entry has from its pairs
    pairs: Ints


@direct
@kernel
def run(
    state: State,
    lessons: Lessons,
    mode: int,
    queries: Entries,
    known: int,
    finish: bool,
    out: Entries,
) -> int:
    """Write query `q` to `out`, with its columns, once the lessons under `known + q` are taught.

    With no queries, or with `finish`, every lesson is taught. Return how many were.
    """
    longest, n_queries = 1, len(queries.starts) - 1
    for starts in (lessons.entries.starts, queries.starts):
        for at in range(len(starts) - 1):
            longest = max(longest, starts[at + 1] - starts[at])
    scratch = Scratch(
        keys=np.empty(longest, np.int64),
        scales=np.empty(longest),
        rows=np.empty((longest, MOST_CHANNELS), np.int64),
        numbers=np.empty(N_HABITS),
        logits=np.empty(MOST_CHANNELS),
        errors=np.empty(MOST_CHANNELS),
        parts=np.empty(longest),
        pairs=np.empty((wide.MOST_PAIRS, 3), np.int64),
    )
    starts, slots, values = out
    starts[0] = taught = 0
    for query in range(n_queries + 1):
        last = query == n_queries
        if last and n_queries and not finish:
            break
        while taught < len(lessons.labels) and (last or lessons.numbers[taught] < known + query):
            row = slice(lessons.entries.starts[taught], lessons.entries.starts[taught + 1])
            lesson = lessons.entries.slots[row], lessons.entries.values[row]
            _teach(state, *lesson, lessons.labels[taught], lessons.weights[taught], mode, scratch)
            taught += 1
        if not last:
            row, end = slice(queries.starts[query], queries.starts[query + 1]), starts[query]
            new = slots[end:], values[end:]
            starts[query + 1] = end + _derive(
                state, queries.slots[row], queries.values[row], *new, scratch
            )
    return taught


@inner
def _note_numbers(habits: Ints, slots: Ints, values: Floats, numbers: Floats, fill: bool) -> None:
    """With `fill`, the row's numbers take the places that are free."""
    for at in range(N_HABITS):
        numbers[at] = np.nan
    for entry in range(len(slots)):
        if slots[entry] & FORM == NUMBER and np.isfinite(values[entry]):
            place = -1
            for at in range(N_HABITS - 1, -1, -1):
                if habits[at] == slots[entry]:
                    place = at
                    break
                if fill and not habits[at]:
                    place = at
            if place >= 0:
                numbers[place] = np.arcsinh(values[entry])
                if fill:
                    habits[place] = slots[entry]


@inner
def _derive(  # noqa: C901
    state: State, slots: Ints, values: Floats, new_slots: Ints, new_values: Floats, scratch: Scratch
) -> int:
    keys, scales, _, numbers, _, _, parts, pairs = scratch
    end = len(slots)
    for entry in range(end):
        new_slots[entry], new_values[entry] = slots[entry], values[entry]
    if not (state.counters[CLOCK] and wide.tokenise(slots, values, keys, scales)):
        return end
    _note_numbers(state.habits, slots, values, numbers, False)
    for entry in range(len(slots)):
        parts[entry] = 0
    for pair in range(wide.pair_up(state, slots, keys, scales, pairs)):
        weight = wide.PAIR_SCALE * state.tokens.data[find(state.tokens, pairs[pair, 2]), WEIGHT]
        parts[pairs[pair, 0]] += weight / 2
        parts[pairs[pair, 1]] += weight / 2
    for channel in range(channels(state.counters[N_CLASSES])):
        line, logit = state.stream[channel], 0.0
        share = profiles.stream_share(line)
        new_slots[end], new_values[end] = STREAM | WIDE | channel, line[WEIGHT]
        new_slots[end + 1] = STREAM | PROFILE | channel
        new_values[end + 1] = profiles.lift(
            line[STREAM_SUMS + 1], line[STREAM_COUNTS + 1], 4.0, share
        )
        end += 2
        for entry in range(len(slots)):
            own = slots[entry] & ATTRIBUTE
            if scales[entry] and slots[entry] & FORM == LEVEL:
                row = state.keys.data[find(state.keys, keys[entry] + channel)]
                logit += row[WEIGHT] + parts[entry]
                for at in range(3 if row[COUNTS] else 0):
                    new_slots[end] = own | PROFILE | (3 * channel + at)
                    prior = profiles.PRIOR_ROWS[at]
                    new_values[end] = profiles.lift(row[SUMS + at], row[COUNTS + at], prior, share)
                    end += 1
                if row[COUNTS] and not channel:
                    rows = np.float64(row[COUNTS + 2])
                    for at in range(N_HABITS):
                        if np.isfinite(numbers[at]):
                            new_slots[end] = own | HABIT | (state.habits[at] >> 20 & PLACE)
                            new_values[end] = (numbers[at] - row[HABITS + at]) * rows / (rows + 1)
                            end += 1
            elif scales[entry]:
                found = find(state.tokens, keys[entry] + channel)
                logit += scales[entry] * state.tokens.data[found, WEIGHT]
            if logit and (entry + 1 == len(slots) or slots[entry + 1] & ATTRIBUTE != own):
                new_slots[end], new_values[end] = own | WIDE | channel, logit
                logit, end = 0.0, end + 1
    return end


@inner
def _teach(  # noqa: C901
    state: State,
    slots: Ints,
    values: Floats,
    label: int,
    weight: float,
    mode: int,
    scratch: Scratch,
) -> None:
    keys, scales, rows, numbers, logits, errors, _, pairs = scratch
    if label == CHOICE:
        for at in range(min(len(slots), N_HABITS)):
            state.habits[at] = slots[at]
        return
    if not wide.tokenise(slots, values, keys, scales):
        return
    state.counters[CLOCK] = clock = state.counters[CLOCK] + 1
    state.counters[N_CLASSES] = n_classes = max(state.counters[N_CLASSES], label + 1)
    _note_numbers(state.habits, slots, values, numbers, True)
    n_pairs = wide.pair_up(state, slots, keys, scales, pairs) if mode & WEIGHING else 0
    for entry in range(len(slots)):
        if scales[entry] and slots[entry] & FORM == LEVEL:
            scales[entry] = _worth_keeping(state, slots[entry], keys[entry], mode)
        elif not mode & WEIGHING:
            scales[entry] = 0
    for channel in range(channels(n_classes)):
        line, target = state.stream[channel], bit(label, channel)
        logits[channel] = line[WEIGHT]
        if mode & COUNTING:
            profiles.count_stream(line, target, weight)
        change = weight * target * ((mode == CORRECTING) - (mode == UNDOING))
        line[STREAM_SUMS] += change
        line[STREAM_SUMS + 1] += change
        for entry in range(len(slots)):
            if scales[entry]:
                is_key = slots[entry] & FORM == LEVEL
                table = state.keys if is_key else state.tokens
                rows[entry, channel] = claim(table, keys[entry] + channel, clock)
                row = table.data[rows[entry, channel]]
                logits[channel] += scales[entry] * row[WEIGHT]
                if is_key and mode & COUNTING:
                    profiles.count(row, target, weight, numbers)
                for at in range(3 if is_key and change else 0):
                    row[SUMS + at] += change
    if mode & WEIGHING:
        for pair in range(n_pairs):
            pairs[pair, 2] = claim(state.tokens, pairs[pair, 2], clock)
            logits[0] += wide.PAIR_SCALE * state.tokens.data[pairs[pair, 2], WEIGHT]
        wide.errors(logits, label, n_classes, errors)
        for pair in range(n_pairs):
            wide.step(state.tokens.data[pairs[pair, 2]], weight * errors[0] * wide.PAIR_SCALE)
        for channel in range(channels(n_classes)):
            wide.step(state.stream[channel], weight * errors[channel])
            for entry in range(len(slots)):
                if scales[entry]:
                    data = state.keys.data if slots[entry] & FORM == LEVEL else state.tokens.data
                    wide.step(data[rows[entry, channel]], weight * errors[channel] * scales[entry])


@inner
def _worth_keeping(state: State, slot: int, key: int, mode: int) -> bool:
    """The attribute's own row among the tokens counts its run of new levels."""
    known = find(state.keys, key) > 0
    if known and not state.tokens.data[find(state.tokens, slot), 0]:
        return True
    if not mode & COUNTING:
        return known
    run = state.tokens.data[claim(state.tokens, slot, state.counters[CLOCK])]
    run[0] = 0 if known else min(run[0] + 1, NEVER_REPEATS)
    return bool(run[0] < NEVER_REPEATS or (scatter(key) >> 20) % PROBE == 0)
