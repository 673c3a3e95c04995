"""What `serve --engine spark` says before Spark starts, and what it tells Spark."""

import os
import subprocess
import sys

import pytest

from connectors.errors import UserError
from connectors.kafka.settings import LATEST, Connection, ServiceSettings
from connectors.spark.options import source_options


def complaint(*flags, before="", **environment):
    program = f"import sys; {before}from connectors.cli.main import main; main()"
    usual = ["serve", "--role=learner", "--engine=spark", "--metrics-port=0"]
    done = subprocess.run(
        [sys.executable, "-c", program, *usual, *flags],
        # With no Java, a refusal that is missed cannot start anything.
        env=os.environ | {"PATH": "", "JAVA_HOME": ""} | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stderr.splitlines()[-1]


def test_it_says_what_to_install(tmp_path):
    assert 'pip install ".[spark]"' in complaint(before="sys.modules['pyspark'] = None; ")
    assert "no java in PATH: install Java 17" in complaint()
    assert f"no java in JAVA_HOME ({tmp_path})" in complaint(JAVA_HOME=str(tmp_path))


@pytest.mark.parametrize(
    "flag",
    [
        "--classifier=tree.HoeffdingTreeClassifier",
        "--entity-field=a",
        "--label-updates=latest",
        "--unknown-label=declined",
    ],
)
def test_a_setting_that_it_cannot_honour_is_refused_by_name(flag):
    assert f"cannot honour {flag.partition('=')[0]}" in complaint(flag)


def options(kafka=(), spark=(), **more):
    connection = Connection(kafka=dict(kafka))
    return source_options(ServiceSettings(connection, role="learner", spark=dict(spark), **more))


def test_a_login_reaches_the_java_client_as_text():
    kafka = {"security_protocol": "SASL_SSL", "sasl_mechanism": "scram-sha-256"}
    kafka |= {"sasl_plain_username": "u", "sasl_plain_password": 'a"\\b', "ssl_cafile": "ca.pem"}
    found = options(kafka)
    assert found["kafka.sasl.mechanism"] == "SCRAM-SHA-256"
    assert found["kafka.sasl.jaas.config"].endswith(r'username="u" password="a\"\\b";')
    assert found["kafka.ssl.truststore.type"] == "PEM"


def test_security_that_java_spells_otherwise_must_be_given_to_it():
    with pytest.raises(UserError, match="--kafka ssl_certfile"):
        options({"ssl_certfile": "me.pem"})
    own = {"kafka.security.protocol": "SSL"}
    assert own.items() <= options({"ssl_certfile": "me.pem"}, own).items()


@pytest.mark.parametrize("spark", [{"master": "local"}, {"maxOffsetsPerTrigger": "0"}])
def test_a_bad_option_of_the_source_is_named(spark):
    with pytest.raises(UserError, match=f"--spark {next(iter(spark))} "):
        options(spark=spark)


def test_start_from_is_passed_on():
    assert options(start_from=LATEST)["startingOffsets"] == "latest"
    assert options(start_from=1234)["startingTimestamp"] == "1234"
