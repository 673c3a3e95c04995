"""Counters across a crash, which returns them to the last checkpoint."""

import pytest

from connectors.prometheus.families import counter, gauge
from connectors.prometheus.floors import Floors


@pytest.fixture
def path(tmp_path):
    return tmp_path / "counters.json"


def scrape(floors, value, version=1):
    families = counter("a_total", "", {"secret": value}, "class"), gauge("b", "", value)
    return [family.samples[0].value for family in floors.raised(families, version)]


def test_a_counter_waits_at_its_last_scrape_through_any_number_of_crashes(path):
    assert scrape(Floors(path), 100) == [100, 100]
    assert scrape(Floors(path), 70) == [100, 70]
    restarted = Floors(path)
    assert [scrape(restarted, value)[0] for value in (70, 99, 120)] == [100, 100, 120]
    assert scrape(Floors(path), 70) == [120, 70]
    assert "secret" not in path.read_text()


def test_a_new_state_in_the_same_folder_starts_from_zero(path):
    scrape(Floors(path), 100, version=50)
    assert scrape(Floors(path), 3, version=0) == [3, 3]


def test_a_damaged_file_or_a_missing_folder_spoils_no_scrape(path):
    path.write_bytes(b'{"val\xff')
    assert scrape(Floors(path), 3) == [3, 3]
    assert scrape(Floors(path / "gone" / "counters.json"), 3) == [3, 3]
