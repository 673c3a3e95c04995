"""The label's column: which one it is, and whether it holds classes."""

import pytest

from connectors.errors import UserError
from tests.support.files import as_csv, as_json_lines, payments, read, save


def labels_read(tmp_path, labels, spell=as_csv):
    path = save(tmp_path / "data", spell([{"a": 1, "outcome": label} for label in labels]))
    rows, warnings = read(path)
    return [row["outcome"] for row in rows], warnings


def test_a_wrong_name_lists_the_columns(tmp_path):
    with pytest.raises(UserError, match=r"no column 'fraud'.*id, heat, amount, .*, outcome$"):
        read(save(tmp_path / "data", as_csv(payments())), label="fraud")


def test_a_long_list_of_columns_still_shows_the_last(tmp_path):
    row = {f"c{n}": n for n in range(500)} | {"target": 1}
    with pytest.raises(UserError, match=r"c39, … target \(501 in all\)"):
        read(save(tmp_path / "data", as_csv([row])))


@pytest.mark.parametrize("spell", [as_csv, as_json_lines])
@pytest.mark.parametrize(
    ("labels", "reason"),
    [
        ([f"order-{n}" for n in range(100)], "looks like an id, not a class: 100 different"),
        (range(100), "looks like an id or a measurement"),
        ([n % 300 for n in range(1000)], "looks like an id or a measurement"),
        ([n / 7 for n in range(100)], "looks like a measurement"),
        ([36 + n % 30 / 10 for n in range(1000)], "looks like a measurement"),
        ([0] * 1000 + list(range(300)), "past the limit of 256 classes"),
    ],
)
def test_ids_and_measurements_are_refused(tmp_path, labels, reason, spell):
    with pytest.raises(UserError, match=reason):
        labels_read(tmp_path, labels, spell)


@pytest.mark.parametrize("classes", [range(40), [n / 2 for n in range(1, 11)], "abcdefghijklmn"])
def test_many_classes_are_taken(tmp_path, classes):
    assert labels_read(tmp_path, list(classes) * 5) == (list(classes) * 5, [])


@pytest.mark.parametrize("spell", [as_csv, as_json_lines])
def test_spellings_of_one_value_are_one_class(tmp_path, spell):
    labels, _ = labels_read(tmp_path, [1, 1.0, "1", True, " 1 ", 0], spell)
    assert list(map(repr, labels)) == ["1"] * 5 + ["0"]


def test_a_class_that_looks_like_another_gets_a_warning(tmp_path):
    labels, (warning,) = labels_read(tmp_path, ["fraud", "ok", "Fraud", "Fraud"])
    assert labels[2] == "Fraud"
    assert "'Fraud' (line 4) looks like 'fraud'" in warning


def test_a_csv_files_word_for_null_is_no_label(tmp_path):
    labels, (warning,) = labels_read(tmp_path, ["EU", "NULL"])
    assert labels == ["EU", None]
    assert "'NULL' (first on line 3) as no label" in warning


@pytest.mark.parametrize("spell", [as_csv, as_json_lines])
def test_na_is_a_class_as_it_is_on_kafka(tmp_path, spell):
    labels, (warning,) = labels_read(tmp_path, ["EU", None, "", "NA", "NA"], spell)
    assert labels == ["EU", None, None, "NA", "NA"]
    assert "--unknown-label" in warning


def test_a_paragraph_is_no_label(tmp_path):
    with pytest.raises(UserError, match="line 2: a label has at most 256"):
        labels_read(tmp_path, ["a", "b" * 257], as_json_lines)
