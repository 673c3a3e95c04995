"""HᵀH and HᵀT of some rows. They add, so they can be computed on any thread or machine."""

from dataclasses import dataclass

import numpy as np

from stream_elm.model.basis import Basis
from stream_elm.model.experts import Odds
from stream_elm.network import logistic, sampling
from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.ridge import Sums, one_hot


@dataclass(frozen=True)
class Statistics:
    basis: Basis
    rows: int
    squares: Sums  # for the two ridge heads
    log_loss: Sums | None  # for the logistic head, if there is one

    @classmethod
    def of(
        cls,
        basis: Basis,
        odds: Odds,
        rows: tuple[Floats, Ints, Floats],
        lots: Floats | None = None,
    ) -> "Statistics":
        """`rows` is codes, labels and weights. Given `lots`, the log loss takes only a sample."""
        codes, labels, weights = rows
        outputs = basis.layer.outputs(codes)
        squares = Sums.of(outputs, one_hot(labels, basis.n_classes), weights)
        if not odds.is_logistic():
            return cls(basis, len(labels), squares, None)
        logits = odds.logits(codes, outputs)[:, 1].astype(np.float64)
        if lots is not None:
            chances = sampling.surprises(logits, labels)
            kept = np.flatnonzero(lots < chances)
            codes, outputs, logits, labels = codes[kept], outputs[kept], logits[kept], labels[kept]
            weights = weights[kept] / chances[kept]
        inputs = logistic.inputs(codes[:, odds.columns], outputs)
        return cls(
            basis, len(rows[1]), squares, logistic.weighted_sums(inputs, logits, labels, weights)
        )

    def check(self, basis: Basis) -> None:
        if self.basis is not basis and self.basis.number != basis.number:
            raise ValueError("statistics of different bases cannot be added")

    def __add__(self, other: "Statistics") -> "Statistics":
        self.check(other.basis)
        log_loss = self.log_loss + other.log_loss if self.log_loss and other.log_loss else None
        return Statistics(
            self.basis, self.rows + other.rows, self.squares + other.squares, log_loss
        )
