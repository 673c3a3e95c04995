"""A whole model, and a snapshot of its scorer."""

from collections.abc import Hashable, Sequence

from stream_elm.formats.integrity import Fields
from stream_elm.formats.v2.experts import Document, read_experts, write_experts
from stream_elm.formats.v2.tables import Changes, read_tables, write_tables
from stream_elm.formats.v2.trainer import read_lessons, read_trainer, write_lessons, write_trainer
from stream_elm.model.experts import N_EXPERTS
from stream_elm.model.labels import MAX_CLASSES, Classes, OperatingPoint
from stream_elm.model.model import Model, Settings
from stream_elm.model.scorer import Scorer
from stream_elm.schema.lessons import Log
from stream_elm.schema.reader import Reader
from stream_elm.tables.echo import Echo
from stream_elm.tables.keeper import Keeper
from stream_elm.tables.passes import CHOICE
from stream_elm.tables.tables import Tables


def write_model(model: Model, with_rows: bool) -> Document:
    point, echo, tables = (
        model.point,
        model.keeper.echo,
        write_tables(model.keeper.tables, with_rows),
    )
    return {
        "nominal": model.settings.nominal,
        "times": model.settings.times,
        "settled": model.reader.settled,
        "seed": model.settings.seed,
        "objective": point.objective,
        "positive_class": point.positive_class,
        "cut": point.cut,
        "max_alert_rate": point.max_alert_rate,
        "classes": model.classes,
        "edits": model.edits,
        "noticed": model.noticed,
        "trainer": write_trainer(model.trainer),
        "tables": tables,
        "echo": tables
        and echo
        and {"tables": write_tables(echo.tables, True), "waiting": write_lessons(echo.rest())},
    }


def read_model(fields: Fields, changes: Sequence[Changes]) -> Model:
    classes = Classes(_read_classes(fields))
    n_classes = len(classes.labels)
    point = OperatingPoint(
        *(fields[name] for name in ("objective", "positive_class", "cut", "max_alert_rate"))
    )
    trainer = read_trainer(fields.part("trainer"), point.goal(classes), n_classes)
    keeper = Keeper()
    if part := fields.optional("tables"):
        keeper.tables = read_tables(part, changes)
    if part := fields.optional("echo"):
        late, waiting = (
            part.optional("tables"),
            read_lessons(part.part("waiting"), n_classes, CHOICE),
        )
        part.require("waiting", (waiting.numbers[1:] >= waiting.numbers[:-1]).all())
        keeper.echo = Echo(read_tables(late) if late else Tables(), Log(waiting))
    seed = None if fields["seed"] is None else int(fields["seed"])
    settings = Settings(trainer.n_nodes, fields["nominal"], fields["times"], seed)
    noticed = None if fields["noticed"] is None else frozenset(map(int, fields["noticed"]))
    return Model(
        settings,
        _read_reader(fields),
        trainer,
        classes,
        point,
        keeper,
        fields.whole("edits"),
        noticed,
    )


def write_scorer(scorer: Scorer, with_rows: bool) -> Document:
    return {
        "revision": scorer.revision,
        "nominal": scorer.reader.nominal,
        "times": scorer.reader.times,
        "settled": scorer.reader.settled,
        "classes": scorer.classes,
        "experts": write_experts(scorer.experts),
        "blend_weights": scorer.blend,
        "shift": scorer.shift,
        "tables": write_tables(scorer.tables, with_rows),
    }


def read_scorer(fields: Fields, changes: Sequence[Changes], onto: Scorer | None) -> Scorer:
    classes, tables = _read_classes(fields), fields.optional("tables")
    return Scorer(
        fields.whole("revision"),
        _read_reader(fields),
        classes,
        read_experts(fields.part("experts"), len(classes)),
        fields.floats("blend_weights", N_EXPERTS),
        fields.floats("shift", len(classes)),
        read_tables(tables, changes, onto.tables if onto else None) if tables else None,
    )


def _read_classes(fields: Fields) -> list[Hashable]:
    labels = list(fields["classes"])
    fields.require("classes", len(set(labels)) == len(labels) <= MAX_CLASSES)
    return labels


def _read_reader(fields: Fields) -> Reader:
    return Reader(*(frozenset(fields[name] or ()) for name in ("nominal", "times", "settled")))
