"""Any bytes end as an event, a label, a counted skip or a dead letter; by either path."""

import json
from unittest import mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from connectors.pipeline.counts import Counts
from connectors.pipeline.decoding import fast, logical
from connectors.pipeline.decoding.attributes import AttributeRules
from connectors.pipeline.decoding.decoder import Decoder
from connectors.pipeline.settings import AttributeSettings, DecodingSettings, TopicFormat
from stream_elm.serving import Reader
from tests.support.messages import avro_record, decoder_for, frame, local_registry, message
from tests.support.protobuf import PAYMENT, Payment

pytestmark = pytest.mark.lengthy

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)

NAMES = st.sampled_from(["id", "label", "weight", "data", "a", "a.b", "", "é\n", "n" * 513])
EDGES = [0, 1, 2**63 - 1, 2**63, -(2**63), 10**400, "", " ", "0", "AUs2", "\ud800", "é" * 257]
SCALARS = (
    st.sampled_from([None, True, False, "x" * 1025, *EDGES]) | st.floats() | st.text(max_size=3)
)
FLAT = st.dictionaries(NAMES, SCALARS, max_size=4)
NESTED = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner), max_leaves=6
)
KEYS = st.sampled_from([None, b"", b"k", b'"k"', b'{"a":1}', b"\xff", b"\0", b"k" * 1025])
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.binary(max_size=3)), max_size=3)


def edited(data, edits):
    for share, cut, insert in edits:
        at = int(share * len(data))
        data = data[:at] + insert + data[at + cut :]
    return data


def as_json(values):
    return values.map(lambda value: json.dumps(value).encode())


TWO_LEVELS = st.dictionaries(NAMES, SCALARS | FLAT, max_size=3)
VALUES = as_json(TWO_LEVELS) | as_json(NESTED) | st.builds(edited, as_json(FLAT), EDITS) | st.none()
MESSAGES = st.lists(st.builds(message, VALUES, KEYS), min_size=5, max_size=10)
LAYOUTS = [
    {},
    {"id_field": "data", "label_field": "", "weight_field": "a"},
    {"constant": True},
    {"id_field": "a.a"},
]


def accounted_for(decoder, counts, messages):
    skipped = sum(counts.skipped.values())
    events, labels, rejected = decoder.decode(messages, messages)
    skipped = sum(counts.skipped.values()) - skipped
    assert len(events + labels + rejected) + skipped == 2 * len(messages)
    assert all(dead.detail.isprintable() and len(dead.detail) < 500 for dead in rejected)
    assert Reader().rows([event.attributes for event in events]).size == len(events)
    json.dumps([(e.id, e.label, e.attributes) for e in events], ensure_ascii=False).encode()
    return repr((events, labels, rejected, counts))


@pytest.mark.parametrize("layout", LAYOUTS)
@quick
@given(MESSAGES)
@example([message({"label": edge}) for edge in EDGES] + [message({"id": edge}) for edge in EDGES])
@example([message({"a": "x" * 2**20}), message(dict.fromkeys(map(str, range(10_001))))])
def test_the_fast_path_reads_what_the_general_one_does(layout, messages):
    def outcome():
        topic, counts = TopicFormat(**layout), Counts()
        rules = (
            AttributeSettings(ignore=("a.*",), missing=("0",)) if layout else AttributeSettings()
        )
        decoder = Decoder(DecodingSettings(topic, topic, rules), counts)
        return accounted_for(decoder, counts, messages)

    by_the_fast_path = outcome()
    with mock.patch.object(fast, "suits", return_value=False):
        assert by_the_fast_path == outcome()


def test_usual_messages_take_the_fast_path():
    def general(message):
        raise AssertionError(message)

    events = [
        message({"a": 1.5, "b": "x", "c": None}),
        message({"id": 7, "a": {"b": True}}, key=None),
    ]
    rules = AttributeRules(AttributeSettings())
    labels = [message({"label": label}) for label in (0, False, "fraud")]
    assert [e.id for e in fast.read_events(events, TopicFormat(), rules, general)] == ["k", 7]
    assert len(fast.read_labels(labels, TopicFormat(), general)) == 3


@quick
@given(MESSAGES)
def test_json_in_an_envelope_with_rules(messages):
    topic, counts = TopicFormat(payload="data", filter={"a": "0"}), Counts()
    rules = AttributeSettings(ignore=("a.*",), missing=("0",))
    accounted_for(Decoder(DecodingSettings(topic, topic, rules), counts), counts, messages)


FIELDS = st.fixed_dictionaries(
    {
        "field": st.sampled_from(["id", "label", "a", []]),
        "name": st.sampled_from([logical.DECIMAL, logical.VARIABLE_DECIMAL, "date", {}]),
    },
    optional={"parameters": st.fixed_dictionaries({"scale": SCALARS}), "fields": SCALARS},
)
CELLS = SCALARS | st.fixed_dictionaries({"scale": SCALARS, "value": SCALARS}) | st.just("AUs2")


@quick
@given(
    st.lists(FIELDS, min_size=3), st.fixed_dictionaries({"id": CELLS, "label": CELLS, "a": CELLS})
)
def test_a_connect_schema_that_does_not_fit(fields, payload):
    counts, value = Counts(), {"schema": {"fields": fields}, "payload": payload}
    decoder = decoder_for("json", counts=counts, layout={"payload": "payload"})
    accounted_for(decoder, counts, [message(value)])


def avro_payment(registry):
    number = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    times = {"type": "array", "items": {"type": "long", "logicalType": "timestamp-micros"}}
    scores = {"type": "map", "values": ["null", "double", "string"]}
    schema = avro_record("R", id=number, label=number, at=times["items"], all=times, m=scores)
    record = {"id": b"\7", "label": b"\1", "at": 10**15, "all": [1], "m": {"a": 0.5, "b": "c"}}
    return registry.writer(schema)(record)


@pytest.mark.parametrize("format", ["avro", "protobuf"])
def test_damaged_records(format):
    with local_registry() as registry:
        counts = Counts()
        decoder = decoder_for(format, registry.url, counts)
        good = (
            avro_payment(registry)
            if format == "avro"
            else registry.protobuf_writer(Payment)(PAYMENT)
        )
        damaged = EDITS.map(lambda edits: frame(good[4], edited(good[5:], edits)))
        headers = st.sampled_from(
            [(), [("__value_schema_id", None)], [("__value_schema_id", b"\0")]]
        )
        messages = st.builds(message, damaged | st.binary(max_size=20), headers=headers)

        @quick
        @given(st.lists(messages, min_size=10, max_size=20))
        def check(batch):
            accounted_for(decoder, counts, batch)

        check()
    assert counts.rejected[f"bad_{format}"] > 100
