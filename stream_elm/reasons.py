"""Why a row got its answer: how far its class's lead falls when an attribute is made ordinary.

An attribute is made ordinary by giving its columns their usual codes. Only the experts that have
slopes speak here; a vote or a tree has no part that is one attribute's.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from typing import NamedTuple

import numpy as np

from stream_elm.experts.ensemble import Ensemble
from stream_elm.experts.expert import Slopes
from stream_elm.experts.layer import Layer, dot
from stream_elm.experts.memory import confine
from stream_elm.features.history.groups import PLACE
from stream_elm.features.history.stage import History
from stream_elm.features.history.words import Row, Wording
from stream_elm.guard.rules import MendingRules
from stream_elm.kernels.arrays import Floats, Ints
from stream_elm.kernels.compiler import direct, inner, kernel
from stream_elm.rows.batch import Entries, starts_of
from stream_elm.rows.encoder import PART, TOTAL
from stream_elm.rows.forms import ATTRIBUTE, FORM, HISTORY, WHOLE_STREAM

LEAST_SHARE_OF_PUSH = 0.25  # that history must be behind, for a reason to say what it saw


class _ColumnGroups(NamedTuple):
    """The columns of each owner, such as an attribute, laid out as in a CSR matrix."""

    owners: Ints
    starts: Ints  # owners + 1
    columns: Ints
    usual: Floats  # for each column of the encoder, its usual code
    total_of: Ints  # for each column of the encoder, the wide total that it is part of, or -1


class Reason(NamedTuple):
    """One attribute's part in an answer."""

    attribute: Hashable
    push: float  # towards the answer, in logits
    because: str | None = None  # what history saw, if that is behind much of the push


class Explainer:
    """Works out pushes for one ensemble and blend."""

    def __init__(self, ensemble: Ensemble, blend_weights: Floats, n_classes: int) -> None:
        self._ensemble = ensemble
        self._slopes = _blended_slopes(ensemble, blend_weights, n_classes)

    def of_attributes(self, rows: Entries, leaders: Ints, rivals: Ints) -> list[dict[int, float]]:
        """Return what each attribute adds to each row's logit of one class over another."""
        return self._pushes(self._by_attribute, rows, leaders, rivals)

    def of_history(self, rows: Entries, leaders: Ints, rivals: Ints) -> list[dict[int, float]]:
        """Return the same for each column of history, by its feature."""
        return self._pushes(self._by_history_column, rows, leaders, rivals)

    @functools.cached_property
    def _by_attribute(self) -> _ColumnGroups:
        return self._grouped(self._ensemble.encoder.credited)

    @functools.cached_property
    def _by_history_column(self) -> _ColumnGroups:
        features = self._ensemble.encoder.features
        return self._grouped(np.where(features & FORM == HISTORY, features, WHOLE_STREAM))

    def _grouped(self, owners: Ints) -> _ColumnGroups:
        """Group the columns by their owners. Those of `WHOLE_STREAM` are left out."""
        encoder = self._ensemble.encoder
        columns = np.flatnonzero(owners != WHOLE_STREAM)
        columns = columns[np.argsort(owners[columns], kind="stable")]
        distinct, n_columns = np.unique(owners[columns], return_counts=True)
        total_of = np.full(encoder.n_columns, -1)
        total_of[encoder.wide_sums[:, PART]] = encoder.wide_sums[:, TOTAL]
        return _ColumnGroups(distinct, starts_of(n_columns), columns, encoder.usual, total_of)

    def _pushes(
        self, groups: _ColumnGroups, rows: Entries, leaders: Ints, rivals: Ints
    ) -> list[dict[int, float]]:
        codes = self._ensemble.encoder.encode(rows)
        pushes = np.zeros((rows.size, len(groups.owners)))
        layer = self._ensemble.layer
        metric = self._ensemble.memory.metric
        _fill_pushes(layer, metric, self._slopes, groups, codes, leaders, rivals, pushes)
        owners = groups.owners.tolist()
        return [dict(zip(owners, row, strict=True)) for row in pushes.tolist()]


def reasons_of(
    row: Row,
    names: Mapping[int, Hashable],
    pushes: dict[int, float],
    history_pushes: dict[int, float],
    history: History | None,
) -> list[Reason]:
    """Return the reasons of the attributes that a row has, the largest push first.

    `pushes` is by attribute, and `history_pushes` by feature.
    """
    present = {feature & ATTRIBUTE for feature in row}
    own = {attribute: pushes[attribute] for attribute in sorted(pushes.keys() & present)}

    # A row can have its key's trend of a number that it lacks. The key then gets that credit.
    columns: dict[int, dict[int, float]] = defaultdict(dict)
    groups = history.plan.groups if history else {}
    for feature, push in history_pushes.items():
        if feature in row and (group := groups.get(feature & ~PLACE)):
            if group.other not in present:
                own[group.key] = own.get(group.key, 0.0) + push
            columns[group.other if group.other in present else group.key][feature] = push

    reasons = []
    for attribute, push in sorted(own.items(), key=lambda item: -item[1]):
        leading = _leading_column(columns[attribute], push)
        because = Wording(history).sentence(row, leading) if history and leading else None
        reasons.append(Reason(names[attribute], push, because))
    return reasons


def _leading_column(columns: dict[int, float], whole_push: float) -> int | None:
    """Return the column that pushes most an attribute's way, if history does enough of that."""
    sign = math.copysign(1, whole_push)
    agreeing = {feature: sign * push for feature, push in columns.items() if sign * push > 0}
    if not agreeing or sum(agreeing.values()) <= LEAST_SHARE_OF_PUSH * abs(whole_push):
        return None
    return max(agreeing, key=agreeing.__getitem__)


def _blended_slopes(ensemble: Ensemble, weights: Floats, n_classes: int) -> Slopes:
    """Return the blend's slopes. If it has none, the long ridge head stands in for all of it."""
    slopes = Slopes(
        nodes=np.zeros((n_classes, ensemble.layer.n_nodes), np.float32),
        columns=np.zeros((n_classes, ensemble.encoder.n_columns)),
    )
    for expert in ensemble.experts:
        expert.add_slopes(weights[ensemble.outputs_of(expert)], slopes)
    if not (slopes.nodes.any() or slopes.columns.any()):
        ensemble.ridge.add_slopes(np.array([weights.sum(), 0]), slopes)
    return slopes


@direct
@kernel
def _fill_pushes(
    layer: Layer,
    metric: Floats,
    slopes: Slopes,
    groups: _ColumnGroups,
    codes: Floats,
    leaders: Ints,
    rivals: Ints,
    pushes: Floats,
) -> None:
    """Write to `pushes`, which is rows × owners and starts as zeros."""
    n_nodes = len(layer.bias)
    inputs = np.empty(n_nodes, np.float32)  # of the nodes, for the row as it is
    moved = np.empty(n_nodes, np.float32)  # the same, with one owner's columns made ordinary
    node_leads = np.empty(n_nodes, np.float32)  # the slopes of the leader's lead
    for row in range(len(codes)):
        leader = leaders[row]
        rival = rivals[row]
        confine(codes[row], metric)
        for node in range(n_nodes):
            node_leads[node] = slopes.nodes[leader, node] - slopes.nodes[rival, node]
            inputs[node] = layer.bias[node]
        for column in range(codes.shape[1]):
            _add_column(layer, column, codes[row, column], inputs)
        _copy(inputs, moved)
        whole_lead = _lead_through_nodes(moved, node_leads)

        for owner in range(len(groups.owners)):
            is_ordinary = True
            for own in groups.columns[groups.starts[owner] : groups.starts[owner + 1]]:
                excess = codes[row, own] - groups.usual[own]
                for column in (own, groups.total_of[own]):
                    if excess and column >= 0:
                        if is_ordinary:
                            _copy(inputs, moved)
                        is_ordinary = False
                        _add_column(layer, column, -excess, moved)
                        slope = slopes.columns[leader, column] - slopes.columns[rival, column]
                        pushes[row, owner] += excess * slope
            if not is_ordinary:
                pushes[row, owner] += whole_lead - _lead_through_nodes(moved, node_leads)


@inner
def _copy(source: Floats, target: Floats) -> None:
    for node in range(len(source)):
        target[node] = source[node]


@inner
def _add_column(layer: Layer, column: int, code: float, inputs: Floats) -> None:
    """Add one column's code to the nodes' inputs."""
    if code:
        for node in range(len(inputs)):
            inputs[node] += code * layer.weights[column, node]


@inner
def _lead_through_nodes(inputs: Floats, node_leads: Floats) -> float:
    """Return the part of the lead that comes through the nodes. Rectifies `inputs` in place."""
    for node in range(len(inputs)):
        inputs[node] = max(inputs[node], np.float32(0))
    return dot(inputs, node_leads)


def renamed(
    reasons: list[Reason], rules: MendingRules, names: Collection[Hashable]
) -> list[Reason]:
    """Return a row's reasons by the names that the row has, and not those that the model knows."""
    return [each._replace(attribute=rules.name_in_rows(each.attribute, names)) for each in reasons]
