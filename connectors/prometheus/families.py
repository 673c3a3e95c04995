"""Short ways to write a metric family. A value of None is left out, never shown as zero."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.utils import floatToGoString

from connectors.pipeline.monitors.status import BOUNDS, Durations

NAMESPACE = "stream_elm"

Values = float | Mapping[Any, float | None] | None
"""One value, or values by label; by a tuple of labels if there are several."""


def gauge(name: str, text: str, values: Values, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"{NAMESPACE}_{name}", text, labels=labels), values)


def counter(name: str, text: str, values: Values, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"{NAMESPACE}_{name}", text, labels=labels), values)


def histogram(name: str, text: str, durations: Durations) -> Metric:
    bounds = map(floatToGoString, [*BOUNDS, float("inf")])
    buckets = list(zip(bounds, accumulate(durations.counts), strict=True))
    return HistogramMetricFamily(f"{NAMESPACE}_{name}", text, buckets, durations.total)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Values) -> Metric:
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        if value is not None:
            family.add_metric([key] if isinstance(key, str) else key, float(value))
    return family
