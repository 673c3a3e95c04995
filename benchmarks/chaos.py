"""A learner and two scorers on Apache Kafka, under steady load and a seeded series of faults.

It fails unless each event has an answer and was counted in history once, each bad record has a
dead letter, and each label changed the model once.
It needs Linux, Java and Maven: python -m benchmarks.chaos
"""

import argparse
import random
import resource
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.chaos_load import BAD_VALUES, Load, audit
from benchmarks.printing import table
from connectors.kafka.clients.interface import SESSION_TIMEOUT_MS
from connectors.kafka.settings import CLIENTS
from tests.support.broker import ApacheKafka
from tests.support.kafka import Cluster
from tests.support.serve import Service

LEARNER, SCORERS = "learner", ("scorer-1", "scorer-2")
# Each fault's share of a run. The slow ones are rarer, so that 200 take about ten minutes.
FAULTS = {
    "kill_learner": 8,
    "kill_scorer": 4,
    "pause_learner": 5,
    "pause_scorer": 5,
    "rebalance": 6,
    "restart_broker": 1,
    "kill_broker": 1,
    "fill_disk": 3,
    "bad_record": 5,
    "odd_headers": 2,
}
_CALM_SECONDS = (0.3, 2.5)  # after each fault: often too little to recover in
_PAUSE_SECONDS = (0.2, 1, 3, SESSION_TIMEOUT_MS / 1000 + 2)  # the last loses a scorer its share
_EARLY_KILLS = 0.2  # the share that do not wait for the last start to end
_FULL_DISK_BYTES = 50_000  # room for the log, but not for a checkpoint


class Chaos:
    def __init__(self, kafka, cluster, load, folder, seed):
        self._kafka, self._cluster, self._load, self._folder = kafka, cluster, load, folder
        self._rng = random.Random(seed)
        self._running, self._wake_at, self._starts = {}, {}, 0

    def run(self, count):
        for name in (LEARNER, *SCORERS):
            self._start(name)
        for service in self._running.values():
            service.wait_until_ready()
        self._load.start()
        # Each kind once, and the rest by their shares.
        faults = [*FAULTS, *self._rng.choices([*FAULTS], FAULTS.values(), k=count)][:count]
        self._rng.shuffle(faults)
        for number, fault in enumerate(faults, 1):
            print(time.strftime("%T", time.gmtime()), number, fault, file=sys.stderr)
            getattr(self, fault)()
            self._wait(self._rng.uniform(*_CALM_SECONDS))
        return Counter(faults)

    def settle(self):
        """Let every process read to the end, and stop."""
        for name in self._running:
            self._wake(name)
        cluster, learner = self._cluster, self._running[LEARNER]
        events = cluster.offsets(cluster.topics.events)
        both = events | cluster.offsets(cluster.topics.labels)
        for group, ends in [(cluster.group, events), (f"{cluster.group}-learner", both)]:
            learner.wait_until(lambda g=group, e=ends: cluster.committed(g, e) == e, group)
        for service in self._running.values():
            service.stop()

    def close(self):
        for service in self._running.values():
            service.kill()

    def kill_learner(self):
        self._kill(LEARNER)

    def kill_scorer(self):
        self._kill(self._rng.choice(SCORERS))

    def pause_learner(self):
        self._pause(LEARNER)

    def pause_scorer(self):
        self._pause(self._rng.choice(SCORERS))

    def rebalance(self):
        name = self._rng.choice(SCORERS)
        self._at_work(name).stop()
        self._start(name)

    def restart_broker(self):
        self._kafka.restart()

    def kill_broker(self):
        self._kafka.kill()
        self._kafka.start(0)

    def fill_disk(self):
        """No file of the learner's may grow, and it must say so and exit."""
        learner = self._at_work(LEARNER)
        resource.prlimit(learner.process.pid, resource.RLIMIT_FSIZE, (_FULL_DISK_BYTES,) * 2)
        assert learner.exit_code() == 1, learner.log
        self._start(LEARNER)

    def bad_record(self):
        topics = self._cluster.topics
        topic = self._rng.choice([topics.events, topics.labels])
        self._load.send_bad(topic, self._rng.choice(BAD_VALUES))

    def odd_headers(self):
        self._load.send_odd_headers()

    def _start(self, name):
        if old := self._running.get(name):
            assert "Traceback" not in old.log, old.log
        self._starts += 1
        flags = self._cluster.flags(self._rng.choice(CLIENTS))
        flags += [f"--role={name.split('-')[0]}", f"--state-dir={self._folder / 'state'}"]
        flags += ["--metrics-port=0", "--seed=1", "--checkpoint-interval=0.5s"]
        self._running[name] = Service(flags, self._folder / f"{self._starts:03}-{name}.log")

    def _kill(self, name):
        if self._rng.random() > _EARLY_KILLS:
            self._at_work(name)
        self._wake_at.pop(name, None)
        self._running[name].kill()
        self._start(name)

    def _pause(self, name):
        self._at_work(name).process.send_signal(signal.SIGSTOP)
        self._wake_at[name] = time.monotonic() + self._rng.choice(_PAUSE_SECONDS)

    def _at_work(self, name):
        """On a slow machine, most faults would otherwise meet a process that is still starting."""
        self._wake(name)
        self._running[name].wait_for_log("INFO ready")
        return self._running[name]

    def _wake(self, name):
        self._wake_at.pop(name, None)
        self._running[name].process.send_signal(signal.SIGCONT)

    def _wait(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            time.sleep(0.05)
            for name, service in self._running.items():
                code = service.process.poll()
                assert code is None, f"{name} ended by itself, with {code}:\n{service.log}"
                if self._wake_at.get(name, end + 1) < time.monotonic():
                    self._wake(name)


def run(kafka, folder, faults, rate, seed):
    """The faults that were made, the figures, and the guarantees that were broken."""
    with ExitStack() as stack:
        cluster = stack.enter_context(closing(Cluster(kafka.address))).create(partitions=4)
        with closing(Load(cluster, rate)) as load:
            chaos = stack.enter_context(closing(Chaos(kafka, cluster, load, folder, seed)))
            made = chaos.run(faults)
        chaos.settle()
        return made, *audit(cluster, load, folder / "state")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--rate", type=int, default=200, help="events a second")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    folder, started = Path(tempfile.mkdtemp(prefix="chaos-")), time.monotonic()
    print(f"The logs and the state are kept in {folder}", file=sys.stderr)
    with ApacheKafka() as kafka:
        made, figures, broken = run(kafka, folder, options.faults, options.rate, options.seed)
    title = f"{options.faults} faults in {time.monotonic() - started:.0f} s, seed {options.seed}"
    table(title, ["Fault", "Times"], *((name.replace("_", " "), made[name]) for name in FAULTS))
    table("What became of the input", ["", "Count"], *((k, f"{v:,}") for k, v in figures.items()))
    if broken:
        sys.exit("FAILED: " + "; ".join(broken))


if __name__ == "__main__":
    main()
