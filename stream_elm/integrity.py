"""Checks that loaded arrays fit each other. The kernels index them without bounds checks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_elm.learner import Learner
from stream_elm.network import memory as votes
from stream_elm.network.decision import STRENGTHS
from stream_elm.network.density import BINS
from stream_elm.network.drift import BLOCKS
from stream_elm.predictor import N_EXPERTS, Predictor
from stream_elm.schema.presence import N_FIELDS


def check_prediction(
    predictor: Predictor, blend: NDArray[Any], shift: NDArray[Any], n_classes: int, n_tokens: int
) -> None:
    """Raises ValueError unless a prediction stays inside these arrays."""
    encoder, memory = predictor.encoder, predictor.memory
    columns, links = len(encoder.tokens), len(encoder.linked)
    nodes, slots = len(predictor.layer.bias), len(memory.labels)
    _shapes((columns,), encoder.centre, encoder.scale, encoder.usual)
    _shapes((links, links), encoder.precision)
    _shapes((columns, nodes), predictor.layer.weights)
    _shapes((2, min(n_classes, predictor.betas.shape[1]), nodes), predictor.betas)
    _shapes((max(1, columns), slots), memory.codes)
    _shapes((slots,), memory.norms, memory.weights)
    _shapes((columns, 3), memory.metric)
    _shapes((N_EXPERTS,), blend)
    _shapes((n_classes,), shift)
    _indices(encoder.tokens, n_tokens)
    _indices(encoder.linked, columns)
    _indices(memory.labels, max(1, n_classes))
    _require(0 < slots <= votes.MOST_ROWS and slots % votes.LANES == 0 and memory.count >= 0)


def check_learner(learner: Learner, n_classes: int) -> None:
    """Raises ValueError unless learning stays inside these arrays."""
    n_tokens, nodes = len(learner.vocabulary.keys), len(learner.predictor.layer.bias)
    window, decision = learner.window, learner.decision
    for predictor in (learner.predictor, *learner.past):
        check_prediction(predictor, learner.blend.weights, decision.shift, n_classes, n_tokens)
    _shapes((nodes, nodes), learner.heads.long.gram, learner.heads.short.gram)
    _shapes((N_EXPERTS, N_EXPERTS), learner.blend.hessian)
    _shapes((BLOCKS, 2), learner.watch.blocks)
    _shapes((n_classes,), learner.class_counts, decision.counts)
    _shapes((n_classes, 2, BINS), decision.histograms)
    _shapes((2, len(STRENGTHS), n_classes), decision.trials)
    _shapes((len(learner.presence.attributes), N_FIELDS), learner.presence.table)
    _shapes((window.size + 1,), window.starts)
    _shapes((window.size,), window.labels, window.weights, window.numbers)
    _shapes((window.starts[-1],), window.tokens, window.values)
    _require(window.starts[0] == 0 and (np.diff(window.starts) >= 0).all())
    _indices(window.tokens, n_tokens)
    _indices(window.labels, n_classes)
    _indices(learner.presence.attributes, n_tokens)


def _shapes(shape: tuple[int, ...], *arrays: NDArray[Any]) -> None:
    _require(all(array.shape == shape for array in arrays))


def _indices(array: NDArray[Any], limit: int) -> None:
    _require(((array >= 0) & (array < limit)).all())


def _require(holds: Any) -> None:
    if not holds:
        raise ValueError("its arrays do not fit each other")
