"""Check that a column holds classes, and spell each class in one way."""

from collections.abc import Iterable
from typing import Any

from connectors.errors import UserError
from connectors.files.cells import Quantity
from connectors.files.settings import FileSettings
from connectors.files.table import fold, tidy
from connectors.pipeline.classes import Spellings, class_key, is_named, read_label
from connectors.pipeline.records import Unreadable
from connectors.pipeline.settings import Class
from stream_elm.serving import MAX_CLASSES, MISSING_WORDS

MIN_EVIDENCE = 10  # Fewer distinct values than this are taken for classes, whatever they are.
ID_SHARE = 0.9  # Of rows with a value of their own. Real classes repeat within a few rows.
_REMEDY = "Name another column in --label, or group its values into classes first"


class LabelColumn:
    """`sample` holds the first values, each with its place in the file."""

    def __init__(
        self,
        name: str,
        sample: Iterable[tuple[Any, str]],
        settings: FileSettings,
        warnings: list[str],
    ) -> None:
        self.name = name
        self._default = settings.default_label
        self._constant = settings.labels_constant
        self._unknown = settings.unknown_label
        self._told_of_constant = False
        self._warnings = warnings
        self._classes = Spellings((), MAX_CLASSES)
        self._lookalikes: dict[str, Class] = {}
        for named in (self._default, self._unknown):
            if named is not None:
                self._lookalikes[fold(str(named))] = named
        if self._constant is None:
            self._check([label for cell in sample if (label := _label(*cell)) is not None])

    def is_default(self, label: Class) -> bool:
        return self._default is not None and class_key(label) == class_key(self._default)

    def is_unknown(self, label: Class) -> bool:
        return is_named(label, self._unknown)

    def read(self, value: Any, place: str) -> Class | None:
        """Return a cell's class, or None if it has no label. `place` is for messages."""
        is_plain = self._constant is None and type(value) in (str, int, bool)
        if is_plain and (known := self._classes.find(value)) is not None and known == value:
            return known  # Spelt just as a label that has passed the checks below.
        label = _label(value, place)
        if label is None:
            return None
        if self.is_unknown(label):  # It is no class.
            return label
        if self._constant is not None and not self.is_default(label):
            label = self._as_constant(label, self._constant, place)
        if (known := self._classes.find(label)) is not None:
            return known
        if self._classes.admit(label) is None:
            raise UserError(
                f"{place}: {label!r} is past the limit of {MAX_CLASSES} classes; "
                f"the column {self.name!r} may be an id or a measurement. {_REMEDY}"
            )
        if str(label).lower() in MISSING_WORDS:
            self._warnings.append(
                f"took {label!r} ({place}) as a class; if it means no label, "
                "leave it empty or null, or name it in --unknown-label"
            )
        twin = self._lookalikes.setdefault(fold(str(label)).rstrip("."), label)
        if class_key(twin) != class_key(label):
            self._warnings.append(
                f"the label {label!r} ({place}) looks like {twin!r}, but is a class of its own"
            )
        return label

    def _as_constant(self, label: Class, constant: Class, place: str) -> Class:
        if class_key(label) != class_key(constant) and not self._told_of_constant:
            self._told_of_constant = True
            self._warnings.append(
                f"took the label {label!r} ({place}) and all others as {constant!r}, because of "
                "--labels-constant; leave the cell empty where no label came"
            )
        return constant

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
                f"{evidence}. {_REMEDY}"
            )
        if crowded:
            what = "an id or a measurement" if numeric else "an id"
            raise UserError(
                f"the label column {self.name!r} looks like {what}, not a class: "
                f"{evidence}. {_REMEDY}"
            )


def _label(value: Any, place: str) -> Class | None:
    try:
        return read_label(tidy(value) if isinstance(value, str) else value)
    except Unreadable as error:
        raise UserError(
            f"{place}: {error}; correct it, or name another column in --label"
        ) from None


def _is_fraction(number: Quantity) -> bool:
    return any(number.value(mark) % 1 for mark in number.marks())
