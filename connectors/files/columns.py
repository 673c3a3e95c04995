"""What a file's columns mean for the settings of the model that learns from it."""

from dataclasses import replace

from connectors.errors import UserError
from connectors.files.examples import Examples
from connectors.pipeline.decoding.attributes import AttributeRules
from connectors.pipeline.settings import AttributeSettings, ModelSettings


def check_names(examples: Examples, model: ModelSettings, attributes: AttributeSettings) -> None:
    """Warn of settings that name no column.

    A misspelt --ignore leaves in a column that may give the label away.
    """
    if not AttributeRules(attributes).apply(dict.fromkeys(examples.columns)):
        raise UserError("--include and --ignore leave no column to learn from")
    kinds = {*model.nominal_attributes, *model.time_attributes} - {*attributes.rename.values()}
    for name in (*attributes.include, *attributes.ignore, *attributes.rename, *sorted(kinds)):
        if not examples.matches(name):
            examples.warnings.append(f"the settings name {name!r}, which matches no attribute")


def with_file_settings(
    examples: Examples, model: ModelSettings, attributes: AttributeSettings
) -> ModelSettings:
    """Return a new model's settings with the file's own categories and its spelling of times.

    The file's times reach the model in ISO 8601, but a saved model will meet them as they are.
    """
    if model.initial_model:
        return model
    declared = AttributeRules(attributes).apply(dict.fromkeys(examples.nominal))
    patterns = examples.dates.patterns
    spellings = (patterns[name] for name in examples.columns if name in patterns)
    return replace(
        model,
        nominal_attributes=(*model.nominal_attributes, *declared),
        time_format=model.time_format or next(spellings, None),
    )
