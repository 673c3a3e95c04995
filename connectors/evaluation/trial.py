"""Test-then-train on a file: every learner answers each row before it may learn from it."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

from connectors.errors import UserError
from connectors.evaluation.doubts import doubt_columns, doubt_labels
from connectors.evaluation.entrants import Answer, Baselines, Entrant
from connectors.evaluation.order import OrderWatch
from connectors.evaluation.sample import FileSample
from connectors.evaluation.scores import Comparison, Scores
from connectors.files.examples import Example, Examples
from connectors.files.schedule import schedule
from connectors.pipeline.classes import Spellings, find_class
from connectors.pipeline.decoding.attributes import AttributeRules
from connectors.pipeline.learners.star import StarLearner
from connectors.pipeline.records import Row
from connectors.pipeline.settings import AttributeSettings, Class, ModelSettings
from stream_elm.serving import MAX_CLASSES


class Evaluation:
    """One run of the model over a file, and its scores.

    `compare` runs some of River's learners on the same rows. `freeze` keeps the model as it is.
    """

    def __init__(
        self,
        examples: Examples,
        model: ModelSettings,
        attributes: AttributeSettings,
        compare: bool = False,
        freeze: bool = False,
    ) -> None:
        self.examples = examples
        file = examples.settings
        self.file = file
        self.rows = 0
        self.sample = FileSample()
        self._rules = AttributeRules(attributes)
        # The file's reader has flattened and checked each row, so often nothing is left to do.
        self._rules_change_rows = self._rules.changes_flat_rows or attributes.scalars_only
        self._check_names(model, attributes)
        if not model.initial_model:
            declared = self._rules.apply(dict.fromkeys(examples.nominal))
            model = replace(model, nominal_attributes=(*model.nominal_attributes, *declared))
        self._event_clock = self._clock_of_event_time(model, attributes)
        if self._event_clock:
            model = replace(model, clock=self._event_clock)
        self.settings = model
        first_rows = self._first_rows()
        name = model.classifier or "Star-ELM"
        self.model = Entrant(name, model, file, freeze, first_rows, self._event_clock)
        self._order = self._watch_order(first_rows)
        # A row is scored before its label is learned, so its class is spelt as soon as it is read.
        self._spellings = Spellings(self.model.learner.classes(), MAX_CLASSES)
        default = file.default_label
        self._default = None if default is None else self._spellings.admit(default)
        self._peers = self._make_peers(first_rows) if compare else []
        self._baselines = Baselines()

        split = file.after if file.drop and file.after else None
        self.scores = Scores(self.model.name, split, model.positive_class)
        self.previous = Scores("Previous label", split, model.positive_class)
        self.majority = Scores("Majority class", split, model.positive_class)
        self.compared = [Scores(peer.name, split, model.positive_class) for peer in self._peers]
        self.against = Comparison(model.positive_class) if file.against else None

    def run(self) -> Iterator[tuple[Example, Class | None, Answer]]:
        """Yield each row with its true class and the model's answer to it."""
        examples = self.examples
        file = self.file
        stream = examples.as_stream(map(self._prepared, examples.as_written()))
        learners: list[Entrant | Baselines] = [self.model, *self._peers, self._baselines]
        steps = schedule(stream, file.delay, examples.warnings, file.label_wait, self._default)
        for news, event in steps:
            for learner in learners if news else ():
                learner.learn(news)
            if event:
                yield self._answer(event)
        if not self.sample.counts:
            raise UserError(
                f"no row of {file.name} has a label in the column {file.label!r}; "
                "name another in --label"
            )
        examples.warnings += self._doubts()

    def positive_class(self) -> Hashable:
        """The class that the user named, or else the rarer of two."""
        counts = self.sample.counts
        if self.settings.positive_class is not None:
            return find_class(self.settings.positive_class, counts)
        return counts.most_common()[-1][0] if len(counts) == 2 else None

    def _answer(self, event: Example) -> tuple[Example, Class | None, Answer]:
        self.rows += 1
        answer = self.model.answer(event)
        truth = self._default if event.label is None else event.label
        if truth is not None:
            self.scores.add(event.row, truth, answer.prediction, answer.probabilities)
            self.previous.add(event.row, truth, self._baselines.previous)
            self.majority.add(event.row, truth, self._baselines.commonest)
            if self.against and answer.prediction is not None:
                self.against.add(truth, answer.probabilities, event.against)
        for at, peer in enumerate(self._peers):
            other = peer.answer(event)
            if truth is not None:
                self.compared[at].add(event.row, truth, other.prediction, other.probabilities)
        return event, truth, answer

    def _first_rows(self) -> list[Row]:
        """The attributes of the rows that were read ahead, as the model will get them."""
        columns = set(self.examples.columns)
        return [
            self._rules.apply({name: row.fields[name] for name in columns.intersection(row.fields)})
            for row in self.examples.sample
        ]

    def _clock_of_event_time(
        self, model: ModelSettings, attributes: AttributeSettings
    ) -> str | None:
        """The name of --event-time as history's clock, unless --clock names another.

        It is the name after --rename, since a saved model will find it under that in the service.
        """
        column = self.examples.event_time_column
        if column is None or model.classifier or not model.history:
            return None
        name = attributes.rename.get(column, column)
        return name if model.clock in (None, name) else None

    def _watch_order(self, first_rows: list[Row]) -> OrderWatch | None:
        """A watch on the file's times, if history needs one. `schedule` checks --event-time."""
        learner = self.model.learner
        if self._event_clock or not (isinstance(learner, StarLearner) and self.settings.history):
            return None
        reader = learner.model.reader  # An initial model brings its own clock and times.
        watch = OrderWatch(first_rows, reader.clock, reader.times)
        return watch if watch.columns else None

    def _make_peers(self, first_rows: list[Row]) -> list[Entrant]:
        from connectors.evaluation.peers import peer_settings  # River's forests are slow to import.

        peers = peer_settings(first_rows, self.settings.nominal_attributes, self.settings.seed)
        return [Entrant(name, peer, self.file) for name, peer in peers.items()]

    def _prepared(self, example: Example) -> Example:
        """Apply --include, --ignore and --rename to a row, spell its label, and sample it."""
        if self._rules_change_rows:
            example.attributes = self._rules.apply(example.attributes)
        if self._order:
            self._order.add(example.row, example.attributes)
        example.label = label = self._admitted(example.label)
        self.sample.add(example.attributes, self._default if label is None else label)
        return example

    def _admitted(self, label: Class | None) -> Class | None:
        """The label as its class is spelt, which an initial model may do in another way."""
        if label is not None and (label := self._spellings.admit(label)) is None:
            raise UserError(
                f"the file and the model have over {MAX_CLASSES} classes together; "
                "leave out --initial-model"
            )
        return label

    def _check_names(self, model: ModelSettings, attributes: AttributeSettings) -> None:
        """Warn of settings that name no column.

        A misspelt --ignore leaves in a column that may give the label away.
        """
        examples = self.examples
        if not self._rules.apply(dict.fromkeys(examples.columns)):
            raise UserError("--include and --ignore leave no column to learn from")
        kinds = {*model.nominal_attributes, *model.time_attributes} - {*attributes.rename.values()}
        for name in (*attributes.include, *attributes.ignore, *attributes.rename, *sorted(kinds)):
            if not examples.matches(name):
                examples.warnings.append(f"the settings name {name!r}, which matches no attribute")

    def _doubts(self) -> Iterator[str]:
        file = self.file
        model = self.settings
        yield from doubt_labels(self.sample, file.label, file.shuffle)
        named = {*model.nominal_attributes, *model.time_attributes}
        if model.clock:
            named.add(model.clock)
        yield from doubt_columns(self.sample, named, file.shuffle)
        if self._order:
            yield from self._order.doubt_clock()
        if self._order and not file.shuffle:
            yield from self._order.doubt_order()
        if not self.scores.overall().rows:
            yield "no answer could be scored: the file ends before a label is learned"
        if model.positive_class is not None and self.positive_class() is None:
            yield f"no label is the positive class, {model.positive_class!r}"
        if file.default_label is not None and not (file.delay or file.event_time):
            yield (
                "each row was learned at once, but with --default-label the service learns it "
                "only after --label-wait; give --delay, or --event-time and --label-time"
            )
