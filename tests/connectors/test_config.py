import subprocess
import sys
from importlib.metadata import version

import click
import pytest
from click.testing import CliRunner

from connectors.cli.main import COMMANDS, main
from connectors.cli.options import decoding_options, model_options, pipeline_options
from connectors.config import config_option, pairs_setting, parse_time, setting
from connectors.errors import UserError, import_extra, printable
from connectors.pipeline.settings import DecodingSettings, ModelSettings, PipelineSettings


@click.command()
@config_option
@setting("--metrics-port", type=int, default=1)
@setting("--servers")
@pairs_setting("--kafka")
@model_options
@pipeline_options
@decoding_options
def probe(**settings):
    return settings


@pytest.fixture
def read(tmp_path):
    def read(*flags, toml="", **variables):
        (tmp_path / "c.toml").write_text(toml, encoding="utf-8")
        env = {f"STREAM_ELM_{name.upper()}": value for name, value in variables.items()}
        arguments = [*flags, "--config", str(tmp_path / "c.toml")]
        options = {"standalone_mode": False, "catch_exceptions": False}
        return CliRunner().invoke(probe, arguments, env=env, **options).return_value

    return read


def test_decoding_follows_the_classifier_and_the_entity_field(read):
    given = read("--classifier=river.forest.ARFClassifier", "--objective=f1", "--entity-field=m")
    assert given["decoding"].attributes.scalars_only
    assert given["decoding"].entity_field == given["pipeline"].entity_field == "m"


def test_the_settings_of_history_come_from_flags_variables_and_the_file(read):
    toml = 'history = false\nclock = "at"\ntimestamp_attribute = "at"'
    for given in (
        read("--no-history", "--clock=at", "--timestamp-attribute=at"),
        read(history="false", clock="at", timestamp_attribute="at"),
        read(toml=toml),
    ):
        assert (given["model"].history, given["model"].clock) == (False, "at")
        assert given["decoding"].timestamp_attribute == "at"
        assert given["pipeline"].timestamp_attribute == "at"
    assert read("--history", toml=toml)["model"].history


def test_the_flags_defaults_are_the_settings_defaults(read):
    given = read()
    assert given["model"] == ModelSettings()
    assert given["pipeline"] == PipelineSettings()
    assert given["decoding"] == DecodingSettings()


def test_flags_beat_variables_which_beat_the_file(read):
    assert read(toml="seed = 1")["model"].seed == 1
    assert read(toml="seed = 1", seed="2")["model"].seed == 2
    assert read("--seed", "3", toml="seed = 1", seed="2")["model"].seed == 3
    assert read(toml="freeze = true")["pipeline"].freeze is True
    assert read(toml="freeze = true", freeze="false")["pipeline"].freeze is False


def test_pairs_merge_key_by_key(read):
    toml = "[kafka]\na = 1\nb = 1\nc = 1\nssl.check = false"
    given = read("--kafka", "c=x=y", toml=toml, kafka="b='two words' c=2")
    assert given["kafka"] == {"a": "1", "b": "two words", "c": "x=y", "ssl.check": "false"}


def test_toml_as_people_write_it(read):
    toml = """\ufeff
    label-wait = "2w"
    max_answer_age = 90
    servers = ["a:1", "b:2"]
    ignore = "a, b"
    missing = [-999, "n/a"]
    default_label = "0"
    labels_constant = true
    events_filter = { op = ["c", "r"] }
    """
    given = read(toml=toml)
    assert given["pipeline"] == PipelineSettings(14 * 86400, "0", max_answer_age=90)
    assert given["servers"] == "a:1,b:2"
    assert given["decoding"].attributes.ignore == ("a", "b")
    assert given["decoding"].attributes.missing == ("-999", "n/a")
    assert given["decoding"].labels_format.constant is True
    assert given["decoding"].events_format.filter == {"op": "c,r"}


def test_a_class_in_a_flag_is_read_as_json_if_it_can_be(read):
    texts = ["0", "false", "ok", '"0"', "NaN"]
    classes = [read("--default-label", text)["pipeline"].default_label for text in texts]
    assert repr(classes) == repr([0, False, "ok", "0", "NaN"])


def test_injected_and_unknown_variables_are_harmless(read):
    link = "tcp://10.0.0.1:8000"
    given = read(toml="metrics_port = 5", metrics_port=link, port=link, service_host="10.0.0.1")
    assert given["metrics_port"] == 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"toml": "objectve = 'f1'"}, "unknown setting 'objectve'; did you mean 'objective'"),
        ({"toml": "seed = "}, "not valid TOML"),
        ({"toml": "seed = 1.5"}, "seed in the config file"),
        ({"toml": "[seed]\na = 1"}, "not a table"),
        ({"toml": "default_label = [1]"}, "a class is"),
        ({"seed": "x"}, "STREAM_ELM_SEED"),
        ({"label_wait": "soon"}, "such as 90s"),
        ({"label_wait": "0s"}, "above zero"),
        ({"cut": "0.5"}, "need --positive-class"),
        ({"cut": "nan", "positive_class": "1"}, "between 0 and 1"),
        ({"cut": "0.5", "max_alert_rate": "0.1"}, "give one"),
        ({"kafka": "hunter2"}, "KEY=VALUE"),
        ({"kafka": "password='hunter2"}, "No closing quotation"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_echoed(read, settings, message):
    with pytest.raises((UserError, click.UsageError)) as caught:
        read(**settings)
    error = caught.value
    text = error.format_message() if isinstance(error, click.UsageError) else str(error)
    assert message in text
    assert "hunter2" not in text


def test_times():
    texts = ["1970-01-02", "1970-01-02T00:00Z", "1970-01-02 01:00+01:00"]
    assert {parse_time(text) for text in texts} == {86_400_000}
    assert parse_time("1h") - parse_time("3h") == pytest.approx(7_200_000, abs=60_000)
    with pytest.raises(ValueError, match="neither a time"):
        parse_time("yesterday")


def test_one_file_serves_every_command(tmp_path):
    config = tmp_path / "c.toml"
    arguments = ["rollback", "--config", str(config), "--to", "1h"]
    config.write_text(f"state_dir = '{tmp_path}'\nevents_topic = 'a'\nobjective = 'f1'")
    assert "is not a state folder" in CliRunner().invoke(main, arguments).stderr
    config.write_text("event_topic = 'a'")
    assert "did you mean 'events_topic'" in CliRunner().invoke(main, arguments).stderr


@pytest.mark.parametrize(
    "arguments", [["nope"], ["--nope"], ["rollback"], ["inspect", "no\nsuch\x1b[2J"]]
)
def test_errors_are_one_line(arguments):
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 2
    assert result.stderr.startswith("Error: ")
    assert result.stderr.rstrip("\n").isprintable()


def test_version():
    assert CliRunner().invoke(main, ["--version"]).output == f"stream-elm {version('stream-elm')}\n"


def test_help_loads_nothing_heavy():
    script = f"""
import sys
from connectors.cli.main import main
for command in [[], *([name] for name in {COMMANDS})]:
    assert main([*command, "--help"], standalone_mode=False) == 0
print(sorted({{"numpy", "river", "kafka", "pyarrow", "prometheus_client"}} & set(sys.modules)))
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert output.stdout.splitlines()[-1:] == ["[]"], output.stderr


def test_a_missing_extra_gives_its_install_command():
    with pytest.raises(UserError, match=r'pip install "\.\[plot\]"'):
        import_extra("not_installed", "plot")


def test_printable():
    assert printable("é\x1b[2J\n\u202e") == r"é\x1b[2J\n\u202e"
    assert printable("x" * 50, 10) == "xxxxxxxxx…"
