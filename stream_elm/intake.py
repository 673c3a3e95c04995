"""What happens to every labelled row as it arrives, in one call from Python."""

from stream_elm.network.arrays import Floats, Ints, composite
from stream_elm.network.memory import remember
from stream_elm.schema.encoder import encode
from stream_elm.schema.presence import track
from stream_elm.schema.window import append


@composite
def take_in(
    starts: Ints, tokens: Ints, values: Floats, labels: Ints, weights: Floats,
    start: int, stop: int, number: int,
    tracking: bool, owners: Ints, line_of: Ints, table: Floats, clock: int, quiet_until: int,
    w_starts: Ints, w_tokens: Ints, w_values: Floats,
    w_labels: Ints, w_weights: Floats, w_numbers: Ints, w_size: int,
    column_of: Ints, centre: Floats, scale: Floats, usual: Floats, linked: Ints, precision: Floats,
    m_codes: Floats, m_norms: Floats, m_labels: Ints, m_weights: Floats, metric: Floats, count: int,
) -> tuple[int, bool]:  # fmt: skip
    """Track the rows from `start` to `stop`, and put them in the window and in the memory.

    Return how many were taken (none if the window has no room), and whether the last of them
    changed the schema.
    """
    entries = w_starts[w_size] + starts[stop] - starts[start]
    if w_size + stop - start > len(w_labels) or entries > len(w_tokens):
        return 0, False
    taken, changed = stop - start, False
    if tracking:
        taken, changed = track(
            starts[start : stop + 1], tokens, values, owners, line_of, table, clock, quiet_until
        )
    stop = start + taken
    starts, labels, weights = starts[start : stop + 1], labels[start:stop], weights[start:stop]
    append(
        starts, tokens, values, labels, weights, number,
        w_starts, w_tokens, w_values, w_labels, w_weights, w_numbers, w_size,
    )  # fmt: skip
    codes = encode(starts, tokens, values, column_of, centre, scale, usual, linked, precision)
    remember(codes, labels, weights, m_codes, m_norms, m_labels, m_weights, metric, count)
    return taken, changed
