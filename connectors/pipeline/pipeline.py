"""observe → predict → join → score → learn, on batches of decoded records."""

import copy
import logging
import statistics
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from connectors.errors import printable
from connectors.pipeline.answers import predictions_for
from connectors.pipeline.classes import Classes
from connectors.pipeline.join.clock import Clock
from connectors.pipeline.join.entries import EARLY, PENDING
from connectors.pipeline.join.join import Join
from connectors.pipeline.learners.star import load_learner, new_learner
from connectors.pipeline.monitors.monitors import Monitors
from connectors.pipeline.records import Event, Joined, Label, Prediction, Rejected, Served
from connectors.pipeline.settings import ModelSettings, PipelineSettings
from connectors.pipeline.state.store import StateStore
from stream_elm.serving import MAX_CLASSES, Change

log = logging.getLogger(__name__)

_DELAY_SAMPLE = 1024  # labels behind the median: several batches, yet it follows a change
_DELAY_STEP = 128  # labels between two medians, which keeps their cost under a microsecond each


class Pipeline:
    """Call `answer`, send its predictions, then call `learn`; and `advance` as time passes.

    It continues from the store's last checkpoint. `label_delay` fixes what is otherwise measured.
    `monitors=True` keeps `Monitors` up to date, and in the checkpoint.
    """

    def __init__(
        self,
        model_settings: ModelSettings,
        pipeline_settings: PipelineSettings | None = None,
        store: StateStore | None = None,
        monitors: bool = False,
        label_delay: int | None = None,
        observe: bool = True,
    ) -> None:
        self.settings = pipeline_settings or PipelineSettings()
        self._store = store = store or StateStore()
        self.counts = store.progress.counts
        self.changes: deque[Change] = deque(maxlen=100)
        self.on_change: Callable[[Change], object] = lambda change: None

        warm_start = model_settings.initial_model and not self.counts.learned
        saved = None if warm_start else store.model()
        if saved is None:
            self.learner = new_learner(model_settings, self.counts)
        else:
            self.learner = load_learner(saved, str(store.folder), model_settings, self.counts)
            if model_settings.initial_model:
                log.info("continuing from %s, so --initial-model is not used", store.folder)
        self._classes = Classes(self.learner.classes(), MAX_CLASSES)
        self.monitors: Monitors | None = None
        if monitors:
            watched = store.get("monitors")
            self.monitors = Monitors.loads(watched) if watched else Monitors()

        self._observes = observe and not self.settings.freeze
        self._join = Join(self.settings, store)
        self._clock = Clock(store.progress.clock)
        self._answered: list[tuple[Event, Served]] = []
        self._learned_at_snapshot: int | None = None
        self._measures_delay = label_delay is None
        self._delays: deque[int] = deque(maxlen=_DELAY_SAMPLE)
        self._delays_unused = 0
        self.label_delay: int = getattr(self.learner.model, "label_delay", 0)
        if label_delay is not None:
            self._set_label_delay(label_delay)

        store.start_run()
        self.model_version = store.progress.model_version
        self._kept_version = None if saved is None else self.model_version
        if store.folder:
            self.checkpoint({})

    @property
    def pending(self) -> int:
        return self._join.entries.sizes[PENDING]

    @property
    def early_labels(self) -> int:
        return self._join.entries.sizes[EARLY]

    def answer(self, events: Sequence[Event]) -> list[Prediction]:
        if not events:
            return []
        rows = [event.attributes for event in events]
        if self._observes:
            self.learner.observe(rows)
            self._note_changes()
        answers = self.learner.answer(rows)
        decisions: list[Any] = answers.decisions
        baseline: Any = None
        if self.monitors:
            self.monitors.served(rows, decisions)
            baseline = self.monitors.last_label
        published = self._learned_at_snapshot
        learned = self.counts.learned if published is None else published
        self._answered += [
            (event, Served(event.attributes, decision, baseline, learned))
            for event, decision in zip(events, decisions, strict=True)
        ]
        age = self.settings.max_answer_age
        return predictions_for(events, answers, self.model_version, self.counts, age)

    def learn(self, labels: Sequence[Label] = ()) -> tuple[list[Joined], list[Rejected]]:
        """Join the events just answered and these labels, then score and learn what is ready."""
        answered, self._answered = self._answered, []
        self.counts.labels += len(labels)
        self._clock.saw([e.timestamp for e, _ in answered] + [label.timestamp for label in labels])
        with self._store.explained():
            joined = self._join.add(answered, labels)
        return self._score_and_learn(joined)

    def advance(self, busy: Sequence[int | None]) -> list[Joined]:
        """End the waits that are over, given where each partition that is not idle has got to.

        None stands for a partition whose place is unknown, and holds the clock.
        """
        clock = self._clock.read(busy)
        if clock is None:
            return []
        with self._store.explained():
            joined = self._join.expire(clock)
        return self._score_and_learn(joined)[0]

    def snapshot(self) -> bytes:
        """The model for scorers. From now on, label delays count from the latest snapshot."""
        data = self.learner.snapshot()
        self._learned_at_snapshot = self.counts.learned
        return data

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
        store.progress.clock = self._clock.latest
        progress = copy.deepcopy(store.progress)
        model = None if self._kept_version == self.model_version else self.learner.dumps()
        monitors = self.monitors.dumps() if self.monitors else None
        self._kept_version = self.model_version

        def commit() -> None:
            with store.explained():
                self._join.entries.flush()
            if model:
                store.keep_model(model, progress.counts.learned)
            if monitors:
                store.put("monitors", monitors)
            store.commit(offsets, progress)

        return commit

    def _score_and_learn(self, arrived: list[Joined]) -> tuple[list[Joined], list[Rejected]]:
        joined, rejected = [], []
        for pair in arrived:
            label = self._classes.admit(pair.label)
            if label is None:
                detail = f"'{printable(pair.label, 40)}' is past the limit of {MAX_CLASSES} classes"
                rejected.append(Rejected(pair.source, "too_many_classes", detail))
            else:
                pair.label = label
                joined.append(pair)
        self.counts.rejected["too_many_classes"] += len(rejected)
        if joined and self.monitors:
            self.monitors.scored(
                [pair.label for pair in joined],
                [pair.served.prediction for pair in joined],
                [pair.served.baseline for pair in joined],
            )
        if self.settings.freeze:
            self.counts.skipped["frozen"] += len(joined)
        elif lessons := [pair for pair in joined if pair.weight]:
            self._update(lessons)
        return joined, rejected

    def _update(self, lessons: list[Joined]) -> None:
        if self._measures_delay:
            self._measure_delay(lessons)
        self.counts.learned += self.learner.learn(
            [pair.served.attributes for pair in lessons],
            [pair.label for pair in lessons],
            [pair.weight for pair in lessons],
        )
        self.model_version += 1
        self._note_changes()

    def _measure_delay(self, lessons: list[Joined]) -> None:
        """The median count of rows learned between a prediction and its own label."""
        self._delays.extend(
            learned - pair.served.learned_before
            for learned, pair in enumerate(lessons, self.counts.learned)
        )
        self._delays_unused += len(lessons)
        if self._delays_unused >= _DELAY_STEP or len(self._delays) < _DELAY_STEP:
            self._delays_unused = 0
            self._set_label_delay(statistics.median_low(self._delays))

    def _set_label_delay(self, rows: int) -> None:
        self.label_delay = rows
        self.learner.set_label_delay(rows)

    def _note_changes(self) -> None:
        for change in self.learner.new_changes():
            self.model_version += 1
            self.counts.merges += change.kind == "merge"
            self.counts.drifts += change.kind == "drift"
            log.info("%s", tell(change))
            self.changes.append(change)
            self.on_change(change)


def tell(change: Change) -> str:
    """A change of the model as one printable line."""
    names = printable(", ".join(map(str, change.attributes)), 500)
    what = {
        "merge": f"lost {names}; kept {change.nodes_kept} nodes",
        "growth": f"gained {names}",
        "drift": "the model's errors rose",
    }[change.kind]
    return f"{change.kind} after {change.learned:,} rows learned: {what}"
