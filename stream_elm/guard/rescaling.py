"""Settles a number that has stayed on another scale."""

from collections.abc import Hashable

import numpy as np

from stream_elm.guard import lines, samples
from stream_elm.guard.actions import GuardAction, formula, quoted
from stream_elm.guard.lines import FAULT, FAULT_LEVEL, N_VALUES, NEXT_LOOK
from stream_elm.guard.rules import LinearMap, Route
from stream_elm.guard.state import GuardState
from stream_elm.rows.names import attribute_id

SCALE_VALUES = 256  # on a new scale, from which a map back is sought
LEAST_SCALE_VALUES = 32  # among the latest rows
# The share of those that must be on the new scale: if the two scales overlap, and if they do not.
LEAST_SHARE_IF_OVERLAPPING = 0.6
LEAST_SHARE = 0.9


def on_new_scale(state: GuardState, line: int) -> GuardAction | None:
    """Map a number that has stayed on its new scale back to the old, or learn it afresh."""
    watch = state.watch
    counts = watch.counts[line]
    episode = state.episodes[int(watch.features[line])]
    places = watch.places(watch.n_rows - episode.first_row)
    values = watch.recent[places, line]
    values = values[~np.isnan(values)][-SCALE_VALUES:]
    sizes = np.abs(values[values != 0])
    is_new = (sizes > counts[FAULT_LEVEL]) == (counts[FAULT] == lines.GROWN)
    old_sizes = np.abs(episode.old_values[episode.old_values != 0])
    overlap = np.mean((old_sizes > counts[FAULT_LEVEL]) == (counts[FAULT] == lines.GROWN))
    # With both scales in the stream, no one map is right, and the quarantine goes on.
    least_share = LEAST_SHARE_IF_OVERLAPPING if overlap else LEAST_SHARE
    if len(sizes) < LEAST_SCALE_VALUES or is_new.mean() < least_share:
        counts[NEXT_LOOK] = counts[N_VALUES] + SCALE_VALUES
        return None

    state.end(line)
    attribute = watch.attribute(line)
    name = state.name(line)
    in_force = state.rules.maps.get(attribute, LinearMap(1.0))
    found = samples.map_back(episode.old_values, values)
    if attribute in state.rules.maps and samples.fits(episode.old_values, values, in_force.undone):
        found = in_force.undone
        state.rules = state.rules.with_map(attribute, None)
        evidence = f"{quoted(name)} is back on its old scale"
        taken = GuardAction("release", (name,), evidence, "it is read as it comes")
    elif found:
        state.rules = state.rules.with_map(attribute, found.after(in_force))
        evidence = f"{quoted(name)} has the same values as before, in another unit"
        action = f"it is {formula(found.after(in_force))}"
        remedy = "the model keeps that map until the old unit returns"
        taken = GuardAction("rescale", (name,), evidence, action, remedy)
    else:
        return _restart(state, line, name)
    watch.recent[places, line] = found.slope * watch.recent[places, line] + found.intercept
    return taken


def _restart(state: GuardState, line: int, name: Hashable) -> GuardAction:
    """Read a number as a new attribute, since what was learned of the old no longer holds."""
    watch = state.watch
    attribute = watch.attribute(line)
    taken = {*state.rules.names.values(), *watch.names.values()}
    count = 2
    while (fresh := f"{name} ({count})") in taken:
        count += 1
    names = {attribute: watch.name(line), attribute_id(fresh): fresh}
    route = Route(attribute_id(fresh), is_restart=True)
    state.rules = state.rules.with_map(attribute, None).with_route(attribute, route, names)
    watch.drop_line(line)
    evidence = f"{quoted(name)} stays on its new scale, and no linear map back is clear"
    action = f"it is learned afresh, as {quoted(fresh)}"
    return GuardAction("release", (name,), evidence, action)
