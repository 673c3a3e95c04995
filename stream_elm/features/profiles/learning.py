"""Teaches the profiles and the wide model one labelled row, which is called an example here.

Each entry of the example stands for a token, such as a card's id or a word, whose `identity` is a
hash. A token has a row in a table: in `state.keys` if it is a level, and else in `state.tokens`.
`find` gives that row's index, or 0 if there is none, and `claim` gives one that may be written.

Each class has a code of bits, and each bit is learned as its own yes or no. Two classes need only
bit 0. A token's row for bit `b` is under `identity + b`.
"""

from typing import NamedTuple

from stream_elm.features.profiles import counts, wide
from stream_elm.features.profiles.layout import (
    LONG_RUN,
    N_HALF_LIVES,
    N_TRACKED,
    SHORT_RUN,
    STREAM_SUMS,
    SUMS,
    WEIGHT,
    ProfileArrays,
)
from stream_elm.features.profiles.wide import PAIR_TOKEN, RowTokens
from stream_elm.features.stage import ADD_LABEL, COUNT, FIT, NOTE, REMOVE_LABEL, UNCOUNT
from stream_elm.features.table import STAMP, TableArrays, claim, find
from stream_elm.kernels.arrays import Floats, Ints
from stream_elm.kernels.compiler import inner
from stream_elm.rows.class_codes import bits_needed_in_kernel, class_bit
from stream_elm.rows.forms import FORM, LEVEL, NUMBER
from stream_elm.rows.index import scatter

# After this many consecutive new levels, an attribute is taken for an id that never repeats, which
# would push every useful key out of the table. From then on only one level in `PROBE_GAP` is
# kept, until one of those is met again.
NEVER_REPEATS = 16_384
PROBE_GAP = 64
_CONSECUTIVE_NEW = 0  # where that count is, in the attribute's own row among the tokens


class LearningRoom(NamedTuple):
    """Working arrays, which are filled in anew for each row."""

    tokens: RowTokens
    numbers: Floats  # the row's tracked numbers
    claimed: Ints  # entries × bits: the row of each in its table
    logits: Floats  # the wide model's, for each bit
    gradients: Floats  # of the log loss, for each bit


@inner
def learn_row(
    state: ProfileArrays,
    features: Ints,
    values: Floats,
    label: int,
    weight: float,
    update: int,
    room: LearningRoom,
) -> None:
    """Learn one example, given as its entries' features and values.

    `update` is COUNT, to move the profiles; FIT, to train the wide model; or both together. Or it
    is ADD_LABEL or REMOVE_LABEL alone, to mend the profiles of an example that was counted under
    another label; or UNCOUNT, to take the example out of them.
    """
    if label == NOTE:  # no example, but what `ProfileStage.review` decided
        _take_note(state, features)
        return
    tokens = room.tokens
    if not wide.tokenise(features, values, tokens.identities, tokens.inputs):
        return
    state.clock[0] += 1
    state.n_classes[0] = max(state.n_classes[0], label + 1)
    counts.read_tracked(state.tracked, features, values, room.numbers, take_free_places=True)

    # Pair the keys first, while those that are new still have no row.
    n_pairs = wide.pair_up(state.keys, state.n_classes[0], features, tokens) if update & FIT else 0

    # Clear the inputs of the entries that are to be left out.
    for entry in range(len(features)):
        if tokens.inputs[entry] and features[entry] & FORM == LEVEL:
            if not _is_worth_keeping(state, features[entry], tokens.identities[entry], update):
                tokens.inputs[entry] = 0
        elif not update & FIT:
            tokens.inputs[entry] = 0

    for bit in range(bits_needed_in_kernel(state.n_classes[0])):
        _claim_and_count(state, features, bit, class_bit(label, bit), weight, update, room)
    if update & FIT:
        _fit_wide_model(state, features, label, weight, n_pairs, room)


@inner
def _take_note(state: ProfileArrays, features: Ints) -> None:
    """Track other numbers from now on. The note's features are those numbers' attributes."""
    if len(features) != N_TRACKED:
        return
    for feature in features:
        if feature & FORM != NUMBER:  # it is another stage's note
            return
    for place in range(N_TRACKED):
        if state.tracked[place] != features[place]:
            state.tracked[place] = features[place]
            state.tracked_since[place] = state.clock[0]


@inner
def _is_worth_keeping(state: ProfileArrays, feature: int, identity: int, update: int) -> bool:
    """Return whether a level is to have a row, and keep its attribute's count of new levels."""
    is_known = find(state.keys, identity) > 0
    if is_known and not state.tokens.data[find(state.tokens, feature), _CONSECUTIVE_NEW]:
        return True
    if not update & COUNT:
        return is_known
    own_row = state.tokens.data[claim(state.tokens, feature, state.clock[0])]
    own_row[_CONSECUTIVE_NEW] = 0 if is_known else min(own_row[_CONSECUTIVE_NEW] + 1, NEVER_REPEATS)
    spare_bits = scatter(identity) >> 20  # of its hash; the low ones choose its place in the table
    is_probe = spare_bits % PROBE_GAP == 0
    return bool(own_row[_CONSECUTIVE_NEW] < NEVER_REPEATS or is_probe)


@inner
def _claim_and_count(
    state: ProfileArrays,
    features: Ints,
    bit: int,
    target: int,
    weight: float,
    update: int,
    room: LearningRoom,
) -> None:
    """For one bit: claim each token's row, add up the wide model's logit, and move the profiles.

    `target` is that bit of the row's class.
    """
    stream = state.stream[bit]
    room.logits[bit] = stream[WEIGHT]
    if update & COUNT:
        counts.count_stream(stream, target, weight)
    elif update == UNCOUNT:
        counts.uncount_stream(stream, target, weight)

    # A changed label moves the sums of targets, and leaves the counts of examples as they are.
    correction = 0.0
    if update == ADD_LABEL:
        correction = weight * target
    elif update == REMOVE_LABEL:
        correction = -weight * target
    stream[STREAM_SUMS + LONG_RUN] += correction
    stream[STREAM_SUMS + SHORT_RUN] += correction

    for entry in range(len(features)):
        if not room.tokens.inputs[entry]:
            continue
        is_key = features[entry] & FORM == LEVEL
        table = state.keys if is_key else state.tokens
        identity = room.tokens.identities[entry] + bit
        last_written = table.tags[find(table, identity), STAMP] if is_key else 0
        claimed = claim(table, identity, state.clock[0])
        room.claimed[entry, bit] = claimed
        row = table.data[claimed]
        if is_key:
            counts.clear_stale_means(row, last_written, state.tracked_since)
        room.logits[bit] += room.tokens.inputs[entry] * row[WEIGHT]
        if is_key and update & COUNT:
            counts.count_key(row, target, weight, room.numbers)
        elif is_key and update == UNCOUNT:
            counts.uncount_key(row, target, weight, room.numbers)
        if is_key and correction:
            for place in range(N_HALF_LIVES):
                row[SUMS + place] += correction


@inner
def _fit_wide_model(
    state: ProfileArrays,
    features: Ints,
    label: int,
    weight: float,
    n_pairs: int,
    room: LearningRoom,
) -> None:
    """Take a gradient step on the bias, and on the weight of each token and each pair."""
    pairs = room.tokens.pairs[:n_pairs]
    _claim_pairs(state.tokens, pairs, state.clock[0], room.logits)
    wide.gradients(room.logits, label, state.n_classes[0], room.gradients)

    for pair in range(n_pairs):
        row = state.tokens.data[pairs[pair, PAIR_TOKEN]]
        wide.step(row, weight * room.gradients[0] * wide.PAIR_SCALE)
    for bit in range(bits_needed_in_kernel(state.n_classes[0])):
        wide.step(state.stream[bit], weight * room.gradients[bit])
        for entry in range(len(features)):
            if room.tokens.inputs[entry]:
                data = state.keys.data if features[entry] & FORM == LEVEL else state.tokens.data
                row = data[room.claimed[entry, bit]]
                wide.step(row, weight * room.gradients[bit] * room.tokens.inputs[entry])


@inner
def _claim_pairs(table: TableArrays, pairs: Ints, clock: int, logits: Floats) -> None:
    """Put each pair's row in place of its token, and add its weight to the logit.

    There are pairs only for two classes, so only for bit 0.
    """
    for pair in range(len(pairs)):
        claimed = claim(table, pairs[pair, PAIR_TOKEN], clock)
        pairs[pair, PAIR_TOKEN] = claimed
        logits[0] += wide.PAIR_SCALE * table.data[claimed, WEIGHT]
