"""What learning goes on from: the window, the presence, the tuning and the schedule."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np

from stream_elm.decision.shares import RecentShares
from stream_elm.experts.blend import LOGIT_DAMPING, Blend
from stream_elm.fields import (
    LARGEST_COUNT,
    Array,
    ById,
    Document,
    Flag,
    FloatArray,
    Inline,
    IntArray,
    ListOf,
    Maybe,
    OneOf,
    Plain,
    Real,
    Record,
    Sizes,
    Whole,
    WholeInArray,
    require,
)
from stream_elm.formats.records.ensemble import FrozenEnsemble, StoredFit
from stream_elm.formats.records.rows import StoredNames, StoredRows
from stream_elm.formats.records.threshold import THRESHOLD
from stream_elm.rows.kinds import KINDS
from stream_elm.rows.labelled import RowLog
from stream_elm.rows.survey import SeenAttributes
from stream_elm.training import presence as lines
from stream_elm.training.deferred import Deferred
from stream_elm.training.drift import N_BLOCKS, ErrorRiseDetector
from stream_elm.training.history_choice import HistoryChoice
from stream_elm.training.importance import Audit
from stream_elm.training.journal import Change, ChangeKind, Journal
from stream_elm.training.presence import Presence
from stream_elm.training.rebuild import Rebuilt
from stream_elm.training.schedule import BATCH, BLOCK, Backoff, Schedule
from stream_elm.training.standby import Standby, Standbys
from stream_elm.training.state import PendingRebuild
from stream_elm.training.trainer import Trainer
from stream_elm.training.tuning import Tuning
from stream_elm.training.window import Window

MOST_NODES = 2**16
MOST_BLEND_WEIGHT = 1e12  # a step moves one by 1 at most


class _Finished(Inline):
    """Deferred work, which is stored by its result."""

    def write(self, value: Deferred[Any]) -> Document:
        return super().write(value.result())

    def read(self, stored: Any, sizes: Sizes) -> Deferred[Any]:
        return Deferred.finished(super().read(stored, sizes))


class _Log(Inline):
    """A log, which is stored by its rows."""

    def write(self, value: RowLog) -> Document:
        return super().write(value.all())

    def read(self, stored: Any, sizes: Sizes) -> RowLog:
        return RowLog(super().read(stored, sizes))


WINDOW = Record(
    Window,
    {
        "log": _Log(StoredRows()),
        "chances": FloatArray("trimmed rows", least=0),
        "surprises": FloatArray("trimmed rows", least=0),
    },
)


def _check_presence(presence: Presence, _: Sizes) -> None:
    require(len(np.unique(presence.attributes)) == len(presence.attributes), "attributes")


PRESENCE = Record(
    Presence.of,
    {
        "attributes": IntArray("lines"),
        "table": FloatArray("lines", lines.N_COLUMNS, least=0),
        "masks": IntArray("lines", 2, lines.SET_WORDS, attribute="sets"),
        "seen": IntArray(lines.SET_WORDS),
        "clock": WholeInArray(),
        "quiet_until": WholeInArray(least=-LARGEST_COUNT),
    },
    _check_presence,
)


def _check_blend(blend: Blend, _: Sizes) -> None:
    """A step factors the damped Hessian, which must therefore be positive definite."""
    damping = LOGIT_DAMPING + 1e-9 * blend.hessian.trace()
    require((np.linalg.eigvalsh(blend.hessian) > -damping).all(), "blend_hessian")


BLEND = Record(
    Blend,
    {
        "blend_weights": FloatArray(
            "outputs", least=-1e-9, most=MOST_BLEND_WEIGHT, attribute="weights"
        ),
        "blend_hessian": FloatArray("outputs", "outputs", attribute="hessian"),
    },
    _check_blend,
)

DETECTOR = Record(
    ErrorRiseDetector, {"error_blocks": FloatArray(N_BLOCKS, 2, least=0, attribute="blocks")}
)

TUNING = Record(
    Tuning,
    {
        "threshold": Inline(THRESHOLD),
        "blend": Inline(BLEND),
        "detector": Inline(DETECTOR),
        "class_counts": IntArray("classes", below=LARGEST_COUNT),
        "past": ListOf(FrozenEnsemble()),
        "next_freeze": Whole(),
        "usual_weight": Real(least=1e-100),
        "shares": Record(RecentShares, {"counts": FloatArray(2, least=0)}),
        "trusts_shares": Flag(),
    },
)


def _check_schedule(schedule: Schedule, _: Sizes) -> None:
    learned = schedule.learned
    require(schedule.scored <= learned, "scored")
    require(schedule.accumulated <= learned, "accumulated")
    require(learned < schedule.next_block <= schedule.scored + BLOCK.longest + 1, "next_block")
    last_batch = schedule.accumulated + BATCH.longest
    require(schedule.next_block <= schedule.next_batch <= last_batch, "next_batch")
    require(max(schedule.concept_start, schedule.growth_start) < max(learned, 1), "concept_start")


SCHEDULE = Record(
    Schedule,
    {
        "learned": Whole(),
        "scored": Whole(),
        "accumulated": Whole(),
        "observed": Whole(),
        "rebuilds": Whole(),
        "next_block": Whole(),
        "next_batch": Whole(),
        "next_audit": Whole(),
        "next_rebuild": Whole(),
        "rebuild_gap": Whole(),
        "concept_start": Whole(),
        "growth_start": Whole(),
        "history_start": Whole(attribute="long_head_start"),
        "observed_ahead": Whole(attribute="untracked_rows"),
    },
    _check_schedule,
)

_BACKOFF_FIELDS = {"allowed_at": Whole(), "gap": Whole()}

CHANGE = Record(
    Change,
    {
        "number": Whole(),
        "kind": OneOf(*get_args(ChangeKind)),
        "learned": Whole(),
        "attributes": Plain(tuple),
        "nodes_kept": Whole(),
        "observed": Whole(),
        "detail": Plain(str),
        "entity": Maybe(Plain(str)),
    },
)

JOURNAL = Record(Journal, {"latest": ListOf(CHANGE), "merges": Whole(), "drifts": Whole()})

AUDIT = Record(Audit, {"importances": ById(Real()), "kinds": ById(OneOf(*KINDS))})


def _check_seen(seen: SeenAttributes, _: Sizes) -> None:
    require(seen.hits.all() and seen.spans.all(), "hits")


SEEN_ATTRIBUTES = Record(
    SeenAttributes,
    {
        "attributes": IntArray("attributes", attribute="ids"),
        "hits": IntArray("attributes", below=LARGEST_COUNT),
        "spans": IntArray("attributes", below=LARGEST_COUNT),
        "sparse": Array(np.bool_, "attributes"),
    },
    _check_seen,
)

REBUILT = Record(
    Rebuilt,
    {
        "fit": StoredFit(),
        "attributes": Inline(SEEN_ATTRIBUTES),
        "nodes_kept": Whole(),
        "lost": ById(Real()),
        "gained": IntArray(None),
        "arriving": Flag(attribute="is_arriving"),
        "failed_groups": IntArray(None),
    },
)

PENDING_REBUILD = Record(
    PendingRebuild,
    {
        "result": _Finished(REBUILT),
        "started": Whole(attribute="started_at"),
        "due": Whole(),
        "again": Flag(),
    },
)

STANDBY = Record(
    Standby,
    {
        "fit": StoredFit(),
        "blend": Inline(BLEND),
        "threshold": Inline(THRESHOLD),
        "learned": Whole(),
        "rebuilds": Whole(),
    },
)


def _trainer(schedule: Schedule, growths: Backoff, drifts: Backoff, **others: Any) -> Trainer:
    return Trainer(schedule=replace(schedule, growths=growths, drifts=drifts), **others)


def _check_trainer(trainer: Trainer, sizes: Sizes) -> None:
    schedule = trainer.schedule
    ensemble = trainer.fit.ensemble
    require(trainer.fit.n_classes == sizes["classes"], "fit")
    require(sizes["classes"] == 2 or not trainer.tuning.trusts_shares, "tuning", "trusts_shares")
    require(trainer.n_nodes >= ensemble.layer.n_nodes, "nodes")

    rows = trainer.window.log.all()
    require(len(trainer.window.chances) <= rows.size <= schedule.learned, "window")
    require((np.diff(rows.positions, prepend=-1, append=schedule.learned) > 0).all(), "window")

    # The rows that wait for a step are read back from the window and from the memory.
    n_waiting = schedule.learned - min(schedule.scored, schedule.accumulated)
    require(n_waiting <= min(rows.size, ensemble.memory.n_added), "schedule")

    for standby in trainer.standbys.kept:
        require(standby.fit.n_classes == sizes["classes"], "standbys", "fit")
        require(standby.fit.ensemble.layer.n_nodes <= trainer.n_nodes, "standbys", "fit")
        require(standby.learned <= schedule.learned, "standbys", "learned")

    if trainer.pending:
        require(trainer.pending.started_at <= schedule.learned, "pending", "started")
        require(trainer.pending.due > schedule.learned + schedule.observed, "pending", "due")


TRAINER = Record(
    _trainer,
    {
        "nodes": Whole(least=2, most=MOST_NODES, attribute="n_nodes"),
        "entropy": Whole(most=2**63),
        "label_delay": Whole(most=2**63),
        "fit": StoredFit(),
        "tuning": TUNING,
        "window": WINDOW,
        "presence": PRESENCE,
        "names": StoredNames(),
        "schedule": SCHEDULE,
        "growths": Record(Backoff, _BACKOFF_FIELDS, attribute="schedule.growths"),
        "drifts": Record(Backoff, _BACKOFF_FIELDS, attribute="schedule.drifts"),
        "journal": JOURNAL,
        "audit": _Finished(AUDIT),
        "pending": Maybe(PENDING_REBUILD),
        "standbys": Inline(Record(Standbys, {"standbys": ListOf(STANDBY, attribute="kept")})),
        "history_choice": Record(HistoryChoice, {"failed_at": ById(Whole()), "has_begun": Flag()}),
    },
    _check_trainer,
)
