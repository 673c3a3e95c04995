"""How a setting is read: from its flag, else its STREAM_ELM_* variable, else the TOML file."""

import contextlib
import dataclasses
import difflib
import functools
import json
import re
import shlex
import tomllib
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from connectors.errors import UserError, printable

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# What Kubernetes puts in STREAM_ELM_METRICS_PORT when a Service is named stream-elm-metrics.
_SERVICE_LINK = re.compile(r"(tcp|udp|sctp)://")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


class Setting(click.Option):
    """An option that a variable and the config file can also set, both named after the flag."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.key = max(self.opts, key=len).lstrip("-").replace("-", "_")
        self.envvar = f"STREAM_ELM_{self.key.upper()}"

    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        value = super().resolve_envvar_value(ctx)
        injected = value and self.key.endswith("port") and _SERVICE_LINK.match(value)
        return None if injected else value

    def value_from_envvar(self, ctx: click.Context) -> Any:
        value = self.resolve_envvar_value(ctx)
        if value is None or not self.multiple:
            return value
        try:
            return shlex.split(value)
        except ValueError as error:
            raise UserError(f"{self.envvar} is split as a shell would split it: {error}") from None

    def get_error_hint(self, ctx: click.Context | None) -> str:
        source = ctx.get_parameter_source(self.name) if ctx and self.name else None
        if source is click.core.ParameterSource.ENVIRONMENT:
            return str(self.envvar)
        if source is click.core.ParameterSource.DEFAULT_MAP:
            return f"{self.key} in the config file"
        return " / ".join(f"'{flag}'" for flag in self.opts)

    def from_toml(self, value: Any) -> Any:
        """The value as a flag would have given it, so that both pass the same checks."""
        if self.type is LABEL:
            return json.dumps(value, default=str)
        if isinstance(value, dict):
            if self.type is not PAIR:
                raise UserError(f"{self.key} in the config file takes a value, not a table")
            return list(_table_pairs(value))
        if self.multiple:
            return [_flag_text(item) for item in (value if isinstance(value, list) else [value])]
        return _flag_text(value)


def _flag_text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_flag_text, value))
    return json.dumps(value) if isinstance(value, bool) else str(value)


def _table_pairs(table: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict):  # TOML reads an unquoted `a.b = 1` as a table in a table
            yield from _table_pairs(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={_flag_text(value)}"


def setting(*declarations: str, **attributes: Any) -> Decorator:
    """`click.option`, for an option that a variable or the config file may also set."""
    return click.option(*declarations, cls=Setting, **{"show_default": True, **attributes})


def names_setting(*declarations: str, **attributes: Any) -> Decorator:
    """A setting that is repeated or separated by commas. The command gets a tuple."""

    def split(ctx: click.Context, param: click.Parameter, values: Iterable[str]) -> tuple[str, ...]:
        return tuple(name.strip() for value in values for name in value.split(",") if name.strip())

    return setting(*declarations, multiple=True, callback=split, **attributes)


def pairs_setting(*declarations: str, **attributes: Any) -> Decorator:
    """A repeated KEY=VALUE setting, which is a table in TOML. The command gets a dict.

    Precedence holds key by key, so a password in a variable adds to the file's other keys.
    """

    def merge(ctx: click.Context, param: click.Parameter, given: Any) -> dict[str, str]:
        in_file = (ctx.default_map or {}).get(str(param.name), ())
        weaker = [*in_file, *(param.value_from_envvar(ctx) or ())]
        return dict([*(PAIR.convert(pair, param, ctx) for pair in weaker), *given])

    attributes.setdefault("metavar", "KEY=VALUE")
    return setting(*declarations, multiple=True, type=PAIR, callback=merge, **attributes)


def settings_group(
    name: str,
    kind: type[Any],
    *options: Decorator,
    prefix: str = "",
    derived: Callable[[], dict[str, Any]] = dict,
) -> Decorator:
    """Add `options` to a command, which gets them as one dataclass in its argument `name`.

    `derived` gives the fields that follow from other settings.
    """

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def gather(*args: Any, **given: Any) -> Any:
            keys = {field.name: prefix + field.name for field in dataclasses.fields(kind)}
            fields = derived()
            for field in keys.keys() - fields.keys():
                if keys[field] in given:
                    fields[field] = given.pop(keys[field])
            return command(*args, **given, **{name: kind(**fields)})

        decorated: Callable[..., Any] = gather
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


def _settings_of(command: click.Command | None) -> dict[str, Setting]:
    return {p.key: p for p in (command.params if command else ()) if isinstance(p, Setting)}


def _check_known(key: str, path: Path, ctx: click.Context) -> None:
    """One file serves every command, so a key is unknown only if none of them takes it."""
    known = set(_settings_of(ctx.command))
    group = ctx.find_root().command
    if isinstance(group, click.Group):
        for name in group.list_commands(ctx):
            known.update(_settings_of(group.get_command(ctx, name)))
    if key not in known:
        nearest = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)
        raise UserError(f"{path}: unknown setting '{printable(key)}'; did you mean '{nearest[0]}'?")


def _load_config(ctx: click.Context, param: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not valid TOML in UTF-8: {error}") from None
    settings = _settings_of(ctx.command)
    defaults = {}
    for written, value in table.items():
        key = written.replace("-", "_")
        if key in settings:
            defaults[str(settings[key].name)] = settings[key].from_toml(value)
        else:
            _check_known(key, path, ctx)
    ctx.default_map = defaults


FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

config_option: Decorator = click.option(
    "--config",
    type=FILE,
    envvar="STREAM_ELM_CONFIG",
    is_eager=True,
    expose_value=False,
    callback=_load_config,
    help="TOML file of settings, named as the flags are. Flags beat STREAM_ELM_* variables, "
    "which beat the file.",
)


def read_secret(path: Path | str) -> str:
    """The text of a mounted secret, without the line end that editors add."""
    try:
        return Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise UserError(f"cannot read the secret file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"the secret file {path} is not UTF-8 text") from None


def typed(text: str) -> Any:
    """What the text spells in JSON, or else the text itself."""
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise ValueError("expected KEY=VALUE")  # not echoed: it may be a password
    return key.strip(), value


def _label(text: str) -> bool | int | float | str:
    value = typed(text)
    if not isinstance(value, bool | int | float | str) or not str(value).strip():
        raise ValueError("a class is a number, true, false or some text")
    return value


def _duration(text: str) -> float:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d|w)?", text.strip())
    if not match or not float(match[1]):
        raise ValueError(f"'{text}' is not a duration above zero, such as 90s, 15m, 12h or 30d")
    return float(match[1]) * _SECONDS[match[2] or "s"]


def parse_time(text: str) -> int:
    """Epoch milliseconds of an ISO 8601 time (UTC unless it says otherwise) or an age like 2h."""
    with contextlib.suppress(ValueError, OverflowError):
        if text.strip()[-1:] in _SECONDS:
            return round((datetime.now(UTC).timestamp() - _duration(text)) * 1000)
        moment = datetime.fromisoformat(text.strip())
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    raise ValueError(f"'{text}' is neither a time such as 2026-03-01T14:00Z nor an age such as 2h")


class _Parsed(click.ParamType):  # type: ignore[type-arg]  # not generic in click 8.2
    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


PAIR = _Parsed("pair", _pair)
LABEL = _Parsed("class", _label)
DURATION = _Parsed("duration", _duration)  # in seconds
TIME = _Parsed("time", parse_time)  # in epoch milliseconds
