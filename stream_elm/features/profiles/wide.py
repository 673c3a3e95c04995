"""The wide model: a logistic regression with one weight for each token, trained by AdaGrad.

Its tokens are the row's own, a bin for each number, and each pair of known keys.
"""

from typing import NamedTuple

import numpy as np

from stream_elm.features.profiles.layout import SQUARES, WEIGHT
from stream_elm.features.table import TableArrays, find
from stream_elm.kernels.arrays import Floats, Ints
from stream_elm.kernels.compiler import inner
from stream_elm.rows.class_codes import bits_needed_in_kernel, class_bit
from stream_elm.rows.forms import CALENDAR, FORM, LEVEL, MEMBER, NUMBER, WORD, is_token
from stream_elm.rows.index import identity_of

LEARNING_RATE = 0.3
FIRST_SQUARES = 0.3  # added to a weight's squared gradients, to shorten its first steps
BINS_PER_UNIT = 4  # of a number's arcsinh
MOST_NUMBERS = 32  # of one row that get a bin
MOST_PAIRED = 10  # keys of one row that are paired with each other
MOST_PAIRS = MOST_PAIRED * (MOST_PAIRED - 1) // 2
PAIR_SCALE = 0.7  # a pair's input; there are many, and at 1 they would learn too fast together
LONGEST_TEXT = 5.0  # the most that one text's or set's inputs may measure, as a vector

# The columns of `RowTokens.pairs`.
FIRST_ENTRY = 0
SECOND_ENTRY = 1
PAIR_TOKEN = 2


class RowTokens(NamedTuple):
    """Room for one row's tokens. It is filled in anew for each row."""

    identities: Ints  # of each entry's token
    inputs: Floats  # what each entry's weight is multiplied by; 0 if it has no token
    paired: Ints  # the entries that are paired
    pairs: Ints  # MOST_PAIRS × (FIRST_ENTRY, SECOND_ENTRY, PAIR_TOKEN)


@inner
def tokenise(features: Ints, values: Floats, identities: Ints, inputs: Floats) -> bool:
    """Fill in each entry's token and input. Return False for a row of plain numbers."""
    has_token = False
    n_numbers = 0
    run_start = 0  # the first of the latest run of equal features, such as one text's words
    for entry in range(len(features)):
        feature = features[entry]
        form = feature & FORM
        inputs[entry] = 0
        if not np.isfinite(values[entry]):
            continue
        if form == NUMBER and n_numbers < MOST_NUMBERS:
            # The bin borrows a form of token that no number's attribute uses.
            number_bin = np.floor(np.arcsinh(values[entry]) * BINS_PER_UNIT)
            identities[entry] = identity_of(feature | CALENDAR, number_bin, 0)
            inputs[entry] = 1
            n_numbers += 1
        elif is_token(feature):
            has_token = True
            identities[entry] = identity_of(feature, values[entry], 0)
            inputs[entry] = 1
            if not entry or feature != features[entry - 1]:
                run_start = entry
            ends_run = entry + 1 == len(features) or features[entry + 1] != feature
            if ends_run and form in (WORD, MEMBER):
                for member in range(run_start, entry + 1):
                    inputs[member] = min(1.0, LONGEST_TEXT / np.sqrt(entry + 1 - run_start))
    return has_token


@inner
def pair_up(keys: TableArrays, n_classes: int, features: Ints, tokens: RowTokens) -> int:
    """Fill in `tokens.pairs` for each pair of keys that have a profile. Return how many.

    With more than two classes there are none, since each pair would need a weight for each bit.
    """
    if n_classes > 2:
        return 0
    n_paired = 0
    for entry in range(len(features)):
        is_key = tokens.inputs[entry] and features[entry] & FORM == LEVEL
        if is_key and n_paired < MOST_PAIRED and find(keys, tokens.identities[entry]):
            tokens.paired[n_paired] = entry
            n_paired += 1

    n_pairs = 0
    for second in range(n_paired):
        for first in range(second):
            left = tokens.identities[tokens.paired[first]]
            right = tokens.identities[tokens.paired[second]]
            tokens.pairs[n_pairs, FIRST_ENTRY] = tokens.paired[first]
            tokens.pairs[n_pairs, SECOND_ENTRY] = tokens.paired[second]
            tokens.pairs[n_pairs, PAIR_TOKEN] = (left ^ (left >> 31)) * 31 + right
            n_pairs += 1
    return n_pairs


@inner
def gradients(logits: Floats, label: int, n_classes: int, out: Floats) -> None:
    """Write the log loss's gradient for each bit's logit to `out`.

    A class's logit is the sum of the logits of the bits that its code has.
    """
    n_bits = bits_needed_in_kernel(n_classes)
    highest = 0.0  # no class's logit is higher, so taking it off keeps `exp` finite
    for bit in range(n_bits):
        highest += max(logits[bit], 0.0)
        out[bit] = 0.0

    total = 0.0
    for other in range(max(n_classes, 2)):
        logit = -highest
        for bit in range(n_bits):
            logit += class_bit(other, bit) * logits[bit]
        odds = np.exp(max(logit, -600.0))
        total += odds
        for bit in range(n_bits):
            out[bit] += class_bit(other, bit) * odds
    for bit in range(n_bits):
        out[bit] = out[bit] / total - class_bit(label, bit)


@inner
def step(row: Floats, gradient: float) -> None:
    """Take one AdaGrad step on the weight in a table's row."""
    row[SQUARES] += gradient * gradient
    row[WEIGHT] -= LEARNING_RATE * gradient / np.sqrt(FIRST_SQUARES + row[SQUARES])
