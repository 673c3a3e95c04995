"""Rows to codes, against plain NumPy."""

import numpy as np

from stream_elm.rows.forms import LEVEL
from stream_elm.rows.names import Names, attribute_id
from stream_elm.rows.reader import Reader
from stream_elm.rows.survey import MOST_COLUMNS, survey
from stream_elm.rows.values import level_hashes


def encoder_for(rows):
    """The encoder, and a function from dicts to codes."""
    batch = Reader().rows(rows)
    encoder, _ = survey(batch.entries, np.zeros(0, np.int64), Names(batch.names))
    return encoder, lambda probes: encoder.encode(Reader().rows(probes).entries)


def test_numbers_are_scaled_and_squashed():
    values = np.random.default_rng(0).normal(50, 4, 1001)
    rows = [{"a": value} for value in values.tolist()]
    deviations = values - np.median(values)
    expected = np.arcsinh(deviations / np.sqrt(np.mean(deviations**2)))
    np.testing.assert_allclose(encoder_for(rows)[1](rows)[:, 0], expected, atol=1e-6)


def test_missing_values_get_their_gaussian_mean_given_the_rest():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((1000, 4)) @ rng.standard_normal((4, 4))
    rows = [dict(enumerate(row)) for row in values.tolist()]
    encoder, encode = encoder_for(rows)
    whole, found = encode(rows), encode([{0: x[0], 2: x[2]} for x in rows])
    covariance, seen, unseen = np.linalg.inv(encoder.precision), [0, 2], [1, 3]
    slopes = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[np.ix_(seen, unseen)])
    expected = encoder.usual[unseen] + (whole - encoder.usual)[:, seen] @ slopes
    np.testing.assert_allclose(found[:, unseen], expected, atol=1e-5)
    assert np.square(found - whole)[:, unseen].mean() < 0.8 * whole[:, unseen].var()


def test_frequent_levels_get_columns_and_ids_get_none():
    rows = [{"kind": "pq"[n % 2], "id": f"e{n}"} for n in range(100)]
    encoder, _ = encoder_for(rows)
    assert encoder.features.tolist() == [attribute_id("kind") | LEVEL] * 2
    assert set(encoder.levels) == set(level_hashes("kind", "pq"))


def test_an_absent_flag_is_a_zero():
    rows = [{"clicked": 1} if n % 3 == 0 else {} for n in range(300)]
    absent, zero, one = encoder_for(rows)[1]([{}, {"clicked": 0}, {"clicked": 1}])[:, 0]
    assert absent == zero < one


def test_the_most_frequent_columns_are_kept():
    rows = [dict.fromkeys(range(1500 if n < 5 else 900), n) for n in range(10)]
    features = encoder_for(rows)[0].features
    assert len(features) == MOST_COLUMNS
    assert set(map(attribute_id, range(900))) <= set(features)
