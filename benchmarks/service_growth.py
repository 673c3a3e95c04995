"""What the service costs at ten times the keys, and ten times the pending events."""

import json
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.service_rig import Example, Measured, Rig, wait_until
from stream_elm import serving

CLIENT = "librdkafka"
KEYED = ("card", "terminal", "device", "account")
LEARNED = 5_000
REGULARS = 500  # of each kind of key, which make every other payment
TRICKLE_SECONDS = 12  # two checkpoint intervals and more
# Events a second. At 1,000, two services and the broker fill two cores, and queues hide the pauses.
TRICKLE_RATE = 250
Figures = dict[str, float]


class Payments(Sequence):
    """Made up as they are asked for. Every other one has keys that are new."""

    def __len__(self) -> int:
        return 10**9

    def __getitem__(self, number: int) -> Example:
        rng = random.Random(number)
        keys = [REGULARS + number if number % 2 else rng.randrange(REGULARS) for _ in KEYED]
        row = {name: f"{name[0]}{key}" for name, key in zip(KEYED, keys, strict=True)}
        fraud = rng.random() < (0.5 if keys[0] % 50 == 0 else 0.005)
        event = row | {"amount": round(rng.lognormvariate(3, 1), 2)}
        return json.dumps(event).encode(), b'{"label": %d}' % fraud


def stop(service: Measured) -> None:
    service.process.terminate()
    service.process.wait()


def checkpoints(service: Measured) -> np.ndarray:
    return np.array([service.metric(f"checkpoint_duration_seconds_{n}") for n in ("count", "sum")])


def bytes_since(rig: Rig, starts: dict) -> int:
    (end,), total, offset = rig.cluster.offsets(rig.cluster.topics.model).values(), 0, -1
    with closing(rig.cluster.client.reader(starts)) as reader:
        while offset + 1 < end:
            for messages in reader.poll(1).values():
                total += sum(len(message.value or b"") for message in messages)
                offset = messages[-1].offset
    return total


def save_model(keys: int, path: Path) -> None:
    """It learns a few payments. The rest of its keys go straight into its tables, to save time."""
    model, payments = serving.Model.new(seed=1), Payments()
    events, labels = zip(
        *(map(json.loads, payments[10**8 + n]) for n in range(LEARNED)), strict=True
    )
    model.learn(model.reader.rows(events), [label["label"] for label in labels])
    for first in range(0, keys // len(KEYED), LEARNED):
        rows = [dict.fromkeys(KEYED, f"old{n}") for n in range(first, first + LEARNED)]
        rows += rows[:REGULARS]  # or the model would take them for ids that never repeat
        model.update_stages(model.reader.rows(rows), [0] * len(rows))
    path.write_bytes(serving.dumps(model))


def at_keys(rig: Rig, keys: int, events: int) -> Figures:
    save_model(keys, rig.folder / "model")
    learner = rig.serve(CLIENT, "--role=learner", f"--initial-model={rig.folder / 'model'}")
    wait_until(lambda: learner.metric("snapshot_age_seconds"), 0.2)
    spent = learner.cpu_seconds()
    rig.fill(events)
    wait_until(lambda: learner.metric("events_total") >= rig.sent, 0.2)
    found = {"Learner, events a CPU-second": events / (learner.cpu_seconds() - spent)}
    found["Model file, MB"] = (rig.folder / "model").stat().st_size / 1e6

    started = time.monotonic()
    scorer = rig.serve(CLIENT, "--role=scorer", "--start-from=latest")
    found["New scorer, seconds to ready"] = time.monotonic() - started
    wait_until(lambda: scorer.metric("model_version") == learner.metric("model_version"), 0.2)
    before, starts = checkpoints(learner), rig.cluster.offsets(rig.cluster.topics.model)
    found["Scorer, longest latency in ms"] = rig.trickle(TRICKLE_SECONDS, TRICKLE_RATE).max()
    wait_until(lambda: checkpoints(learner)[0] > before[0], 0.2)
    count, seconds = checkpoints(learner) - before
    found["Checkpoint, ms"] = 1000 * seconds / count
    found["Snapshot, MB"] = bytes_since(rig, starts) / count / 1e6
    peak = learner.peak_megabytes()
    stop(learner)

    # A restart sends the whole tables, which the scorer loads beside those that it has.
    learner = rig.serve(CLIENT, "--role=learner")
    wait_until(lambda: scorer.metric("model_version") == learner.metric("model_version"), 0.2)
    found["Learner, peak MB"] = max(peak, learner.peak_megabytes())
    found["Scorer, peak MB"] = scorer.peak_megabytes()
    stop(scorer)
    stop(learner)

    both = rig.serve(CLIENT)
    found["`all`, longest latency in ms"] = rig.trickle(TRICKLE_SECONDS, TRICKLE_RATE).max()
    stop(both)
    return found


def at_pending(rig: Rig, service: Measured, pending: int, events: int) -> Figures:
    rig.fill(pending - int(service.metric("pending_joins")), delay=None)
    wait_until(lambda: rig.answered() >= rig.sent, 0.2)
    rate = rig.drain(service, events, delay=pending // 2)
    return {"`all`, events a CPU-second": rate.cpu, "`all`, peak MB": service.peak_megabytes()}


def growth(keys: int, pending: int, events: int) -> Iterator[Sequence[str]]:
    yield "Grows", "Measure", "At a tenth", "At the most", "Ratio"
    by_keys = []
    for size in (keys // 10, keys):
        with Rig(Payments()) as rig:
            by_keys.append(at_keys(rig, size, events))
    with Rig(Payments()) as rig:
        service = rig.serve(CLIENT)
        rig.warm_up()
        by_pending = [at_pending(rig, service, size, events) for size in (pending // 10, pending)]
    for what, (few, many) in ((f"{keys:,} keys", by_keys), (f"{pending:,} pending", by_pending)):
        for name in few:
            yield what, name, few[name], many[name], f"{many[name] / few[name]:.2f}"
