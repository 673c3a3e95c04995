"""Begins and ends renames."""

from stream_elm.guard import renames, stuck
from stream_elm.guard.actions import GuardAction, quoted
from stream_elm.guard.lines import FAULT, HEALTHY, N_VALUES, NEXT_LOOK
from stream_elm.guard.quarantining import quarantine_value
from stream_elm.guard.rules import Route
from stream_elm.guard.state import GuardState
from stream_elm.guard.watch import REVIEW_GAP
from stream_elm.rows.batch import Entries
from stream_elm.rows.forms import ATTRIBUTE, LEVEL

LAST_RENAME_LOOK = 1024  # values of a new attribute; it is looked at each time that they double
UNUSED_REVIEWS = 64  # with no row that has the new name, after which a rename ends


def on_newcomer(state: GuardState, line: int) -> GuardAction | None:
    """Read a new attribute as an old one, if it proves to be that under another name."""
    watch = state.watch
    counts = watch.counts[line]
    attribute = watch.attribute(line)
    if counts[N_VALUES] < LAST_RENAME_LOOK:
        counts[NEXT_LOOK] = 2 * counts[N_VALUES]
    if counts[FAULT] != HEALTHY:
        return None
    if attribute in state.rules.routes:
        return _undo_rename(state, line)
    if watch.form(line) == LEVEL and stuck.stands_for_a_number(watch, line):
        return quarantine_value(state, line, watch.places_with(line))
    rename = renames.find_rename(watch, line)
    if not rename:
        return None

    old_name = watch.name(rename.old_line)
    last_name = state.name(rename.old_line)
    new_name = watch.name(line)
    target = watch.attribute(rename.old_line)
    names = {attribute: new_name, target: old_name}
    state.rules = state.rules.with_route(attribute, Route(target), names)
    watch.join_lines(line, into=rename.old_line)

    where = f" on {rename.n_owners:,} {watch.owners_name} so far" if rename.n_owners else ""
    evidence = f"{quoted(last_name)} continues as {quoted(new_name)}{where}, with " + " and ".join(
        rename.evidence
    )
    remedy = f"--rename {new_name}={old_name} would make that permanent"
    return GuardAction("rename", (last_name, new_name), evidence, "the two are read as one", remedy)


def note_new_names(state: GuardState, raw: Entries) -> None:
    """Note which renames the rows that were just watched have needed."""
    stretch = (state.watch.n_rows - 1) // REVIEW_GAP
    for source in state.rules.renames.routes:
        if state.last_used.get(source) != stretch and source in raw.trimmed().features & ATTRIBUTE:
            state.last_used[source] = stretch


def end_unused(state: GuardState) -> list[GuardAction]:
    """End the renames whose new names no longer arrive, as after --rename."""
    stretch = state.watch.n_rows // REVIEW_GAP
    actions = []
    for source in state.rules.renames.routes:
        if stretch - state.last_used.setdefault(source, stretch) > UNUSED_REVIEWS:
            name = state.rules.names[source]
            state.rules = state.rules.without_route(source)
            del state.last_used[source]
            evidence = f"{quoted(name)} no longer arrives"
            actions.append(GuardAction("release", (name,), evidence, "its rename ends"))
    return actions


def _undo_rename(state: GuardState, line: int) -> GuardAction:
    """Part two attributes. The new name reaches the watch only in rows that have both."""
    attribute = state.watch.attribute(line)
    old_name = state.rules.names[state.rules.routes[attribute].target]
    new_name = state.watch.name(line)
    state.rules = state.rules.without_route(attribute)
    evidence = f"{quoted(old_name)} and {quoted(new_name)} now come in the same rows"
    return GuardAction("release", (old_name, new_name), evidence, "they are read as two")
