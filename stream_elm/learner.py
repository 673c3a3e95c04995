"""The streaming learner's schedule: when to score, accumulate, solve and rebuild.

Every step is driven by counts of rows, never by call boundaries or the clock, so any split of a
stream into calls gives the same model. Classes are indices here, in order of first appearance.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from stream_elm import rebuild
from stream_elm.network.arrays import Floats, Ints, one_blas_thread, with_column
from stream_elm.network.blend import Blend
from stream_elm.network.decision import Decision, Goal
from stream_elm.network.drift import ErrorWatch
from stream_elm.network.ridge import Sums, one_hot
from stream_elm.predictor import Predictor
from stream_elm.schema.presence import IMPORTANCE, Presence
from stream_elm.schema.survey import Survey, survey
from stream_elm.schema.vocabulary import Rows, Vocabulary
from stream_elm.schema.window import Window

BLOCK = 32  # rows scored together, for one step of the blend
BATCH = 256  # rows accumulated together, for one solve
YOUTH = 8  # a young model waits for no more than this share (1/8) of its rows
WINDOW, WINDOW_PER_NODE = 4096, 16
LONGEST_REBUILD_GAP = 32_768
LONG_DELAY = 128  # rows; from here on a frozen past predictor does the scoring
SUPPORT = 32  # rows of a mini-batch that must hold a new attribute before it gets nodes
MOST_CHANGES = 100
OBSERVED_GRACE = 256  # labelled rows that one observed row makes old news
DRIFT_CUT = True
DRIFT_GAP = 512
FOLLOW = 4

Kind = Literal["merge", "growth", "drift"]


@dataclass(frozen=True)
class Change:
    """A rebuild with a cause: attributes retired (merge), appeared (growth), or the error rose."""

    number: int
    kind: Kind
    learned: int
    attributes: tuple[Hashable, ...]
    nodes_kept: int


@dataclass
class Learner:
    n_nodes: int
    entropy: int
    goal: Goal
    delay: int
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    window: Window = field(default_factory=Window)
    presence: Presence = field(default_factory=Presence)
    predictor: Predictor = field(default_factory=Predictor.blank)
    heads: list[Sums] = field(default_factory=list)
    past: list[Predictor] = field(default_factory=list)
    blend: Blend = field(default_factory=Blend)
    decision: Decision = field(default_factory=Decision)
    watch: ErrorWatch = field(default_factory=ErrorWatch)
    offsets: Floats = field(default_factory=lambda: np.zeros((2, 0)))
    shift: Floats = field(default_factory=lambda: np.zeros(0))
    class_counts: list[int] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    flat: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    merges: int = 0
    drifts: int = 0
    rebuilds: int = 0
    learned: int = 0
    scored: int = 0
    accumulated: int = 0
    concept_start: int = 0
    next_block: int = 1
    next_batch: int = 1
    next_rebuild: int = 1
    next_freeze: int = 0
    next_growth: int = 0
    growth_gap: int = 0
    next_drift: int = 0
    rebuild_gap: int = 1
    observed_ahead: int = 0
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
        start = 0
        while start < len(labels):
            stop = min(len(labels), start + self.next_block - self.learned)
            novel = labels[start] == len(self.shift)
            if novel:
                self._add_class()
                stop = start + 1
            elif stop - start > 1 and (unknown := labels[start:stop] >= len(self.shift)).any():
                stop = start + int(unknown.argmax())
            changed = False
            if self.observed_ahead:
                stop = min(stop, start + self.observed_ahead)
                self.observed_ahead -= stop - start
            else:
                taken, changed = self.presence.track(rows.part(start, stop), self.vocabulary.owners)
                stop = start + taken
            part = rows.part(start, stop), labels[start:stop], weights[start:stop]
            self.window.add(*part, self.learned)
            self.predictor.memory.add(self.predictor.encoder.encode(part[0]), *part[1:])
            self.learned += stop - start
            if novel:
                self.scored = self.learned  # no model could have got a class's first row right
            if changed or self.learned == self.next_block:
                self._step(changed)
            start = stop
        if len(self.vocabulary.keys) > self.vocabulary_limit:
            self.tidy()

    def aim(self, goal: Goal) -> None:
        self.goal = goal
        self.offsets = self.decision.offsets(goal, self.blend.scale())
        self._reshift()

    def tidy(self) -> None:
        """Drop the tokens that nothing refers to. No result depends on when this happens."""
        predictors = [self.predictor, *self.past]
        entries = self.window.entries()
        used = [entries, self.presence.attributes, *(p.encoder.tokens for p in predictors)]
        self.vocabulary, new_tokens = self.vocabulary.only(np.concatenate(used))
        entries[:] = new_tokens[entries]
        self.presence.renumber(new_tokens[self.presence.attributes])
        self.predictor, *self.past = (p.renumbered(new_tokens) for p in predictors)
        self.vocabulary_limit = len(self.vocabulary.keys) * 3 // 2 + WINDOW

    def importances(self) -> dict[Hashable, float]:
        importance = self.attribute_importance()
        active = np.flatnonzero(~np.isin(self.presence.attributes, self.presence.retired()))
        active = active[np.argsort(-importance[active], kind="stable")]
        names = self.vocabulary.names(self.presence.attributes[active])
        return dict(zip(names, importance[active].tolist(), strict=True))

    def attribute_importance(self) -> Floats:
        """For each line of `presence`; 0 for the retired."""
        with one_blas_thread():
            squares = self.predictor.importance(rebuild.IMPORTANCE_ROWS) ** 2
        owners = self.vocabulary.owners[self.predictor.encoder.tokens]
        totals = np.bincount(owners, squares, len(self.vocabulary.keys))
        importance = np.sqrt(totals[self.presence.attributes])
        return np.asarray(importance * len(np.unique(owners)) / max(importance.sum(), 1e-300))

    def _reshift(self) -> None:
        self.shift = self.offsets[0] * self.blend.scale() + self.offsets[1]

    def _add_class(self) -> None:
        self._score()
        self.class_counts.append(1)
        self.decision.add_class()
        for head in self.heads:
            head.cross = with_column(head.cross)
        self.aim(self.goal)

    def _step(self, schema_changed: bool) -> None:
        drifted = self._score()
        if drifted and self.learned >= self.next_drift:
            self._rebuild(drifted)
        elif schema_changed or self.learned >= self.next_rebuild:
            self._rebuild()
        elif self.learned >= self.next_batch:
            if self._sprouting():
                self._rebuild(sprouted=self.learned - self.accumulated)
            else:
                with one_blas_thread():
                    self._accumulate()
                    self.predictor.betas = rebuild.solve_heads(self.heads)
            self.aim(self.goal)
        elif min(self.class_counts) < BLOCK and len(self.shift) == 2:
            self.aim(self.goal)
        lag = min(self.delay, self.learned // 2)
        if lag < LONG_DELAY:
            self.past = []
        elif self.learned >= self.next_freeze:
            self.past = [*self.past[-1:], self.predictor.frozen()]
            self.next_freeze = self.learned + lag * 2 // 3
        self.next_block = self.learned + min(BLOCK, max(1, self.learned // YOUTH))
        self.next_block = min(self.next_block, self.next_batch)

    def _score(self) -> int:
        """Fit the blend and the densities to the rows since the last block."""
        count, self.scored = self.learned - self.scored, self.learned
        if not count:
            return 0
        rows, labels, weights, _ = self.window.latest(count)
        n_classes = len(self.shift)
        self.class_counts = (self.class_counts + np.bincount(labels, None, n_classes)).tolist()
        if n_classes < 2:
            return 0
        lag = min(self.delay, self.learned // 2, LONG_DELAY)
        hidden = np.arange(count + lag, lag, -1)
        experts = self.predictor.experts(rows, n_classes, hidden)
        errors = np.count_nonzero((experts[:, 0] + experts[:, 1]).argmax(axis=1) != labels)
        if self.past:
            experts = self.past[0].experts(rows, n_classes)
        scale = self.blend.scale()
        self.decision.update((self.blend.weights / scale) @ experts, scale, labels, weights)
        self.blend.step(experts, labels, weights)
        self._reshift()
        return self.watch.update(count, errors)

    def _accumulate(self) -> None:
        count, self.accumulated = self.learned - self.accumulated, self.learned
        self.next_batch = self.learned + min(BATCH, max(1, self.learned // YOUTH))
        if not count or not self.heads:
            return
        codes, labels, weights = self.predictor.memory.latest(count)
        outputs = self.predictor.layer.outputs(codes)
        batch = Sums.of(outputs, one_hot(labels, len(self.shift)), weights)
        for head, half_life in zip(self.heads, rebuild.HALF_LIVES, strict=True):
            head.add(batch, 0.5 ** (count / half_life))
        if self.window.size > 2 * self._capacity():
            self.window.trim(self._capacity())

    def _capacity(self) -> int:
        return max(WINDOW, WINDOW_PER_NODE * self.n_nodes)

    def _sprouting(self) -> bool:
        """Whether the mini-batch holds something common that no node can see."""
        if self.learned < self.next_growth:
            return False
        count = self.learned - self.accumulated
        rows = self.window.latest(count).rows
        counts = np.bincount(rows.tokens[rows.starts[0] : rows.starts[-1]])
        common = np.flatnonzero(counts >= SUPPORT)
        strangers = common[~np.isin(common, self.predictor.encoder.tokens, kind="table")]
        if len(strangers) and not np.isin(self.vocabulary.owners[strangers], self.presence.retired()).all():
            return True
        if not len(self.flat):
            return False
        codes = self.predictor.memory.latest(count)[0][:, self.flat]
        return bool(np.count_nonzero(codes, axis=0).max() >= SUPPORT)

    def _rebuild(self, drifted: int = 0, sprouted: int = 0) -> None:
        if drifted:
            self.watch = ErrorWatch()
            self.next_drift = self.learned + DRIFT_GAP
            if DRIFT_CUT:
                self.concept_start = max(self.concept_start, self.learned - drifted)
        age = self.learned - self.concept_start
        retired = self.presence.retired()
        before = self.vocabulary.owners[self.predictor.encoder.tokens]
        lost = self.presence.attributes[np.isin(self.presence.attributes, np.intersect1d(before, retired))]
        if len(lost):
            lines = np.isin(self.presence.attributes, lost)
            self.presence.table[lines, IMPORTANCE] = self.attribute_importance()[lines]
        with one_blas_thread():
            self._accumulate()
            replay = self.window.replay(min(age, self._capacity()))
            found = survey(replay.rows, self.vocabulary, retired)
            self.rebuilds += 1
            self.predictor, self.heads, kept = rebuild.rebuild(
                self.predictor,
                self.heads[0] if age > self._capacity() else None,
                found.encoder,
                replay,
                drifted or sprouted or age,
                (self.n_nodes, len(self.shift)),
                np.random.default_rng([self.entropy, self.rebuilds]),
            )
        self.flat = np.flatnonzero(~self.predictor.memory.codes.any(axis=1))
        gained = self._follow(found, replay.rows.size, before)
        if len(lost):
            self.merges += 1
            self.past, self.next_freeze, self.watch = [], 0, ErrorWatch()
            self._record("merge", lost, kept)
        if len(gained) and self.learned > rebuild.YOUNG_ROWS:
            self._record("growth", gained, kept)
        if drifted:
            self.drifts += 1
            self._record("drift", lost[:0], kept)
        if sprouted:
            self.growth_gap = min(2 * self.growth_gap + BATCH, LONGEST_REBUILD_GAP) if self.learned < self.next_growth + 4 * self.growth_gap + BATCH else BATCH
            self.next_growth = self.learned + self.growth_gap
        if drifted or sprouted:
            self.rebuild_gap = (drifted or sprouted) * (FOLLOW - 1)
        elif self.learned >= self.next_rebuild:
            self.rebuild_gap = min(max(2 * self.rebuild_gap, 1) if self.learned > 1 else 1, LONGEST_REBUILD_GAP)
        self.next_rebuild = self.learned + self.rebuild_gap
        self.aim(self.goal)

    def _follow(self, found: Survey, n_rows: int, before: Ints) -> Ints:
        """Point `presence` at the new columns' attributes. Return those that are new."""
        owners = self.vocabulary.owners[found.encoder.tokens]
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        attributes = owners[firsts]
        hits = np.add.reduceat(found.hits, firsts) if len(firsts) else firsts
        spans = n_rows - np.minimum.reduceat(found.first, firsts) if len(firsts) else firsts
        self.presence.follow(attributes, hits, spans, found.sparse[firsts])
        return attributes[~np.isin(attributes, before) & ~found.sparse[firsts]]

    def _record(self, kind: Kind, attributes: Ints, kept: int) -> None:
        number = self.changes[-1].number + 1 if self.changes else 1
        names = tuple(self.vocabulary.names(attributes))
        change = Change(number, kind, self.learned, names, kept)
        self.changes = [*self.changes[1 - MOST_CHANGES :], change]
