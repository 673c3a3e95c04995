import re
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from connectors.pipeline.counts import JOIN_OUTCOMES, SKIPS
from connectors.pipeline.monitors.entities import MAX_LISTED
from connectors.pipeline.monitors.report import Fault, Fleet
from connectors.pipeline.monitors.status import Durations, Status
from connectors.prometheus.densities import binned
from connectors.prometheus.labels import MAX_ATTRIBUTES, MAX_CLASSES, MAX_LENGTH, label_value
from stream_elm.serving import Densities
from tests.support.metrics import examples, get, scrape, status_after
from tests.support.tools import run_tool

AWKWARD = [
    'say "hi"',
    "two\nlines",
    "two\rlines",
    "back\\slash\\n",
    "{a=b},",
    "",
    "é漢😀",
    "\x1b[31m",
]


@pytest.fixture
def samples_of(exporter):
    def read(status):
        exporter.publish(status)
        return scrape(exporter.port)

    return read


def test_the_figures_of_a_learning_service(samples_of):
    data = examples(2000)
    samples = samples_of(status_after(data))

    assert (samples["events_total"], samples["learned_total"]) == (2000, 2000)
    assert samples["accuracy"] > 0.9 > samples["baseline_accuracy"]
    assert samples["balanced_accuracy"] == pytest.approx(np.mean([*samples["recall"].values()]))
    assert samples["scored_total"]["true"] == sum(label for _, label in data[250:])
    for name, answers in samples["predictions_total"].items():
        assert (
            samples["true_positives_total"][name] + samples["false_positives_total"][name]
            == answers
        )
    assert min(samples["roc_auc"], samples["average_precision"]) > 0.95
    for rate in ("alert_rate", "predicted_positive_rate", "observed_positive_rate"):
        assert samples[rate] == pytest.approx(0.2, abs=0.03)
    assert sum(samples["threshold"].values()) == pytest.approx(1)
    assert samples["attribute_importance"]["signal"] > 1 > samples["attribute_importance"]["noise"]
    assert samples["attribute_presence"] == {"signal": 1, "noise": 1}
    assert sum(samples["score_density"].values()) == pytest.approx(2)


def test_a_scrape_before_any_label_shows_no_class_and_no_accuracy(samples_of):
    samples = samples_of(status_after([(row, None) for row, _ in examples(600)]))
    assert (samples["events_total"], samples["learned_total"]) == (600, 0)
    assert not {"accuracy", "recall", "predictions_total", "threshold"} & samples.keys()


def test_a_scorer_exports_nothing_that_needs_labels(samples_of):
    latency = Durations().plus([0.01, 0.02, -5]).plus(1e6)
    samples = samples_of(Status("scorer", latency=latency, snapshot_at=time.time() - 1000))
    assert samples["info"] == {"scorer": 1}
    assert 1000 <= samples["snapshot_age_seconds"] < 2000
    buckets = samples["latency_seconds_bucket"]
    assert [buckets[bound] for bound in ("0.001", "0.01", "3600.0", "+Inf")] == [1, 2, 3, 4]
    assert samples["latency_seconds_sum"] == pytest.approx(1e6 + 0.03, abs=1e-6)
    assert not {"learned_total", "accuracy", "checkpoint_age_seconds"} & samples.keys()


def test_a_river_classifier_has_quality_and_drift_but_no_threshold(samples_of):
    samples = samples_of(
        status_after(examples(1000), classifier="river.tree.HoeffdingTreeClassifier")
    )
    assert {"accuracy", "attribute_drift_score"} <= samples.keys()
    assert "threshold" not in samples


def test_series_are_capped_and_an_attribute_in_trouble_keeps_its_place(samples_of):
    names = [f"a{number}" for number in range(150)]
    data = [
        (row | {f"junk-{n}-{k}": 1 for k in range(100)} | {"frozen": min(n, 500)}, n % 200)
        for n, (row, _) in enumerate(examples(1000, names))
    ]
    status = status_after(data)
    faults = tuple(Fault(f"m{n}\n", "a0", "stuck") for n in range(MAX_LISTED))
    report = replace(status.learning.monitors, fleet=Fleet(5000, {"stuck": 5000}, faults))
    learning, unreadable = replace(status.learning, monitors=report), dict.fromkeys(names[:100], 1)
    samples = samples_of(replace(status, learning=learning, unreadable=unreadable))

    assert len(samples["entity_fault"]) == MAX_LISTED
    assert len(samples["attribute_importance"]) == MAX_ATTRIBUTES
    assert len(samples["scored_total"]) == len(samples["threshold"]) == MAX_CLASSES
    assert samples["attribute_stuck"]["frozen"] == 1
    assert sum(len(each) if isinstance(each, dict) else 1 for each in samples.values()) < 2000


def test_awkward_names_stay_text_and_stay_distinct(exporter, samples_of):
    names = [*AWKWARD, "x" * 200 + "1", "x" * 200 + "2"]
    samples = samples_of(status_after(examples(1000, names, classes=AWKWARD[:2])))

    shown = samples["attribute_presence"].keys()
    assert len(shown) == len(names)
    assert {'say "hi"', "back\\slash\\n", "{a=b},", "é漢😀"} < shown
    assert all(0 < len(name) <= MAX_LENGTH and name.isprintable() for name in shown)
    assert samples["threshold"].keys() == {'say "hi"', label_value("two\nlines")}
    run_tool("promtool", "check", "metrics", stdin=get(exporter.port, "/metrics")[1])


def test_the_docs_list_exactly_the_metrics_that_exist(exporter):
    exporter.publish(status_after(examples(10)))
    exported = re.findall(r"^# TYPE (\w+)", get(exporter.port, "/metrics")[1], re.MULTILINE)
    page = (Path(__file__).parents[3] / "docs/monitoring.md").read_text()
    listed = re.findall(r"^\| `(stream_elm_\w+)[`{]", page, re.MULTILINE)
    assert sorted(listed) == sorted(name for name in exported if "_process_" not in name)
    for name, values in ("skipped_total", SKIPS), ("joins_total", JOIN_OUTCOMES):
        meaning = re.search(rf"`stream_elm_{name}.*?\|(.*)", page)[1]
        assert set(values) <= set(re.findall(r"`(\w+)`", meaning))


def test_the_density_bins_split_at_the_cut():
    grid = np.linspace(-20, 20, 4001)
    curves = {"rare": stats.norm.pdf(grid, 2), "others": stats.norm.pdf(grid, -1)}
    shares = binned(Densities(grid, curves, cut=1, positive="rare"))

    for name, mean in ("rare", 2), ("others", -1):
        above = sum(shares[name, str(number)] for number in range(16))
        assert above == pytest.approx(stats.norm.sf(1, mean), abs=1e-3)
    assert max(shares.values()) < 0.15, "empty grid must not squeeze the curves into a few bins"
