"""TLS and bearer tokens, and the rule that nothing leaves this machine without them."""

import hmac
import ipaddress
from pathlib import Path

import grpc

from labelsieve.errors import InputError, UnauthenticatedError
from labelsieve.settings import Settings


def is_loopback(host: str) -> bool:
    """Whether a host name or IP address stays on this machine."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def is_local(address: str) -> bool:
    """Whether every endpoint of a gRPC target is on this machine."""
    if address.startswith("unix:"):
        return True
    endpoints = address.removeprefix("dns:///").removeprefix("ipv4:").removeprefix("ipv6:")
    return all(is_loopback(endpoint.rpartition(":")[0]) for endpoint in endpoints.split(","))


def server_credentials(settings: Settings) -> grpc.ServerCredentials | None:
    """The credentials to listen on `settings.host` with, or None for plain text."""
    if bool(settings.tls_cert) != bool(settings.tls_key):
        raise InputError("set both LABELSIEVE_TLS_CERT and LABELSIEVE_TLS_KEY, or neither")
    protected = settings.token and settings.tls_cert
    if not (protected or settings.allow_insecure or is_loopback(settings.host)):
        raise InputError(
            f"refusing to listen on {settings.host} without credentials: set LABELSIEVE_TOKEN, "
            "LABELSIEVE_TLS_CERT and LABELSIEVE_TLS_KEY, or LABELSIEVE_ALLOW_INSECURE=true"
        )
    if not (settings.tls_cert and settings.tls_key):
        return None
    return grpc.ssl_server_credentials([(_read(settings.tls_key), _read(settings.tls_cert))])


def channel_credentials(address: str, settings: Settings) -> grpc.ChannelCredentials | None:
    """The credentials to call `address` with, or None for plain text."""
    if settings.tls_ca and not address.startswith("unix:"):
        return grpc.ssl_channel_credentials(_read(settings.tls_ca))
    if settings.token and not (settings.allow_insecure or is_local(address)):
        raise InputError(
            f"refusing to send the token to {address} unencrypted: set LABELSIEVE_TLS_CA, "
            "or LABELSIEVE_ALLOW_INSECURE=true"
        )
    return None


def authorization(settings: Settings) -> str | None:
    """The value of the `authorization` header, if there is a token."""
    return f"Bearer {settings.token.get_secret_value()}" if settings.token else None


def check_authorization(sent: str, settings: Settings) -> None:
    """Refuse a call whose `authorization` header is not the expected one."""
    expected = authorization(settings)
    if expected and not hmac.compare_digest(sent.encode(), expected.encode()):
        raise UnauthenticatedError("the token is missing or wrong: set LABELSIEVE_TOKEN")


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the TLS file {path}: {error.strerror}") from None
