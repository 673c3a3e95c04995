"""observe → predict → join → score → learn, on batches of decoded records."""

import copy
import itertools
import logging
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from operator import attrgetter
from typing import Any

from connectors.errors import UserError, printable
from connectors.pipeline import newcomers
from connectors.pipeline.answers import predictions_for
from connectors.pipeline.default_label import DefaultLabel
from connectors.pipeline.join.clock import Clock
from connectors.pipeline.join.delay import DelayMeter
from connectors.pipeline.join.join import Join
from connectors.pipeline.join.rules import EARLY, PENDING
from connectors.pipeline.learners.interface import Rows
from connectors.pipeline.monitors import stored
from connectors.pipeline.monitors.monitors import Monitors
from connectors.pipeline.packing import Served
from connectors.pipeline.records import Event, Joined, Label, Prediction, Rejected
from connectors.pipeline.settings import ModelSettings, PipelineSettings
from connectors.pipeline.state.saved_learner import SavedLearner
from connectors.pipeline.state.store import StateStore
from stream_elm.serving import Answers, Change, Scorer

log = logging.getLogger(__name__)


class Pipeline:
    """Call `answer`, send its predictions, then call `learn`; and `advance` as time passes.

    It continues from the store's last checkpoint. `monitors=True` keeps `Monitors` up to date, and
    in the checkpoint. With an `executor`, Star-ELM's rebuilds run there.
    """

    def __init__(
        self,
        model_settings: ModelSettings,
        pipeline_settings: PipelineSettings | None = None,
        store: StateStore | None = None,
        monitors: bool = False,
        executor: Executor | None = None,
    ) -> None:
        self.settings = pipeline_settings or PipelineSettings()
        if self.settings.reasons and model_settings.classifier:
            raise UserError("--reasons needs Star-ELM: a River classifier gives none")
        self._store = store = store or StateStore()
        progress = store.progress
        self.counts = progress.counts
        self.changes: deque[Change] = deque(maxlen=100)
        self.on_change: Callable[[Change], object] = lambda change: None

        self._saved = SavedLearner(store, model_settings)
        self.learner = self._saved.learner
        self._explain = None if model_settings.classifier else self.learner.model.explain
        if executor and not model_settings.classifier:
            self.learner.model.rebuild_beside(executor)
        self._positive = positive = model_settings.positive_class
        default = self.settings.default_label
        self._newcomers = newcomers.Newcomers(self.learner.classes(), (positive, default))
        self._default: DefaultLabel | None = None
        if default is not None and not self.settings.freeze:
            self._default = DefaultLabel(default, self.learner, self._newcomers)
        self.monitors = Monitors(positive) if monitors else None
        self._restore()
        if self.monitors and self.settings.entity_field:
            self.monitors.expect_entities()

        with store.explained():
            self._join = Join(self.settings, store)
        clock = progress.clock
        self._clock = Clock([clock] if isinstance(clock, int) else clock or ())
        self._delays = DelayMeter(progress.delays, progress.delays_unused)
        self._answered: list[Event] = []
        self._served: list[Served] = []
        self._learned_at_snapshot: int | None = None

        store.start_run()
        self.model_version, self._revision = progress.model_version, self.learner.revision
        if store.folder:
            self.checkpoint({})

    @property
    def pending(self) -> int:
        return self._join.table.sizes[PENDING]

    @property
    def early_labels(self) -> int:
        return self._join.table.sizes[EARLY]

    def answer(self, events: Sequence[Event]) -> list[Prediction]:
        if not events:
            return []
        learner, settings = self.learner, self.settings
        rows = learner.read([event.attributes for event in events])
        if not settings.freeze:
            learner.observe(rows)
            self._note_changes()
        answers = learner.answer(rows)
        predictions = predictions_for(
            events, answers, self.model_version, self.counts, settings, self._explain,
            self._positive,
        )  # fmt: skip
        self._answered += events
        self._served += self._serve(events, rows, answers)
        return predictions

    def learn(self, labels: Sequence[Label] = ()) -> tuple[list[Joined], list[Rejected]]:
        """Join the events just answered and these labels, then score and learn what is ready."""
        events, served, self._answered, self._served = self._answered, self._served, [], []
        self.counts.labels += len(labels)
        self._clock.saw([e.timestamp for e in events] + [label.timestamp for label in labels])
        with self._store.explained():
            outcome = self._join.add(events, served, labels)
        if self._default and outcome.corrections:
            self._default.correct(outcome.corrections)
            self._note_changes()
        return self._score_and_learn(outcome.joined)

    def advance(self, busy: Sequence[int | None]) -> list[Joined]:
        """End the waits that are over, given where each partition that is not idle has got to.

        None stands for a partition whose place is unknown, and holds the clock.
        """
        with self._store.explained():
            joined = self._join.expire(self._clock.read(busy))
        return self._score_and_learn(joined)[0]

    def scorer(self) -> Scorer | None:
        """None for a River classifier."""
        return self.learner.scorer()

    def mark_published(self) -> None:
        """Scorers get the model as it is now, so label delays count from here."""
        self._learned_at_snapshot = self.counts.learned

    def checkpoint(self, offsets: Mapping[tuple[str, int], int]) -> None:
        """Commit all that has happened, with the offsets of the messages that come next."""
        self.prepare_checkpoint(offsets)()

    def prepare_checkpoint(self, offsets: Mapping[tuple[str, int], int]) -> Callable[[], None]:
        """Copy what a checkpoint holds, and return the function that writes and commits it.

        Any thread may run that function. Until it returns, call `answer` and nothing else.
        """
        if self._answered:
            self.learn()
        store = self._store
        store.progress.model_version = self.model_version
        progress = copy.deepcopy(store.progress)
        progress.clock = list(self._clock.recent)
        progress.delays, progress.delays_unused = list(self._delays.recent), self._delays.unused
        write_model = self._saved.prepare(progress.counts.learned)
        parts = self.monitors.dump() if self.monitors else {}

        def commit() -> None:
            with store.explained():
                self._join.flush()
            write_model()
            for key, value in (parts | {newcomers.KEY: self._newcomers.dumps()}).items():
                store.put(key, value)
            store.commit(offsets, progress)

        return commit

    def _restore(self) -> None:
        """The parts that can be spared if they are damaged."""
        store = self._store
        try:
            self._newcomers.restore(store.get(newcomers.KEY))
        except ValueError:
            self.counts.skipped["damaged"] += 1
            log.warning("the held labels of new classes in %s are damaged: dropped", store.folder)
        try:
            self.monitors = self.monitors and Monitors.restore(store.get, self._positive)
        except ValueError:
            self.counts.skipped["damaged"] += 1
            log.warning("the monitors in %s are damaged, and start afresh", store.folder)
            store.delete(stored.KEY)

    def _serve(self, events: Sequence[Event], rows: Rows, answers: Answers) -> list[Served]:
        """Show the monitors what was answered, and make what each event keeps for its label."""
        same = itertools.repeat
        marks: Any = same(float("nan"))
        baseline: Any = None
        if self.monitors:
            entities = [e.entity for e in events] if self.settings.entity_field else None
            marks = self.monitors.answered(self.learner.columns(rows), answers, entities).tolist()
            baseline = self.monitors.last_label
        published = self._learned_at_snapshot
        learned = self.counts.learned if published is None else published
        kept, decisions = self.learner.keep(rows, answers), answers.decisions
        presumed: Any = same(False)
        if self._default:
            presumed = self._default.presume(kept, self._join.will_wait(events))
            self._note_changes()
        return list(map(Served, kept, decisions, same(baseline), same(learned), marks, presumed))

    def _score_and_learn(self, arrived: list[Joined]) -> tuple[list[Joined], list[Rejected]]:
        joined, rejected = self._newcomers.admit(arrived)
        self.counts.rejected["too_many_classes"] += len(rejected)
        if joined and self.monitors:
            served = [pair.served for pair in joined]
            self.monitors.scored(
                [pair.label for pair in joined],
                [each.prediction for each in served],
                [each.baseline for each in served],
                [each.mark for each in served],
                [pair.weight for pair in joined],
            )
        if self.settings.freeze:
            self.counts.skipped["frozen"] += len(joined)
        elif lessons := [pair for pair in joined if pair.weight]:
            self._update(lessons)
        return joined, rejected

    def _update(self, lessons: list[Joined]) -> None:
        learner, numbered = self.learner, enumerate(lessons, self.counts.learned)
        delay = self._delays.add([n - pair.served.learned_before for n, pair in numbered])
        if delay is not None:
            learner.set_label_delay(delay)
        for presumed, run in itertools.groupby(lessons, _was_presumed):
            pairs = list(run)
            self.counts.learned += learner.learn(
                learner.gather([pair.served.row for pair in pairs]),
                [pair.label for pair in pairs],
                [pair.weight for pair in pairs],
                presumed,
            )
        self._note_changes()

    def _note_changes(self) -> None:
        self._saved.changed = True
        if self.learner.revision != self._revision:
            self.model_version, self._revision = self.model_version + 1, self.learner.revision
        for change in self.learner.new_changes():
            self.counts.merges += change.kind == "merge"
            self.counts.drifts += change.kind == "drift"
            log.info("%s", tell(change))
            self.changes.append(change)
            self.on_change(change)


_was_presumed = attrgetter("served.presumed")


def tell(change: Change) -> str:
    """A change of the model as one printable line."""
    names = printable(", ".join(map(str, change.attributes)), 500)
    what = {
        "merge": f"lost {names}; kept {change.nodes_kept} nodes",
        "growth": f"gained {names}",
        "drift": "the model's errors rose",
    }[change.kind]
    return f"{change.kind} after {change.learned:,} rows learned: {what}"
