"""The chaos run's input, and the check of what became of it."""

import json
import threading
import time
from collections import Counter

import numpy as np
from confluent_kafka import Producer

from connectors.pipeline.state.saved_learner import current_model
from connectors.pipeline.state.store import StateStore
from connectors.pipeline.state.summary import summarize
from tests.support import raw
from tests.support.kafka import DEADLINE_SECONDS
from tests.support.traffic import example

LABEL_DELAY = 200  # events
CARDS = 500
_TICK_SECONDS = 0.02
BAD_VALUES = (b'{"a": 1', b'{"a": "\xff"}', b"[1, 2]", b"[" * 5000, b"x" * 900_000)


def event(number):
    """An event's JSON. It has a key, so that history counts it."""
    return json.dumps(example(number)[0] | {"card": f"card-{number % CARDS}"})


class Load:
    """Events at a steady rate, each with a later label. One idempotent producer repeats none."""

    def __init__(self, cluster, rate):
        self.events = 0
        self.bad_keys = set()
        self.odd_ids = set()
        self._cluster, self._rate = cluster, rate
        settings = {"enable.idempotence": True, "message.timeout.ms": 0, "log_level": 0}
        settings |= {"bootstrap.servers": cluster.address, "reconnect.backoff.max.ms": 500}
        self._producer = Producer(settings)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self):
        self._thread.start()

    def send_bad(self, topic, value):
        key = b"bad-%d" % len(self.bad_keys)
        self.bad_keys.add(key)
        self._producer.produce(topic, value, key)

    def send_odd_headers(self):
        """A good event, with header names that are not UTF-8. It has no label."""
        key = f"odd-{len(self.odd_ids)}"
        self.odd_ids.add(key)
        batch = raw.with_latin1_headers(key.encode(), event(0).encode())
        raw.produce(self._cluster.address, self._cluster.topics.events, batch)

    def close(self):
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()
        assert not self._producer.flush(DEADLINE_SECONDS), "the load was not delivered"

    def _run(self):
        started = time.monotonic()
        while not self._stopping.wait(_TICK_SECONDS):
            for number in range(self.events, int((time.monotonic() - started) * self._rate)):
                self._producer.produce(self._cluster.topics.events, event(number), str(number))
                self.events += 1
                if number >= LABEL_DELAY:
                    self._label(number - LABEL_DELAY)
            self._producer.poll(0)
        for number in range(max(0, self.events - LABEL_DELAY), self.events):
            self._label(number)

    def _label(self, number):
        label = json.dumps({"label": example(number)[1]})
        self._producer.produce(self._cluster.topics.labels, label, str(number))


def audit(cluster, load, state_dir):
    """The run's figures, and the guarantees that it broke."""
    answers, delays = cluster.read(cluster.topics.predictions), {}
    for message in answers:
        answer = json.loads(message.value)
        delay = (message.timestamp - answer["timestamp"]) / 1000
        delays[answer["id"]] = min(delay, delays.get(answer["id"], delay))
    ids = {str(number) for number in range(load.events)} | load.odd_ids
    letters = {message.key for message in cluster.read(cluster.topics.dead_letter)}
    summary = summarize(state_dir)
    with StateStore(state_dir, read_only=True) as store:
        in_history = current_model(store).describe().history.events
    learned = {each["class"]: each["learned"] for each in summary["model"]["classes"]}
    sent = Counter(example(number)[1] for number in range(load.events))
    joins = {outcome: n for outcome, n in summary["state"]["counts"]["join"].items() if n}
    figures = {
        "Events": len(ids),
        "Events with no answer": len(ids - delays.keys()),
        "Events in history": in_history,
        "Repeated answers": len(answers) - len(delays),
        "Labels": load.events,
        "Labels learned": summary["model"]["learned"],
        "Bad records": len(load.bad_keys),
        "Bad records with no dead letter": len(load.bad_keys - letters),
        "Median wait for an answer, ms": round(1000 * np.median([*delays.values()])),
        "Longest wait for an answer, s": round(max(delays.values())),
    }
    checks = {
        "each event, and nothing else, has an answer": delays.keys() == ids,
        f"history counted each event once: {in_history:,}": in_history == len(ids),
        "each bad record, and nothing else, has a dead letter": letters == load.bad_keys,
        f"the model learned {learned}, of {dict(sent)}": learned == sent,
        f"each label was joined once: {joins}": joins.pop("joined", 0) == load.events
        and joins.keys() <= {"early"},
    }
    return figures, [claim for claim, holds in checks.items() if not holds]
