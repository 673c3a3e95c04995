import decimal
import json
import random

import pytest

from connectors.errors import UserError
from connectors.pipeline.counts import Counts
from connectors.pipeline.decoding.decoder import Decoder
from connectors.pipeline.decoding.registry import RegistryUnavailable
from connectors.pipeline.settings import DecodingSettings, RegistrySettings, TopicFormat
from tests.support.messages import avro_record, local_registry, message
from tests.support.security import mutual_tls, self_signed

PAYMENT = avro_record(
    "Payment",
    id="long",
    amount={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    at={"type": "long", "logicalType": "timestamp-millis"},
    card=["null", avro_record("Card", country="string")],
    tags={"type": "array", "items": "string"},
    scores={"type": "map", "values": "double"},
)
RECORD = {
    "id": 7,
    "amount": decimal.Decimal("12.50"),
    "at": 1700000000000,
    "card": {"country": "NZ"},
    "tags": ["a"],
    "scores": {"risk": 0.5},
}
ROW = {"amount": 12.5, "at": 1700000000000, "card.country": "NZ", "scores.risk": 0.5}


@pytest.fixture
def registry():
    with local_registry() as running:
        yield running


def decoder(url, counts=None, **settings):
    avro, registry = TopicFormat(format="avro"), RegistrySettings(url, **settings)
    return Decoder(DecodingSettings(avro, registry=registry), counts or Counts())


def rows(decoder, *frames):
    return [event.attributes for event in decoder.decode(map(message, frames))[0]]


def frame(schema_id, body):
    return b"\0" + schema_id.to_bytes(4) + body


def test_avro_events_beside_json_labels_with_one_look_up(registry):
    framed = message(registry.writer(PAYMENT)(RECORD))
    events, labels, _ = decoder(registry.url).decode([framed] * 3, [message(b"1")])
    assert [(e.id, e.attributes) for e in events] == [(7, ROW)] * 3
    assert (len(labels), len(registry.requests)) == (1, 1)


def test_each_message_is_read_with_its_own_schema(registry):
    old = registry.writer(avro_record("R", a="int", b="int"))({"a": 1, "b": 2})
    new = registry.writer(avro_record("R", b="double"))({"b": 0.5})
    assert rows(decoder(registry.url), old, new) == [{"a": 1, "b": 2}, {"b": 0.5}]


def test_referenced_schemas_are_fetched(registry):
    registry.pages["/subjects/a%2Fb/versions/2"] = {
        "schema": json.dumps(avro_record("In", n="int"))
    }
    registry.pages["/schemas/ids/9"] = {
        "schema": json.dumps(avro_record("Out", inner="In")),
        "references": [{"name": "In", "subject": "a/b", "version": 2}],
    }
    assert rows(decoder(registry.url), frame(9, b"\x06")) == [{"inner.n": 3}]


@pytest.mark.parametrize("status", [500, 429, 401, 200])
def test_an_outage_counts_nothing_and_the_retry_succeeds(registry, status):
    counts, good = Counts(), registry.writer(PAYMENT)(RECORD)
    other = registry.writer(avro_record("R", a="int"))({"a": 1})
    reading = decoder(registry.url, counts)
    rows(reading, good)
    registry.failure = status
    with pytest.raises(RegistryUnavailable):
        rows(reading, b"junk", None, good, other)
    assert counts == Counts(dropped_fields=1)
    registry.failure = None
    assert rows(reading, b"junk", None, good, other) == [ROW, {"a": 1}]
    assert counts.rejected["bad_avro"] == counts.skipped["tombstone"] == 1


def test_a_stopped_registry_is_named_without_its_password():
    with local_registry() as registry:
        reading = decoder(registry.url.replace("//", "//me:hunter2@"))
    with pytest.raises(RegistryUnavailable, match=f"{registry.url} cannot be reached") as caught:
        rows(reading, frame(1, b""))
    assert "hunter2" not in str(caught.value)


def test_an_unknown_schema_is_a_dead_letter_and_is_asked_for_once(registry):
    rejected = decoder(registry.url).decode([message(frame(5, b"x"))] * 3)[2]
    assert [dead.reason for dead in rejected] == ["unknown_schema"] * 3
    assert len(registry.requests) == 1


def test_authentication(registry, tmp_path):
    framed, secret = registry.writer(PAYMENT)(RECORD), tmp_path / "secret"
    secret.write_text("p@ss\n")
    registry.expect_login("me", "p@ss")
    assert rows(decoder(registry.url, user="me", password_file=secret), framed) == [ROW]
    assert rows(decoder(registry.url.replace("//", "//me:p%40ss@")), framed) == [ROW]
    registry.authorization = "Bearer p@ss"
    assert rows(decoder(registry.url, token_file=secret), framed) == [ROW]
    with pytest.raises(RegistryUnavailable, match="credentials"):
        rows(decoder(registry.url), framed)


def test_mutual_tls(tmp_path):
    pem = self_signed(tmp_path / "both.pem")
    with local_registry(mutual_tls(pem)) as registry:
        framed = registry.writer(PAYMENT)(RECORD)
        assert rows(decoder(registry.url, ca_file=pem, cert_file=pem), framed) == [ROW]
        for half in ({"ca_file": pem}, {"cert_file": pem}):
            with pytest.raises(RegistryUnavailable):
                rows(decoder(registry.url, **half), framed)


@pytest.mark.parametrize("url", [None, "registry:8081", "http://", "http://registry:port"])
def test_avro_needs_a_registry_url(url):
    with pytest.raises(UserError, match="--registry-url"):
        decoder(url)


HUGE_COUNT = b"\xfe" * 8 + b"\x01"
NULLS = avro_record("R", a={"type": "array", "items": "null"})
INTS = avro_record("R", a={"type": "array", "items": "int"})


@pytest.mark.parametrize(
    ("page", "body", "reason"),
    [
        ({"schema": json.dumps(avro_record("R", n=["null", "R"]))}, b"\2" * 500_000, "too_deep"),
        ({"schema": json.dumps(NULLS)}, HUGE_COUNT, "bad_avro"),
        ({"schema": json.dumps(INTS)}, HUGE_COUNT, "bad_avro"),
        ({"schema": '"string"'}, HUGE_COUNT, "bad_avro"),
        ({"schema": '"int"'}, b"\2\2", "bad_avro"),
        ({"schema": "{"}, b"", "bad_avro"),
        ({"schema": "message M {}", "schemaType": "PROTOBUF"}, b"", "bad_avro"),
    ],
    ids=["recursive", "nulls", "ints", "string", "trailing", "invalid", "protobuf"],
)
def test_unreadable_frames(registry, page, body, reason):
    registry.pages["/schemas/ids/1"] = page
    assert decoder(registry.url).decode([message(frame(1, body))])[2][0].reason == reason


def test_fuzzed_frames_are_each_accounted_for(registry):
    rng, good = random.Random(0), registry.writer(PAYMENT)(RECORD)
    frames = []
    for _ in range(3000):
        data = bytearray(good)
        at = rng.randrange(5, len(data))
        data[at : at + rng.randrange(4)] = rng.randbytes(rng.randrange(4))
        frames.append(message(bytes(data)))
    events, _, rejected = decoder(registry.url).decode(frames)
    assert len(events) + len(rejected) == len(frames)
    assert min(len(events), len(rejected)) > 100
