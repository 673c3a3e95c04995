"""The blend: logits as a weighted sum of the experts' scores, fitted online to the log loss."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import nnls

from stream_elm.network.arrays import Floats, Ints
from stream_elm.network.compiler import inner, kernel

START = (2.0, 2.0, 0.0, 0.0, 0.0, 0.0, 1.0)  # in the order of the experts
PRIOR = 3.0  # the curvature that the Hessian forgets towards; more makes the weights steadier
KEEP = 0.999  # of the Hessian, a row
STEADY_PRIOR, STEADY_KEEP = 0.1, 0.9998  # the same, once experts give logits that need little help
LONGEST_STEP = 1.0
SWEEPS = 50  # of coordinate descent; the experts agree so much that it converges slowly


@dataclass
class Blend:
    weights: Floats = field(default_factory=lambda: np.array(START))
    hessian: Floats = field(default_factory=lambda: np.zeros((len(START), len(START))))

    def scale(self) -> float:
        """Logits over this are scores whose range holds still while the weights move."""
        return max(float(self.weights.sum()), 1e-6)

    def step(self, experts: Floats, labels: Ints, weights: Floats, steady: bool = False) -> None:
        """One Newton step on scores (rows × experts × classes) taken before their rows' labels."""
        self.hessian *= (STEADY_KEEP if steady else KEEP) ** len(labels)
        gradient = _descend(experts, labels, weights, self.weights, self.hessian)
        self.weights = (_exact_newton if steady else _newton)(self.weights, gradient, self.hessian)


def _exact_newton(weights: Floats, gradient: Floats, hessian: Floats) -> Floats:
    """Coordinate descent would hardly move along the one direction that has little curvature."""
    damping = STEADY_PRIOR + 1e-9 * hessian.trace()
    root = np.linalg.cholesky(hessian + damping * np.eye(len(weights)))
    target = root.T @ weights - np.linalg.solve(root, gradient)
    step = nnls(root.T, target, maxiter=200)[0] - weights
    step *= LONGEST_STEP / max(LONGEST_STEP, np.abs(step).max())
    return np.asarray(np.maximum(weights + step, 0))


@kernel
def _newton(weights: Floats, gradient: Floats, hessian: Floats) -> Floats:
    """The step that keeps every weight at or above zero, by coordinate descent."""
    step = np.zeros(len(weights))
    for _ in range(SWEEPS):
        for i in range(len(step)):
            slope = gradient[i] + PRIOR * step[i]
            for j in range(len(step)):
                slope += hessian[i, j] * step[j]
            step[i] = max(step[i] - slope / (hessian[i, i] + PRIOR), -weights[i])
    longest = LONGEST_STEP
    for change in step:
        longest = max(longest, abs(change))
    for i in range(len(step)):
        step[i] = weights[i] + step[i] * LONGEST_STEP / longest
    return step


@inner
def combine(experts: Floats, weights: Floats, shift: Floats, logits: Floats) -> None:
    for row in range(len(logits)):
        for label in range(len(shift)):
            logit = 0.0
            for expert in range(len(weights)):
                logit += weights[expert] * experts[row, expert, label]
            logits[row, label] = logit + shift[label]


@kernel
def softmax(logits: Floats) -> None:
    """Turn each row of logits into probabilities, in place."""
    for row in logits:
        top, total = -np.inf, 0.0
        for logit in row:
            top = max(top, logit)
        for label in range(len(row)):
            row[label] = np.exp(row[label] - top)
            total += row[label]
        for label in range(len(row)):
            row[label] = min(row[label] / total, 1.0)


@kernel
def _descend(
    experts: Floats, labels: Ints, row_weights: Floats, weights: Floats, hessian: Floats
) -> Floats:
    """Return the log loss's gradient, and add its Hessian to `hessian`."""
    n_experts, n_classes = experts.shape[1:]
    chances = np.empty((len(labels), n_classes))
    combine(experts, weights, np.zeros(n_classes), chances)
    softmax(chances)
    gradient, mean = np.zeros(n_experts), np.zeros(n_experts)
    for row in range(len(labels)):
        weight = row_weights[row]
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
