"""The service's settings as plain values. Light enough to import for `--help`."""

import re
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from pathlib import Path

from connectors.errors import UserError, printable

CLIENTS = ("kafka-python", "librdkafka")
ENGINES = ("process", "spark")
ROLES = ("all", "learner", "scorer")

# Kafka's own stand-ins for a time, when asking for an offset.
EARLIEST = -2
LATEST = -1

_TOPIC_NAME = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")
_ADDRESS = re.compile(r"(\w+://)?(\[[\w:.%]+\]|[\w.-]+)(:(?P<port>\d{1,5}))?")


@dataclass(frozen=True)
class Connection:
    bootstrap_servers: str = "localhost:9092"
    client: str = "kafka-python"
    kafka: Mapping[str, str] = field(default_factory=dict, repr=False)  # it may hold passwords

    def __post_init__(self) -> None:
        for address in self.bootstrap_servers.split(","):
            match = _ADDRESS.fullmatch(address.strip())
            if not match or int(match["port"] or 0) > 65535:
                raise UserError("--bootstrap-servers takes HOST:PORT, or several with commas")


@dataclass(frozen=True)
class Topics:
    """An empty name for `labels` or `dead_letter` means that there is no such topic."""

    events: str = "events"
    labels: str = "labels"
    predictions: str = "predictions"
    dead_letter: str = "dead-letters"
    model: str = "models"

    def __post_init__(self) -> None:
        optional = filter(None, (self.labels, self.dead_letter))
        for name in (self.events, self.predictions, self.model, *optional):
            if not _TOPIC_NAME.fullmatch(name):
                raise UserError(
                    f"'{printable(name)}' is not a topic name: "
                    "Kafka allows 1 to 249 letters, digits, dots, underscores and hyphens"
                )
            if astuple(self).count(name) > 1:
                raise UserError(f"the topic {name} is named for two purposes: each needs its own")


@dataclass(frozen=True)
class HttpSettings:
    port: int | None = None  # None serves nothing, and 0 takes any free port
    host: str = "127.0.0.1"
    token_file: Path | None = None


@dataclass(frozen=True)
class ServiceSettings:
    connection: Connection = field(default_factory=Connection)
    topics: Topics = field(default_factory=Topics)
    role: str = "all"
    group_id: str = "stream-elm"
    state_dir: Path = Path("stream-elm-state")
    start_from: int = EARLIEST  # or LATEST, or epoch milliseconds
    checkpoint_interval: float = 5.0
    http: HttpSettings = field(default_factory=HttpSettings)
    engine: str = "process"
    spark: Mapping[str, str] = field(default_factory=dict, repr=False)  # it may hold passwords
    state_url: str = ""
    """`state_dir` as it was typed, for Spark: a Path would drop a slash of `s3a://`."""

    def __post_init__(self) -> None:
        if not self.group_id:
            raise UserError("--group-id cannot be empty")
        if self.engine == "spark" and self.role == "all":
            raise UserError("--engine spark needs --role learner: ordinary scorers answer for it")

    @property
    def inputs(self) -> list[str]:
        reads_labels = self.topics.labels and self.role != "scorer"
        return [self.topics.events, self.topics.labels] if reads_labels else [self.topics.events]
