"""Turns a document of format 2, from release 2.0, into one of format 3, whose reader checks it.

Format 3 adds history, the guard and the ceiling on alerts. A model of format 2 has seen nothing
of them yet, and starts each with its next rows.
"""

import numpy as np

from stream_elm.decision import shares
from stream_elm.features.chain import credited_attributes
from stream_elm.features.profiles.layout import N_TRACKED
from stream_elm.fields import Document
from stream_elm.formats.records.guard import GUARD, RULES
from stream_elm.guard.guard import Guard
from stream_elm.guard.rules import NO_RULES
from stream_elm.kernels.arrays import no_ints

_TIME_RULES = {"time_format": None, "iso_only": True}


def snapshot(old: Document) -> Document:
    added = {"clock": None, "rules": RULES.write(NO_RULES), "ceiling": None}
    return {**_stages(old), "experts": _experts(old["experts"]), **added, **_TIME_RULES}


def model(old: Document) -> Document:
    return {
        **_stages(old),
        "trainer": _trainer(old["trainer"]),
        "guard": GUARD.write(Guard()),
        "ceiling": None,
        "keeps_history": True,
        "clock": None,
        **_TIME_RULES,
        "measures_delay": False,
        "observes_on_predict": False,
        "observed": None,
        "echo": old["echo"] and _stages(old["echo"]),
    }


def _stages(old: Document) -> Document:
    """Return a document that holds feature stages, with what those have gained."""
    profiles = old["tables"] and {**old["tables"], "tracked_since": np.zeros(N_TRACKED, np.int64)}
    return {**old, "tables": profiles, "history": None}


def _trainer(old: Document) -> Document:
    pending = old["pending"]
    table_with_gap_ends = np.pad(old["presence"]["table"], ((0, 0), (0, 1)))
    return {
        **old,
        "fit": _fit(old["fit"]),
        "journal": _journal(old["journal"]),
        "tuning": _tuning(old["tuning"]),
        "pending": pending and {**pending, "fit": _fit(pending["fit"]), "failed_groups": no_ints()},
        "presence": {**old["presence"], "table": table_with_gap_ends},
        "standbys": [],
        "history_choice": {"failed_at": [], "has_begun": False},
    }


def _journal(old: Document) -> Document:
    added = {"observed": 0, "detail": "", "entity": None}
    return {**old, "latest": [change | added for change in old["latest"]]}


def _tuning(old: Document) -> Document:
    """The recent shares start from the long-run ones, with the weight of one half-life."""
    counts = np.ones(2)
    long_run = old["class_shares"]
    if len(long_run) == 2:
        counts = long_run * shares.HALF_LIFE / max(long_run.sum(), shares.HALF_LIFE)
    return {
        **old,
        "past": list(map(_experts, old["past"])),
        "shares": {"counts": counts},
        "trusts_shares": False,
    }


def _fit(old: Document) -> Document:
    return {**old, "experts": _experts(old["experts"])}


def _experts(old: Document) -> Document:
    return {**old, "column_credits": credited_attributes(old["column_slots"])}
