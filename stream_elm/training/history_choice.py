"""Chooses which groups of history become columns, by what each gains on held-out rows.

History derives many entries, and most streams need few or none. At each rebuild, a logistic
regression on the other columns gives every row a logit. A group gains if adding its entries to
that logit lowers the loss. Both are fitted to one half of the rows and tried on the other.

A group that has had a fair trial and gained nothing goes to the back of a queue, so that others get
a turn. If no group gains anything, they all rest for a while, and cost nothing to derive.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from stream_elm.experts.sums import solve
from stream_elm.features.history.groups import PLACE, SPAN, Group
from stream_elm.features.history.stage import Preference
from stream_elm.kernels.arrays import Floats, Ints, Mask
from stream_elm.kernels.compiler import direct, kernel
from stream_elm.rows import scaling
from stream_elm.rows.batch import Entries
from stream_elm.rows.encoder import Encoder
from stream_elm.rows.forms import FORM, HISTORY
from stream_elm.rows.index import hash_index, position_of
from stream_elm.rows.labelled import LabelledRows
from stream_elm.rows.survey import MOST_COLUMNS

LATEST_ROWS = 256  # a group is judged if it is in one of these, and so is still being derived
# To be judged, a group must be in this many rows, with this many of each class.
FEWEST_ROWS = 300
FEWEST_CLASS_ROWS = 10
MOST_BASE_COLUMNS = 64  # that the regression on the other columns uses
MOST_CLASSES = 3  # the commonest, each of which is told from the rest
N_BLOCKS = 16  # runs of rows, which take turns between the halves, since neighbours are alike
PENALTY = 3.0
NEWTON_STEPS = 4

# History matters if one group's gain is this many standard errors, and this share of the loss. A
# group that is in use needs only `SIGMAS_TO_STAY`.
SIGMAS = 3.0
SIGMAS_TO_STAY = 1.5
LEAST_GAIN = 0.005
# If it matters, every group is admitted that has this much.
SIGMAS_TO_JOIN = 0.5
LEAST_GAIN_TO_JOIN = 0.001

# A trial is fair once it has spanned this many rows of the stream, with this many of each class.
FAIR_SPAN = 4000
FAIR_CLASS_ROWS = 32
# A group then rests until the model is this many times as old, but for no more than so many rows.
REST_FACTOR = 8
LONGEST_REST = 2**20


class Verdict(NamedTuple):
    """What a rebuild found. Groups are given by their features."""

    encoder: Encoder  # with columns for the admitted groups
    failed: Ints  # the groups that had a fair trial, and gained nothing


@dataclass
class HistoryChoice:
    """What the rebuilds so far have found out about the groups."""

    failed_at: dict[int, int] = field(default_factory=dict)  # the rows learned then, by group
    has_begun: bool = False  # whether any labelled row has had history
    groups: Mapping[int, Group] = field(default_factory=dict)  # the plan's; not stored here

    def __deepcopy__(self, _: object) -> "HistoryChoice":
        return replace(self)  # its dicts are replaced, never changed in place

    def note(self, failed: Ints, learned: int) -> None:
        kept = {group: at for group, at in self.failed_at.items() if group in self.groups}
        self.failed_at = kept | dict.fromkeys(failed.tolist(), learned)

    def begins_with(self, rows: Entries) -> bool:
        """Note whether these labelled rows have history other than spans, and return that."""
        if self.groups:
            self.has_begun = self._any_needs_a_past(groups_in(rows.trimmed().features))
        return self.has_begun

    def preference(self, encoder: Encoder, learned: int) -> Preference:
        """Return which groups to derive, for a model with these columns."""
        in_use = groups_in(encoder.features)
        queue = sorted(
            self.failed_at.keys() - in_use, key=lambda each: (self.failed_at[each], each)
        )
        resting = [each for each in queue if learned < _end_of_rest(self.failed_at[each])]
        if self._any_needs_a_past(in_use):
            resting = []
        return Preference(in_use, tuple(queue), frozenset(resting))

    def _any_needs_a_past(self, features: frozenset[int]) -> bool:
        return any(self.groups[each].family != SPAN for each in features & self.groups.keys())


def _end_of_rest(failed_at: int) -> int:
    return min(REST_FACTOR * failed_at, failed_at + LONGEST_REST)


def groups_in(features: Ints) -> frozenset[int]:
    """Return the groups to which some of these features belong."""
    return frozenset(np.unique(features[features & FORM == HISTORY] & ~PLACE).tolist())


def choose(
    base: Encoder,
    rows: LabelledRows,
    groups: Mapping[int, Group],
    retired: Ints,
    in_use: frozenset[int],
) -> Verdict:
    """Judge the groups on weighted rows, and add columns to `base` for those that gain."""
    latest = rows.entries.part(max(0, rows.size - LATEST_ROWS), rows.size).trimmed()
    gone = set(retired.tolist())
    candidates = [
        groups[feature]
        for feature in sorted(groups_in(latest.features) & groups.keys())
        if gone.isdisjoint((groups[feature].key, groups[feature].other))
    ]
    if not candidates:
        return Verdict(base, np.zeros(0, np.int64))

    encoder, has_group = _encoder_of(candidates, rows.entries)
    column_groups = encoder.features & ~PLACE
    trial = _Trial(base.encode(rows.entries), rows)
    codes = encoder.encode(rows.entries)
    gains = {
        group: trial.gain(codes[:, column_groups == group.feature], has_group[index])
        for index, group in enumerate(candidates)
        if group.family != SPAN
    }

    # A span is a fact of its row, as any attribute is, so it needs no trial.
    admitted = [group.feature for group in candidates if group.family == SPAN]
    matters = any(
        gain.reaches(SIGMAS_TO_STAY if group.feature in in_use else SIGMAS, LEAST_GAIN)
        for group, gain in gains.items()
    )
    failed = []
    for group, gain in gains.items():
        if matters and gain.reaches(SIGMAS_TO_JOIN, LEAST_GAIN_TO_JOIN):
            admitted.append(group.feature)
        elif gain.was_fair:
            failed.append(group.feature)

    columns = np.flatnonzero(np.isin(column_groups, admitted))[: MOST_COLUMNS - base.n_columns]
    return Verdict(base.extended(encoder, columns), np.array(failed, np.int64))


def _encoder_of(groups: list[Group], rows: Entries) -> tuple[Encoder, Mask]:
    """Return an encoder of the groups' entries, and which rows have each group: groups × rows."""
    features = np.array([each.feature + place for each in groups for place in range(each.size)])
    raw = np.full((len(features), rows.size), np.nan)
    _spread_out(rows, hash_index(features), raw)
    present = ~np.isnan(raw)
    last_of_each = np.cumsum([group.size for group in groups]) - 1  # it is never missing alone

    raw[~present.any(axis=1)] = 0
    centre, scale = scaling.centre_and_scale(raw)
    usual = np.nanmean(np.arcsinh((raw - centre[:, None]) / scale[:, None]), axis=1)
    encoder = Encoder.of(
        features=features,
        levels=np.zeros(len(features)),
        centre=centre,
        scale=scale,
        usual=usual.astype(np.float32),
        credited=np.repeat([group.other for group in groups], [group.size for group in groups]),
        linked=np.zeros(0, np.int64),
        precision=np.zeros((0, 0)),
        vector_columns=0,
    )
    return encoder, present[last_of_each]


@direct
@kernel
def _spread_out(rows: Entries, lookup: Ints, raw: Floats) -> None:
    """Write the entries whose features are in `lookup` to `raw`, which is features × rows."""
    for row in range(len(rows.starts) - 1):
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            column = position_of(lookup, rows.features[entry])
            if column >= 0:
                raw[column, row] = rows.values[entry]


class _Gain(NamedTuple):
    sigmas: float  # the fall of the held-out loss, in standard errors
    share: float  # the same, as a share of the loss
    was_fair: bool

    def reaches(self, sigmas: float, share: float) -> bool:
        return self.sigmas >= sigmas and self.share >= share


class _Task(NamedTuple):
    """Telling one class from the rest, when one half of the rows is fitted and the other tried."""

    targets: Floats
    is_fitted: Mask
    logits: Floats  # of every row, from the other columns of the fitted rows


class _Trial:
    """Rows with logits from the other columns, against which a group can be tried."""

    def __init__(self, base_codes: Floats, rows: LabelledRows) -> None:
        self._positions = rows.positions
        counts = np.bincount(rows.labels)
        commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        # Of two classes, either says all. The rarer is taken, so that its rows can be counted.
        classes = commonest[1:] if len(commonest) <= 2 else commonest[:MOST_CLASSES]
        self._tasks: list[_Task] = []
        if rows.size < FEWEST_ROWS or not len(classes):
            return

        # Weights are scaled so that a row of the rarest of those classes counts as about one.
        self._weights = rows.weights / rows.weights[rows.labels == classes[-1]].mean()
        is_first_half = np.arange(rows.size) * N_BLOCKS // rows.size % 2 == 0
        for label in classes:
            targets = (rows.labels == label).astype(float)
            inputs = _with_constant(_most_telling(_with_sizes(base_codes), targets))
            for half in (is_first_half, ~is_first_half):
                beta = _regression(inputs[half], targets[half], self._weights[half], None)
                self._tasks.append(_Task(targets, half, inputs @ beta))

    def gain(self, codes: Floats, has_group: Mask) -> _Gain:
        """Try a group's codes, on the rows that have it."""
        n_rare = min((task.targets[has_group].sum() for task in self._tasks), default=0)
        if has_group.sum() < FEWEST_ROWS or n_rare < FEWEST_CLASS_ROWS:
            return _Gain(0.0, 0.0, was_fair=False)
        inputs = _with_constant(_with_sizes(codes))
        before = np.zeros(len(codes))
        after = np.zeros(len(codes))
        for targets, is_fitted, logits in self._tasks:
            fitted = is_fitted & has_group
            tried = ~is_fitted & has_group
            fitting = targets[fitted], self._weights[fitted], logits[fitted]
            level = _regression(inputs[fitted, :1], *fitting)
            beta = _regression(inputs[fitted], *fitting)
            before[tried] += _losses(logits[tried] + level, targets[tried])
            after[tried] += _losses(logits[tried] + inputs[tried] @ beta, targets[tried])
        falls = (self._weights * (before - after))[has_group]
        standard_error = np.linalg.norm(falls - falls.mean())

        positions = self._positions[has_group]
        was_fair = positions[-1] - positions[0] >= FAIR_SPAN and n_rare >= FAIR_CLASS_ROWS
        sigmas = falls.sum() / max(standard_error, 1e-9)
        return _Gain(sigmas, falls.sum() / max(self._weights @ before, 1e-9), was_fair)


def _with_sizes(codes: Floats) -> Floats:
    """Add each column's absolute value, since either of its ends may tell."""
    return np.hstack([codes, np.abs(codes)])


def _with_constant(codes: Floats) -> Floats:
    return np.column_stack([np.ones(len(codes)), codes])


def _most_telling(codes: Floats, targets: Floats) -> Floats:
    """Return the columns that go most with the targets, as many as the regression is to use."""
    if codes.shape[1] <= MOST_BASE_COLUMNS:
        return codes
    covariances = np.abs((targets - targets.mean()).astype(np.float32) @ codes)
    correlations = covariances / np.maximum(codes.std(axis=0), 1e-6)
    return codes[:, np.sort(np.argsort(-correlations, kind="stable")[:MOST_BASE_COLUMNS])]


def _losses(logits: Floats, targets: Floats) -> Floats:
    return np.asarray(np.logaddexp(0, (1 - 2 * targets) * logits))


def _regression(inputs: Floats, targets: Floats, weights: Floats, logits: Floats | None) -> Floats:
    """Return the weights of a penalised logistic regression, which adds to any `logits` given.

    The first input is the constant.
    """
    penalties = np.full(inputs.shape[1], PENALTY)
    penalties[0] = 0.1
    beta = np.zeros(inputs.shape[1])
    offsets = np.zeros(len(inputs)) if logits is None else logits
    if logits is None:
        beta[0] = np.log((weights @ targets + 0.5) / (weights @ (1 - targets) + 0.5))

    def loss_of(beta: Floats) -> float:
        return float(weights @ _losses(offsets + inputs @ beta, targets) + penalties @ beta**2 / 2)

    loss = loss_of(beta)
    for _ in range(NEWTON_STEPS):
        probabilities = expit(offsets + inputs @ beta)
        scaled = inputs * np.sqrt(weights * probabilities * (1 - probabilities))[:, None]
        gradient = (weights * (targets - probabilities)) @ inputs - penalties * beta
        step = solve(scaled.T @ scaled, gradient[:, None], penalties)[:, 0]
        while (new_loss := loss_of(beta + step)) > loss and np.abs(step).max() > 1e-3:
            step /= 2
        beta = beta + step
        has_settled = loss - new_loss < 0.5
        loss = new_loss
        if has_settled:
            break
    return beta
