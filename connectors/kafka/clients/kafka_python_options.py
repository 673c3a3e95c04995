"""`--kafka KEY=VALUE` for kafka-python, which checks few of its settings until it uses them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from kafka import KafkaConsumer, KafkaProducer
from kafka.protocol.broker_version_data import BrokerVersionData

from connectors.errors import UserError, import_extra, printable
from connectors.kafka.clients.options import check_known, plain_options

_DEFAULTS = {**KafkaProducer.DEFAULT_CONFIG, **KafkaConsumer.DEFAULT_CONFIG}
# Settings that default to None and take a Python object, which no text can spell.
_OBJECTS = ("serializer", "ssl_context", "token_provider")
_KNOWN = {
    key
    for key, default in _DEFAULTS.items()
    if isinstance(default, int | float | str | None) and not key.endswith(_OBJECTS)
}
_CHOICES: dict[str, dict[str, Any]] = {
    key: {name.lower(): name for name in names}
    for key, names in {
        "security_protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
        "sasl_mechanism": ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI", "AWS_MSK_IAM"),
        "compression_type": ("gzip", "snappy", "lz4", "zstd"),
        "isolation_level": ("read_committed", "read_uncommitted"),
    }.items()
}
_CHOICES["compression_type"]["none"] = None
_CHOICES["acks"] = {"all": -1, "-1": -1, "1": 1}
_LIBRDKAFKA_ONLY = ("group_protocol", "log_level", "sasl_oauthbearer_")
# The module that a mechanism needs, and our extra that installs it.
_EXTRAS = {"AWS_MSK_IAM": ("botocore", "msk"), "GSSAPI": ("gssapi", "kerberos")}
_BOOLEANS = {"true": True, "false": False}


def typed_options(given: Mapping[str, str]) -> dict[str, Any]:
    options = {}
    for key, text in plain_options(given).items():
        if key.startswith(_LIBRDKAFKA_ONLY):
            raise UserError(f"--kafka {printable(key)} needs --client librdkafka")
        if key == "sasl_mechanism" and text.upper() == "OAUTHBEARER":
            raise UserError(f"--kafka {key}=OAUTHBEARER needs --client librdkafka")
        check_known(key, _KNOWN)
        expected, read = _reader(key)
        try:
            options[key] = read(text)
        except (ValueError, LookupError, OSError):
            raise UserError(f"--kafka {key} takes {expected}") from None
    _check_sasl(options)
    return options


def _reader(key: str) -> tuple[str, Callable[[str], Any]]:
    default = _DEFAULTS[key]
    if choices := _CHOICES.get(key, _BOOLEANS if isinstance(default, bool) else None):
        return f"one of {', '.join(choices)}", lambda text: choices[text.lower()]
    if key == "api_version":
        return "a Kafka version such as 2.3", _version
    if isinstance(default, int | float) or key.endswith("_bytes"):
        return "a whole number, zero or more", _count
    if key.endswith("file"):
        return "the path of a readable file", _readable
    return "text", str


def _version(text: str) -> tuple[int, ...]:
    version = tuple(int(part) for part in text.split("."))
    BrokerVersionData(version)
    return version


def _count(text: str) -> int:
    if int(text) < 0:
        raise ValueError
    return int(text)


def _readable(path: str) -> str:
    Path(path).open("rb").close()
    return path


def _check_sasl(options: Mapping[str, Any]) -> None:
    """The library would retry a half-configured login for ever, or send none at all."""
    protocol = options.get("security_protocol", "")
    if not protocol.startswith("SASL"):
        if any(key.startswith("sasl_") for key in options):
            raise UserError("--kafka sasl_* needs security_protocol=SASL_SSL or SASL_PLAINTEXT")
        return
    needed = ["sasl_mechanism"]
    if options.get("sasl_mechanism", "").startswith(("PLAIN", "SCRAM")):
        needed += ["sasl_plain_username", "sasl_plain_password"]
    if missing := [key for key in needed if key not in options]:
        raise UserError(f"--kafka security_protocol={protocol} also needs {' and '.join(missing)}")
    mechanism = options["sasl_mechanism"]
    if mechanism == "AWS_MSK_IAM" and protocol != "SASL_SSL":
        raise UserError("--kafka sasl_mechanism=AWS_MSK_IAM needs security_protocol=SASL_SSL")
    if mechanism in _EXTRAS:
        import_extra(*_EXTRAS[mechanism])
