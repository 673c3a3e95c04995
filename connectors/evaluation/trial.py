"""Test-then-train on a file: every learner answers each row before it may learn from it."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from connectors.errors import UserError
from connectors.evaluation.doubts import doubt_columns, doubt_key_order, doubt_labels, doubt_repeats
from connectors.evaluation.entrants import Answer, Baselines, Entrant
from connectors.evaluation.order import OrderWatch
from connectors.evaluation.sample import FileSample
from connectors.evaluation.scores import Comparison, Scores
from connectors.files.columns import check_names, with_file_settings
from connectors.files.examples import Example, Examples
from connectors.files.schedule import LabelNews, schedule
from connectors.pipeline.classes import Spellings, find_class, is_named
from connectors.pipeline.decoding.attributes import AttributeRules
from connectors.pipeline.learners.star import StarLearner
from connectors.pipeline.records import Row
from connectors.pipeline.settings import AttributeSettings, Class, ModelSettings
from stream_elm.serving import MAX_CLASSES


class _AnsweredRow(NamedTuple):
    """A row's true class, and what each entrant answered."""

    truth: Class
    model: Answer
    peers: list[Answer]
    previous: Hashable
    commonest: Hashable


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
        self.withdrawn = 0
        """Rows whose label is the unknown one."""
        self.corrected = 0
        """Labels that took the place of a different one."""
        # Held rows are scored when their waits end, since until then their labels may yet come.
        self._scores_late = file.holds_rows and bool(file.event_time)
        self._unscored: dict[int, _AnsweredRow] = {}
        self.sample = FileSample()
        self._rules = AttributeRules(attributes)
        # The file's reader has flattened and checked each row, so often nothing is left to do.
        self._rules_change_rows = self._rules.changes_flat_rows or attributes.scalars_only
        check_names(examples, model, attributes)
        model = with_file_settings(examples, model, attributes)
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

    @property
    def unsettled(self) -> int:
        """After the run: the rows that were left out, because their waits had not ended."""
        return len(self._unscored)

    def run(self) -> Iterator[tuple[Example, Class | None, Answer]]:
        """Yield each row with its true class and the model's answer to it."""
        examples = self.examples
        file = self.file
        stream = examples.as_stream(map(self._prepared, examples.as_written()))
        learners: list[Entrant | Baselines] = [self.model, *self._peers, self._baselines]
        steps = schedule(stream, replace(file, default_label=self._default), examples.warnings)
        for news, event in steps:
            for learner in learners if news else ():
                learner.learn(news)
            if self._unscored:
                self._score_settled(news)
            if event:
                yield self._answer(event)
        if not (self.sample.counts or self.withdrawn):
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
        peers = [peer.answer(event) for peer in self._peers]
        truth = self._truth(event)
        if truth is not None:
            baselines = self._baselines
            answered = _AnsweredRow(truth, answer, peers, baselines.previous, baselines.commonest)
            if self._scores_late:
                self._unscored[event.row] = answered
            else:
                self._score(event, answered)
        return event, truth, answer

    def _score_settled(self, news: list[LabelNews]) -> None:
        for each in news:
            if each.settles and (answered := self._unscored.pop(each.example.row, None)):
                self._score(each.example, answered)

    def _score(self, event: Example, answered: _AnsweredRow) -> None:
        truth, answer, peers, previous, commonest = answered
        self.scores.add(event.row, truth, answer.prediction, answer.probabilities)
        self.previous.add(event.row, truth, previous)
        self.majority.add(event.row, truth, commonest)
        if self.against and answer.prediction is not None:
            self.against.add(truth, answer.probabilities, event.against)
        for at, other in enumerate(peers):
            self.compared[at].add(event.row, truth, other.prediction, other.probabilities)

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
        example.label = self._admitted(example.label)
        if example.earlier_labels:
            self._prepare_corrections(example)
        self.withdrawn += is_named(example.label, self.file.unknown_label)
        happened = example.times[0] if example.times else None
        self.sample.add(example.attributes, self._truth(example), example.id, happened)
        return example

    def _prepare_corrections(self, example: Example) -> None:
        """Spell a row's earlier labels, and count those that replace another within the wait."""
        assert example.times
        spelt: list[tuple[float, Any]] = [
            (time, self._admitted(label)) for time, label in example.earlier_labels
        ]
        example.earlier_labels = tuple(spelt)
        deadline = example.times[0] + self.file.label_wait
        for (_, old), (time, new) in pairwise(example.timed_labels()):
            is_correction = not (is_named(new, old) or is_named(new, self.file.unknown_label))
            self.corrected += is_correction and time <= deadline

    def _truth(self, example: Example) -> Class | None:
        """The class that a row is scored against, if any."""
        if example.label is None:
            return self._default
        return None if is_named(example.label, self.file.unknown_label) else example.label

    def _admitted(self, label: Class | None) -> Class | None:
        """The label as its class is spelt, which an initial model may do in another way."""
        if label is None or is_named(label, self.file.unknown_label):
            return label
        if (label := self._spellings.admit(label)) is None:
            raise UserError(
                f"the file and the model have over {MAX_CLASSES} classes together; "
                "leave out --initial-model"
            )
        return label

    def _doubts_of_order(self) -> Iterator[str]:
        """Check the order by the file's times, or else by its keys."""
        file = self.file
        if self._order:
            yield from self._order.doubt_clock()
        if file.shuffle:
            return
        if self._order:
            yield from self._order.doubt_order()
        elif self.settings.history and not (self.settings.classifier or file.event_time):
            yield from doubt_key_order(self.sample, self.settings.nominal_attributes)

    def _doubts(self) -> Iterator[str]:
        file = self.file
        model = self.settings
        yield from doubt_labels(self.sample, file.label, file.shuffle)
        yield from doubt_repeats(self.sample)
        named = {*model.nominal_attributes, *model.time_attributes}
        if model.clock:
            named.add(model.clock)
        yield from doubt_columns(self.sample, named, file.shuffle)
        yield from self._doubts_of_order()
        if not self.scores.overall().rows and self.unsettled:
            yield (
                "no answer could be scored: answers begin one --label-wait after the first row, "
                "and are scored one more wait later; give a longer file, or a shorter wait"
            )
        elif not self.scores.overall().rows:
            yield "no answer could be scored: the file ends before a label is learned"
        if model.positive_class is not None and self.positive_class() is None:
            yield f"no label is the positive class, {model.positive_class!r}"
        if file.default_label is not None and not (file.delay or file.event_time):
            yield (
                "each row was learned at once, but with --default-label the service learns it "
                "only after --label-wait; give --delay, or --event-time and --label-time"
            )
