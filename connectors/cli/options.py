"""The groups of settings that commands share. Each reaches its command as one dataclass."""

from collections.abc import Callable
from typing import Any

import click

from connectors.config import (
    DURATION,
    FILE,
    LABEL,
    Decorator,
    names_setting,
    pairs_setting,
    setting,
    settings_group,
)
from connectors.pipeline.settings import (
    FORMATS,
    LABEL_UPDATES,
    OBJECTIVES,
    AttributeSettings,
    DecodingSettings,
    ModelSettings,
    PipelineSettings,
    RegistrySettings,
    TopicFormat,
)

time_format_option = setting(
    "--time-format",
    metavar="PATTERN",
    help="How times that are not in ISO 8601 are written, as for strptime: '%d/%m/%Y %H:%M'.",
)

model_options = settings_group(
    "model",
    ModelSettings,
    setting("--n-hidden", metavar="N", type=click.IntRange(2, 8192), help="Nodes of a new model."),
    names_setting(
        "--nominal-attributes",
        metavar="NAMES",
        help="Attributes that a new model reads as categories even when they look like numbers.",
    ),
    names_setting(
        "--time-attributes",
        metavar="NAMES",
        help="Attributes whose numbers a new model reads as times since 1970.",
    ),
    time_format_option,
    setting(
        "--history/--no-history",
        default=ModelSettings.history,
        help="Remember what each key has been doing. Turning it off erases what is remembered.",
    ),
    setting(
        "--clock",
        metavar="NAME",
        help="The time attribute that dates an event. By default, one that moves with the stream.",
    ),
    setting(
        "--guard/--no-guard",
        default=ModelSettings.guard,
        help="Mend an attribute that sticks, is renamed or changes its unit. Off, only report it.",
    ),
    setting("--seed", metavar="N", type=click.IntRange(min=0), help="Seed of a new model."),
    setting(
        "--objective",
        type=click.Choice(OBJECTIVES),
        default=ModelSettings.objective,
        help="What the decision threshold maximises.",
    ),
    setting("--positive-class", type=LABEL, help="The class that raises an alert."),
    setting("--cut", type=float, help="Answer the positive class from this probability up."),
    setting("--max-alert-rate", type=float, help="Ceiling on the share of positive answers."),
    setting("--initial-model", type=FILE, help="Start from this model file, not from nothing."),
    setting(
        "--classifier",
        metavar="IMPORT.PATH",
        help="A River classifier in place of Star-ELM, such as river.forest.ARFClassifier.",
    ),
    pairs_setting("--classifier-arg", "classifier_args", help="An argument of --classifier."),
    setting(
        "--allow-pickle",
        is_flag=True,
        help="Store and load a --classifier as a pickle. Loading a pickle can run any code.",
    ),
)

label_updates_option = setting(
    "--label-updates",
    type=click.Choice(LABEL_UPDATES),
    default=PipelineSettings.label_updates,
    help="Which of an event's labels stands. With latest, each is learned when its wait ends.",
)
unknown_label_option = setting(
    "--unknown-label",
    type=LABEL,
    help="The label of an event whose class will never be known. It is not learned or scored.",
)

pipeline_options = settings_group(
    "pipeline",
    PipelineSettings,
    setting(
        "--label-wait",
        type=DURATION,
        default=f"{PipelineSettings.label_wait / 86400:g}d",
        help="How long an event waits for its label.",
    ),
    setting(
        "--default-label", type=LABEL, help="The class of an event whose wait ends unlabelled."
    ),
    label_updates_option,
    unknown_label_option,
    setting(
        "--max-pending",
        metavar="N",
        type=click.IntRange(min=1),
        default=PipelineSettings.max_pending,
        help="Events that may wait for a label. Past it, a sample waits.",
    ),
    setting("--max-answer-age", type=DURATION, help="Older events are learned but not answered."),
    setting("--freeze", is_flag=True, help="Answer and score, but leave the model as it is."),
    setting(
        "--reasons",
        metavar="K",
        type=click.IntRange(0, 100),
        default=0,
        help="Give this many reasons with each answer of the positive class.",
    ),
    setting(
        "--entity-field",
        metavar="PATH",
        help="The field that names a machine, to watch each one's sensors against its own past.",
    ),
    setting(
        "--timestamp-attribute",
        metavar="NAME",
        help="Add Kafka's timestamp to each event under this name; over HTTP, the request's.",
    ),
)


def _given(name: str) -> Any:
    """The value of a setting that belongs to another group."""
    return click.get_current_context().params.get(name)


attribute_options = settings_group(
    "attributes",
    AttributeSettings,
    names_setting("--include", metavar="PATTERNS", help="Use only the attributes that match."),
    names_setting("--ignore", metavar="PATTERNS", help="Leave out the attributes that match."),
    pairs_setting("--rename", metavar="OLD=NEW", help="Give an attribute another name."),
    names_setting("--missing", metavar="VALUES", help="Values that mean missing, such as -999."),
    derived=lambda: {"scalars_only": bool(_given("classifier"))},
)


def _format_options(topic: str, *more: Decorator) -> Decorator:
    return settings_group(
        f"{topic}_format",
        TopicFormat,
        setting(
            f"--{topic}-format",
            type=click.Choice(FORMATS),
            default=TopicFormat.format,
            help="Avro and Protobuf are Confluent-framed, and need --registry-url.",
        ),
        setting(f"--{topic}-payload", metavar="PATH", help="The payload inside an envelope."),
        setting(f"--{topic}-id-field", metavar="PATH", help="The id's field.  [default: id]"),
        setting(f"--{topic}-id-from-key", is_flag=True, help="Take the id from the key alone."),
        setting(
            f"--{topic}-label-field", metavar="PATH", help="The label's field.  [default: label]"
        ),
        pairs_setting(
            f"--{topic}-filter",
            metavar="PATH=VALUES",
            help="Read only the messages that match, such as op=c,r.",
        ),
        *more,
        prefix=f"{topic}_",
    )


_events_options = _format_options("events")
_labels_options = _format_options(
    "labels",
    setting("--labels-constant", type=LABEL, help="Every message on the topic means this class."),
    setting(
        "--labels-weight-field",
        metavar="PATH",
        default=TopicFormat.weight_field,
        help="The weight's field; empty for none.",
    ),
)

_registry_options = settings_group(
    "registry",
    RegistrySettings,
    setting("--registry-url", metavar="URL", help="The schema registry, for Avro and Protobuf."),
    setting("--registry-user", help="User name for the registry's basic authentication."),
    setting("--registry-password-file", type=FILE, help="File that holds the user's password."),
    setting("--registry-token-file", type=FILE, help="File that holds a bearer token."),
    setting("--registry-ca-file", type=FILE, help="Certificate authorities to trust (PEM)."),
    setting("--registry-cert-file", type=FILE, help="Client certificate and its key (PEM)."),
    pairs_setting(
        "--registry-header",
        help="An HTTP header for the registry, such as target-sr-cluster=lsrc-123.",
    ),
    prefix="registry_",
)


def decoding_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Both topics' formats, the attribute rules and the registry, as the argument `decoding`."""
    command = settings_group(
        "decoding",
        DecodingSettings,
        derived=lambda: {name: _given(name) for name in ("entity_field", "timestamp_attribute")},
    )(command)
    return _events_options(_labels_options(attribute_options(_registry_options(command))))
