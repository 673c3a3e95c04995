"""The cost of decoding and joining, and of a checkpoint, as pending events pile up.

    python benchmarks/join.py [--pending 5000000]

No model runs. Times are CPU time, and a ratio is to `json.loads` of the same messages.
"""

import json
import random
import resource
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import click

from connectors.pipeline.decoder import Decoder
from connectors.pipeline.join import Join
from connectors.pipeline.records import Message, Served
from connectors.pipeline.settings import DecodingSettings, PipelineSettings
from connectors.pipeline.store import StateStore

BATCH = 1000
CHECKPOINT = 50_000  # events between checkpoints: a few seconds of a busy service
SAMPLE = 200_000

rng = random.Random(0)
EVENTS = [
    json.dumps({f"attribute_{j}": round(rng.gauss(0, 1), 4) for j in range(12)}).encode()
    for _ in range(BATCH)
]


def messages(topic: str, start: int, count: int = BATCH) -> list[Message]:
    """Keys are UUIDs: scattered all over the index, which is the worst case."""
    return [
        Message(
            topic,
            0,
            n,
            n,
            str(uuid.uuid5(uuid.NAMESPACE_OID, str(n))).encode(),
            EVENTS[n % BATCH] if topic == "events" else b'{"label": 1}',
        )
        for n in range(start, start + count)
    ]


class Bench:
    def __init__(self, store: StateStore) -> None:
        self.store = store
        self.decoder = Decoder(DecodingSettings(), store.progress.counts)
        self.join = Join(PipelineSettings(max_pending=10**9), store)
        self.sent = self.labelled = 0

    def batches(self, events: int, labels: int) -> Iterator[tuple[list[Message], list[Message]]]:
        for done in range(0, max(events, labels), BATCH):
            new_events = messages("events", self.sent) if done < events else []
            new_labels = messages("labels", self.labelled) if done < labels else []
            self.sent += len(new_events)
            self.labelled += len(new_labels)
            yield new_events, new_labels

    def run(self, events: int, labels: int) -> float:
        """CPU seconds to decode, join and checkpoint that many more messages."""
        spent = 0.0
        for number, batch in enumerate(self.batches(events, labels), 1):
            started = time.process_time()
            decoded, their_labels, _ = self.decoder.decode(*batch)
            self.join.add([(e, Served(e.attributes, 0, 0, 0)) for e in decoded], their_labels)
            self.join.expire(self.sent)
            if number * BATCH % CHECKPOINT == 0 or number * BATCH >= max(events, labels):
                self.join.entries.flush()
                self.store.commit()
            spent += time.process_time() - started
        return spent

    def report(self, title: str) -> None:
        each = self.run(SAMPLE, SAMPLE) / SAMPLE
        sample = [m.value for topic in ("events", "labels") for m in messages(topic, 0, 20_000)]
        started = time.process_time()
        for value in sample:
            json.loads(value)
        plain = (time.process_time() - started) / 20_000
        small = min(self.run(BATCH, BATCH) for _ in range(5))
        print(
            f"{title}: {each * 1e6:.1f} µs an event and its label ({each / plain:.1f}× json.loads);"
            f" {BATCH:,} of each and a checkpoint take {small * 1e3:.0f} ms"
        )


@click.command(help=__doc__)
@click.option("--pending", default=5_000_000, show_default=True)
def main(pending: int) -> None:
    with tempfile.TemporaryDirectory() as folder, StateStore(Path(folder)) as store:
        bench = Bench(store)
        for waiting in (BATCH, pending // 50, pending):
            bench.run(waiting - (bench.sent - bench.labelled), 0)
            bench.report(f"{bench.sent - bench.labelled:>9,} pending")
        joined = store.progress.counts.join["joined"]
        print(f"{joined:,} of {bench.labelled:,} labels joined")
        disk = sum(file.stat().st_size for file in Path(folder).iterdir())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak *= 1 if sys.platform == "darwin" else 1024
        print(f"peak memory {peak / 1e6:.0f} MB; disk {disk / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
