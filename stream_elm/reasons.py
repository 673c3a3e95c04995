"""Why a row got its answer: how far its class's lead falls when an attribute is made ordinary.

An attribute is made ordinary by giving its columns their usual codes. Only the experts that have
slopes speak here; a vote or a tree has no part that is one attribute's.
"""

from typing import NamedTuple

import numpy as np

from stream_elm.experts.ensemble import Ensemble
from stream_elm.experts.expert import Slopes
from stream_elm.experts.layer import Layer, dot
from stream_elm.experts.memory import confine
from stream_elm.features.chain import credited_attributes
from stream_elm.kernels.arrays import Floats, Ints
from stream_elm.kernels.compiler import direct, inner, kernel
from stream_elm.rows.batch import Entries, starts_of
from stream_elm.rows.encoder import PART, TOTAL
from stream_elm.rows.forms import WHOLE_STREAM


class _ColumnGroups(NamedTuple):
    """The columns for which each attribute gets the credit, laid out as in a CSR matrix."""

    starts: Ints  # attributes + 1
    columns: Ints
    usual: Floats  # for each column of the encoder, its usual code
    total_of: Ints  # for each column of the encoder, the wide total that it is part of, or -1


class Explainer:
    """Works out reasons for one ensemble and blend."""

    def __init__(self, ensemble: Ensemble, blend_weights: Floats, n_classes: int) -> None:
        self._ensemble = ensemble
        self._slopes = _blended_slopes(ensemble, blend_weights, n_classes)

        encoder = ensemble.encoder
        credited = credited_attributes(encoder.features)
        attributes, n_columns = np.unique(credited, return_counts=True)
        total_of = np.full(encoder.n_columns, -1)
        total_of[encoder.wide_sums[:, PART]] = encoder.wide_sums[:, TOTAL]
        by_attribute = np.argsort(credited, kind="stable")
        self._attributes = attributes.tolist()
        self._groups = _ColumnGroups(starts_of(n_columns), by_attribute, encoder.usual, total_of)

    def pushes(self, rows: Entries, leaders: Ints, rivals: Ints) -> list[dict[int, float]]:
        """Return what each attribute adds to each row's logit of one class over another."""
        codes = self._ensemble.encoder.encode(rows)
        pushes = np.zeros((rows.size, len(self._attributes)))
        layer = self._ensemble.layer
        metric = self._ensemble.memory.metric
        _fill_pushes(layer, metric, self._slopes, self._groups, codes, leaders, rivals, pushes)

        by_attribute = [dict(zip(self._attributes, row, strict=True)) for row in pushes.tolist()]
        for row in by_attribute:
            row.pop(WHOLE_STREAM, None)
        return by_attribute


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
    """Write to `pushes`, which is rows × attributes and starts as zeros."""
    n_nodes = len(layer.bias)
    inputs = np.empty(n_nodes, np.float32)  # of the nodes, for the row as it is
    moved = np.empty(n_nodes, np.float32)  # the same, with one attribute made ordinary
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

        for attribute in range(len(groups.starts) - 1):
            is_ordinary = True
            for own in groups.columns[groups.starts[attribute] : groups.starts[attribute + 1]]:
                excess = codes[row, own] - groups.usual[own]
                for column in (own, groups.total_of[own]):
                    if excess and column >= 0:
                        if is_ordinary:
                            _copy(inputs, moved)
                        is_ordinary = False
                        _add_column(layer, column, -excess, moved)
                        slope = slopes.columns[leader, column] - slopes.columns[rival, column]
                        pushes[row, attribute] += excess * slope
            if not is_ordinary:
                pushes[row, attribute] += whole_lead - _lead_through_nodes(moved, node_leads)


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
