"""Turn the text of a delimited file's cells into numbers, booleans, text or nothing."""

import functools
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import mode

from connectors.errors import UserError
from connectors.files.table import tidy
from connectors.pipeline.classes import class_key
from stream_elm.serving import MAX_CLASSES, MISSING_WORDS, read_value

Value = float | int | bool | str | None

BOOLEANS = {"true": True, "false": False}
NOT_AVAILABLE = "NA"  # Or North America. So as a label it is a class, as it is on Kafka.
MARK_NAMES = {".": "point", ",": "comma"}
MAX_INTEGER_DIGITS = 18  # Longer ones overflow the 64 bits of most JSON readers.
MAX_CATEGORIES = 20  # Up to this many values such as 3G and 4G are categories, not amounts.
_SHORT_CELL = 16  # Text of up to this many characters is likely to repeat, and so is remembered.


def _number_pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = (
        rf"\d+|[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    )
    return re.compile(rf"(?:(?:{whole})(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?", re.ASCII)


_DIGITS = {".": _number_pattern(r"\.", ","), ",": _number_pattern(",", r"\.")}
_WHOLE = re.compile(rf"0|-?[1-9]\d{{0,{MAX_INTEGER_DIGITS - 1}}}", re.ASCII)
_PLAIN = re.compile(rf"(?:{_WHOLE.pattern}|-0)(?:\.\d+)?", re.ASCII)
_QUANTITY = re.compile(
    r"(?P<before>[-+(]?) ?(?P<currency>[$€£¥₹]?) ?(?P<sign>[-+(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'\u2019 ]*\d)?\.?(?:[eE][-+]?\d+)?)"
    r"(?P<after>[-)]?) ?(?P<unit>[^\d\s.,()+-][^\d\s()]{0,7})?(?P<end>\)?)",
    re.ASCII,
)


@dataclass(frozen=True)
class Quantity:
    """Text in the shape of a number, taken apart before its decimal mark is known."""

    digits: str
    negative: bool
    unit: str

    @classmethod
    def parse(cls, text: str) -> "Quantity | None":
        # NFKC turns full-width digits and no-break spaces into their plain forms.
        match = _QUANTITY.fullmatch(unicodedata.normalize("NFKC", text).replace("\u2212", "-"))
        if not match:
            return None
        signs = "".join(match.group("before", "sign", "after", "end"))
        if signs not in ("", "+", "-", "()"):  # Accountants write (5) or 5- for -5.
            return None
        if match["after"] == "-" and (match["unit"] or "").isalpha():  # A code, as 1719-DK is.
            return None
        return cls(match["digits"], signs in ("-", "()"), match["currency"] + (match["unit"] or ""))

    def marks(self) -> list[str]:
        """The decimal marks under which this is a number."""
        return [mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(self.digits)]

    def value(self, mark: str) -> float | int:
        plain = re.sub(rf"[^\deE+\-{mark}]", "", self.digits).replace(",", ".")
        number = (
            int(plain) if plain.isdigit() and len(plain) <= MAX_INTEGER_DIGITS else float(plain)
        )
        return -number if self.negative else number


class ColumnReader:
    """Reads one attribute's cells, in the way that its first cells show it to be written."""

    def __init__(self, name: str, sample: Iterable[str], warnings: list[str]) -> None:
        self.name = name
        self.mark: str | None = "."  # None: undecided, so a cell such as 1,234 is refused.
        self._warnings = warnings
        self._warned = False

        present = [cell for cell in sample if cell.lower() not in MISSING_WORDS]
        numbers = [q for cell in present if (q := Quantity.parse(cell)) and q.marks()]
        # Codes such as 12A and 7F end in all sorts of letters, and amounts in one unit.
        if len(set(numbers)) <= MAX_CATEGORIES or len({n.unit for n in numbers} - {""}) > 1:
            numbers = [number for number in numbers if not number.unit]
        self._may_be_numeric = not present or 2 * len(numbers) > len(present)
        self.numbers = numbers if self._may_be_numeric else []
        self._unit = mode(number.unit for number in self.numbers) if self.numbers else ""
        if self._unit:
            warnings.append(
                f"read column {name!r} as numbers, without their {self._unit!r}; "
                "if they are codes, name it in --nominal-attributes"
            )

    def read(self, cell: str, line: int) -> Value:
        if self.mark == "." and _PLAIN.fullmatch(cell):
            return float(cell) if "." in cell else int(cell)
        if not self._may_be_numeric:
            return _read_short_category(cell) if len(cell) <= _SHORT_CELL else read_category(cell)
        number = self._number(cell, line)
        if number is not None:
            return number
        value = read_category(cell)
        if self.numbers and isinstance(value, str) and not self._warned:
            self._warned = True
            self._warnings.append(
                f"column {self.name!r} holds numbers, but line {line} has {cell[:40]!r}; "
                "such cells were kept as text, unless --missing names them"
            )
        return value

    def _number(self, cell: str, line: int) -> float | int | None:
        quantity = Quantity.parse(cell)
        if not quantity or quantity.unit not in ("", self._unit):
            return None
        values = {mark: quantity.value(mark) for mark in quantity.marks()}
        if self.mark in values:
            return values[self.mark]
        if self.mark is None and len(set(values.values())) == 1:
            return next(iter(values.values()))
        if not values:
            return None
        place = f"line {line}, column {self.name!r}"
        if self.mark is None:
            raise UserError(
                f"{place}: {cell!r} is {values['.']} with a decimal point and {values[',']} "
                "with a decimal comma; say which with --decimal . or --decimal ,"
            )
        raise UserError(
            f"{place}: {cell!r} is not a number with a decimal {MARK_NAMES[self.mark]}; "
            "correct it, pass --decimal, or name the column in --nominal-attributes"
        )


class LabelReader:
    """Reads the label's cells, as the JSON values that they spell."""

    def __init__(self, warnings: list[str]) -> None:
        self._warnings = warnings
        self._blanks = {""}
        self._classes: dict[str, Value] = {}  # By the cell's text, so that each is parsed once.

    def read(self, cell: str, line: int) -> Value:
        if cell in self._classes:
            return self._classes[cell]
        value = cell if cell == NOT_AVAILABLE else read_category(cell)
        if value is None and cell not in self._blanks:  # It is how a CSV file spells null.
            self._blanks.add(cell)
            self._warnings.append(f"took the label {cell!r} (first on line {line}) as no label")
        label = None if value is None else class_key(value)
        if len(self._classes) < MAX_CLASSES:
            self._classes[cell] = label
        return label


def read_category(cell: str) -> Value:
    """Read a class or a category, in which only a plain whole number counts as a number."""
    lowered = cell.lower()
    if lowered in MISSING_WORDS:
        return None
    if _WHOLE.fullmatch(cell):
        return int(cell)
    return BOOLEANS.get(lowered, tidy(cell))


_read_short_category = functools.lru_cache(4096)(read_category)


def read_code(cell: str, _line: int) -> Value:
    """Read a cell of a column that is known to hold codes. There NA is one: North America."""
    if _WHOLE.fullmatch(cell):  # As most ids are.
        return int(cell)
    # pandas writes whole numbers with a point once their column has a gap.
    value = read_category(whole if _WHOLE.fullmatch(whole := cell.removesuffix(".0")) else cell)
    if value is None and isinstance(level := read_value(None, cell, nominal=True), str):
        return level
    return value


def decimal_mark(columns: Iterable[ColumnReader], delimiter: str) -> str | None:
    """The mark that most numbers show, or None where 1,234 or 1.234 could be read both ways."""
    numbers = [number for column in columns for number in column.numbers]
    votes = [marks[0] for number in numbers if len(marks := number.marks()) == 1]
    if votes:
        return mode(votes)
    # Spreadsheets switch to semicolons where the comma is the decimal mark.
    doubtful = delimiter == ";" or any("," in number.digits for number in numbers)
    return None if doubtful else "."
