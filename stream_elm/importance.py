"""How much each attribute matters to the model, from the importance of its columns."""

from collections.abc import Hashable

import numpy as np

from stream_elm.network.arrays import Floats, one_blas_thread
from stream_elm.predictor import Predictor
from stream_elm.schema.presence import Presence
from stream_elm.schema.vocabulary import Vocabulary


def by_line(predictor: Predictor, presence: Presence, vocabulary: Vocabulary) -> Floats:
    """For each line of `presence`. Those with columns have mean 1, and the rest 0."""
    with one_blas_thread():
        squares = predictor.importance() ** 2
    owners = vocabulary.owners[predictor.encoder.tokens]
    importance = np.sqrt(np.bincount(owners, squares, len(vocabulary.keys))[presence.attributes])
    return np.asarray(importance * len(np.unique(owners)) / max(importance.sum(), 1e-300))


def by_name(
    predictor: Predictor, presence: Presence, vocabulary: Vocabulary
) -> dict[Hashable, float]:
    """The active attributes, most important first."""
    importance = by_line(predictor, presence, vocabulary)
    active = np.flatnonzero(~np.isin(presence.attributes, presence.retired()))
    active = active[np.argsort(-importance[active], kind="stable")]
    names = vocabulary.names(presence.attributes[active])
    return dict(zip(names, importance[active].tolist(), strict=True))
