import math

import pytest

from connectors.pipeline.classes import Spellings, class_key
from connectors.pipeline.counts import Counts
from connectors.pipeline.decoding.attributes import MAX_ATTRIBUTES, MAX_NAME_LENGTH
from connectors.pipeline.decoding.decoder import Decoder
from connectors.pipeline.decoding.parsing import MAX_BYTES, MAX_DEPTH
from connectors.pipeline.decoding.unreadable import MAX_NAMED
from connectors.pipeline.settings import AttributeSettings, DecodingSettings, TopicFormat
from stream_elm.serving import Reader
from tests.support.messages import avro_record, decoder_for, message


def decode(events=(), labels=(), layout=None, key=b"k", **attributes):
    counts, layout = Counts(), TopicFormat(**layout or {})
    decoder = Decoder(DecodingSettings(layout, layout, AttributeSettings(**attributes)), counts)
    decoded = decoder.decode([message(v, key) for v in events], [message(v, key) for v in labels])
    return *decoded, counts


def event(value, **settings):
    (decoded,), _, rejected, _ = decode([value], **settings)
    assert not rejected
    return decoded


def label(value, **settings):
    _, (decoded,), _, _ = decode(labels=[value], **settings)
    return decoded


def nested(depth):
    return b'{"a":' * depth + b"1" + b"}" * depth


def wide(count):
    return {f"a{n}": n for n in range(count)}


UNREADABLE = {
    "cut short": (b'{"a": ', "bad_json"),
    "empty": (b"", "bad_json"),
    "two objects": (b"{}{}", "bad_json"),
    "endless integer": (b'{"a": ' + b"9" * 500_000 + b"}", "bad_json"),
    "latin-1": ('{"a": "é"}'.encode("latin-1"), "bad_utf8"),
    "utf-16": ('{"a": 1}'.encode("utf-16"), "bad_utf8"),
    "lone surrogate": (rb'{"\ud800": 1}', "bad_utf8"),
    "array": (b"[1, 2]", "not_an_object"),
    "null": (b"null", "not_an_object"),
    "one level too deep": (nested(MAX_DEPTH + 1), "too_deep"),
    "very deep": (nested(100_000), "too_deep"),
    "very deep after NaN": (b'{"n": NaN, "a": ' + b"[" * 500_000, "too_deep"),
    "deep in a list": (b'{"a":' + b"[" * 40 + b"]" * 40 + b"}", "too_deep"),
    "large": ({"a": "x" * MAX_BYTES}, "too_large"),
    "wide": (wide(MAX_ATTRIBUTES + 1), "too_many_attributes"),
    "wide inside": ({"a": wide(MAX_ATTRIBUTES), "b": wide(2)}, "too_many_attributes"),
    "long name": ({"n" * (MAX_NAME_LENGTH + 1): 1}, "name_too_long"),
    "long parent": ({"n" * 500_000: wide(5000)}, "name_too_long"),
    "object id": ({"id": {"a": 1}}, "bad_id"),
    "long id": ({"id": "x" * 2000}, "bad_id"),
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_an_unreadable_event_is_one_dead_letter_and_the_rest_are_served(case):
    value, reason = UNREADABLE[case]
    events, _, (dead,), counts = decode([{"x": 1}, value, {"x": 2}])
    assert [e.attributes for e in events] == [{"x": 1}, {"x": 2}]
    assert (dead.reason, dead.source) == (reason, message(value))
    assert dead.detail.isprintable()
    assert len(dead.detail) < 300
    assert counts.rejected[reason] == sum(counts.rejected.values()) == 1


def test_events_at_the_limits_are_read():
    assert event(nested(MAX_DEPTH)).attributes == {".".join("a" * MAX_DEPTH): 1}
    assert len(event(wide(MAX_ATTRIBUTES)).attributes) == MAX_ATTRIBUTES
    assert event({"n" * MAX_NAME_LENGTH: 1}).attributes
    assert event({"a": "[{" * 100}).attributes


def test_bare_nan_a_byte_order_mark_and_huge_numbers_are_ordinary():
    row = event(b'\xef\xbb\xbf{"a": NaN, "b": -Infinity, "c": 1e999, "d": "NaN"}').attributes
    assert math.isnan(row.pop("a"))
    assert row == {"b": -math.inf, "c": math.inf, "d": "NaN"}
    assert event({"a": 10**400}).attributes == {"a": 10**400}


def test_tombstones_and_null_labels_are_skipped_and_counted():
    *decoded, counts = decode([None], [None, b"null", {"label": None}, b"NaN", {"label": " "}])
    assert decoded == [[], [], []]
    assert (counts.skipped["tombstone"], counts.skipped["null_label"]) == (2, 4)


def test_a_record_that_the_client_could_not_parse_is_no_tombstone():
    counts, broken = Counts(), message(None)
    broken.fault = "a header's name is not UTF-8"
    rejected = Decoder(DecodingSettings(), counts).decode([broken], [broken])[2]
    assert [(dead.reason, dead.detail) for dead in rejected] == [("bad_record", broken.fault)] * 2
    assert counts.skipped["tombstone"] == 0


def test_the_entity_is_text_and_is_found_even_if_it_is_no_attribute():
    only_a = AttributeSettings(include=("a",))
    decoder = Decoder(DecodingSettings(attributes=only_a, entity_field="m.id"), Counts())
    values = [{"m": {"id": 4}, "a": 1}, {"m": {"id": [4]}, "a": 1}, {"a": 1}]
    events = decoder.decode(map(message, values))[0]
    assert [(e.entity, e.attributes) for e in events] == [(n, {"a": 1}) for n in ("4", None, None)]


def test_the_id_field_overrides_the_key_and_neither_it_nor_the_label_is_an_attribute():
    decoded = event({"id": 7, "label": "yes", "a": {"b": 1, "id": 2}})
    assert (decoded.id, decoded.label, decoded.attributes) == (7, "yes", {"a.b": 1, "a.id": 2})
    assert event({"id": None}).id == "k"
    assert event({"a": 1}, key=None).id is None
    assert event({}, key=b"\xff\x01").id != event({}, key=b"\xfe\x01").id
    from_key = event({"id": 7}, layout={"id_from_key": True})
    assert (from_key.id, from_key.attributes) == ("k", {})


@pytest.mark.parametrize("value", [{"m": {"id": 7, "y": 1}}, {"m.id": 7, "m.y": 1}])
def test_dotted_fields(value):
    decoded = event(value | {"a": 2}, layout={"id_field": "m.id", "label_field": "m.y"})
    assert (decoded.id, decoded.label, decoded.attributes) == (7, 1, {"a": 2})


def test_an_unusable_field_is_dropped_counted_and_named_once(caplog):
    events, _, rejected, counts = decode([{"a": 1, "tags": [{"k": 1}], "label": [2]}] * 2)
    assert [(e.attributes, e.label) for e in events] == [({"a": 1}, None)] * 2
    assert (rejected, counts.dropped_fields) == ([], 4)
    (notice,) = (record for record in caplog.records if "'tags'" in record.message)
    assert "[{'k': 1}]" in notice.message
    assert "'k'" not in notice.summary


def test_lists_of_text_and_of_numbers_are_attributes_but_not_for_river():
    value = {"tags": ["a", "b"], "v": {"xy": [1, -999, None]}, "none": [], "n": 1}
    row = event(value, missing=("-999",)).attributes
    assert row == {"tags": ["a", "b"], "v.xy": [1, None, None], "none": [], "n": 1}
    assert event(value, scalars_only=True).attributes == {"n": 1}


def test_unreadable_attributes_are_named_up_to_a_limit():
    counts = Counts()
    decoder = Decoder(DecodingSettings(), counts)
    decoder.decode([message({f"a{n}": [[]], "a0": [[]]}) for n in range(1, 500)])
    assert (len(decoder.unreadable), decoder.unreadable["a0"]) == (MAX_NAMED, 499)
    assert counts.dropped_fields == 2 * 499


@pytest.mark.parametrize("word", ["#N/A", "NULL", " n/a ", "\\N", "?", "", "-inf"])
def test_what_is_missing_in_a_file_is_missing_on_a_topic(word):
    assert not Reader().rows([event({"a": word}).attributes]).columns()


def test_json_in_confluents_frame(registry):
    headers = []
    framed = registry.json_writer({"type": "object"})({"id": 7, "a": 1})
    bare = registry.json_writer({"type": "object"}, headers)({"id": 7, "a": 1})
    messages = [message(framed), message(bare, headers=headers)]
    events, _, _ = decoder_for("json").decode(messages)
    assert [(e.id, e.attributes) for e in events] == [(7, {"a": 1})] * 2
    assert label(registry.json_writer({"type": "string"})("fraud")).label == "fraud"
    assert registry.requests == []


def test_avro_read_as_json_names_the_setting(registry):
    (dead,) = decode([registry.writer(avro_record("R", a="string"))({"a": "b"})])[2]
    assert "--events-format" in dead.detail


def test_keys_that_a_json_serializer_wrote(registry):
    keys = [
        b"p-1",
        b'"p-1"',
        b'{"payment_id": "p-1"}',
        b'{"schema": {"type": "struct"}, "payload": {"id": "p-1"}}',
        registry.json_writer({"type": "string"})("p-1"),
    ]
    assert {event({}, key=key).id for key in keys} == {"p-1"}
    assert {label({"label": 1}, key=key).id for key in keys} == {"p-1"}
    assert event({}, key=b'{"id": 7}').id == "7"
    for other in ('{"a":1,"b":2}', '"open', '""', "1.50", "\0" * 7 + "7"):
        assert event({}, key=other.encode()).id == other


def test_include_ignore_rename_and_missing():
    value = {"s": {"t": -999.0, "u": "-999", "raw": [1]}, "v [m]": 0, "off": False, "user": "x"}
    (decoded,), _, _, counts = decode(
        [value],
        include=("s", "v [m]", "o*"),
        ignore=("*.raw",),
        rename={"s.t": "temperature"},
        missing=("-999", "0"),
    )
    assert decoded.attributes == {"temperature": None, "s.u": None, "v [m]": None, "off": False}
    assert counts.dropped_fields == 0


def test_the_attribute_limit_counts_what_is_kept():
    assert event(wide(MAX_ATTRIBUTES + 5), include=("a1",)).attributes == {"a1": 1}


def test_debezium_envelopes():
    def change(op, after):
        return {"schema": {}, "payload": {"op": op, "before": {"a": 0}, "after": after}}

    layout = {"payload": "payload.after", "filter": {"payload.op": "c,r"}}
    changes = [change(op, {"id": n, "a": n}) for n, op in enumerate("cur")] + [change("d", None)]
    events, _, _, counts = decode(changes, layout=layout)
    assert [(e.id, e.attributes) for e in events] == [(0, {"a": 0}), (2, {"a": 2})]
    assert counts.skipped["filtered"] == 2

    _, _, (dead,), counts = decode([change("d", None), {}], layout={"payload": "payload.after"})
    assert (dead.reason, counts.skipped["tombstone"]) == ("no_payload", 1)


def test_a_cloud_events_own_id_is_used_only_when_asked_for():
    value = {"id": "uuid", "subject": "order-1", "type": "paid", "data": {"a": 1}}
    assert event(value, layout={"payload": "data"}).id == "k"
    assert event(value, layout={"payload": "data", "id_field": "id"}).id == "uuid"
    assert event(value, layout={"payload": "data", "id_field": "subject"}).id == "order-1"


def test_a_filter_compares_as_labels_do_and_also_looks_in_the_payload():
    values = [{"data": {"live": live}} for live in (True, "true", False, None, [1])]
    assert len(decode(values, layout={"payload": "data", "filter": {"live": "true"}})[0]) == 2


def test_label_forms():
    assert [label(v).label for v in (b"0", b"false", b'"a"', {"label": 2.5})] == [
        0,
        False,
        "a",
        2.5,
    ]
    weighted = label({"id": 7, "label": 1, "weight": 2})
    assert (weighted.id, weighted.weight) == (7, 2.0)
    layout = {"constant": "fraud", "id_field": "payment", "weight_field": ""}
    constant = label({"payment": 3, "weight": "2 kg"}, layout=layout)
    assert (constant.id, constant.label, constant.weight) == (3, "fraud", 1.0)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"fraud", "bad_json"),
        ({"verdict": 1}, "bad_label"),
        ([1], "bad_label"),
        ({"label": "x" * 300}, "bad_label"),
        ({"label": 2**70}, "bad_label"),
        *[({"label": 1, "weight": w}, "bad_weight") for w in (-1, math.nan, 1e308, "2", True)],
    ],
)
def test_unreadable_labels(value, reason):
    assert [dead.reason for dead in decode(labels=[value])[2]] == [reason]


def test_a_constant_label_by_key_takes_any_value():
    assert label(b"\xff", layout={"constant": 1, "id_from_key": True}).label == 1


def test_a_label_needs_an_id():
    assert decode(labels=[b"1"], key=None)[2][0].reason == "bad_id"


@pytest.mark.parametrize("first", [1, 1.0, "1", True, "True", " 1.0"])
def test_a_class_keeps_its_first_spelling(first):
    classes = Spellings([], limit=5)
    spelt = [classes.admit(value) for value in (first, 1, 1.0, "1", True, "true")]
    assert {repr(value) for value in spelt} == {repr(first)}


def test_other_labels_stay_apart():
    labels = [7, "007", "a", "A", "nan", "1_0", 10, 2**60, str(2**60 + 1)]
    assert len(set(map(class_key, labels))) == len(labels)
