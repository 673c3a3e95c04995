"""Passes each of the watch's signals to the module that answers it."""

import numpy as np

from stream_elm.guard import entities, lines, quarantining, renaming, rescaling
from stream_elm.guard.actions import GuardAction
from stream_elm.guard.lines import FAULT, SIGNALS
from stream_elm.guard.review import review
from stream_elm.guard.state import GuardState


def respond(state: GuardState, entity: str | None) -> list[GuardAction]:
    """Answer every signal that the last row set. `entity` is that row's."""
    watch = state.watch
    signalled = np.flatnonzero(watch.counts[:, SIGNALS])
    features = watch.features[signalled].tolist()
    all_signals = watch.counts[signalled, SIGNALS].tolist()
    watch.counts[:, SIGNALS] = 0
    actions = []
    for feature, signals in zip(features, all_signals, strict=True):
        line = watch.line_of(feature)  # an earlier answer may have moved it
        if line is not None and (taken := _answer(state, line, int(signals), entity)):
            actions.append(taken)
    return actions


def tidy(state: GuardState) -> list[GuardAction]:
    """Review the stream, and end the rules that no longer apply to any row."""
    review(state.watch, state.rules)
    state.rules = entities.without_lapsed(state.watch, state.rules)
    return [*quarantining.release_absent(state), *renaming.end_unused(state)]


def _answer(state: GuardState, line: int, signals: int, entity: str | None) -> GuardAction | None:
    watch = state.watch
    taken = None
    if signals & lines.RECOVERED:
        return quarantining.release(state, line)
    if signals & lines.LONG_RUN:
        taken = quarantining.on_long_run(state, line)
    if signals & lines.JUMP and not taken:
        taken = quarantining.on_jump(state, line)
    if signals & lines.REPEATS and not taken:
        taken = quarantining.on_repeats(state, line)
    if signals & lines.ENTITY_CHANGE and entity is not None and not taken:
        state.rules, taken = entities.respond(watch, state.rules, line, entity)
    if signals & lines.DUE and not taken:
        has_jumped = watch.counts[line, FAULT] in (lines.GROWN, lines.SHRUNK)
        look = rescaling.on_new_scale if has_jumped else renaming.on_newcomer
        taken = look(state, line)
    return taken
