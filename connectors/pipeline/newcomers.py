"""Which labels become classes. A model keeps a class for good, so one must earn its place."""

import logging
from collections.abc import Iterable
from typing import Any

import msgspec

from connectors.errors import printable
from connectors.notices import Notices
from connectors.pipeline.classes import Spellings, class_key
from connectors.pipeline.packing import dump_served, load_served
from connectors.pipeline.records import Joined, Rejected
from connectors.pipeline.settings import Class
from stream_elm.serving import MAX_CLASSES

log = logging.getLogger(__name__)

KEY = "newcomers"  # in the state store
FREE_CLASSES = 8  # learned at first sight; so few, as each is in every prediction for good
MOST_HELD = MAX_CLASSES  # so that every class that has room can wait for its second label
_SUSPECT = 32  # labels in a row that each name another class, as no real set of classes does long

_Stored = list[tuple[bytes, Class, float]]


class Newcomers:
    """Once there are many classes, a new one's first label is held until it has a second."""

    def __init__(self, classes: Iterable[Any], expected: Iterable[Class | None] = ()) -> None:
        self.spellings = Spellings(classes, MAX_CLASSES)
        self.held: dict[Class, Joined] = {}
        self._expected = {class_key(label) for label in expected if label is not None}
        self._streak = 0
        self._notices = Notices(log)

    def admit(self, arrived: list[Joined]) -> tuple[list[Joined], list[Rejected]]:
        """The pairs to learn now, each with its class's spelling, and those never to be learned."""
        spelt = {label: self.spellings.find(label) for label in {pair.label for pair in arrived}}
        ready: list[Joined] = []
        rejected: list[Rejected] = []
        for pair in arrived:
            if (label := spelt[pair.label]) is None:
                self._meet(pair, ready, rejected)
            else:
                pair.label = label
                ready.append(pair)
        return ready, rejected

    def spelling(self, label: Class) -> Class | None:
        """The label's class, if it is one or may become one at first sight."""
        if len(self.spellings) < FREE_CLASSES or class_key(label) in self._expected:
            return self.spellings.admit(label)
        return self.spellings.find(label)

    def dumps(self) -> bytes:
        held = self.held.values()
        return msgspec.msgpack.encode([(dump_served(p.served), p.label, p.weight) for p in held])

    def restore(self, data: bytes | None) -> None:
        """Raises ValueError if it is damaged."""
        for served, label, weight in msgspec.msgpack.decode(data, type=_Stored) if data else ():
            self.held[class_key(label)] = Joined(None, load_served(served), label, weight)

    def _meet(self, pair: Joined, ready: list[Joined], rejected: list[Rejected]) -> None:
        key = class_key(pair.label)
        if key in self.held:
            self.spellings.admit(self.held[key].label)
        if (label := self.spelling(pair.label)) is not None:
            for each in filter(None, (self.held.pop(key, None), pair)):
                each.label = label
                ready.append(each)
            self._streak = 0
        elif len(self.spellings) >= MAX_CLASSES:
            rejected.append(_rejection(pair, f"is past the limit of {MAX_CLASSES} classes"))
        else:
            self.held[key] = pair
            if len(self.held) > MOST_HELD:
                oldest = self.held.pop(next(iter(self.held)))
                rejected.append(_rejection(oldest, "came once, and gave way to newer classes"))
            self._streak += 1
            if self._streak >= _SUSPECT:
                self._notices.warn(
                    "classes",
                    f"{self._streak:,} new classes have each come once, so the labels may be ids. "
                    "None is learned until it comes again. Check --labels-label-field",
                    f"such as '{printable(pair.label, 40)}'",
                )


def _rejection(pair: Joined, why: str) -> Rejected:
    return Rejected(pair.source, "too_many_classes", f"'{printable(pair.label, 40)}' {why}")
