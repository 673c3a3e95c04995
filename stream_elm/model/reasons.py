"""Why a row got its answer: how far its class's lead falls when an attribute is made ordinary."""

import numpy as np

from stream_elm.model.experts import LONG, ODDS, ODDS_SCALE, SHORT, Experts
from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.compiler import direct, kernel
from stream_elm.network.layer import activate, dot
from stream_elm.network.memory import confine
from stream_elm.schema.batch import STREAM, Entries


class Reasons:
    """The heads speak for the model: votes and trees have no part that is one attribute's."""

    def __init__(self, experts: Experts, blend: Floats) -> None:
        self._experts, encoder = experts, experts.encoder
        # An amount that is unusual for its card is the amount's doing.
        self.attributes, self._places = np.unique(encoder.partners(), return_inverse=True)
        self._order = np.argsort(self._places, kind="stable")
        self._total_of = np.full(len(encoder.slots), -1)
        self._total_of[encoder.totals[:, 0]] = encoder.totals[:, 1]
        self._weights = blend[[LONG, SHORT, ODDS]] / (1, 1, ODDS_SCALE)
        if not self._weights.any():
            self._weights = np.array([blend.sum(), 0, 0])

    def pushes(self, rows: Entries, leaders: Ints, rivals: Ints) -> list[dict[int, float]]:
        """For each row, what each attribute adds to the logit of one class over another."""
        found = np.zeros((rows.size, len(self.attributes)))
        codes, columns = (
            self._experts.encoder.encode(rows),
            (self._order, self._places, self._total_of),
        )
        _push(self._experts, self._weights, columns, codes, leaders, rivals, found)
        attributes = self.attributes.tolist()
        pushes = [dict(zip(attributes, row, strict=True)) for row in found.tolist()]
        for row in pushes:
            row.pop(STREAM, None)
        return pushes


@direct
@kernel
def _push(  # noqa: C901
    experts: Experts, weights: Floats, columns: tuple[Ints, Ints, Ints],
    codes: Floats, leaders: Ints, rivals: Ints, out: Floats,
) -> None:  # fmt: skip
    encoder, layer, betas, odds, _, memory = experts
    order, places, total_of = columns
    n_nodes = len(layer.bias)
    inputs, moved = np.empty(n_nodes, np.float32), np.empty(n_nodes, np.float32)
    lead, direct_lead = np.empty(n_nodes, np.float32), np.empty(codes.shape[1])
    for row in range(len(codes)):
        confine(codes[row], memory.metric)
        lead[:], direct_lead[:] = 0, 0
        for label, sign in ((leaders[row], 1), (rivals[row], -1)):
            for head in range(len(betas) if label < betas.shape[1] else 0):
                for node in range(n_nodes):
                    lead[node] += sign * weights[head] * betas[head, label, node]
            for node in range(odds.nodes.shape[1] if label < len(odds.nodes) else 0):
                lead[node] += sign * weights[2] * odds.nodes[label, node]
            for at in range(len(odds.columns) if label < len(odds.direct) else 0):
                direct_lead[odds.columns[at]] += sign * weights[2] * odds.direct[label, at]
        activate(layer, codes[row], moved)
        whole = dot(moved, lead)
        for node in range(n_nodes):
            moved[node] = inputs[node] = layer.bias[node]
        for column in range(codes.shape[1]):
            for node in range(n_nodes if codes[row, column] else 0):
                moved[node] = inputs[node] = (
                    inputs[node] + codes[row, column] * layer.weights[column, node]
                )
        touched = False
        for at in range(len(order)):
            place, change = places[order[at]], codes[row, order[at]] - encoder.usual[order[at]]
            for column in (order[at], total_of[order[at]]):
                if change and column >= 0:
                    out[row, place] += change * direct_lead[column]
                    for node in range(n_nodes):
                        moved[node] -= change * layer.weights[column, node]
                    touched = True
            if touched and (at + 1 == len(order) or places[order[at + 1]] != place):
                for node in range(n_nodes):
                    moved[node] = max(moved[node], np.float32(0))
                out[row, place] += whole - dot(moved, lead)
                for node in range(n_nodes):
                    moved[node] = inputs[node]
                touched = False
