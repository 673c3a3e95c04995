"""What happens to every labelled row as it arrives, in one call from Python."""

from stream_elm.network.compiler import direct, kernel
from stream_elm.network.memory import Memory, remember
from stream_elm.schema.batch import Entries
from stream_elm.schema.encoder import Encoder, encode
from stream_elm.schema.lessons import Lessons, fits
from stream_elm.schema.presence import Presence, track
from stream_elm.schema.window import keep


@direct
@kernel
def take_in(
    lessons: Lessons, start: int, stop: int, tracking: bool,
    presence: Presence, window: Lessons, size: int, encoder: Encoder, memory: Memory,
) -> tuple[int, bool]:  # fmt: skip
    """Track the rows from `start` to `stop`, and put them in the window and in the memory.

    Return how many were taken (none if the window has no room), and whether the last of them
    changed the schema.
    """
    (starts, slots, values), labels, weights, numbers = lessons
    if not fits(window, size, starts[start : stop + 1]):
        return 0, False
    taken, changed = stop - start, False
    if tracking:
        taken, changed = track(presence, Entries(starts[start : stop + 1], slots, values))
    part, rows = (
        slice(start, start + taken),
        Entries(starts[start : start + taken + 1], slots, values),
    )
    keep(window, size, Lessons(rows, labels[part], weights[part], numbers[part]), presence.lookup)
    remember(memory, encode(encoder, rows), labels[part], weights[part])
    return taken, changed
