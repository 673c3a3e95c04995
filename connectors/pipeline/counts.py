"""The pipeline's counters. They only rise, and continue from the checkpoint."""

from dataclasses import dataclass, field

REJECTIONS = (
    "bad_json",
    "bad_utf8",
    "bad_avro",
    "bad_protobuf",
    "bad_record",  # the client could not parse it
    "unknown_schema",
    "not_an_object",
    "no_payload",
    "too_large",
    "too_deep",
    "too_many_attributes",
    "name_too_long",
    "bad_id",
    "bad_label",
    "bad_weight",
    "too_many_classes",
)
SKIPS = (
    "tombstone",
    "filtered",
    "null_label",
    "too_old",  # an event that was not answered
    "frozen",  # a label that was scored but not learned
    "classifier_error",  # a row on which a River classifier raised
    "damaged",  # a pending event whose stored bytes could not be read
    "backfilled",  # an event that `backfill` had counted, and so was only answered
)
JOIN_OUTCOMES = (
    "joined",
    "defaulted",
    "early",  # a label came before its event, and waits for it
    "duplicate",
    "conflict",
    "corrected",  # a label took the place of a different one
    "withdrawn",  # an event got the unknown label
    "late",  # a label came after its event had expired, been defaulted or been dropped
    "orphaned",  # an early label's event never came
    "expired",
    "overflow",  # an event was dropped because the join was full
    "reused_id",
    "no_id",
)

GUARD_ACTIONS = ("quarantine", "release", "rename", "rescale")


@dataclass
class Counts:
    events: int = 0
    labels: int = 0
    held_labels: int = 0  # that met their events, and were not learned at once
    answered: int = 0
    learned: int = 0
    merges: int = 0
    drifts: int = 0
    dropped_fields: int = 0
    rejected: dict[str, int] = field(default_factory=lambda: dict.fromkeys(REJECTIONS, 0))
    skipped: dict[str, int] = field(default_factory=lambda: dict.fromkeys(SKIPS, 0))
    join: dict[str, int] = field(default_factory=lambda: dict.fromkeys(JOIN_OUTCOMES, 0))
    guard: dict[str, int] = field(default_factory=lambda: dict.fromkeys(GUARD_ACTIONS, 0))

    def __post_init__(self) -> None:
        """Counts that an earlier release stored lack the reasons that were added since."""
        self.rejected = dict.fromkeys(REJECTIONS, 0) | self.rejected
        self.skipped = dict.fromkeys(SKIPS, 0) | self.skipped
        self.join = dict.fromkeys(JOIN_OUTCOMES, 0) | self.join
