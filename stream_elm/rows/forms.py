"""The layout of a feature, which is the 64-bit number that says what an entry's value is.

    | the attribute's id: 44 bits | form: 4 bits | index: 16 bits |

One value of a row can give several entries. The text "two words" gives a `LEVEL` for the whole
and a `WORD` for each word, and a time gives `TIME`, `MOMENT` and `CALENDAR` entries. The form says
which of these an entry is, and the index tells apart entries of one form. The forms' numbers are
stored, so they never change.
"""

from typing import Any

from stream_elm.kernels.compiler import inner

# Masks for the three parts.
INDEX = 0xFFFF
FORM = 0xF0000
ATTRIBUTE = ~(FORM | INDEX)

WHOLE_STREAM = 0  # stands as the attribute of features that describe the stream as a whole

# Quantities. The value is a number.
NUMBER = 0x00000  # so a plain number's feature is its attribute's id
VECTOR = 0x10000  # one place of a list of numbers
TIME = 0x20000  # the sine and cosine of a time's hour, and whether it is a weekend
MOMENT = 0x30000  # a time's seconds since 1970. It never recurs, so only history reads it

# Tokens. The value is a whole number, usually a hash, that only tells tokens apart.
LEVEL = 0x40000  # a category's level, or a key such as a card's id
MEMBER = 0x50000  # of a set
WORD = 0x60000  # a word of a text, or a pair of words
CALENDAR = 0x70000  # a time's hour, and its day of the week

# Derived by a feature stage. The value is a number.
DEVIATION = 0x80000  # of one of the row's numbers, from the mean of its key's earlier rows
DERIVED = 0x90000  # any other derived quantity
PROFILE = 0xA0000  # a logit: the share of a class among a key's earlier rows
WIDE = 0xB0000  # a logit: one attribute's part of the wide model's answer
HISTORY = 0xC0000  # what a key has been doing

FIRST_TOKEN = LEVEL
FIRST_DERIVED = DEVIATION


@inner
def is_token(feature: int) -> bool:
    """Return whether the feature's value is a token. For kernels; NumPy code has `are_tokens`."""
    return FIRST_TOKEN <= feature & FORM < FIRST_DERIVED


def are_tokens(features: Any) -> Any:
    """Return whether each feature's value is a token."""
    forms = features & FORM
    return (forms >= FIRST_TOKEN) & (forms < FIRST_DERIVED)


def are_logits(features: Any) -> Any:
    """Return whether each feature's value is a logit."""
    forms = features & FORM
    return (forms == PROFILE) | (forms == WIDE)


is_logit = inner(are_logits)


def short_id(attribute: Any) -> Any:
    """Return the 16 bits of an attribute's id that fit in an index.

    A `DEVIATION` belongs to its key's attribute, and its index names the number in this way.
    """
    return attribute >> 20 & INDEX


short_id_in_kernel = inner(short_id)
