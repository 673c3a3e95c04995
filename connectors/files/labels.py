"""Check that a column holds classes, and spell each class in one way."""

from collections.abc import Iterable
from typing import Any

from connectors.errors import UserError
from connectors.files.cells import MISSING, Quantity
from connectors.files.table import fold, tidy
from connectors.pipeline.classes import Classes, class_key, read_label
from connectors.pipeline.records import Unreadable
from connectors.pipeline.settings import Class
from stream_elm.serving import MAX_CLASSES

MIN_EVIDENCE = 10  # Fewer distinct values than this are taken for classes, whatever they are.
ID_SHARE = 0.9  # Of rows with a value of their own. Real classes repeat within a few rows.
MANY_NUMBERS = 50  # More whole numbers than this may be classes, but are more often ages or counts.


class LabelColumn:
    """`sample` holds the first values, each with its place in the file."""

    def __init__(self, name: str, sample: Iterable[tuple[Any, str]], warnings: list[str]) -> None:
        self.name = name
        self._warnings = warnings
        self._classes = Classes((), MAX_CLASSES)
        self._lookalikes: dict[str, Class] = {}
        self._check([label for cell in sample if (label := _label(*cell)) is not None])

    def read(self, value: Any, place: str) -> Class | None:
        label = _label(value, place)
        if label is None:
            return None
        if (known := self._classes.find(label)) is not None:
            return known
        if self._classes.admit(label) is None:
            raise UserError(
                f"{place}: {label!r} is past the limit of {MAX_CLASSES} classes; "
                f"the column {self.name!r} may be an id or a measurement"
            )
        if str(label).lower() in MISSING:  # JSON and Parquet have a null, so text is text.
            self._warnings.append(f"took {label!r} ({place}) as a class; null means no label")
        twin = self._lookalikes.setdefault(fold(str(label)).rstrip("."), label)
        if twin != label:
            self._warnings.append(
                f"the label {label!r} ({place}) looks like {twin!r}, but is a class of its own"
            )
        return label

    def _check(self, labels: list[Class]) -> None:
        distinct = list(dict.fromkeys(map(class_key, labels)))
        if len(distinct) < MIN_EVIDENCE:
            return
        evidence = (
            f"{len(distinct):,} different values in its first {len(labels):,} labels, such as "
            + ", ".join(repr(label)[:30] for label in distinct[:3])
        )
        numbers = [number for label in distinct if (number := Quantity.parse(str(label)))]
        numeric = len(numbers) > ID_SHARE * len(distinct)
        fractions = sum(_is_fraction(number) for number in numbers)
        unique = len(distinct) > ID_SHARE * len(labels)
        crowded = unique or len(distinct) > MAX_CLASSES
        if numeric and ((crowded and fractions) or fractions > 2 * MIN_EVIDENCE):
            raise UserError(
                f"the label column {self.name!r} looks like a measurement, not a class: "
                f"{evidence}. Group its values into classes first"
            )
        if crowded:
            what = "an id or a measurement" if numeric else "an id"
            raise UserError(
                f"the label column {self.name!r} looks like {what}, not a class: {evidence}"
            )
        if numeric and len(distinct) > MANY_NUMBERS:
            self._warnings.append(
                f"the label column {self.name!r} may be a measurement ({evidence}); "
                "each value was taken as a class"
            )


def _label(value: Any, place: str) -> Class | None:
    try:
        return read_label(tidy(value) if isinstance(value, str) else value)
    except Unreadable as error:
        raise UserError(f"{place}: {error}") from None


def _is_fraction(number: Quantity) -> bool:
    return any(number.value(mark) % 1 for mark in number.marks())
