"""A fraud team's past: payments, of which a few get a chargeback and a few were declined."""

import random
from datetime import UTC, datetime

from connectors.pipeline.records import Event, Label
from tests.support.files import as_csv, save

START = 1_700_000_000  # in seconds, as are the next three
GAP = 3600
WAIT = 100.5 * GAP
LATENESS = 20 * GAP
CONFIG = f"""
event_time = "at"
label_time = "known"
default_label = "ok"
unknown_label = "declined"
positive_class = "fraud"
label_wait = "{WAIT:.0f}s"
n_hidden = 16
seed = 1
"""


def seconds(number):
    return START + number * GAP


def iso(moment):
    return datetime.fromtimestamp(moment, UTC).isoformat()


def payments(count):
    """One an hour, with its label and the label's time. Large amounts are frauds."""
    rng = random.Random(1)
    rows = []
    for n in range(count):
        row = {"id": f"p-{n}", "at": iso(seconds(n)), "card": f"c{rng.randrange(40)}"}
        row |= {"amount": round(rng.uniform(0, 100), 2), "label": None, "known": None}
        if n % 50 == 7:
            row["label"] = "declined"
        elif row["amount"] > 85:
            row |= {"label": "fraud", "known": iso(seconds(n) + LATENESS)}
        rows.append(row)
    return rows


def as_known_at_the_end(rows):
    """The rows without the chargebacks that come after the last of them."""
    blank = {"label": None, "known": None}
    return [row | blank if (row["known"] or "") > rows[-1]["at"] else row for row in rows]


def history_file(folder, rows, config=CONFIG):
    """The arguments that name the file and its settings."""
    return save(folder / "past.csv", as_csv(rows)), f"--config={save(folder / 'c.toml', config)}"


def milliseconds(time):
    return round(datetime.fromisoformat(time).timestamp() * 1000)


def event_of(row):
    attributes = {name: row[name] for name in ("at", "card", "amount")}
    return Event(row["id"], attributes, milliseconds(row["at"]))


def label_of(row):
    return Label(row["id"], row["label"], milliseconds(row["known"] or row["at"]))
