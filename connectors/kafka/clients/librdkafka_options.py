"""`--kafka KEY=VALUE` for librdkafka, which itself checks the names and most of the values."""

from collections.abc import Mapping

from connectors.errors import UserError
from connectors.kafka.clients.options import plain_options

_WITH_UNDERSCORES = {"log_level"}


def dotted_options(given: Mapping[str, str]) -> dict[str, str]:
    options = {
        key if key in _WITH_UNDERSCORES else key.replace("_", "."): value
        for key, value in plain_options(given).items()
    }
    for key, value in list(options.items()):
        name = key.removeprefix("topic.")  # the library takes a topic's settings either way
        if name in ("acks", "request.required.acks"):
            if value.lower() not in ("all", "-1", "1"):
                raise UserError(f"--kafka {key} takes all or 1: a broker must confirm each answer")
            if value == "1":
                options.setdefault("enable.idempotence", "false")
        if name in ("sasl.mechanism", "sasl.mechanisms") and value.upper() == "AWS_MSK_IAM":
            raise UserError(f"--kafka {key}=AWS_MSK_IAM needs --client kafka-python")
    return options
