"""Derives one row's entries from the profiles and the wide model.

For each bit of the classes' codes, a row gets:

- the wide model's bias, and each attribute's part of its logit;
- how far the stream's recent share is from its usual one;
- for each known key, how far its share is from the stream's, at each half-life.

Each known key also gives the deviation of each tracked number from the key's mean of it.
"""

from typing import NamedTuple

import numpy as np

from stream_elm.features.profiles import counts, wide
from stream_elm.features.profiles.layout import (
    COUNTS,
    LONGEST,
    MEANS,
    N_HALF_LIVES,
    N_TRACKED,
    NO_MEAN,
    SHORT_RUN,
    STREAM_COUNTS,
    STREAM_SUMS,
    SUMS,
    WEIGHT,
    ProfileArrays,
)
from stream_elm.features.profiles.wide import FIRST_ENTRY, PAIR_TOKEN, SECOND_ENTRY, RowTokens
from stream_elm.features.table import STAMP, TableArrays, find
from stream_elm.kernels.arrays import Floats, Ints
from stream_elm.kernels.compiler import inner
from stream_elm.rows.class_codes import bits_needed_in_kernel
from stream_elm.rows.forms import (
    ATTRIBUTE,
    DEVIATION,
    FORM,
    LEVEL,
    PROFILE,
    WHOLE_STREAM,
    WIDE,
    short_id_in_kernel,
)


class DerivingRoom(NamedTuple):
    """Working arrays, which are filled in anew for each row."""

    tokens: RowTokens
    numbers: Floats  # the row's tracked numbers
    pair_parts: Floats  # each entry's half of the weights of the pairs that it is in


class NewEntries(NamedTuple):
    """Where derived entries are written. Each function below returns the next free place."""

    features: Ints
    values: Floats


@inner
def derive_row(
    state: ProfileArrays,
    features: Ints,
    values: Floats,
    room: DerivingRoom,
    out: NewEntries,
    end: int,
) -> int:
    """Write a row's own entries, and then its derived ones, to `out` from the place `end` on."""
    for entry in range(len(features)):
        end = _put(out, end, features[entry], values[entry])
    n_classes = state.n_classes[0]
    tokens = room.tokens
    if not (n_classes and wide.tokenise(features, values, tokens.identities, tokens.inputs)):
        return end
    counts.read_tracked(state.tracked, features, values, room.numbers, take_free_places=False)
    n_pairs = wide.pair_up(state.keys, n_classes, features, tokens)
    _share_out_pairs(state.tokens, tokens.pairs[:n_pairs], room.pair_parts[: len(features)])

    for bit in range(bits_needed_in_kernel(n_classes)):
        usual_share = counts.stream_share(state.stream[bit])
        end = _put_stream(out, end, state.stream[bit], bit, usual_share)
        logit = 0.0  # of the attribute in hand, whose entries are adjacent
        for entry in range(len(features)):
            attribute = features[entry] & ATTRIBUTE
            identity = tokens.identities[entry] + bit
            if tokens.inputs[entry] and features[entry] & FORM == LEVEL:
                key_row = find(state.keys, identity)
                profile = state.keys.data[key_row]
                logit += profile[WEIGHT] + room.pair_parts[entry]
                if profile[COUNTS]:
                    end = _put_profile(out, end, attribute, profile, bit, usual_share)
                if profile[COUNTS] and bit == 0:
                    end = _put_deviations(out, end, attribute, state, key_row, room.numbers)
            elif tokens.inputs[entry]:
                weight = state.tokens.data[find(state.tokens, identity), WEIGHT]
                logit += tokens.inputs[entry] * weight

            is_last = entry + 1 == len(features) or features[entry + 1] & ATTRIBUTE != attribute
            if is_last and logit:
                end = _put(out, end, attribute | WIDE | bit, logit)
                logit = 0.0
    return end


@inner
def _put(out: NewEntries, end: int, feature: int, value: float) -> int:
    out.features[end] = feature
    out.values[end] = value
    return end + 1


@inner
def _share_out_pairs(table: TableArrays, pairs: Ints, parts: Floats) -> None:
    """Give each entry half of the weight of each pair that it is in."""
    for entry in range(len(parts)):
        parts[entry] = 0
    for pair in range(len(pairs)):
        weight = wide.PAIR_SCALE * table.data[find(table, pairs[pair, PAIR_TOKEN]), WEIGHT]
        parts[pairs[pair, FIRST_ENTRY]] += weight / 2
        parts[pairs[pair, SECOND_ENTRY]] += weight / 2


@inner
def _put_stream(out: NewEntries, end: int, stream: Floats, bit: int, usual_share: float) -> int:
    """Write the wide model's bias, and the lift of the stream's recent rows."""
    end = _put(out, end, WHOLE_STREAM | WIDE | bit, stream[WEIGHT])
    total = stream[STREAM_SUMS + SHORT_RUN]
    count = stream[STREAM_COUNTS + SHORT_RUN]
    lift = counts.lift(total, count, counts.STREAM_PRIOR_ROWS, usual_share)
    return _put(out, end, WHOLE_STREAM | PROFILE | bit, lift)


@inner
def _put_profile(
    out: NewEntries, end: int, attribute: int, profile: Floats, bit: int, usual_share: float
) -> int:
    """Write a key's lift at each half-life."""
    for place in range(N_HALF_LIVES):
        total = profile[SUMS + place]
        count = profile[COUNTS + place]
        lift = counts.lift(total, count, counts.PRIOR_ROWS[place], usual_share)
        end = _put(out, end, attribute | PROFILE | (N_HALF_LIVES * bit + place), lift)
    return end


@inner
def _put_deviations(
    out: NewEntries, end: int, attribute: int, state: ProfileArrays, key_row: int, numbers: Floats
) -> int:
    """Write how far each tracked number is from the key's mean, shrunk while it has few rows."""
    profile = state.keys.data[key_row]
    stamp = state.keys.tags[key_row, STAMP]
    n_rows = np.float64(profile[COUNTS + LONGEST])
    for place in range(N_TRACKED):
        has_mean = stamp > state.tracked_since[place] and profile[MEANS + place] != NO_MEAN
        if has_mean and not np.isnan(numbers[place]):
            deviation = (numbers[place] - profile[MEANS + place]) * n_rows / (n_rows + 1)
            feature = attribute | DEVIATION | short_id_in_kernel(state.tracked[place])
            end = _put(out, end, feature, deviation)
    return end
