"""What the service costs at ten times the keys, and ten times the pending events."""

import json
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np

from benchmarks.service_rig import Example, Measured, Rig, wait_until

CLIENT = "librdkafka"
KEYED = ("card", "terminal", "device", "account")
NEW_KEYS_AN_EVENT = len(KEYED) / 2
REGULARS = 500  # of each kind of key, which make every other payment
TRICKLE_SECONDS = 6  # longer than the checkpoint interval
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


def at_keys(rig: Rig, keys: int) -> Figures:
    learner = rig.serve(CLIENT, "--role=learner")
    spent, events = learner.cpu_seconds(), round(keys / NEW_KEYS_AN_EVENT) - rig.sent
    rig.fill(events)
    wait_until(lambda: learner.metric("events_total") >= rig.sent, 0.2)
    found = {"Learner, events a CPU-second": events / (learner.cpu_seconds() - spent)}

    started, group = time.monotonic(), f"--group-id={rig.cluster.group}-{keys}"
    scorer = rig.serve(CLIENT, "--role=scorer", "--start-from=latest", group)
    found["New scorer, seconds to ready"] = time.monotonic() - started
    wait_until(lambda: scorer.metric("model_version") == learner.metric("model_version"), 0.2)
    before, starts = checkpoints(learner), rig.cluster.offsets(rig.cluster.topics.model)
    found["Scorer, longest latency in ms"] = rig.trickle(TRICKLE_SECONDS).max()
    wait_until(lambda: checkpoints(learner)[0] > before[0], 0.2)
    count, seconds = checkpoints(learner) - before
    found["Checkpoint, ms"] = 1000 * seconds / count
    found["Snapshot, MB"] = bytes_since(rig, starts) / count / 1e6
    found["Learner, peak MB"] = learner.peak_megabytes()
    found["Scorer, peak MB"] = scorer.peak_megabytes()
    stop(scorer)
    stop(learner)

    both = rig.serve(CLIENT)
    found["`all`, longest latency in ms"] = rig.trickle(TRICKLE_SECONDS).max()
    stop(both)
    return found


def at_pending(rig: Rig, service: Measured, pending: int, events: int) -> Figures:
    rig.fill(pending - int(service.metric("pending_joins")), delay=None)
    wait_until(lambda: rig.answered() >= rig.sent, 0.2)
    rate = rig.drain(service, events, delay=pending // 2)
    return {"`all`, events a CPU-second": rate.cpu, "`all`, peak MB": service.peak_megabytes()}


def growth(keys: int, pending: int, events: int) -> Iterator[Sequence[str]]:
    yield "Grows", "Measure", "At a tenth", "At the most", "Ratio"
    with Rig(Payments()) as rig:
        by_keys = [at_keys(rig, size) for size in (keys // 10, keys)]
    with Rig(Payments()) as rig:
        service = rig.serve(CLIENT)
        rig.warm_up()
        by_pending = [at_pending(rig, service, size, events) for size in (pending // 10, pending)]
    for what, (few, many) in ((f"{keys:,} keys", by_keys), (f"{pending:,} pending", by_pending)):
        for name in few:
            yield what, name, few[name], many[name], f"{many[name] / few[name]:.2f}"
