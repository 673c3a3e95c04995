"""The logistic head: accumulators weighted for the log loss, for a stream of two classes.

With `p` a row's probability before it is learned and `z` its logit, the sums are HᵀWH and
Hᵀ(Wz + y − p), where W = p(1 − p). The ridge solve is then a Newton step of a logistic regression,
whose odds stay true far into the tail.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas
from scipy.special import expit

from stream_elm.network import ridge
from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.ridge import Sums

NODES = 128  # of the layer; more gain nothing, and the sums cost their square
COLUMN_PENALTY, NODE_PENALTY, CONSTANT_PENALTY = 3.0, 100.0, 0.01
HALF_LIFE = 200_000.0  # rows
NEWTON_STEPS = 6
HALVINGS = 8  # of a Newton step that raises the loss
SETTLED = 1e-3  # a step that gains less than this share of the loss is the last


@dataclass
class Logistic:
    """H is some of the columns, then the constant node and the first nodes."""

    columns: Ints
    prior: Floats  # the β that the penalty pulls towards
    beta: Floats
    sums: Sums

    @classmethod
    def untrained(cls, columns: Ints, offsets: Floats, n_nodes: int) -> "Logistic":
        """`offsets` weighs the columns into a logit that the head starts from."""
        prior = np.concatenate([offsets[columns], np.zeros(min(n_nodes, 1 + NODES))])
        return cls(columns, prior, prior.copy(), Sums.zero(len(prior), 1))

    def add(self, sums: Sums, rows: int) -> None:
        self.sums.add(sums, 0.5 ** (rows / HALF_LIFE))

    def solve(self) -> None:
        self.beta = self._solved()

    def fit(
        self,
        inputs: Floats,
        labels: Ints,
        weights: Floats,
        start: Floats,
        steps: int = NEWTON_STEPS,
    ) -> None:
        """Damped Newton steps from the logits `start`. The sums then stand for these rows."""
        signs, penalties = 1.0 - 2 * labels, self._penalties()

        def loss(beta: Floats) -> float:
            misfit = weights @ np.logaddexp(0, signs * (inputs @ beta))
            return float(misfit + penalties @ (beta - self.prior) ** 2 / 2)

        logits, least = start, loss(self.beta)
        for _ in range(steps):
            self.sums = weighted_sums(inputs, logits, labels, weights)
            step, before = self._solved() - self.beta, least
            for _ in range(HALVINGS):
                if (found := loss(self.beta + step)) < least:
                    self.beta, least = self.beta + step, found
                    break
                step /= 2
            logits = inputs @ self.beta
            if 0 < before - least < SETTLED * least:
                break
        # The sums are made to solve to this β, whether or not the steps have converged.
        whole = self.sums.gram + np.triu(self.sums.gram, 1).T
        self.sums.cross = (whole @ self.beta + penalties * (self.beta - self.prior))[:, None]

    def _penalties(self) -> Floats:
        penalties = np.full(len(self.beta), NODE_PENALTY)
        penalties[: len(self.columns)] = COLUMN_PENALTY
        penalties[len(self.columns)] = CONSTANT_PENALTY
        return penalties

    def _solved(self) -> Floats:
        penalties = self._penalties()
        cross = self.sums.cross + (penalties * self.prior)[:, None]
        return ridge.solve(self.sums.gram, cross, penalties)[:, 0]


def inputs(columns: Floats, outputs: Floats) -> Floats:
    """In float64, since sums of float32 go singular at these weights."""
    return np.hstack([columns, outputs[:, : 1 + NODES]], dtype=np.float64)


def weighted_sums(inputs: Floats, logits: Floats, labels: Ints, weights: Floats) -> Sums:
    if not len(inputs):
        return Sums.zero(inputs.shape[1], 1)
    chances = expit(logits)
    curvature = weights * chances * (1 - chances)
    upper = blas.dsyrk(1.0, (inputs * np.sqrt(curvature)[:, None]).T, lower=True).T
    cross = (curvature * logits + weights * (labels - chances)) @ inputs
    return Sums(upper, cross[:, None], float(weights.sum()))
