"""What learning goes on from: the window, the presence, the tuning and the schedule."""

import numpy as np

from stream_elm.formats.integrity import LARGEST_COUNT, Fields
from stream_elm.formats.v2.experts import Document, read_experts, read_fit, write_experts, write_fit
from stream_elm.model.experts import N_EXPERTS
from stream_elm.model.importance import Audit
from stream_elm.model.journal import Change, Journal
from stream_elm.model.later import Later
from stream_elm.model.rebuild import Rebuilt
from stream_elm.model.schedule import BATCH, BLOCK, Backoff, Schedule
from stream_elm.model.trainer import Pending, Trainer
from stream_elm.model.tuning import Tuning
from stream_elm.network.blend import Blend
from stream_elm.network.decision import STRENGTHS, Decision, Goal
from stream_elm.network.density import BINS
from stream_elm.network.drift import BLOCKS, ErrorWatch
from stream_elm.schema import presence as lines
from stream_elm.schema.batch import Entries
from stream_elm.schema.index import index_of
from stream_elm.schema.kinds import KINDS
from stream_elm.schema.lessons import Lessons, Log
from stream_elm.schema.names import Names
from stream_elm.schema.presence import Presence
from stream_elm.schema.survey import Attributes
from stream_elm.schema.window import Window

MOST_NODES = 2**16
_SCHEDULE = (
    "learned", "scored", "accumulated", "concept_start", "next_block", "next_batch", "next_rebuild",
    "rebuild_gap", "next_audit", "growth_start", "history_start", "rebuilds", "observed",
    "observed_ahead",
)  # fmt: skip


def write_trainer(trainer: Trainer) -> Document:
    clock, presence, audit = trainer.schedule, trainer.presence, trainer.audit.result()
    names = sorted(trainer.names.known.items(), key=lambda item: item[0])
    return {
        "nodes": trainer.n_nodes,
        "entropy": trainer.entropy,
        "label_delay": trainer.delay,
        "fit": write_fit(trainer.fit),
        "tuning": _write_tuning(trainer.tuning),
        "window": write_lessons(trainer.window.log.all())
        | {"chances": trainer.window.chances, "surprises": trainer.window.surprises},
        "presence": {
            "attributes": presence.attributes,
            "table": presence.table,
            "masks": presence.masks,
            "seen": presence.seen,
            "clock": int(presence.counters[lines.CLOCK]),
            "quiet_until": int(presence.counters[lines.QUIET_UNTIL]),
        },
        "name_ids": np.array([own for own, _ in names], np.int64),
        "names": [name for _, name in names],
        "schedule": {name: getattr(clock, name) for name in _SCHEDULE},
        "growths": {"allowed_at": clock.growths.allowed_at, "gap": clock.growths.gap},
        "drifts": {"allowed_at": clock.drifts.allowed_at, "gap": clock.drifts.gap},
        "journal": _write_journal(trainer.journal),
        "importances": [list(item) for item in audit.importances.items()],
        "kinds": [list(item) for item in audit.kinds.items()],
        "pending": trainer.pending and _write_pending(trainer.pending),
    }


def read_trainer(fields: Fields, goal: Goal, n_classes: int) -> Trainer:
    clock, fit = _read_schedule(fields), read_fit(fields.part("fit"), n_classes)
    lessons = read_lessons(fields.part("window"), n_classes)
    chances = fields.part("window").floats("chances", None, least=0)
    fields.require("window", len(chances) <= lessons.size <= clock.learned)
    fields.require("window", (np.diff(lessons.numbers, prepend=-1, append=clock.learned) > 0).all())
    held = min(lessons.size, int(fit.experts.memory.added[0]))
    fields.require("schedule", clock.learned - min(clock.scored, clock.accumulated) <= held)
    fields.require("fit", fit.basis.n_classes == n_classes)
    ids = fields.ints("name_ids", len(fields["names"])).tolist()
    kinds = {int(own): KINDS[KINDS.index(kind)] for own, kind in fields["kinds"]}
    audit = Audit({int(own): float(value) for own, value in fields["importances"]}, kinds)
    pending = fields.optional("pending")
    return Trainer(
        n_nodes=fields.whole("nodes", max(2, len(fit.basis.layer.bias)), MOST_NODES),
        entropy=fields.whole("entropy", most=2**63),
        delay=fields.whole("label_delay", most=2**63),
        tuning=_read_tuning(fields.part("tuning"), goal, n_classes),
        fit=fit,
        window=Window(
            Log(lessons), chances, fields.part("window").floats("surprises", len(chances), least=0)
        ),
        presence=_read_presence(fields.part("presence")),
        names=Names(dict(zip(ids, fields["names"], strict=True))),
        schedule=clock,
        journal=_read_journal(fields.part("journal")),
        audit=Later(None, audit),
        pending=_read_pending(pending, clock, n_classes) if pending else None,
    )


def write_lessons(lessons: Lessons) -> Document:
    starts, slots, values = lessons.entries.tight()
    return {
        "starts": starts,
        "slots": slots,
        "values": values,
        "labels": lessons.labels,
        "weights": lessons.weights,
        "numbers": lessons.numbers,
    }


def read_lessons(fields: Fields, n_classes: int, least_label: int = 0) -> Lessons:
    labels, slots = fields.ints("labels", None), fields.ints("slots", None)
    fields.require("labels", ((labels >= least_label) & (labels < n_classes)).all())
    starts = fields.ints("starts", len(labels) + 1, below=len(slots) + 1)
    fields.require(
        "starts", not starts[0] and starts[-1] == len(slots) and (np.diff(starts) >= 0).all()
    )
    entries = Entries(starts, slots, fields.array("values", np.float64, len(slots)))
    weights = fields.floats("weights", len(labels), least=0)
    return Lessons(
        entries, labels, weights, fields.ints("numbers", len(labels), below=LARGEST_COUNT)
    )


def _read_schedule(fields: Fields) -> Schedule:
    part = fields.part("schedule")
    growths, drifts = (
        Backoff(each.whole("allowed_at"), each.whole("gap"))
        for each in map(fields.part, ("growths", "drifts"))
    )
    counts = {name: part.whole(name) for name in _SCHEDULE}
    clock = Schedule(**counts, growths=growths, drifts=drifts)
    learned = clock.learned
    part.require(
        "scored", clock.scored <= learned < clock.next_block <= clock.scored + BLOCK.most + 1
    )
    part.require("accumulated", clock.accumulated <= learned)
    part.require(
        "next_batch", clock.next_block <= clock.next_batch <= clock.accumulated + BATCH.most
    )
    part.require("concept_start", max(clock.concept_start, clock.growth_start) < max(learned, 1))
    return clock


def _read_presence(fields: Fields) -> Presence:
    ids = fields.ints("attributes", None)
    fields.require("attributes", len(np.unique(ids)) == len(ids))
    return Presence(
        ids,
        fields.floats("table", len(ids), lines.N_FIELDS, least=0),
        fields.ints("masks", len(ids), 2, lines.MASK_WORDS),
        fields.ints("seen", lines.MASK_WORDS),
        np.array([fields.whole("clock"), fields.whole("quiet_until", -LARGEST_COUNT)]),
        index_of(ids),
    )


def _write_tuning(tuning: Tuning) -> Document:
    decision = tuning.decision
    return {
        "histograms": decision.histograms,
        "support": decision.support,
        "class_shares": decision.counts,
        "trials": decision.trials,
        "offsets": decision.offsets,
        "shift": decision.shift,
        "blend_weights": tuning.blend.weights,
        "blend_hessian": tuning.blend.hessian,
        "error_blocks": tuning.watch.blocks,
        "class_counts": tuning.class_counts,
        "past": [write_experts(experts) for experts in tuning.past],
        "next_freeze": tuning.next_freeze,
        "usual_weight": tuning.usual_weight,
    }


def _read_tuning(fields: Fields, goal: Goal, n_classes: int) -> Tuning:
    decision = Decision(
        goal,
        histograms=fields.floats("histograms", n_classes, 2, BINS, least=0),
        support=fields.floats("support", n_classes, 2, least=0),
        counts=fields.floats("class_shares", n_classes, least=0),
        trials=fields.floats("trials", 2, len(STRENGTHS), n_classes, least=0),
        offsets=fields.floats("offsets", 2, n_classes),
        shift=fields.floats("shift", n_classes),
    )
    weights = fields.floats("blend_weights", N_EXPERTS, least=-1e-9)
    return Tuning(
        decision,
        Blend(weights, fields.floats("blend_hessian", N_EXPERTS, N_EXPERTS)),
        ErrorWatch(fields.floats("error_blocks", BLOCKS, 2, least=0)),
        fields.ints("class_counts", n_classes, below=LARGEST_COUNT),
        [read_experts(part, n_classes) for part in fields.parts("past")],
        fields.whole("next_freeze"),
        fields.number("usual_weight", least=1e-100),
    )


def _write_journal(journal: Journal) -> Document:
    changes = [
        {
            "number": change.number,
            "kind": change.kind,
            "learned": change.learned,
            "attributes": change.attributes,
            "nodes_kept": change.nodes_kept,
        }
        for change in journal.latest
    ]
    return {"latest": changes, "merges": journal.merges, "drifts": journal.drifts}


def _read_journal(fields: Fields) -> Journal:
    changes = [
        Change(
            c.whole("number"),
            c["kind"],
            c.whole("learned"),
            tuple(c["attributes"]),
            c.whole("nodes_kept"),
        )
        for c in fields.parts("latest")
    ]
    fields.require("latest", {change.kind for change in changes} <= {"merge", "growth", "drift"})
    return Journal(changes, fields.whole("merges"), fields.whole("drifts"))


def _write_pending(pending: Pending) -> Document:
    """A rebuild that has started is stored by its result."""
    rebuilt = pending.rebuilt.result()
    return {
        "started": pending.learned,
        "due": pending.due,
        "again": pending.again,
        "fit": write_fit(rebuilt.fit),
        "attributes": rebuilt.attributes.ids,
        "hits": rebuilt.attributes.hits,
        "spans": rebuilt.attributes.spans,
        "sparse": rebuilt.attributes.sparse,
        "nodes_kept": rebuilt.nodes_kept,
        "lost": [list(item) for item in rebuilt.lost.items()],
        "gained": rebuilt.gained,
        "arriving": bool(rebuilt.arriving),
    }


def _read_pending(fields: Fields, clock: Schedule, n_classes: int) -> Pending:
    ids = fields.ints("attributes", None)
    hits, spans = (fields.ints(name, len(ids), below=LARGEST_COUNT) for name in ("hits", "spans"))
    fields.require("hits", hits.all() and spans.all())
    rebuilt = Rebuilt(
        read_fit(fields.part("fit"), n_classes),
        Attributes(ids, hits, spans, fields.array("sparse", np.bool_, len(ids))),
        fields.whole("nodes_kept"),
        {int(own): float(value) for own, value in fields["lost"]},
        fields.ints("gained", None),
        bool(fields["arriving"]),
    )
    due = fields.whole("due", clock.learned + clock.observed + 1)
    return Pending(
        Later(None, rebuilt),
        fields.whole("started", most=clock.learned),
        due,
        bool(fields["again"]),
    )
