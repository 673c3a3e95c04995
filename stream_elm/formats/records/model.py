"""A whole model, and a snapshot of its scorer."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from typing import Any

from stream_elm.decision.decider import Decider
from stream_elm.experts.ensemble import all_outputs
from stream_elm.features.features import Features
from stream_elm.features.history.sample import EventSample
from stream_elm.fields import (
    Document,
    Fields,
    Flag,
    FloatArray,
    Inline,
    Maybe,
    Plain,
    Record,
    Sizes,
    Whole,
    inside,
    read_fields,
    write_fields,
)
from stream_elm.formats.records.ensemble import FrozenEnsemble
from stream_elm.formats.records.guard import CEILING, GUARD, RULES
from stream_elm.formats.records.history import OBSERVED_ROWS
from stream_elm.formats.records.rows import ClassLabels
from stream_elm.formats.records.stages import (
    TableChanges,
    read_chain,
    read_delayed,
    write_chain,
    write_delayed,
)
from stream_elm.formats.records.threshold import OPERATING_POINT
from stream_elm.formats.records.trainer import TRAINER
from stream_elm.model import Model
from stream_elm.rows.labels import Classes
from stream_elm.rows.reader import Reader
from stream_elm.rows.times import check_time_format
from stream_elm.scorer import Scorer
from stream_elm.settings import Settings

_DELAYED_STAGES = "echo"  # the name under which they are stored


def _reader(
    clock: Hashable | None,
    time_format: str | None,
    iso_only: bool,
    **names: Collection[Hashable] | None,
) -> Reader:
    sets = {kind: frozenset(given or ()) for kind, given in names.items()}
    check_time_format(time_format)
    return Reader(**sets, clock=clock, time_format=time_format, iso_only=iso_only)


def _ids(stored: Any) -> frozenset[int]:
    return frozenset(map(int, stored))


READER = Record(
    _reader,
    {
        "nominal": Plain(),
        "times": Plain(),
        "settled": Plain(),
        "clock": Plain(),
        "time_format": Maybe(Plain(str)),
        "iso_only": Flag(),
    },
)

# The feature stages stand next to these fields, each under its name.
MODEL_FIELDS: Fields = {
    "classes": ClassLabels(),
    # These two are stored as the user gave them, and not as the reader has them.
    "nominal": Plain(attribute="settings.nominal"),
    "times": Plain(attribute="settings.times"),
    "settled": Plain(attribute="reader.settled"),
    "time_format": Maybe(Plain(str), attribute="reader.time_format"),
    "iso_only": Flag(attribute="reader.iso_only"),
    "seed": Maybe(Plain(int), attribute="settings.seed"),
    "keeps_history": Flag(attribute="settings.history"),
    "clock": Plain(attribute="settings.clock"),
    "measures_delay": Flag(),
    "observes_on_predict": Flag(),
    "observed": Maybe(OBSERVED_ROWS, attribute="features.observed"),
    "point": Inline(OPERATING_POINT, attribute="decider.point"),
    "edits": Whole(),
    "noticed": Maybe(Plain(_ids)),
    "trainer": TRAINER,
    "guard": GUARD,
    "ceiling": Maybe(CEILING, attribute="decider.ceiling"),
}

SCORER_FIELDS: Fields = {
    "classes": ClassLabels(),
    "revision": Whole(),
    "reader": Inline(READER),
    "experts": FrozenEnsemble(attribute="ensemble"),
    "blend_weights": FloatArray("outputs"),
    "shift": FloatArray("classes"),
    "rules": RULES,
    "ceiling": Maybe(CEILING),
}


def _known_sizes() -> Sizes:
    return {"outputs": len(all_outputs())}


def write_model(model: Model, with_rows: bool) -> Document:
    """Return the model's document. Unless `with_rows`, the stages' tables are left out."""
    features = model.features
    document = write_fields(MODEL_FIELDS, model) | write_chain(features.chain, with_rows)
    has_delayed = features.mark and features.delayed
    document[_DELAYED_STAGES] = write_delayed(has_delayed) if has_delayed else None
    return document


def read_model(document: Document, changes: Sequence[TableChanges] = ()) -> Model:
    sizes = _known_sizes()
    stored = read_fields(MODEL_FIELDS, document, sizes)
    features = Features(read_chain(document, changes), observed=stored["observed"])
    if document[_DELAYED_STAGES] is not None:
        with inside(_DELAYED_STAGES):
            features.delayed = read_delayed(document[_DELAYED_STAGES], sizes)

    trainer = stored["trainer"]
    classes = Classes(stored["classes"])
    decider = Decider(stored["point"], stored["ceiling"])
    trainer.tuning.threshold.goal = decider.goal(classes)
    if features.history:
        trainer.history_choice.groups = features.history.plan.groups
    made_with = (stored[name] for name in ("nominal", "times", "seed", "history", "clock"))
    return Model(
        settings=Settings(trainer.n_nodes, *made_with),
        reader=READER.read(document, sizes),
        trainer=trainer,
        labels=classes,
        decider=decider,
        guard=stored["guard"],
        features=features,
        edits=stored["edits"],
        noticed=stored["noticed"],
        measures_delay=stored["measures_delay"],
        observes_on_predict=stored["observes_on_predict"],
    )


def write_scorer(scorer: Scorer, with_rows: bool) -> Document:
    """Return the scorer's document. Unless `with_rows`, the stages' tables are left out."""
    stages = scorer.stages
    if stages and stages.history:  # a scorer makes no plans, so it needs no raw events
        stages = replace(stages, history=replace(stages.history, sample=EventSample()))
    return write_fields(SCORER_FIELDS, scorer) | write_chain(stages, with_rows)


def read_scorer(document: Document, changes: Sequence[TableChanges], onto: Scorer | None) -> Scorer:
    stored = read_fields(SCORER_FIELDS, document, _known_sizes())
    stages = read_chain(document, changes, onto.stages if onto else None)
    return Scorer(**stored, stages=stages)
