"""Quarantines a number for one entity, such as a machine, and leaves the others untouched."""

import math

import numpy as np

from stream_elm.guard import cells, jumps, lines, stuck
from stream_elm.guard.actions import GuardAction, number, quoted
from stream_elm.guard.cells import FAR_RUN, RUN, STATE
from stream_elm.guard.rules import MendingRules, Quarantine, entity_hash
from stream_elm.guard.watch import ENTITIES, StreamWatch
from stream_elm.kernels.arrays import Floats

MOST_QUARANTINES = 4096  # past which no further entity gets one
LEAST_REPEAT_CHANCE = 0.05


def respond(
    watch: StreamWatch, rules: MendingRules, line: int, entity: str
) -> tuple[MendingRules, GuardAction | None]:
    """Judge the last row's cell on a line. Return the rules to go on with, and what was found."""
    cell = watch.last_cell(line)
    feature = int(watch.features[line])
    name = rules.name_in_rows(watch.name(line))
    if cell[STATE] != lines.HEALTHY:
        _note_rest(watch, rules, line, entity)
        cell[[STATE, FAR_RUN]] = 0
        evidence = f"{quoted(name)} is healthy again"
        taken = GuardAction("release", (name,), evidence, "it is read as before", entity=entity)
        return rules.without_quarantine(feature, entity), taken

    value = float(watch.counts[line, lines.LAST])
    has_jumped = cell[FAR_RUN] >= cells.FAR_RUN_TO_SUSPECT
    is_fault = jumps.has_entity_jumped(watch, line, value) if has_jumped else _is_stuck(watch, line)
    if not is_fault or len(rules.quarantines) >= MOST_QUARANTINES:
        return rules, None
    if value == 0 and stuck.may_rest_at_zero(watch, line):
        return rules, None

    if has_jumped and cell[RUN] < cell[FAR_RUN]:
        cell[STATE] = cells.RESCALED
        quarantine = Quarantine(feature, entity)
        usual = math.exp(cell[cells.LEVEL])
        evidence = f"{quoted(name)} has jumped from about {usual:.4g} to {value:.4g}"
    else:
        cell[STATE] = lines.STUCK
        quarantine = Quarantine(feature, entity, only_value=value)
        evidence = f"{quoted(name)} has read {number(value)} for {cell[RUN]:.0f} readings"
    action = "it is read as missing there until it is healthy again"
    taken = GuardAction("quarantine", (name,), evidence, action, entity=entity)
    return rules.with_quarantine(quarantine), taken


def without_lapsed(watch: StreamWatch, rules: MendingRules) -> MendingRules:
    """Return the rules without the quarantines of entities that are no longer followed."""
    own = [each for each in rules.quarantines if each.entity is not None]
    if not own:
        return rules
    features = np.array([each.feature for each in own], np.int64)
    owners: Floats = np.array([entity_hash(each.entity) for each in own])
    is_followed = (watch.read_cells(features, owners)[:, STATE] != 0) & (watch.key == ENTITIES)
    for quarantine, stays in zip(own, is_followed, strict=True):
        if not stays:
            rules = rules.without_quarantine(*quarantine.place)
    return rules


def _is_stuck(watch: StreamWatch, line: int) -> bool:
    """Return whether the last entity's run is implausible, at the pace of all entities' repeats."""
    cell = watch.last_cell(line)
    value = watch.counts[line, lines.LAST]
    chance = max(watch.counts[line, lines.USUAL_REPEATED], LEAST_REPEAT_CHANCE)
    is_usual_zero = value == 0 and not lines.is_outside(watch.limits[line], 0.0)
    if is_usual_zero or cell[RUN] * -math.log(chance) < lines.IMPLAUSIBLE:
        cell[cells.LONGEST_RUN] = cell[RUN] / 2  # so that it is looked at again at twice the length
        return False
    return True


def _note_rest(watch: StreamWatch, rules: MendingRules, line: int, entity: str) -> None:
    """Take 0 as one of a number's usual values, if an entity has just come back from it."""
    place = int(watch.features[line]), entity
    if any(each.place == place and each.only_value == 0 for each in rules.quarantines):
        limits = watch.limits[line]
        limits[lines.LOW] = min(limits[lines.LOW], 0)
        limits[lines.HIGH] = max(limits[lines.HIGH], 0)
