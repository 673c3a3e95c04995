"""Test-then-train on a file: every learner answers each row before it may learn from it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from connectors.errors import UserError
from connectors.evaluation.scores import Scores
from connectors.files.examples import Example, Examples
from connectors.files.schedule import Step, schedule
from connectors.files.settings import FileSettings
from connectors.pipeline.classes import Classes
from connectors.pipeline.decoding.attributes import AttributeRules
from connectors.pipeline.pipeline import Pipeline
from connectors.pipeline.records import Event, Label, Prediction
from connectors.pipeline.settings import AttributeSettings, Class, ModelSettings
from stream_elm.serving import MAX_CLASSES, Change


class Milestone(NamedTuple):
    row: int  # Rows answered when the model changed.
    change: Change


class Entrant:
    """One learner, behind a pipeline of its own."""

    def __init__(self, name: str, model: ModelSettings, file: FileSettings) -> None:
        # A label that is known at once travels in its event, as it may on a topic.
        self._inline = not (file.delay or file.label_time)
        self.pipeline = Pipeline(
            model, label_delay=None if file.label_time else file.delay, observe=not self._inline
        )
        self.scores = Scores(name, _split(file))

    def learn(self, arrived: list[Example]) -> None:
        labels = [Label(e.row, e.label) for e in arrived if e.label is not None]
        self.pipeline.learn(() if self._inline else labels)

    def answer(self, example: Example) -> Prediction:
        if self._inline or example.label is None:
            event = Event(None, example.attributes, label=example.label)
        else:
            event = Event(example.row, example.attributes)
        (answer,) = self.pipeline.answer([event])
        if example.label is not None:
            self.scores.add(example.row, example.label, answer.prediction, answer.probabilities)
        return answer


class Baselines:
    """The two answers that need no attributes. They too know only the labels that have arrived."""

    def __init__(self, file: FileSettings) -> None:
        self.previous = Scores("Previous label", _split(file))
        self.majority = Scores("Majority class", _split(file))
        self.known: Counter[Class | None] = Counter()
        self._last: Class | None = None
        self._commonest: Class | None = None

    def learn(self, arrived: list[Example]) -> None:
        for example in arrived:
            self._last = example.label
            self.known[example.label] += 1
            if self.known[example.label] > self.known[self._commonest]:
                self._commonest = example.label

    def answer(self, example: Example) -> None:
        if example.label is not None:
            self.previous.add(example.row, example.label, self._last)
            self.majority.add(example.row, example.label, self._commonest)


class Evaluation:
    """`compare` runs some of River's learners beside the model."""

    def __init__(
        self,
        examples: Examples,
        model: ModelSettings,
        attributes: AttributeSettings,
        compare: bool,
    ) -> None:
        self.examples = examples
        self.settings = model
        file = examples.settings
        self.model = Entrant(model.classifier or "Star-ELM", model, file)
        self._rules = AttributeRules(attributes)
        self.peers = self._peers() if compare else []
        self.baselines = Baselines(file)
        self.milestones: list[Milestone] = []
        self.rows = 0
        pipeline = self.model.pipeline
        pipeline.on_change = lambda change: self.milestones.append(Milestone(self.rows, change))
        self.classes = Classes(pipeline.learner.classes(), MAX_CLASSES)
        self._check_names(attributes)

    def run(self) -> Iterator[tuple[Example, Prediction]]:
        """Yield each row with the model's answer to it."""
        file, warnings = self.examples.settings, self.examples.warnings
        for step in schedule(map(self._prepared, self.examples), file.delay, warnings):
            if answer := self._take(step):
                yield answer
        if not self.model.pipeline.learner.classes():
            raise UserError(f"no row of {file.name} has a label in the column {file.label!r}")
        if len(self.baselines.known) == 1:
            warnings.append(f"every label is {next(iter(self.baselines.known))!r}")
        if not self.model.scores.overall().rows:
            warnings.append("no answer could be scored: the file ends before a label is learned")

    def _peers(self) -> list[Entrant]:
        from connectors.evaluation.peers import peer_settings  # River's forests are slow to import.

        found = self._rules.apply(dict.fromkeys(self.examples.categories))
        peers = peer_settings({*found, *self.settings.nominal_attributes}, self.settings.seed)
        return [Entrant(name, peer, self.examples.settings) for name, peer in peers.items()]

    def _take(self, step: Step) -> tuple[Example, Prediction] | None:
        others: list[Entrant | Baselines] = [*self.peers, self.baselines]
        for learner in (self.model, *others):
            learner.learn(step.labels)
        if step.event is None:
            return None
        self.rows += 1
        for learner in others:
            learner.answer(step.event)
        return step.event, self.model.answer(step.event)

    def _prepared(self, example: Example) -> Example:
        example.attributes = self._rules.apply(example.attributes)
        if example.label is not None:  # An initial model may spell the class in another way.
            example.label = self.classes.admit(example.label)
            if example.label is None:
                raise UserError(f"the file and the model have over {MAX_CLASSES} classes together")
        return example

    def _check_names(self, attributes: AttributeSettings) -> None:
        """A misspelt --ignore leaves in a column that may give the label away."""
        examples = self.examples
        if not self._rules.apply(dict.fromkeys(examples.columns)):
            raise UserError("--include and --ignore leave no column to learn from")
        nominal = set(self.settings.nominal_attributes) - set(attributes.rename.values())
        for name in (*attributes.include, *attributes.ignore, *attributes.rename, *sorted(nominal)):
            if not examples.matches(name):
                examples.warnings.append(f"the settings name {name!r}, which matches no attribute")
        for name, text in examples.free_text.items():
            if self._rules.apply({name: None}):
                examples.warnings.append(
                    f"column {name!r} is text that hardly repeats, such as {text[:40]!r}, so it "
                    "teaches the model nothing; turn it into plain numbers, or --ignore it"
                )


def _split(file: FileSettings) -> int | None:
    return file.after if file.drop and file.after else None
