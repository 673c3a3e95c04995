"""Events that come late, undated or with a wrong date."""

import pytest

from tests.support.keyed import at, observed, payments

DAY = 86_400
ROWS = [x for x, _ in payments(1500, cards=40)]
PROBES = [x | {"time": ROWS[-1]["time"]} for x in ROWS[-60:]]


def said(rows):
    model = observed(rows)
    return [model.describe_one(x) for x in PROBES]


def test_events_that_come_a_little_late_are_counted_as_if_they_had_not():
    swapped = ROWS[:300] + [ROWS[n ^ 7] for n in range(304, 1496)] + ROWS[300:304] + ROWS[1496:]
    for found, expected in zip(said(swapped), said(ROWS), strict=True):
        names = [name for name in expected if "events" in name or "since" in name]
        assert [found[name] for name in names] == pytest.approx(
            [expected[name] for name in names], rel=0.01, abs=0.002
        )


@pytest.mark.parametrize("days", [27_000, 200, 3, -200, -20_000])
def test_one_bad_date_leaves_other_keys_alone(days):
    stranger = {"time": at(days * DAY), "card": "bad", "shop": "odd"}
    assert said([*ROWS[:-1], stranger, ROWS[-1]]) == said(ROWS)


@pytest.mark.parametrize("days", [27_000, 200, 3, -200, -20_000])
def test_and_its_own_key_sees_the_next_burst(days):
    now = (ROWS[-1]["time"] - at(0)).total_seconds()
    burst = [{"time": at(now + n), "card": "bad", "shop": "odd"} for n in range(6)]
    model = observed([*ROWS, burst[0] | {"time": at(now + days * DAY)}, *burst[:-1]])
    found = model.describe_one(burst[-1])
    assert found["card: seconds since its last event"] == pytest.approx(1, abs=0.01)
    assert 4.9 < found["card: events in 5 minutes"] < 6.1


def test_a_stream_that_resumes_years_later_is_followed():
    later = [x | {"time": x["time"].replace(year=2030)} for x in ROWS[:400]]
    found = observed(ROWS + later[:-1]).describe_one(later[-1])
    expected = observed(later[:-1]).describe_one(later[-1])
    assert found["card: events in 2 hours"] == pytest.approx(
        expected["card: events in 2 hours"], rel=0.05
    )


def test_time_goes_on_at_its_usual_pace_when_the_clock_is_missing():
    undated = [{"card": f"u{n % 50}", "shop": "s1"} for n in range(200)]
    gap = observed(ROWS + undated).describe_one(undated[0])["card: seconds since its last event"]
    assert gap == pytest.approx(50 * 56, rel=0.1)  # payments come every 56 seconds on average


def test_one_wild_number_does_not_blind_the_other_keys():
    name = "card: amount above its usual, in spreads"
    wild = [ROWS[-1] | {"card": "bad", "shop": "odd", "amount": each} for each in (1, 1e300)]
    for found, expected in zip(said(ROWS + wild), said(ROWS), strict=True):
        assert found[name] == pytest.approx(expected[name], rel=0.02)
