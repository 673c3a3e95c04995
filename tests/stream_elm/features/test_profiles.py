"""The columns that profiles give a row, against plain Python, and when they are given."""

import itertools
import math
from collections import defaultdict

import numpy as np
import pytest
from scipy.special import expit, logit

from stream_elm.features.profiles import counts as profiles
from stream_elm.features.profiles import learning, wide
from stream_elm.features.profiles.stage import ProfileStage
from stream_elm.features.stage import COUNT_AND_FIT, NOTE, LearningStage
from stream_elm.rows import forms
from stream_elm.rows.forms import ATTRIBUTE, FORM, INDEX
from stream_elm.rows.labelled import LabelledRows
from stream_elm.rows.names import attribute_id
from stream_elm.serving import Batch, Reader, dump_changes, model_of
from tests.support.late import LateLabels
from tests.support.rows import answer, events, held_out, learn, read, risks, small, stream

pytestmark = pytest.mark.lengthy


def derived(entries, form, name=None):
    """The values of one form in a row, in the order of their features."""
    _, features, values = entries.trimmed()
    chosen = (features & FORM == form) & (
        name is None or features & ATTRIBUTE == attribute_id(name)
    )
    return values[chosen][np.argsort(features[chosen] & INDEX, kind="stable")]


def payments(count):
    """Rows, labels (False first, so that True is the second class) and weights."""
    rng = np.random.default_rng(0)
    for n in range(count):
        card, shop, colour = rng.integers((12, 4, 3)).tolist()
        x = {"card": f"c{card}", "shop": f"s{shop}", "amount": rng.normal(card, 1)}
        x["note"] = f"Order {n % 10} {['red', 'green', 'blue'][colour]}"
        yield x, n > 0 and bool(rng.random() < card / 12), rng.choice([1.0, 2.5])


def test_a_profile_is_its_keys_decayed_counts_and_a_deviation_is_from_their_mean():
    model, past, every = small(), defaultdict(list), []
    for x, y, w in payments(400):
        columns = answer(model, [(x, y)]).batch.entries
        if own := past[x["card"]]:
            weights, labels = np.transpose(every)
            weights = weights * 0.5 ** (np.arange(len(every))[::-1] / profiles.STREAM_HALF_LIVES[0])
            share = (weights @ labels + 0.5) / (weights.sum() + 1)
            weights, labels, amounts = np.transpose(own)
            weights = weights * 0.5 ** (np.arange(len(own))[::-1] / profiles.HALF_LIVES[:, None])
            counts, priors = weights.sum(axis=1), profiles.PRIOR_ROWS
            lifts = logit((weights @ labels + priors * share) / (counts + priors)) - logit(share)
            mean = np.average(np.arcsinh(amounts), weights=weights[2])
            deviation = (math.asinh(x["amount"]) - mean) * counts[2] / (counts[2] + 1)
            for form, values in ((forms.PROFILE, lifts), (forms.DEVIATION, [deviation])):
                np.testing.assert_allclose(derived(columns, form, "card"), values, atol=5e-3)
        else:
            assert not len(derived(columns, forms.PROFILE, "card"))
        model.learn_one(x, y, w)
        own.append((w, y, x["amount"]))
        every.append((w, y))


def test_the_wide_model_is_a_logistic_regression_by_adagrad():
    model, weights, squares, known = small(), defaultdict(float), defaultdict(float), set()
    for x, y, w in payments(400):
        words = ["order", "0", x["note"].split()[2]]
        words = [*words, *itertools.pairwise(words)]
        keys = [x["card"], x["shop"], x["note"]]
        bucket = math.floor(math.asinh(x["amount"]) * wide.BINS_PER_UNIT)
        tokens = dict.fromkeys(["bias", bucket, *keys, *words], 1.0)
        pairs = itertools.combinations([key for key in keys if key in known], 2)
        tokens |= dict.fromkeys(pairs, wide.PAIR_SCALE)
        total = sum(scale * weights[token] for token, scale in tokens.items())

        columns = answer(model, [(x, y)]).batch.entries
        assert derived(columns, forms.WIDE).sum() == pytest.approx(total, abs=1e-3)
        model.learn_one(x, y, w)
        known.update(keys)
        for token, scale in tokens.items():
            gradient = w * scale * (expit(total) - y)
            squares[token] += gradient**2
            weights[token] -= (
                wide.LEARNING_RATE * gradient / math.sqrt(wide.FIRST_SQUARES + squares[token])
            )


@pytest.mark.parametrize("delay", [0, 1, 300])
def test_a_row_is_learned_with_the_columns_with_which_it_was_answered(delay):
    rng = np.random.default_rng(0)
    rows = [(x | dict(enumerate(rng.random(6))), y) for x, y in events(2400)]  # the tracked change
    model, answered = small(label_delay=delay, n_hidden=16, history=False), []
    for n, row in enumerate(rows):
        answered.append(answer(model, [row]).batch)
        if n >= delay:
            model.learn_one(*rows[n - delay])
    learned = model_of(model).trainer.window.log.all().entries.trimmed()
    expected = Batch.concat(answered[: learned.size]).entries
    assert learned.size == len(rows) - delay
    found, wanted = (each.features & FORM >= forms.DEVIATION for each in (learned, expected))
    assert found.sum() > 10 * learned.size
    np.testing.assert_array_equal(learned.features[found], expected.features[wanted])
    np.testing.assert_array_equal(learned.values[found], expected.values[wanted])


def test_an_answered_row_keeps_its_columns_however_late_it_is_learned():
    rows = events(900)
    model = small(rows[:300])
    kept = answer(model, rows[300:301]).batch
    live = model_of(learn(model, rows[301:]))
    now = answer(model, rows[300:301]).batch.entries
    live.learn(kept, [True])
    learned = live.trainer.window.log.latest(1).entries
    found, then, now = (
        derived(each, forms.PROFILE).tolist() for each in (learned, kept.entries, now)
    )
    assert found == then != now


@pytest.mark.parametrize("delay", [0, 500])
def test_shuffled_labels_leak_nothing(delay):
    labels = (np.random.default_rng(0).random(5000) < 0.2).tolist()
    rows = [(x, y) for (x, _), y in zip(events(5000), labels, strict=True)]
    found, labels = risks(small(rows[:4000], label_delay=delay), rows[4000:]), labels[4000:]
    loss, blind = (-np.log(np.where(labels, p, 1 - p)).mean() for p in (found, 0.2))
    assert loss < 1.03 * blind


def test_a_default_label_counts_at_once_and_the_real_one_corrects_the_sum():
    def profile(model):
        columns = answer(model, [row]).batch.entries
        return derived(columns, forms.PROFILE, "card")

    rows = events(600)
    row = (rows[0][0] | {"card": "new"}, True)
    model, told = small(rows), small([*rows, row])
    live, batch = model_of(model), answer(model, [row]).batch
    assert not len(profile(model))
    live.count_default(batch, False)
    live.correct(batch, [False], False)
    np.testing.assert_allclose(profile(model), profile(small([*rows, (row[0], False)])), atol=1e-5)
    live.correct(batch, [True], False)
    np.testing.assert_allclose(profile(model), profile(told), atol=1e-5)
    live.learn(batch, [True], counted=True)
    np.testing.assert_allclose(profile(model), profile(told), atol=1e-5)
    assert live.learned == model_of(told).learned


def test_an_id_that_never_repeats_is_soon_cheap_and_does_no_harm():
    rows = stream(learning.NEVER_REPEATS + 5000)
    rows = [(x | {"id": f"e{n}"}, y) for n, (x, y) in enumerate(rows)]
    model = small(rows[:1000])
    early = len(dump_changes(model_of(model)))
    mark = model_of(learn(model, rows[1000:-2000])).mark
    assert len(dump_changes(model_of(learn(model, rows[-2000:-1000])), mark)) < early / 8
    assert held_out(model, rows[-1000:]) > 0.95


@pytest.mark.parametrize(("edge", "logistic"), [(0, False), (2, True)])
def test_plain_numbers_make_no_tables_and_a_rare_class_gets_the_logistic_head(edge, logistic):
    model = small(rows := stream(6000, rule=lambda x: x["a"] > edge))
    scorer = model_of(model).scorer()
    assert scorer.stages is None
    found = scorer.statistics(read(model, rows[:1]), np.zeros(1, np.int64), np.ones(1))
    assert (found.sums[1] is not None) == logistic


@pytest.mark.parametrize(("delay", "finish"), [(0, True), (40, False)])
def test_learning_and_deriving_in_one_kernel_is_as_row_by_row(delay, finish):
    examples = events(200, cards=20)
    entries = Reader().rows([x for x, _ in examples]).entries
    labels = np.array([y for _, y in examples], np.int64)
    rows = LabelledRows(entries, labels, np.ones(200), np.arange(200))
    arguments = rows, 2, COUNT_AND_FIT, entries, -delay, finish

    fast = ProfileStage.new(np.zeros(1, np.int64)).learn_and_derive(*arguments)
    slow = LearningStage.learn_and_derive(ProfileStage.new(np.zeros(1, np.int64)), *arguments)
    assert fast.n_learned == slow.n_learned == (200 if finish else 199 - delay)
    assert fast.derived.n_entries > entries.n_entries
    for found, expected in zip(fast.derived, slow.derived, strict=True):
        np.testing.assert_array_equal(found, expected)


def test_each_derived_value_has_a_name():
    model = small(events(600, cards=20), history=False)
    batch = answer(model, events(1, seed=1, cards=20)).batch
    (named,) = model_of(model).scorer().learned_values(batch)
    is_derived = batch.entries.trimmed().features & FORM >= forms.FIRST_DERIVED
    assert len(named) == is_derived.sum()
    assert "card: amount against its labelled rows" in named
    lifts = [named[f"card: lift of its last {count} labels"] for count in (2, 32, 1024)]
    assert lifts == derived(batch.entries, forms.PROFILE, "card").tolist()


def deviations_after(stage, examples, query):
    """Teach a stage rows of one class, and return the deviations that it then gives a row."""
    entries = Reader().rows(examples).entries
    size = len(examples)
    rows = LabelledRows(entries, np.zeros(size, np.int64), np.ones(size), np.arange(size))
    stage.learn(rows, 2, COUNT_AND_FIT)
    return derived(stage.derive(Reader().rows([query]).entries), forms.DEVIATION)


def test_a_number_that_takes_anothers_place_is_not_compared_with_the_others_mean():
    stage = ProfileStage.new(np.zeros(1, np.int64))
    first_four = {"card": "c", "a": 1000.0, "b": 1000.0, "c": 1000.0, "d": 1000.0}
    row = first_four | {"e": 2.0}
    assert len(deviations_after(stage, [first_four] * 50, row)) == 4

    change = stage.review(np.array([attribute_id(name) for name in "abce"]))
    stage.learn(
        LabelledRows(change, np.array([NOTE]), np.zeros(1), np.array([49])), 2, COUNT_AND_FIT
    )
    assert deviations_after(stage, [{"card": "other"}], row) == pytest.approx([0] * 3, abs=1e-5)
    assert deviations_after(stage, [row], row) == pytest.approx([0] * 4, abs=1e-5)


def test_a_key_that_has_never_had_a_number_gives_no_deviation_of_it():
    stage = ProfileStage.new(np.zeros(1, np.int64))
    examples = [{"card": "old", "amount": 50.0}, {"card": "new"}]
    assert not len(deviations_after(stage, examples, {"card": "new", "amount": 50.0}))


def machines(count, n_machines=100):
    """Six sensors of very different sizes. A machine fails when the last is high for it."""
    rng = np.random.default_rng(0)
    sizes = np.array([3000, 1, 300, 5, 900, 40])
    normal = rng.normal(1, 0.1, (n_machines, len(sizes)))
    for n in range(count):
        excess = rng.normal(0, 0.02, len(sizes))
        values = sizes * (normal[n % n_machines] + excess)
        x = dict(zip("abcdef", values.tolist(), strict=True))
        yield x | {"machine": f"m{n % n_machines}"}, bool(excess[-1] > 0.03)


def test_deviations_tell_on_a_fleet_with_more_sensors_than_are_tracked():
    rows = list(machines(16_000))
    late = LateLabels(small(label_delay=500, history=False, n_hidden=128))
    outcome = late.run(rows).part(12_000)
    assert outcome.precision() > 0.85
    assert outcome.highest_alert_rate() < 0.2

    learned = model_of(late.classifier).trainer.window.log.all().entries
    assert np.abs(derived(learned, forms.DEVIATION)).max() < 0.2  # ten times the noise
