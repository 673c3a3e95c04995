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


def with_declared_categories(
    examples: Examples, model: ModelSettings, attributes: AttributeSettings
) -> ModelSettings:
    """Return a new model's settings with the columns that the file itself calls categories."""
    if model.initial_model:
        return model
    declared = AttributeRules(attributes).apply(dict.fromkeys(examples.nominal))
    return replace(model, nominal_attributes=(*model.nominal_attributes, *declared))
