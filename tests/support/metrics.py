"""Reading a service's HTTP routes."""

import urllib.error
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(port, path):
    """The status and the body from a loopback port; (None, "") while nothing listens."""
    try:
        with _DIRECT.open(f"http://127.0.0.1:{port}{path}", timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except OSError:
        return None, ""


def scrape(port):
    """Samples by name, less its prefix: a number, or if it has labels a dict by their values."""
    samples = {}
    for family in text_string_to_metric_families(get(port, "/metrics")[1]):
        for sample in family.samples:
            name = sample.name.removeprefix("stream_elm_")
            if sample.labels:
                samples.setdefault(name, {})[",".join(sample.labels.values())] = sample.value
            else:
                samples[name] = sample.value
    return samples
