"""The pipeline's settings as plain values. Light enough to import for `--help`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from connectors.errors import UserError

Class = bool | int | float | str

OBJECTIVES = ("balanced", "accuracy", "f1")
LABEL_UPDATES = ("first", "latest")
FORMATS = ("json", "avro", "protobuf")


def check_time_format(pattern: str | None) -> None:
    """Refuse a --time-format by which no date can be read."""
    if pattern is None:
        return
    from stream_elm import serving  # It is slow to import.

    try:
        serving.check_time_format(pattern)
    except ValueError as error:
        raise UserError(f"--time-format: {error}") from None


@dataclass(frozen=True)
class ModelSettings:
    n_hidden: int | None = None
    nominal_attributes: tuple[str, ...] = ()
    time_attributes: tuple[str, ...] = ()
    seed: int | None = None
    objective: str = "balanced"
    positive_class: Class | None = None
    cut: float | None = None
    max_alert_rate: float | None = None
    initial_model: Path | None = None
    classifier: str | None = None
    classifier_args: Mapping[str, str] = field(default_factory=dict)
    allow_pickle: bool = False
    history: bool = True
    clock: str | None = None
    guard: bool = True
    time_format: str | None = None

    def __post_init__(self) -> None:
        check_time_format(self.time_format)
        if self.cut is not None and self.max_alert_rate is not None:
            raise UserError("--cut and --max-alert-rate each set the operating point: give one")
        share = self.max_alert_rate if self.cut is None else self.cut
        if share is not None and not 0 < share < 1:
            raise UserError(f"--cut and --max-alert-rate lie between 0 and 1, unlike {share}")
        if share is not None and self.positive_class is None:
            raise UserError("--cut and --max-alert-rate need --positive-class")
        if self.classifier_args and not self.classifier:
            raise UserError("--classifier-arg needs --classifier")


@dataclass(frozen=True)
class PipelineSettings:
    """Durations are in seconds."""

    label_wait: float = 30 * 86400.0
    default_label: Class | None = None
    max_pending: int = 5_000_000
    max_answer_age: float | None = None
    freeze: bool = False
    reasons: int = 0
    entity_field: str | None = None
    timestamp_attribute: str | None = None
    label_updates: str = "first"
    unknown_label: Class | None = None

    @property
    def holds_rows(self) -> bool:
        """Whether a row is learned only when its wait ends, even if its label comes sooner."""
        return self.default_label is not None or self.label_updates == "latest"


@dataclass(frozen=True)
class AttributeSettings:
    include: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    missing: tuple[str, ...] = ()
    scalars_only: bool = False  # for River's classifiers: no lists, and values as on the wire


@dataclass(frozen=True)
class TopicFormat:
    """How one topic's messages are laid out. Fields are named by dotted paths."""

    format: str = "json"
    payload: str | None = None
    id_field: str | None = None
    id_from_key: bool = False
    label_field: str | None = None
    filter: Mapping[str, str] = field(default_factory=dict)
    constant: Class | None = None
    weight_field: str = "weight"


@dataclass(frozen=True)
class RegistrySettings:
    url: str | None = field(default=None, repr=False)  # it may hold a password
    user: str | None = None
    password_file: Path | None = None
    token_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    header: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class DecodingSettings:
    events_format: TopicFormat = field(default_factory=TopicFormat)
    labels_format: TopicFormat = field(default_factory=TopicFormat)
    attributes: AttributeSettings = field(default_factory=AttributeSettings)
    registry: RegistrySettings = field(default_factory=RegistrySettings)
    entity_field: str | None = None
    timestamp_attribute: str | None = None
