"""Turns a document of format 2, from release 2.0, into one of format 3, whose reader checks it.

Format 3 adds history, the guard and the ceiling on alerts. A model of format 2 has seen nothing
of them yet, and starts each with its next rows.
"""

from stream_elm.features.chain import credited_attributes
from stream_elm.fields import Document
from stream_elm.formats.records.guard import GUARD, RULES
from stream_elm.guard.guard import Guard
from stream_elm.guard.rules import NO_RULES
from stream_elm.kernels.arrays import no_ints


def snapshot(old: Document) -> Document:
    return {
        **old,
        "experts": _experts(old["experts"]),
        "clock": None,
        "history": None,
        "rules": RULES.write(NO_RULES),
        "ceiling": None,
    }


def model(old: Document) -> Document:
    return {
        **old,
        "trainer": _trainer(old["trainer"]) | {"journal": _journal(old["trainer"]["journal"])},
        "guard": GUARD.write(Guard()),
        "ceiling": None,
        "keeps_history": True,
        "clock": None,
        "measures_delay": False,
        "observes_on_predict": False,
        "history": None,
        "observed": None,
        "echo": old["echo"] and {**old["echo"], "history": None},
    }


def _trainer(old: Document) -> Document:
    pending = old["pending"]
    return {
        **old,
        "fit": _fit(old["fit"]),
        "tuning": {**old["tuning"], "past": list(map(_experts, old["tuning"]["past"]))},
        "pending": pending and {**pending, "fit": _fit(pending["fit"]), "failed_groups": no_ints()},
        "history_choice": {"failed_at": [], "has_begun": False},
    }


def _journal(old: Document) -> Document:
    added = {"observed": 0, "detail": "", "entity": None}
    return {**old, "latest": [change | added for change in old["latest"]]}


def _fit(old: Document) -> Document:
    return {**old, "experts": _experts(old["experts"])}


def _experts(old: Document) -> Document:
    return {**old, "column_credits": credited_attributes(old["column_slots"])}
