"""The streaming learner's loop: score, accumulate, solve and rebuild.

Every step is driven by counts of rows, never by call boundaries or the clock, so any split of a
stream into calls gives the same model. Classes are indices here, in order of first appearance.
"""

from dataclasses import dataclass, field

import numpy as np

from stream_elm import importance, novelty
from stream_elm.intake import take_in
from stream_elm.journal import Journal
from stream_elm.network import sampling
from stream_elm.network.arrays import Floats, Ints, one_blas_thread
from stream_elm.network.blend import Blend
from stream_elm.network.decision import Decision
from stream_elm.network.drift import ErrorWatch
from stream_elm.network.heads import Heads
from stream_elm.network.ridge import Sums, one_hot
from stream_elm.predictor import Predictor
from stream_elm.rebuild import YOUNG_ROWS, Order, rebuild
from stream_elm.schedule import GROWTH, Backoff, Schedule
from stream_elm.schema.presence import Presence
from stream_elm.schema.survey import survey
from stream_elm.schema.vocabulary import Rows, Vocabulary
from stream_elm.schema.window import Window

WINDOW, WINDOW_PER_NODE = 4096, 16
LONG_DELAY = 128  # rows; from here on a frozen past predictor does the scoring
OBSERVED_GRACE = 256  # labelled rows that one observed row makes old news
FEW_ROWS = 32  # of a class: until it has these, each of them moves the threshold
GROWTH_GAP, DRIFT_GAP = 256, 512  # rows, the least between the rebuilds that each causes
DRAWING_ROWS = 256  # of something new, enough to draw nodes from
SETTLED_ROWS = 1024  # an attribute in this many rows of the window needs no second rebuild


@dataclass
class Learner:
    n_nodes: int
    entropy: int
    delay: int
    decision: Decision
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    window: Window = field(default_factory=Window)
    presence: Presence = field(default_factory=Presence)
    predictor: Predictor = field(default_factory=Predictor.blank)
    past: list[Predictor] = field(default_factory=list)
    heads: Heads = field(default_factory=lambda: Heads.empty(1, 0))
    blend: Blend = field(default_factory=Blend)
    watch: ErrorWatch = field(default_factory=ErrorWatch)
    schedule: Schedule = field(default_factory=Schedule)
    growths: Backoff = field(default_factory=Backoff)
    drifts: Backoff = field(default_factory=Backoff)
    journal: Journal = field(default_factory=Journal)
    class_counts: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    flat: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # columns with no spread
    rebuilds: int = 0
    growth_start: int = 0  # the row at which something last appeared
    history_start: int = 0  # the first row that the long head may know
    observed_ahead: int = 0  # labelled rows to come whose attributes have been observed already
    vocabulary_limit: int = 0

    def observe(self, rows: Rows) -> None:
        while rows.size:
            taken, changed = self.presence.track(rows, self.vocabulary.owners)
            ahead = max(self.observed_ahead + 1, OBSERVED_GRACE) + taken - 1
            self.observed_ahead = min(ahead, max(WINDOW, 2 * self.delay))
            if changed:
                self._score()
                self._rebuild()
            rows = rows.part(taken, rows.size)
        if len(self.vocabulary.keys) > self.vocabulary_limit:
            self.tidy()

    def learn(self, rows: Rows, labels: Ints, weights: Floats) -> None:
        """New classes must be numbered in the order in which they come."""
        start = 0
        for label in range(len(self.class_counts), labels.max() + 1):
            first = int((labels == label).argmax())
            self._take(rows.part(start, first), labels[start:first], weights[start:first])
            self._add_class()
            start = first
        self.learn_known(rows.part(start, rows.size), labels[start:], weights[start:])

    def learn_known(self, rows: Rows, labels: Ints, weights: Floats) -> None:
        """Learn rows that bring no new class."""
        self._take(rows, labels, weights)
        if len(self.vocabulary.keys) > self.vocabulary_limit:
            self.tidy()

    def _take(self, rows: Rows, labels: Ints, weights: Floats) -> None:
        clock, presence, window = self.schedule, self.presence, self.window
        start, end = 0, len(labels)
        while start < end:
            ahead, memory = self.observed_ahead, self.predictor.memory
            stop = start + min(end - start, clock.next_block - clock.learned, ahead or end)
            taken, changed = take_in(
                *rows, labels, weights, start, stop, clock.learned,
                not ahead, self.vocabulary.owners, presence.line_of, presence.table,
                presence.clock, presence.quiet_until, *window.arrays, window.size,
                *self.predictor.encoder.arrays, *memory.arrays, memory.count,
            )  # fmt: skip
            if not taken:
                window.make_room(rows.part(start, stop))
            if ahead:
                self.observed_ahead -= taken
            else:
                presence.advance(taken, changed)
            start += taken
            window.size += taken
            memory.count += taken
            clock.learned += taken
            if changed or clock.learned == clock.next_block:
                self._step(changed)

    def aim(self) -> None:
        self.decision.aim(self.blend.scale())

    def tidy(self) -> None:
        """Drop the tokens that nothing refers to. No result depends on when this happens."""
        predictors = [self.predictor, *self.past]
        entries = self.window.entries(self.window.size)
        used = [entries, self.presence.attributes, *(p.encoder.tokens for p in predictors)]
        self.vocabulary, new_tokens = self.vocabulary.only(np.concatenate(used))
        entries[:] = new_tokens[entries]
        self.presence.renumber(new_tokens[self.presence.attributes])
        self.predictor, *self.past = (p.renumbered(new_tokens) for p in predictors)
        self.vocabulary_limit = len(self.vocabulary.keys) * 3 // 2 + WINDOW

    def _add_class(self) -> None:
        self._score()
        self.schedule.scored += 1  # no model could have got a class's first row right
        self.class_counts = np.append(self.class_counts, 1)
        self.decision.add_class()
        self.heads.add_class()
        self.aim()

    def _step(self, schema_changed: bool) -> None:
        clock = self.schedule
        if since := self._score():
            self._drift(since)
        if schema_changed or clock.learned >= clock.next_rebuild:
            self._rebuild()
        elif clock.learned >= clock.next_batch and self._sprouting():
            self._awaken(clock.learned - clock.accumulated)
            self._rebuild()
        elif clock.learned >= clock.next_batch:
            with one_blas_thread():
                self._accumulate()
                self.predictor.betas = self.heads.solve(self.delay, self.predictor.betas)
            self.aim()
        elif len(self.class_counts) == 2 and self.class_counts.min() < FEW_ROWS:
            self.aim()
        lag = self._lag()
        if lag < LONG_DELAY:
            self.past = []
        elif clock.learned >= clock.next_freeze:
            self.past = [*self.past[-1:], self.predictor.frozen()]
            clock.next_freeze = clock.learned + lag * 2 // 3
        clock.plan_block()

    def _score(self) -> int:
        """Fit the blend and the densities to the rows since the last block.

        Return the number of rows since the error rose, or 0 if it has not.
        """
        count, n_classes = self.schedule.take_block(), len(self.class_counts)
        if not count:
            return 0
        codes, labels, weights = self.predictor.memory.latest(count)
        self.class_counts += np.bincount(labels, None, n_classes)
        if n_classes < 2:
            return 0
        experts = self.predictor.head_scores(codes, n_classes)
        errors = np.count_nonzero((experts[:, 0] + experts[:, 1]).argmax(axis=1) != labels)
        shares = sampling.shares(labels, self.class_counts, self.schedule.learned)
        if len(chosen := shares.nonzero()[0]):
            if self.past:
                experts = self.past[0].experts(self.window.latest(count).rows, chosen, n_classes)
            else:
                experts = experts[chosen]
                hidden = count + min(self._lag(), LONG_DELAY) - chosen
                self.predictor.add_votes(codes[chosen], hidden, experts)
            labels, shares, scale = labels[chosen], shares[chosen], self.blend.scale()
            self.decision.update((self.blend.weights / scale) @ experts, scale, labels, shares)
            self.blend.step(experts, labels, weights[chosen] * shares)
            self.decision.rescale(self.blend.scale())
        return self.watch.update(count, int(errors))

    def _lag(self) -> int:
        """The delay, as far as there are rows old enough to rehearse it on."""
        return min(self.delay, self.schedule.learned // 2)

    def _drift(self, since: int) -> None:
        """Start the short head again from the new concept.

        The long head and the memory keep the old one, which may well come back; the blend gives
        each its due.
        """
        clock = self.schedule
        self.watch = ErrorWatch()
        clock.concept_start = max(clock.concept_start, clock.learned - since)
        self.journal.record("drift", clock.learned, (), self.n_nodes - 1)
        with one_blas_thread():
            self._accumulate()
            self.heads.flush()
            self.heads.short.add(self._latest_sums(min(since, len(self.predictor.memory.labels))))
            self.predictor.betas = self.heads.solve(self.delay, self.predictor.betas)
        if clock.learned >= self.drifts.allowed_at:
            self.drifts.spend(clock.learned, max(DRIFT_GAP, 2 * self.delay))
            again = max(GROWTH * max(since, DRAWING_ROWS), 2 * self.drifts.gap)
            clock.restart_rebuilds(max(0, DRAWING_ROWS - since), again)

    def _awaken(self, rows: int) -> None:
        """The latest `rows` show something new: draw nodes from them, and again as they grow."""
        clock = self.schedule
        if clock.learned >= self.growths.allowed_at:
            self.growth_start = clock.learned - rows
            self.growths.spend(clock.learned, GROWTH_GAP)
            wait = max(GROWTH * rows, 2 * self.growths.gap)
            clock.restart_rebuilds(wait, GROWTH * wait)

    def _latest_sums(self, count: int) -> Sums:
        codes, labels, weights = self.predictor.memory.latest(count)
        targets = one_hot(labels, len(self.class_counts))
        return Sums.of(self.predictor.layer.outputs(codes), targets, weights)

    def _accumulate(self) -> None:
        if count := self.schedule.take_batch():
            self.heads.add(self._latest_sums(count), count)
        if self.window.size > 2 * self._capacity():
            self.window.trim(self._capacity())

    def _capacity(self) -> int:
        return max(WINDOW, WINDOW_PER_NODE * self.n_nodes)

    def _sprouting(self) -> bool:
        """Whether the mini-batch holds something common that no node can see."""
        count = self.schedule.learned - self.schedule.accumulated
        if count < novelty.SUPPORT or self.schedule.learned < self.growths.allowed_at:
            return False
        found = novelty.strangers(
            self.window, count, self.vocabulary, self.predictor.encoder.tokens
        )
        if len(found) and not np.isin(found, self.presence.retired()).all():
            return True
        return novelty.woken(self.predictor.memory, count, self.flat)

    def _rebuild(self) -> None:
        learned, retired = self.schedule.learned, self.presence.retired()
        before = self.vocabulary.owners[self.predictor.encoder.tokens]
        lost = retired[np.isin(retired, before)]
        if len(lost):
            lines = importance.by_line(self.predictor, self.presence, self.vocabulary)
            self.presence.note_importance(lost, lines)
        self.rebuilds += 1
        rng = np.random.default_rng([self.entropy, self.rebuilds])
        with one_blas_thread():
            self._accumulate()
            # Replaying every row, while the window still has them, beats carrying history over.
            count = learned if learned <= 2 * self._capacity() else self._capacity()
            replay = self.window.replay(count)
            encoder, found = survey(replay.rows, self.vocabulary, retired)
            new = ~found.sparse & ~np.isin(found.tokens, before) & (learned > YOUNG_ROWS)
            unsettled = found.tokens[new & (found.hits < SETTLED_ROWS)]
            if novelty.arriving(self.window, self.vocabulary, unsettled):
                self._awaken(novelty.SUPPORT)
            order = self._order(window_start=learned - count)
            self.predictor, self.heads, kept = rebuild(self.predictor, encoder, replay, order, rng)
        self.flat = self.predictor.memory.flat_columns()
        self.presence.follow(*found)
        if len(lost):
            self.past, self.schedule.next_freeze, self.watch = [], 0, ErrorWatch()
            self.journal.record("merge", learned, self.vocabulary.names(lost), kept)
        if new.any():
            self.journal.record("growth", learned, self.vocabulary.names(found.tokens[new]), kept)
        self.schedule.plan_rebuild()
        self.schedule.plan_block()
        self.aim()

    def _order(self, window_start: int) -> Order:
        """The history is dropped once the window holds all of it, or a whole newer concept."""
        clock, history = self.schedule, None
        if not window_start or self.history_start < clock.concept_start <= window_start:
            self.history_start = window_start
        else:
            history = self.heads.long
        concept = clock.learned - clock.concept_start
        fitted = min(concept, clock.learned - self.growth_start)
        return Order(self.n_nodes, len(self.class_counts), self.delay, fitted, concept, history)
