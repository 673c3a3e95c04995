"""The River learners that `--compare` runs, on their default settings.

River must be told which attributes are categories, and fails on text in any other.
"""

import json
import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from river import compose, forest, linear_model, multiclass, preprocessing, tree

from connectors.files.labels import ID_SHARE
from connectors.pipeline.classes import class_key
from connectors.pipeline.records import Row
from connectors.pipeline.settings import ModelSettings


def peer_settings(
    sample: list[Row], nominal: Collection[str], seed: int | None
) -> dict[str, ModelSettings]:
    arguments = {"nominal": json.dumps(sorted({*nominal, *_categories(sample)}))}
    return {
        name: ModelSettings(
            classifier=f"{__name__}.{make.__name__}", classifier_args=arguments, seed=seed
        )
        for name, make in (
            ("Adaptive random forest", random_forest),
            ("Hoeffding tree", hoeffding_tree),
            ("Logistic regression", logistic_regression),
        )
    }


def _categories(sample: list[Row]) -> Iterator[str]:
    """The attributes that are mostly text which repeats. JSON may hold numbers as text."""
    columns: defaultdict[str, list[Any]] = defaultdict(list)
    for row in sample:
        for name, value in row.items():
            if value is not None:
                columns[name].append(class_key(value))
    for name, values in columns.items():
        texts = [value for value in values if isinstance(value, str)]
        if 2 * len(texts) > len(values) and len(set(texts)) <= ID_SHARE * len(texts):
            yield name


def random_forest(nominal: list[str], seed: int | None = None) -> Any:
    return _typed(nominal) | forest.ARFClassifier(nominal_attributes=nominal, seed=seed)


def hoeffding_tree(nominal: list[str]) -> Any:
    return _typed(nominal) | tree.HoeffdingTreeClassifier(nominal_attributes=nominal)


def logistic_regression(nominal: list[str]) -> Any:
    numbers = compose.SelectType(float) | preprocessing.StandardScaler()
    text = compose.SelectType(str) | preprocessing.OneHotEncoder(drop_zeros=True)
    # River's SoftmaxRegression has no intercept, which ruins it on uneven classes.
    model = multiclass.OneVsRestClassifier(linear_model.LogisticRegression())
    return _typed(nominal) | (numbers + text) | model


def _typed(nominal: Collection[str]) -> Any:
    """Categories as text, and all else as numbers. What is neither is left out."""
    categories = frozenset(nominal)

    def convert(row: Row) -> Row:
        typed: Row = {}
        for name, value in row.items():
            with suppress(TypeError, ValueError, OverflowError):
                if name in categories:
                    typed[name] = str(value)
                elif math.isfinite(number := float(value)):
                    typed[name] = number
        return typed

    return compose.FuncTransformer(convert)
