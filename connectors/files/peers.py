"""The River learners that `--compare` runs, on their default settings."""

from typing import Any

from river import compose, linear_model, preprocessing

PEERS = {
    "Adaptive random forest": "river.forest.ARFClassifier",
    "Hoeffding tree": "river.tree.HoeffdingTreeClassifier",
    "Softmax regression": f"{__name__}.softmax_regression",
}


def softmax_regression() -> Any:
    """A linear model needs its numbers scaled and its text one-hot."""
    numbers = compose.SelectType(int, float) | preprocessing.StandardScaler()
    text = compose.SelectType(str) | preprocessing.OneHotEncoder(drop_zeros=True)
    return (numbers + text) | linear_model.SoftmaxRegression()
