import json


def test_it_shows_each_attributes_kind(cluster, serve):
    topics = cluster.create().topics
    event = {
        "amount": 1.5,
        "mcc": 5411,
        "at": "2026-03-01T14:00:00Z",
        "created": 1772373600000,
        "tags": ["a"],
        "place": [1, 2],
        "note": "#N/A",
    }
    cluster.send_to(topics.events, [("a", event)])
    run = serve(cluster, "--dry-run=1", "--nominal-attributes=mcc", "--time-attributes=created")
    assert run.exit_code() == 0
    line = json.loads(next(line for line in run.log.splitlines() if '"kinds"' in line))
    assert line["attributes"] == event
    kinds = ["number", "category", "time", "time", "set", "vector", "unused"]
    assert line["kinds"] == dict(zip(event, kinds, strict=True))
