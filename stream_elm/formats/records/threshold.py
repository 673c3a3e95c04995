"""The threshold, the operating point, and what a `KDEThreshold` has learned."""

from collections.abc import Hashable

from stream_elm.decision.density import BINS
from stream_elm.decision.operating_point import OperatingPoint
from stream_elm.decision.threshold import STRENGTHS, Threshold
from stream_elm.decision.wrapped import WrappedThreshold
from stream_elm.fields import FloatArray, Inline, Plain, Record, Sizes, Whole, require
from stream_elm.formats.records.rows import ClassLabels
from stream_elm.rows.labels import Classes

OPERATING_POINT = Record(OperatingPoint, {name: Plain() for name in OperatingPoint._fields})


def _check_threshold(threshold: Threshold, _: Sizes) -> None:
    require(threshold.class_shares.any() or not threshold.n_classes, "class_shares")


# Its goal is not stored. Whoever reads it sets that from the operating point.
THRESHOLD = Record(
    Threshold,
    {
        "histograms": FloatArray("classes", 2, BINS, least=0),
        "support": FloatArray("classes", 2, least=0),
        "class_shares": FloatArray("classes", least=0),
        "trials": FloatArray(2, len(STRENGTHS), "classes", least=0),
        "offsets": FloatArray(2, "classes"),
        "shift": FloatArray("classes"),
    },
    _check_threshold,
)


def _wrapped_threshold(
    labels: list[Hashable], point: OperatingPoint, threshold: Threshold, learned: int
) -> WrappedThreshold:
    classes = Classes(labels)
    threshold.goal = point.goal(classes)
    return WrappedThreshold(point, classes, threshold, learned)


WRAPPED_THRESHOLD = Record(
    _wrapped_threshold,
    {
        "classes": ClassLabels(attribute="classes.labels"),
        "point": Inline(OPERATING_POINT),
        "threshold": Inline(THRESHOLD),
        "learned": Whole(),
    },
)
