"""The River learners that `--compare` runs, on their default settings."""

from typing import Any

from river import compose, linear_model, multiclass, preprocessing

PEERS = {
    "Adaptive random forest": "river.forest.ARFClassifier",
    "Hoeffding tree": "river.tree.HoeffdingTreeClassifier",
    "Logistic regression": f"{__name__}.logistic_regression",
}


def logistic_regression() -> Any:
    """A linear model needs its numbers scaled and its text one-hot."""
    numbers = compose.SelectType(int, float) | preprocessing.StandardScaler()
    text = compose.SelectType(str) | preprocessing.OneHotEncoder(drop_zeros=True)
    # River's SoftmaxRegression has no intercept, which ruins it on uneven classes.
    return (numbers + text) | multiclass.OneVsRestClassifier(linear_model.LogisticRegression())
