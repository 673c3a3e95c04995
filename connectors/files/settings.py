"""How a file becomes a stream, as plain values. Light enough to import for `--help`."""

from dataclasses import dataclass

from connectors.errors import UserError
from connectors.pipeline.settings import Class, PipelineSettings

STANDARD_INPUT = "-"


@dataclass(frozen=True)
class FileSettings:
    path: str
    label: str = "label"
    id: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    no_header: bool = False
    no_quotes: bool = False
    shuffle: bool = False
    against: str | None = None
    delay: int = 0
    event_time: str | None = None
    label_time: str | None = None
    keeps_event_time: bool = False  # As an attribute too.
    drop: tuple[str, ...] = ()
    after: int = 0
    # As the service takes them.
    label_wait: float = PipelineSettings.label_wait
    default_label: Class | None = None
    labels_constant: Class | None = None
    label_updates: str = PipelineSettings.label_updates
    unknown_label: Class | None = None

    def __post_init__(self) -> None:
        if bool(self.event_time) != bool(self.label_time):
            raise UserError(
                "--event-time and --label-time go together; "
                "to date the rows alone, give evaluate --clock"
            )
        if self.label_time and self.delay:
            raise UserError("--delay and --label-time each say when labels arrive: give one")
        if self.shuffle and self.event_time:
            raise UserError("--shuffle and --event-time each give the rows an order: give one")
        if self.after and not self.drop:
            raise UserError("--after needs --drop")
        try:
            "a".encode(self.encoding)
        except (LookupError, UnicodeError):
            raise UserError(f"--encoding {self.encoding} is not a text encoding") from None

    @property
    def has_corrections(self) -> bool:
        """Whether an event may have several rows, each with one of its labels."""
        return self.label_updates == "latest" and bool(self.event_time)

    @property
    def holds_rows(self) -> bool:
        """Whether a row is learned only when its wait ends, even if its label comes sooner."""
        return self.default_label is not None or self.has_corrections

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else self.path
