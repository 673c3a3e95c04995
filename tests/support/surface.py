"""The public surface as plain values, so that a release's can be recorded and compared."""

import importlib
import inspect
import json

import click
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from connectors.cli.main import main


def python_names(modules=("stream_elm", "stream_elm.batch")):
    """Each exported function, class, method and property, with its arguments."""
    found = {}
    for module in map(importlib.import_module, modules):
        for name in module.__all__:
            exported, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = _arguments(exported)
            for member, value in inspect.getmembers(exported) if inspect.isclass(exported) else ():
                if not member.startswith("_"):
                    found[f"{path}.{member}"] = _arguments(value) if callable(value) else []
    return found


def _arguments(function):
    parameters = inspect.signature(function).parameters.values()
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in parameters
    ]


def flags():
    """By command: each flag, with its variable."""
    context = click.Context(main)
    return {
        name: {flag: p.envvar for p in main.get_command(context, name).params for flag in p.opts}
        for name in main.list_commands(context)
    }


def metrics(text):
    """Each family of a scrape, with its type and its labels' names."""
    return {
        family.name: [family.type, sorted({name for s in family.samples for name in s.labels})]
        for family in text_string_to_metric_families(text)
    }


def report_fields(*arguments):
    """The paths of the fields that a command prints with `--json`."""
    result = CliRunner().invoke(main, [*map(str, arguments), "--json"])
    assert result.exit_code == 0, result.output
    return fields(json.loads(result.stdout))


def fields(value):
    """The dotted path of each field of a JSON value. A list's items share their list's path."""
    return sorted(set(_paths(value)))


def _paths(value, prefix=""):
    if isinstance(value, list):
        for item in value:
            yield from _paths(item, prefix)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield prefix + key
            yield from _paths(item, f"{prefix}{key}.")
