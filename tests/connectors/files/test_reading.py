"""Each way of saving a table gives the clean file's rows, or a message that names the cause."""

import csv
import gzip
import io
import os
import re
import threading
import tracemalloc
import unicodedata
from datetime import date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from connectors.errors import UserError
from connectors.files.examples import open_examples
from connectors.files.settings import FileSettings
from connectors.files.source import MAX_LINE_CHARACTERS
from tests.support.files import as_csv, as_json_lines, payments, read, save

ROWS = payments()
CSV, JSON_LINES = as_csv(ROWS), as_json_lines(ROWS)
HEADER, BODY = CSV.split("\n", 1)


def as_parquet(table):
    stream = io.BytesIO()
    pq.write_table(table, stream)
    return stream.getvalue()


def floats_as(spell, **dialect):
    return as_csv(ROWS, lambda value: spell(value) if type(value) is float else value, **dialect)


def german(number, group="."):
    return f"{number:,}".translate({ord(","): group, ord("."): ","})


PARQUET = as_parquet(pa.Table.from_pylist(ROWS))
FORMATS = {"csv": CSV.encode(), "jsonl": JSON_LINES.encode(), "parquet": PARQUET}

ARFF = """% Made up.
@RELATION payments
@attribute 'card age' numeric
@attribute shop {17,23}
@attribute outcome {ok,'not ok'}
@data
3.5,17,ok
?,23,'not ok'
"""

SAME = {
    "tabs": as_csv(ROWS, delimiter="\t"),
    "bars": as_csv(ROWS, delimiter="|"),
    "semicolons": as_csv(ROWS, delimiter=";"),
    "decimal commas": floats_as(lambda n: german(n, ""), delimiter=";"),
    "quoted decimal commas": floats_as(lambda n: german(n, "")),
    "points between thousands": floats_as(german, delimiter=";"),
    "spaces between thousands": floats_as(lambda n: german(n, "\xa0"), delimiter=";"),
    "commas between thousands": floats_as("{:,}".format),
    "exponents": floats_as("{:.8E}".format),
    "typographic minus": floats_as(lambda n: str(n).replace("-", "\u2212")),
    "negatives in brackets": floats_as(lambda n: f"({-n})" if n < 0 else n),
    "all quoted": as_csv(ROWS, quoting=csv.QUOTE_ALL),
    "spaces after commas": CSV.replace(",", ", "),
    "trailing commas": CSV.replace("\n", ",\n"),
    "rows of bare commas": CSV + ",,,,,,\n" * 3,
    "label in capitals": CSV.replace("outcome", "OUTCOME "),
    "capital booleans": CSV.replace("True", "TRUE").replace("False", "FALSE"),
    "joined with cat": CSV.replace("\n1030,", f"\n{HEADER}\n1030,"),
    **{f"{word} for a gap": CSV.replace(",,", f",{word},") for word in ("NA", "#N/A", "NULL", "?")},
    **{
        f"{name}, {change}": changed
        for name, text in (("csv", CSV), ("jsonl", JSON_LINES))
        for change, changed in {
            "byte-order mark": "\ufeff" + text,
            "CRLF": text.replace("\n", "\r\n"),
            "CR": text.replace("\n", "\r"),
            "blank rows": "\n" + text.replace("\n", "\n \n"),
            "no last line end": text.rstrip(),
            "split accents": unicodedata.normalize("NFD", text),
            "no-break spaces": text.replace("New York", "New\xa0York"),
        }.items()
    },
    "jsonl, label in capitals": JSON_LINES.replace("outcome", "Outcome"),
}

SAME_WITH_A_WARNING = {
    "title": ("Payments of March\n\n" + CSV, "took line 3 as the header"),
    "padded title": ("Payments,,,,,,\n,,,,,,\n" + CSV, "took line 3 as the header"),
    "export details": ("Exported,2026-03-01\nBy,Kim\n" + CSV, "took line 3 as the header"),
    "Excel's separator line": ("sep=,\n" + CSV, "took line 2 as the header"),
    "group names": (",Readings,,,Customer,,\n" + CSV, "took line 2 as the header"),
    "units": (f"{HEADER}\n,°C,EUR,,,,\n{BODY}", "line 2, which looks like a row of units"),
    "totals": (CSV + "Total,,99999,,,,\n", "line 62, which is a row of totals"),
    "currency": (floats_as("{} €".format), "'heat' as numbers, without their '€'"),
    "pandas index": (
        "".join(f"{n or ''},{line}\n" for n, line in enumerate(CSV.splitlines())),
        "left out column 1, which has no name",
    ),
}

REMEDY = re.compile(
    r"--\w|[;.] (?i:add|check|convert|copy|correct|export|put|remove|separate|unzip)"
)

REFUSED = {
    "empty": ("", "no rows"),
    "only a header": (HEADER, "no rows of data"),
    "spaces between columns": ("a b outcome\n1 2 x\n", "single column"),
    "no header": (BODY, r"header seems to be missing: line 1 .*\(1000, .*--no-header"),
    "sparse ARFF": (ARFF + "{0 1, 2 ok}\n", "line 9 is not dense ARFF.*save the file as CSV"),
    "ARFF of another kind": ("@relation r\n@attribute a blob\n@data\n", "line [23] is not"),
    "short row": (CSV + "7,1\n", r"line 62 has 2 field\(s\), but the header on line 1 has 7"),
    "unquoted decimal comma": (CSV + "7,1,5,2,3,Oslo,True,ok\n", "line 62 has 8 field"),
    "open quote": (CSV + '7,1,2,3,"Oslo,True,ok\n', "line 62 is not valid CSV"),
    "repeated name": (CSV.replace("amount", "heat"), "two columns named 'heat'"),
    "mixed decimal marks": (CSV + '7,"1,5",2,3,Oslo,True,ok\n', "line 62, column 'heat'.*'1,5'"),
    "only the label": ("id,outcome\n1,ok\n", "no columns to learn from"),
    "Windows-1252": (CSV.encode("cp1252"), "not utf-8 text.*--encoding cp1252"),
    "UTF-16": (CSV.encode("utf-16"), "--encoding utf-16"),
    "workbook": (b"PK\x03\x04" + bytes(40), "Excel workbook"),
    "truncated gzip": (gzip.compress(CSV.encode())[:-20], "truncated gzip"),
    "truncated Parquet": (PARQUET[:-20], "Parquet file is damaged"),
    "JSON array": ('[{"a": 1, "outcome": 2}]', "JSON array.*jq"),
    "indented JSON": ('{\n "a": 1\n}\n', "line 1 is not one whole JSON object"),
    "truncated JSON": (JSON_LINES[:-9], "line 60 is not one whole JSON object"),
    "JSON number": (JSON_LINES + "7\n", "line 61 is not a JSON object"),
    "deep JSON": ('{"a":' * 500 + "1" + "}" * 500, "nested more than 32"),
    "endless line": ("a," * (MAX_LINE_CHARACTERS // 2 + 1), "line 1 is longer than"),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("name", FORMATS)
def test_the_content_decides_the_format(tmp_path, name, pack):
    assert read(save(tmp_path / "data", pack(FORMATS[name]))) == (ROWS, [])


@pytest.mark.parametrize("name", FORMATS)
def test_a_pipe_is_read_like_a_file(tmp_path, name):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=save, args=(pipe, FORMATS[name]))
    writer.start()
    assert read(pipe) == (ROWS, [])
    writer.join()


@pytest.mark.parametrize("name", SAME)
def test_a_variant_gives_the_clean_rows(tmp_path, name):
    assert SAME[name] not in (CSV, JSON_LINES)
    assert read(save(tmp_path / "data", SAME[name])) == (ROWS, [])


@pytest.mark.parametrize("name", SAME_WITH_A_WARNING)
def test_what_was_skipped_is_told(tmp_path, name):
    content, expected = SAME_WITH_A_WARNING[name]
    rows, warnings = read(save(tmp_path / "data", content))
    assert rows == ROWS
    assert expected in warnings[0]


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_cause(tmp_path, name):
    content, expected = REFUSED[name]
    with pytest.raises(UserError, match=expected) as refusal:
        read(save(tmp_path / "data", content))
    assert REMEDY.search(str(refusal.value))


def test_a_file_with_no_header_has_numbered_columns(tmp_path):
    path = save(tmp_path / "data", BODY)
    rows, warnings = read(path, no_header=True, id="1")
    assert ([list(row.values()) for row in rows], warnings) == ([[*r.values()] for r in ROWS], [])
    assert list(rows[0]) == ["id", "2", "3", "4", "5", "6", "outcome"]
    assert read(path, no_header=True, label="5")[0][0]["outcome"] == ROWS[0]["city"]


def test_a_header_of_numbers_or_of_a_classs_name_is_still_a_header(tmp_path):
    numbered = "0,1,outcome\n" + "1,0,a\n0,1,b\n" * 9
    assert read(save(tmp_path / "data", numbered))[1] == []
    named = "text,spam\n" + "".join(f"word{n},{['spam', 'ham'][n % 2]}\n" for n in range(20))
    assert read(save(tmp_path / "data", named), label="spam")[1] == []
    (warning,) = read(save(tmp_path / "data", "1,a\n2,b\n3,a\n"), label="a")[1]
    assert "--no-header" in warning


def test_quotes_between_tabs_may_be_text(tmp_path):
    texts = ['"Fine" she said', 'a 5" nail', "two\nlines", "a\ttab"]
    written = [texts[0], texts[1], f'"{texts[2]}"', f'"{texts[3]}"']
    path = save(tmp_path / "data", "outcome\ttext\n" + "".join(f"a\t{t}\n" for t in written))
    assert [row["text"] for row in read(path)[0]] == texts


@pytest.mark.parametrize("delimiter", ",\t")
def test_a_quote_that_never_closes_needs_the_flag(tmp_path, delimiter):
    path = save(tmp_path / "data", 'text,outcome\nhi,a\n"So,b\nbye,a\n'.replace(",", delimiter))
    with pytest.raises(UserError, match=r"line 3 .*--no-quotes"):
        read(path)
    assert [row["text"] for row in read(path, no_quotes=True)[0]] == ["hi", '"So', "bye"]


def test_a_long_text_is_one_cell(tmp_path):
    text = "word, " * 40_000 + "end"
    assert read(save(tmp_path / "data", f'text,outcome\n"{text}",a\n'))[0][0]["text"] == text


@pytest.mark.parametrize("spell", ["{}-QW{}".format, "{}-US".format, "{}{}".format])
def test_codes_are_not_numbers_with_units(tmp_path, spell):
    codes = [spell(1000 + 37 * n, "ABCDEFG"[n % 7]) for n in range(60)]
    rows, warnings = read(save(tmp_path / "d", as_csv([{"c": c, "outcome": 1} for c in codes])))
    assert ([row["c"] for row in rows], warnings) == (codes, [])


def test_an_id_written_with_a_point_is_the_whole_number(tmp_path):
    assert repr(read(save(tmp_path / "data", "id,a,outcome\n7.0,1,x\n"))[0][0]["id"]) == "7"


def test_na_is_a_level_in_a_named_column(tmp_path):
    path = save(tmp_path / "data", "region,outcome\nNA,a\n,b\n#N/A,b\nEU,b\n")
    assert [row["region"] for row in read(path, ["region"])[0]] == ["NA", None, None, "EU"]
    assert [row["region"] for row in read(path)[0]] == [None, None, None, "EU"]


def test_arff_is_read_with_its_categories(tmp_path):
    path = save(tmp_path / "data", gzip.compress(ARFF.encode()))
    with open_examples(FileSettings(str(path), "outcome")) as examples:
        found = [(example.attributes, example.label) for example in examples]
    assert found == [({"card age": 3.5, "shop": "17"}, "ok"), ({"shop": "23"}, "not ok")]
    assert examples.nominal == ["shop"]


def test_a_shuffle_keeps_every_row_and_is_the_same_each_time(tmp_path):
    path = save(tmp_path / "data", CSV)
    rows, _ = read(path, shuffle=True)
    assert rows != ROWS == sorted(rows, key=lambda row: row["id"])
    assert read(path, shuffle=True)[0] == rows


def test_export_details_above_a_narrow_table_are_not_its_header(tmp_path):
    rows, _ = read(save(tmp_path / "data", "Exported,today,\na,b,outcome\n1,2,x\n3,4,y\n"))
    assert [(row["a"], row["outcome"]) for row in rows] == [(1, "x"), (3, "y")]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding_is_used(tmp_path, encoding):
    assert read(save(tmp_path / "data", CSV.encode(encoding)), encoding=encoding) == (ROWS, [])


def test_an_ambiguous_number_is_not_guessed(tmp_path):
    path = save(tmp_path / "data", "weight;outcome\n12;a\n1.234;b\n")
    with pytest.raises(UserError, match=r"line 3, column 'weight'.*1\.234.*1234.*--decimal"):
        read(path)
    assert read(path, decimal=".")[0][1]["weight"] == 1.234
    assert read(path, decimal=",")[0][1]["weight"] == 1234


def test_text_among_numbers_is_told_once(tmp_path):
    rows, warnings = read(save(tmp_path / "data", CSV + "7,hot,2,3,Oslo,True,ok\n" * 2))
    assert rows[-1]["heat"] == "hot"
    (warning,) = warnings
    assert "column 'heat' holds numbers, but line 62 has 'hot'" in warning


def test_codes_keep_their_spelling(tmp_path):
    path = save(tmp_path / "data", "id,version,net,outcome\n007,1.10,4G,a\n7,1.1,5G,b\n")
    rows, _ = read(path, nominal=["version"])
    assert [list(row.values())[:3] for row in rows] == [["007", "1.10", "4G"], [7, "1.1", "5G"]]


def test_nested_json_is_flattened_as_in_the_service(tmp_path):
    path = save(tmp_path / "data", '{"card": {"age": 3}, "review": {"class": "ok"}}')
    assert read(path, label="review.class")[0] == [{"id": None, "card.age": 3, "outcome": "ok"}]


def test_parquet_types_become_json_values(tmp_path):
    table = pa.table(
        {
            "price": [Decimal("1.25")],
            "at": pa.array([datetime(2026, 3, 1, 14)], pa.timestamp("ns")),
            "day": [date(2026, 3, 1)],
            "wait": [timedelta(minutes=1.5)],
            "card": [{"age": 3}],
            "outcome": pa.array(["ok"]).dictionary_encode(),
            "__index_level_0__": [5],
        }
    )
    (row,), _ = read(save(tmp_path / "data", as_parquet(table)))
    times = {"at": "2026-03-01T14:00:00", "day": "2026-03-01", "wait": 90.0}
    assert row == {"id": None, "price": 1.25, **times, "card.age": 3, "outcome": "ok"}


def test_parquet_times_that_python_lacks_are_cut_or_missing(tmp_path):
    fine = pa.array([10**18 + 1, None], pa.timestamp("ns", "UTC"))
    table = pa.table(
        {
            "day": pa.array([3_000_000, 1], pa.date32()),
            "at": pa.array([-(2**62), 1_000], pa.timestamp("ms")),
            "clock": pa.array([1, 2], pa.time64("ns")),
            "card": pa.StructArray.from_arrays([fine], ["issued"]),
            "seen": pa.array([[10**18 + 1], None], pa.list_(pa.timestamp("ns"))),
            "last": pa.array([[("sale", 2**62)], []], pa.map_(pa.string(), pa.timestamp("us"))),
            "outcome": ["a", "b"],
        }
    )
    rows, _ = read(save(tmp_path / "data", as_parquet(table)))
    first, second = ({k: v for k, v in row.items() if v is not None} for row in rows)
    assert first.pop("seen") == ["2001-09-09T01:46:40"]
    assert first == {"card.issued": "2001-09-09T01:46:40Z", "outcome": "a"}
    assert second == {"day": "1970-01-02", "at": "1970-01-01T00:00:01", "outcome": "b"}


@pytest.mark.parametrize(("name", "shuffle"), [*((name, False) for name in FORMATS), ("csv", True)])
def test_memory_does_not_follow_the_length_of_the_file(tmp_path, name, shuffle):
    spell = {
        "csv": as_csv,
        "jsonl": as_json_lines,
        "parquet": lambda rows: as_parquet(pa.Table.from_pylist(rows)),
    }[name]
    rows = [{"a": n / 8, "label": n % 2} for n in range(12_000)]
    settings = FileSettings(str(save(tmp_path / "data", spell(rows))), shuffle=shuffle)
    held, shares = {}, []
    tracemalloc.start()
    try:
        with open_examples(settings) as examples:
            for example in examples:
                if example.row in (3_100, 11_292):  # At the same place in a Parquet batch.
                    held[example.row] = tracemalloc.get_traced_memory()[0]
                    shares.append(examples.progress())
    finally:
        tracemalloc.stop()
    assert held[11_292] - held[3_100] < 50_000  # Six bytes a row.
    assert shuffle or 0.2 < shares[0] < 0.5 < 0.9 < shares[1] <= 1
