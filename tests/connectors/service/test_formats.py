"""Values that only a schema explains, all the way through `serve`."""

import random

from tests.support.messages import local_registry
from tests.support.protobuf import Payment, Verdict

DAY = 86_400


def test_protobuf_times_decimals_and_sets_are_learned_and_given_as_reasons(cluster, serve):
    rng, topics, truth = random.Random(0), cluster.create().topics, {}
    with local_registry() as registry:
        payment, verdict = registry.protobuf_writer(Payment), registry.protobuf_writer(Verdict)
        flags = ["--events-format=protobuf", "--labels-format=protobuf", "--reasons=1"]
        service = serve(cluster, *flags, f"--registry-url={registry.url}")
        for numbers in (range(1, 2001), range(2001, 2301)):
            events = []
            for n in numbers:
                seconds, cents = rng.randrange(1000 * DAY), rng.randrange(10_000)
                tags = rng.sample("abcdefghij", 2)
                truth[n] = seconds % DAY < DAY / 4 or cents > 8000 or "a" in tags
                amount = {"value": cents.to_bytes(2), "scale": 2}
                events.append(Payment(id=n, at={"seconds": seconds}, amount=amount, tags=tags))
            cluster.send_to(topics.events, [("k", payment(event)) for event in events])
            service.wait_for_metric("events_total", numbers[-1])
            verdicts = [verdict(Verdict(id=n, label=truth[n])) for n in numbers]
            cluster.send_to(topics.labels, [("k", each) for each in verdicts])
            service.wait_for_metric("learned_total", numbers[-1])
    answers = [answer for answer in cluster.predictions(2300) if answer["id"] > 2000]
    assert sum(answer["prediction"] == truth[answer["id"]] for answer in answers) > 0.88 * 300
    assert {"at", "amount", "tags"} <= {answer["reasons"][0]["attribute"] for answer in answers}
