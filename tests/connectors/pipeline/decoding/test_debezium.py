"""Decimals and times as Debezium writes them on its default settings."""

import base64
import random
import string
from datetime import UTC, datetime

import pytest

from tests.support.messages import avro_record, decoder_for, message, rows

VARIABLE = "io.debezium.data.VariableScaleDecimal"
DECIMAL = {
    "type": "bytes",
    "name": "org.apache.kafka.connect.data.Decimal",
    "parameters": {"scale": "2"},
}
COLUMNS = [
    DECIMAL | {"field": "amount"},
    DECIMAL | {"field": "refund"},
    DECIMAL | {"field": "numeric"},
    DECIMAL | {"field": "absent"},
    {"field": "rate", "type": "struct", "name": VARIABLE},
    {"field": "fees", "type": "array", "items": DECIMAL},
    {"field": "at", "type": "int64", "name": "io.debezium.time.MicroTimestamp"},
    {"field": "opens", "type": "int64", "name": "io.debezium.time.MicroTime"},
]
AFTER = {
    "amount": "AUs2",
    "refund": "/w==",
    "numeric": 1.5,
    "absent": None,
    "rate": {"scale": 3, "value": "AUs2"},
    "fees": ["ZA=="],
    "at": 1772373600000000,
    "opens": 5,
}
CHANGE = {
    "schema": {"type": "struct", "fields": [{"field": "after", "fields": COLUMNS}]},
    "payload": {"op": "c", "after": AFTER},
}
LAYOUT = {"payload": "payload.after"}


def test_connects_envelope_gives_scales_and_units(caplog):
    (row,) = rows(decoder_for("json", layout=LAYOUT), CHANGE)
    assert row == AFTER | {"amount": 847.9, "refund": -0.01, "rate": 84.79, "fees": [1.0]}
    assert row["at"].moment == datetime(2026, 3, 1, 14, tzinfo=UTC)
    assert (type(row["opens"]), caplog.text) == (int, "")


def test_a_river_classifier_gets_the_wires_values_and_the_warning(caplog):
    (row,) = rows(decoder_for("json", scalars_only=True, layout=LAYOUT), CHANGE)
    assert (row["amount"], row["rate.scale"], type(row["at"])) == ("AUs2", 3, int)
    assert "decimal.handling.mode" in caplog.text


def test_an_envelope_that_is_not_unwrapped_names_the_setting(caplog):
    rows(decoder_for("json"), CHANGE)
    assert "--events-payload" in caplog.text


def test_avros_variable_scale_decimal(registry):
    number = avro_record("VariableScaleDecimal", scale="int", value="bytes")
    number["namespace"] = "io.debezium.data"
    write = registry.writer(avro_record("Row", a=["null", number], b=VARIABLE))
    framed = write({"a": {"scale": 2, "value": b"\1K6"}, "b": {"scale": -1, "value": b"\xff"}})
    assert rows(decoder_for("avro", registry.url), framed) == [{"a": 847.9, "b": -10.0}]
    for_river = decoder_for("avro", registry.url, scalars_only=True)
    assert rows(for_river, framed) == [{"a.scale": 2, "b.scale": -1}]

    reading = decoder_for("avro", registry.url)
    huge = {"a": {"scale": 2**31 - 1, "value": b"\1"}, "b": {"scale": 0, "value": b"\1" * 500_000}}
    assert (rows(reading, write(huge)), reading.unreadable) == ([{}], {"a": 1, "b": 1})


def watched(values):
    decoder = decoder_for("json")
    for value in values:
        decoder.decode([message({"amount": value})])
    return decoder.unreadable


@pytest.mark.parametrize("cents", [(1, 100), (100, 30_000), (40_000, 8_000_000), (10**9, 10**12)])
def test_with_no_schema_the_log_names_the_attribute_and_the_setting(cents, caplog):
    rng = random.Random(0)
    numbers = [rng.randint(*cents) for _ in range(300)]
    texts = [base64.b64encode(n.to_bytes(n.bit_length() // 8 + 1)).decode() for n in numbers]
    assert watched(texts)["amount"] > 200
    (notice,) = caplog.records
    assert "'amount'" in notice.summary
    assert "decimal.handling.mode" in notice.summary
    assert any(text in notice.message and text not in notice.summary for text in texts)


def test_codes_and_ids_are_not_taken_for_decimals():
    rng = random.Random(0)
    assert not watched(["VISA", "AMEX", "km/h", "cash"] * 50)
    assert not watched("".join(rng.choices(string.ascii_letters, k=8)) for _ in range(200))
    assert not watched(base64.b64encode(rng.randbytes(16)).decode() for _ in range(200))
