"""A list of text: a set of keys, in no order."""

from collections.abc import Hashable, Iterable
from typing import Any

from stream_elm.schema.batch import MEMBER, levels
from stream_elm.schema.encoders import Encoded

MOST_MEMBERS = 256  # of a larger set, those with the least hashes stand for the rest


def encode(name: Hashable, members: Iterable[Any]) -> Encoded:
    hashes = sorted(set(levels(name, members)))[:MOST_MEMBERS]
    return [MEMBER] * len(hashes), hashes
