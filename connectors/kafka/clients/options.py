"""`--kafka KEY=VALUE`: what holds for both client libraries."""

import difflib
from collections.abc import Collection, Mapping

from connectors.config import read_secret
from connectors.errors import UserError, printable

_FROM_FILE = "_file"
# librdkafka's own settings that name a file, which it reads itself.
_PATHS = {
    "sasl_oauthbearer_assertion_file",
    "sasl_oauthbearer_assertion_jwt_template_file",
    "sasl_oauthbearer_assertion_private_key_file",
}
_OFFSETS = "the service commits offsets itself, once their answers are delivered"
_RESERVED = {
    "bootstrap_servers": "use --bootstrap-servers",
    "metadata_broker_list": "use --bootstrap-servers",
    "group_id": "use --group-id",
    "auto_offset_reset": "use --start-from",
    "enable_auto_commit": _OFFSETS,
    "auto_commit_enable": _OFFSETS,
    "enable_partition_eof": "the service reads on past the end of a partition",
    "enable_auto_offset_store": _OFFSETS,
    "allow_auto_create_topics": "the service creates its output topics, and never its inputs",
    "transactional_id": "the service does not write in transactions",
    "delivery_report_only_error": "the service checks every delivery",
}


def plain_options(given: Mapping[str, str]) -> dict[str, str]:
    """The settings with underscores for dots, and each `KEY_file` replaced by its contents."""
    options = {}
    for written, value in given.items():
        key = written.replace(".", "_").replace("-", "_")
        if key.endswith(_FROM_FILE) and key not in _PATHS:
            key = key.removesuffix(_FROM_FILE)
            value = read_secret(value)
        if reason := _RESERVED.get(key.removeprefix("topic_")):
            raise UserError(f"--kafka {key} cannot be set: {reason}")
        options[key] = value
    return options


def check_known(key: str, known: Collection[str]) -> None:
    if key not in known:
        nearest = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)[0]
        raise UserError(f"--kafka: unknown setting '{printable(key)}'; did you mean '{nearest}'?")
