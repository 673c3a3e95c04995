"""The blend: logits as a weighted sum of the experts' scores, fitted online to the log loss."""

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import lapack

from stream_elm.network.arrays import Floats, Ints, kernel

START = (2.0, 2.0, 0.0, 1.0)  # long head, short head, recent vote, nearest vote
PRIOR = 3.0  # the curvature that the Hessian forgets towards; more makes the weights steadier
KEEP = 0.999  # of the Hessian, a row
LONGEST_STEP = 1.0
LOWEST = -100.0


@dataclass
class Blend:
    weights: Floats = field(default_factory=lambda: np.array(START))
    hessian: Floats = field(default_factory=lambda: np.zeros((len(START), len(START))))

    def scale(self) -> float:
        """Logits over this are scores whose range holds still while the weights move."""
        return max(float(np.abs(self.weights).sum()), 1e-6)

    def step(self, experts: Floats, labels: Ints, weights: Floats) -> None:
        """One Newton step on scores (rows × experts × classes) taken before their rows' labels."""
        self.hessian *= KEEP ** len(labels)
        gradient = _descend(experts, labels, weights, self.weights, self.hessian)
        _, step, _ = lapack.dposv(self.hessian + PRIOR * np.eye(len(gradient)), gradient)
        self.weights = np.maximum(LOWEST, self.weights - step / max(1.0, np.abs(step).max() / LONGEST_STEP))


@kernel
def probabilities(experts: Floats, weights: Floats, shift: Floats) -> Floats:
    """The softmax of each row's blended scores plus `shift`."""
    out = np.empty((len(experts), len(shift)))
    for row in range(len(out)):
        top = -np.inf
        for label in range(len(shift)):
            logit = shift[label]
            for expert in range(len(weights)):
                logit += weights[expert] * experts[row, expert, label]
            out[row, label] = logit
            top = max(top, logit)
        total = 0.0
        for label in range(len(shift)):
            out[row, label] = np.exp(out[row, label] - top)
            total += out[row, label]
        for label in range(len(shift)):
            out[row, label] = min(out[row, label] / total, 1.0)
    return out


@kernel
def _descend(
    experts: Floats, labels: Ints, row_weights: Floats, weights: Floats, hessian: Floats
) -> Floats:
    """Return the log loss's gradient, and add its Hessian to `hessian`."""
    n_experts, n_classes = experts.shape[1:]
    chances = probabilities(experts, weights, np.zeros(n_classes))
    gradient, mean = np.zeros(n_experts), np.zeros(n_experts)
    usual = row_weights.sum() / len(labels)
    for row in range(len(labels)):
        weight = row_weights[row] / usual
        for i in range(n_experts):
            mean[i] = 0.0
            for label in range(n_classes):
                mean[i] += chances[row, label] * experts[row, i, label]
            gradient[i] += weight * (mean[i] - experts[row, i, labels[row]])
        for i in range(n_experts):
            for j in range(n_experts):
                moment = 0.0
                for label in range(n_classes):
                    moment += chances[row, label] * experts[row, i, label] * experts[row, j, label]
                hessian[i, j] += weight * (moment - mean[i] * mean[j])
    return gradient
