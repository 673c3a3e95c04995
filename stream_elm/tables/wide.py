"""The wide model: a logistic regression with one weight for each token, trained by AdaGrad."""

import numpy as np

from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.compiler import inner
from stream_elm.schema.batch import FORM, LEVEL, MEMBER, MOMENT, NUMBER, WORD
from stream_elm.schema.index import key_of
from stream_elm.tables.state import N_CLASSES, SQUARES, WEIGHT, State, bit, channels
from stream_elm.tables.table import find

RATE, FIRST_SQUARES = 0.3, 0.3
BINS_A_UNIT = 4  # of a number's arcsinh
MOST_NUMBERS = 32  # of a row, that get a bin
MOST_PAIRED = 10  # keys of a row, each pair of which is a token too, for two classes
MOST_PAIRS = MOST_PAIRED * (MOST_PAIRED + 1) // 2  # with room for the keys themselves
PAIR_SCALE = 0.7  # there are many, and they would learn too fast together
TEXT_LENGTH = 5.0  # of the tokens of one text or set together, unless they are few


@inner
def tokenise(slots: Ints, values: Floats, keys: Ints, scales: Floats) -> bool:
    """Each entry's token and its scale, which is 0 for none. False for a row of plain numbers."""
    keyed, numbers, first = False, 0, 0
    for entry in range(len(slots)):
        slot, value, form = slots[entry], values[entry], slots[entry] & FORM
        scales[entry] = 0
        if not np.isfinite(value):
            continue
        if form == NUMBER and numbers < MOST_NUMBERS:
            keys[entry] = key_of(slot | MOMENT, np.floor(np.arcsinh(value) * BINS_A_UNIT), 0)
            scales[entry], numbers = 1, numbers + 1
        elif LEVEL <= form <= MOMENT:
            keys[entry], scales[entry], keyed = key_of(slot, value, 0), 1, True
            first = first if entry and slot == slots[entry - 1] else entry
            if form in (WORD, MEMBER) and (entry + 1 == len(slots) or slots[entry + 1] != slot):
                for each in range(first, entry + 1):
                    scales[each] = min(1.0, TEXT_LENGTH / np.sqrt(entry + 1 - first))
    return keyed


@inner
def pair_up(state: State, slots: Ints, keys: Ints, scales: Floats, pairs: Ints) -> int:
    """Write two entries and their token for each pair of known keys. Return how many there are."""
    known, count = pairs[:, 0], 0
    for entry in range(len(slots) if state.counters[N_CLASSES] <= 2 else 0):
        if scales[entry] and slots[entry] & FORM == LEVEL and count < MOST_PAIRED:
            known[-1 - count] = entry
            count += find(state.keys, keys[entry]) > 0
    size = 0
    for second in range(count):
        for first in range(second):
            a, b = known[-1 - first], known[-1 - second]
            pairs[size, 0], pairs[size, 1], pairs[size, 2] = (
                a,
                b,
                (keys[a] ^ (keys[a] >> 31)) * 31 + keys[b],
            )
            size += 1
    return size


@inner
def errors(logits: Floats, label: int, n_classes: int, out: Floats) -> None:
    """The log loss's gradient for each channel. A class's logit is the sum of its bits' logits."""
    n_channels, top, total = channels(n_classes), 0.0, 0.0
    for channel in range(n_channels):
        top, out[channel] = top + max(logits[channel], 0.0), 0.0
    for each in range(max(n_classes, 2)):
        logit = -top
        for channel in range(n_channels):
            logit += bit(each, channel) * logits[channel]
        odds = np.exp(max(logit, -600.0))
        total += odds
        for channel in range(n_channels):
            out[channel] += bit(each, channel) * odds
    for channel in range(n_channels):
        out[channel] = out[channel] / total - bit(label, channel)


@inner
def step(row: Floats, gradient: float) -> None:
    row[SQUARES] += gradient * gradient
    row[WEIGHT] -= RATE * gradient / np.sqrt(FIRST_SQUARES + row[SQUARES])
