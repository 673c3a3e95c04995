"""What happens to every labelled row as it arrives, in one call from Python."""

import numpy as np

from stream_elm.experts.memory import Memory, remember
from stream_elm.kernels.compiler import direct, kernel
from stream_elm.rows.batch import Entries
from stream_elm.rows.encoder import Encoder, encode_into
from stream_elm.rows.labelled import LabelledRows, has_room
from stream_elm.training.presence import Presence, track_in_kernel
from stream_elm.training.window import append_to_window


@direct
@kernel
def take_in(
    rows: LabelledRows,
    start: int,
    stop: int,
    tracks_presence: bool,
    presence: Presence,
    window: LabelledRows,
    window_size: int,
    encoder: Encoder,
    memory: Memory,
) -> tuple[int, bool]:
    """Track the rows from `start` up to `stop`, and put them in the window and in the memory.

    It stops after a row that retires or revives an attribute. Return how many rows were taken,
    which is none if the window's buffer has no room; and whether the last was such a row.
    """
    starts, features, values = rows.entries
    if not has_room(window, window_size, starts[start : stop + 1]):
        return 0, False

    changed = False
    if tracks_presence:
        offered = Entries(starts[start : stop + 1], features, values)
        n_tracked, changed = track_in_kernel(presence, offered)
        stop = start + n_tracked

    entries = Entries(starts[start : stop + 1], features, values)
    labels = rows.labels[start:stop]
    weights = rows.weights[start:stop]
    taken = LabelledRows(entries, labels, weights, rows.positions[start:stop])
    append_to_window(window, window_size, taken, presence.lookup)

    codes = np.empty((stop - start, len(encoder.features)), np.float32)
    encode_into(encoder, entries, codes)
    remember(memory, codes, labels, weights)
    return stop - start, changed
