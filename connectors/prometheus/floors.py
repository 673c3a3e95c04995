"""Counters that never step back, though a crash returns them to the last checkpoint.

Prometheus reads a step back as a restart from zero, and adds the whole total to `increase()`.
So each scrape's values are noted on disk, and a counter stays there until the work is redone.
"""

import hashlib
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from prometheus_client.metrics_core import Metric
from prometheus_client.samples import Sample


class _Scraped(msgspec.Struct, frozen=True):
    format: int = 1
    model_version: int = 0
    values: dict[str, float] = msgspec.field(default_factory=dict)


class Floors:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._scraped: _Scraped | None = None  # read late, when the folder is known to be ours
        self._floors: dict[str, float] = {}

    def raised(self, families: Iterable[Metric], model_version: int) -> list[Metric]:
        """The families, with no counter below what the last run's last scrape showed."""
        families = list(families)
        with self._lock:
            if self._scraped is None:
                self._scraped = self._read()
                # Versions only rise in one state, so a higher one belongs to a state that is gone.
                if self._scraped.model_version <= model_version:
                    self._floors = self._scraped.values
            values = dict(self._floors)
            for family in (family for family in families if family.type == "counter"):
                for place, sample in enumerate(family.samples):
                    series = _series(sample)
                    values[series] = max(sample.value, self._floors.get(series, 0))
                    family.samples[place] = sample._replace(value=values[series])
            self._write(_Scraped(model_version=model_version, values=values))
        return families

    def _read(self) -> _Scraped:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=_Scraped)
        except (OSError, ValueError, msgspec.DecodeError):  # a first run, or a power cut
            return _Scraped()

    def _write(self, scraped: _Scraped) -> None:
        if scraped != self._scraped:
            self._scraped = scraped
            draft = self._path.with_suffix(".new")
            with suppress(OSError):  # the next checkpoint reports a full or missing folder
                draft.touch(0o600)
                draft.write_bytes(msgspec.json.encode(scraped))
                draft.replace(self._path)


def _series(sample: Sample) -> str:
    """Hashed, so that the file keeps nothing that `forget` would have to erase."""
    name = repr((sample.name, sorted(sample.labels.items())))
    return hashlib.blake2b(name.encode(), digest_size=8).hexdigest()
