"""`--kafka`: TLS, SASL, secrets from files, and settings that are wrong."""

import pytest

from connectors.errors import UserError
from connectors.kafka.clients.choice import open_client
from connectors.kafka.settings import Connection
from tests.support.security import secured, self_signed
from tests.support.traffic import traffic

SETTINGS = {
    "kafka-python": "sasl_plain_username=elm sasl_plain_password_file={secret} "
    "ssl_cafile={trusted} ssl_certfile={own}",
    "librdkafka": "sasl.username=elm sasl.password_file={secret} "
    "ssl.ca.location={trusted} ssl.certificate.location={own} ssl.key.location={own}",
}


@pytest.fixture
def log_in(embedded_cluster, serve, client_name, tmp_path):
    """Starts a service against a broker that demands mutual TLS and a password."""
    cluster, own = embedded_cluster.create(), self_signed(tmp_path / "own.pem")
    cluster.send(traffic(cluster.topics, range(50)))

    def start(password="hunter2", trusted=own):
        (tmp_path / "secret").write_text(f"{password}\n")
        settings = ["security_protocol=SASL_SSL", "sasl_mechanism=PLAIN"] + [
            setting.format(secret=tmp_path / "secret", trusted=trusted, own=own)
            for setting in SETTINGS[client_name].split()
        ]
        flags = [f"--bootstrap-servers={address}", *(f"--kafka={each}" for each in settings)]
        return serve(cluster, *flags, "--log-level=debug", client=client_name)

    with secured(cluster.broker, own, "elm", "hunter2") as address:
        yield start


def test_it_serves_through_tls_and_sasl_and_never_prints_the_password(log_in):
    service = log_in()
    assert service.wait_for_metric("learned_total", 50) == 50
    service.stop()
    assert "stopped after a final checkpoint" in service.log  # so every answer was confirmed
    assert "hunter2" not in service.log


def test_a_wrong_password_ends_the_service_with_the_reason(log_in):
    service = log_in(password="letmein")
    assert service.exit_code() == 1
    assert "denied access" in service.log.splitlines()[-1]
    assert "letmein" not in service.log


def test_an_untrusted_certificate_is_named(log_in, tmp_path):
    service = log_in(trusted=self_signed(tmp_path / "stranger.pem"))
    service.wait_until(lambda: "certificate" in service.get("/readyz")[1], "the reason")


@pytest.mark.parametrize(
    ("client", "settings", "message"),
    [
        ("kafka-python", {"securty_protocol": "SSL"}, "did you mean 'security_protocol'"),
        ("kafka-python", {"security_protocol": "TLS"}, "takes one of plaintext, ssl"),
        ("kafka-python", {"linger.ms": "-1"}, "a whole number"),
        ("kafka-python", {"api_version": "new"}, "such as 2.3"),
        ("kafka-python", {"ssl_cafile": "absent.pem"}, "readable file"),
        ("kafka-python", {"sasl_plain_password": "hunter2"}, "needs security_protocol"),
        ("kafka-python", {"security_protocol": "sasl_ssl"}, "also needs sasl_mechanism"),
        ("kafka-python", {"sasl_plain_password_file": "absent"}, "cannot read the secret file"),
        ("kafka-python", {"enable_auto_commit": "true"}, "commits offsets itself"),
        ("librdkafka", {"group.id": "x"}, "use --group-id"),
        ("librdkafka", {"sasl.pasword": "hunter2"}, "sasl.pasword"),
    ],
)
def test_a_wrong_client_setting_is_refused_before_connecting(client, settings, message):
    with pytest.raises(UserError, match=message) as refusal:
        open_client(Connection("127.0.0.1:1", client, settings))
    assert "hunter2" not in str(refusal.value)
