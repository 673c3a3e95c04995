"""The read side of a Confluent schema registry."""

import base64
import http.client
import ssl
import urllib.error
import urllib.request
from urllib.parse import quote, unquote, urlsplit

import msgspec

from connectors.config import read_secret
from connectors.errors import UserError, printable
from connectors.pipeline.settings import RegistrySettings

_TIMEOUT = 5.0  # seconds; short enough that the loop still notices a signal


class RegistryUnavailable(UserError):
    """The registry gave no verdict. The message may be fine, so decode it again later."""


class Reference(msgspec.Struct, frozen=True):
    subject: str
    version: int


class Registered(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[Reference] | None = None


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        try:
            self._parts = parts = urlsplit(settings.url or "")
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise UserError("Avro needs --registry-url, such as https://registry.example.com:8081")
        if settings.password_file and not (settings.user or parts.username):
            raise UserError("--registry-password-file needs --registry-user")
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        self._tls = _tls_context(settings) if parts.scheme == "https" else None
        self._authorization()  # an unreadable secret should stop the start, not the first message

    def by_id(self, schema_id: int) -> Registered | None:
        return self._get(f"/schemas/ids/{schema_id}")

    def by_reference(self, reference: Reference) -> Registered | None:
        subject = quote(reference.subject, safe="")
        return self._get(f"/subjects/{subject}/versions/{reference.version}")

    def _authorization(self) -> str | None:
        """Secrets are read for each request, so that a rotated one needs no restart."""
        settings, parts = self._settings, self._parts
        if settings.token_file:
            token = read_secret(settings.token_file).strip()
            if not (token.isascii() and token.isprintable()):
                raise UserError(f"{settings.token_file} must hold a token on one line")
            return f"Bearer {token}"
        user = settings.user or unquote(parts.username or "")
        if not user:
            return None
        file = settings.password_file
        password = read_secret(file) if file else unquote(parts.password or "")
        return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()

    def _get(self, path: str) -> Registered | None:
        """The schema at `path`, or None if the registry says that there is none."""
        request = urllib.request.Request(self.url + path)
        if authorization := self._authorization():
            request.add_unredirected_header("Authorization", authorization)
        try:
            with urllib.request.urlopen(request, timeout=_TIMEOUT, context=self._tls) as response:
                return msgspec.json.decode(response.read(), type=Registered)
        except urllib.error.HTTPError as error:
            error.close()
            if error.code == 404:
                return None
            refused = "; check its credentials" if error.code in (401, 403) else ""
            problem = f"answered with HTTP {error.code}{refused}"
        except (OSError, http.client.HTTPException) as error:
            problem = f"cannot be reached: {printable(getattr(error, 'reason', error))}"
        except (msgspec.DecodeError, UnicodeError):
            problem = "answered with something that is not a schema"
        raise RegistryUnavailable(f"the schema registry at {self.url} {problem}")


def _tls_context(settings: RegistrySettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file)
    except ssl.SSLError as error:
        raise UserError(f"the registry's certificate files are not valid PEM: {error}") from None
    return context
