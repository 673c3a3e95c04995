"""Text: a level for the whole, and for several words also each word and each pair of them."""

import re
from itertools import pairwise

from stream_elm.schema.batch import LEVEL, WORD
from stream_elm.schema.encoders import Encoded
from stream_elm.schema.values import LONGEST_LEVEL, hashed

MOST_CHARACTERS, MOST_WORDS = 8192, 512  # about a page; the rest of a text is not read
_IDEOGRAPHS = "\u2e80-\u9fff"  # written without spaces, so each counts as a word
_SEVERAL = re.compile(rf"\s|[{_IDEOGRAPHS}]{{4}}")
_WORD = re.compile(rf"[^\W{_IDEOGRAPHS}]+|\S")
_ZEROS = str.maketrans("123456789", "0" * 9)  # a number's shape recurs, and its digits do not


def encode(text: str) -> Encoded:
    text = text.strip()[:MOST_CHARACTERS]
    level = hashed(text[:LONGEST_LEVEL])
    if not _SEVERAL.search(text):
        return (LEVEL,), (level,)
    words = _WORD.findall(text.lower().translate(_ZEROS))[:MOST_WORDS]
    tokens = dict.fromkeys([*words, *map(" ".join, pairwise(words))])
    return (LEVEL, *[WORD] * len(tokens)), (level, *map(hashed, tokens))
