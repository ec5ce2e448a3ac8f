"""Checks the setting `broker_url`, and turns it into Celery's settings."""

import ssl
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlsplit

from ..config.errors import UsageError
from ..config.home import Home

_SOCKET_SECONDS = 5  # Redis clients otherwise wait for ever
_TRANSPORT_OPTIONS = {
    "socket_timeout": _SOCKET_SECONDS,
    "socket_connect_timeout": _SOCKET_SECONDS,
    "max_retries": 0,
    # The ledger sends lost ids again. Kombu's own way to do so also leaks a prefetch slot for
    # each acknowledgement that fails, and then the worker never takes another job.
    "ack_emulation": False,
}
_TLS_FILES = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile")
_TLS_OPTIONS = (*_TLS_FILES, "ssl_password", "ssl_ciphers", "ssl_cert_reqs", "ssl_check_hostname")
_VERIFY_MODES = {
    "required": ssl.CERT_REQUIRED,
    "optional": ssl.CERT_OPTIONAL,
    "none": ssl.CERT_NONE,
}
_BOOLEANS = {"true": True, "false": False}
# No message here may quote the URL: one that cannot be parsed has its password anywhere.
_MALFORMED = (
    "broker_url is not a URL such as redis://:password@host:6379/0; "
    "in a password, write / as %2F, # as %23, ? as %3F and ; as %3B"
)


def redis_settings(home: Home, url: str) -> dict[str, Any]:
    if not url.startswith(("redis://", "rediss://", "redis+socket://")):
        raise UsageError("broker_url must start with redis://, rediss:// or redis+socket://")
    parts = _split(url)
    options = dict(parse_qsl(parts.query, keep_blank_values=True))
    settings: dict[str, Any] = {"broker_transport_options": _TRANSPORT_OPTIONS}
    if parts.scheme == "redis+socket":
        _check_socket(parts, options)
        return {**settings, "broker_url": url}
    _check_database_number(parts.path.removeprefix("/"))
    _check_option_names(options, _TLS_OPTIONS)
    if parts.scheme == "rediss" or options:
        settings["broker_use_ssl"] = _tls_options(home, options)
    # Without its query, whose options Kombu would use in place of `broker_use_ssl`.
    return {**settings, "broker_url": url.partition("?")[0]}


def _split(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        port = parts.port
        (parts.hostname or "").encode("idna")  # as connecting would
    except ValueError:
        raise UsageError(_MALFORMED) from None
    # Part of a password with one of these would be taken for the host, and shown in errors.
    ends_early = url.count("@") != parts.netloc.count("@") or ";" in url or "#" in url
    if ends_early or port == 0:
        raise UsageError(_MALFORMED)
    return parts


def _check_socket(parts: SplitResult, options: dict[str, str]) -> None:
    if parts.hostname or not parts.path.strip("/"):
        raise UsageError("broker_url must give a whole path, as in redis+socket:///run/redis.sock")
    _check_option_names(options, ("virtual_host",))
    _check_database_number(options.get("virtual_host", ""))


def _check_database_number(text: str) -> None:
    if text and not text.isdecimal():
        raise UsageError("broker_url: Redis's databases have numbers, as in redis://host:6379/0")


def _check_option_names(options: dict[str, str], known: tuple[str, ...]) -> None:
    if not set(options) <= set(known):
        raise UsageError(f"broker_url has an unknown option; after the ?, use {', '.join(known)}")


def _tls_options(home: Home, options: dict[str, str]) -> dict[str, Any]:
    """Kombu's default is to accept any certificate, so verification is always asked for."""
    verify_mode = options.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if verify_mode not in _VERIFY_MODES:
        raise UsageError("broker_url: ssl_cert_reqs must be required, optional or none")
    check_hostname = options.get("ssl_check_hostname", "true").lower()
    if check_hostname not in _BOOLEANS:
        raise UsageError("broker_url: ssl_check_hostname must be true or false")
    tls: dict[str, Any] = {
        **options,
        "ssl_cert_reqs": _VERIFY_MODES[verify_mode],
        "ssl_check_hostname": _BOOLEANS[check_hostname] and verify_mode != "none",
    }
    for name in options.keys() & _TLS_FILES:
        path = home.resolve(Path(options[name]))
        if not path.exists():
            raise UsageError(f"broker_url: {name}: there is no file {path}")
        tls[name] = str(path)
    return tls
