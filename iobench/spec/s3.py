"""Reads the options that only S3 has. A ValueError says what is wrong."""

import base64
import binascii
import hashlib
import os
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from iobench.spec.hosts import expand_list

MAX_ENDPOINTS = 256
MAX_HEADERS = 16
MAX_HEADER_BYTES = 8192
_SET_BY_IOBENCH = re.compile(
    "host|authorization|connection|expect|range|transfer-encoding|content-(length|md5)|if-.*|"
    "x-amz-(date|content-sha256|security-token|s3session-token|copy-source.*|trailer)"
)
_HARMLESS = re.compile(
    "content-type|cache-control|x-amz-(storage-class|acl|request-payer)|"
    "x-amz-server-side-encryption(-customer-algorithm|-bucket-key-enabled)?"
)
_FROM_ENVIRONMENT = "env:"
CUSTOMER_KEY_PREFIX = "x-amz-server-side-encryption-customer-"
_CUSTOMER_KEY_BYTES = 32
# A key takes at least 43 characters in base64, so one that is typed here is never shown.
_KEY_VARIABLE = re.compile(r"env:([A-Za-z_]\w{0,41})", re.ASCII)


def names_bucket(target: str) -> bool:
    return target.lower().startswith("s3://")


def _endpoint(text: str) -> str:
    if "@" in text:
        raise ValueError("holds a user name or key: keys go in the environment or an AWS profile")
    if "://" not in text:
        raise ValueError(f"has no scheme: write http://{text} or https://{text}")
    form = "is not the address of a server: write it like http://minio1:9000, with no bucket"
    try:
        url = urlsplit(text)
        port = url.port
    except ValueError:
        raise ValueError(form) from None
    plain_name = re.fullmatch(r"[\w.:-]{1,253}", url.hostname or "", re.ASCII)
    path = url.path.rstrip("/")
    plain_path = re.fullmatch(r"(/(?!\.\.?(/|$))[\w.~-]+)*", path, re.ASCII) and len(path) < 256
    extras = not plain_path or url.query or url.fragment
    if url.scheme not in ("http", "https") or not plain_name or extras or port == 0:
        raise ValueError(form)
    return f"{url.scheme}://{url.netloc.lower()}{path}"


def endpoints(texts: Iterable[str]) -> tuple[str, ...]:
    found = list(map(_endpoint, expand_list(texts, MAX_ENDPOINTS, "servers")))
    if len({url.partition(":")[0] for url in found}) > 1:
        raise ValueError("mixes http and https: measure them apart")
    if len({urlsplit(url).path for url in found}) > 1:
        raise ValueError("mixes different paths: the servers of one system all have the same")
    return tuple(dict.fromkeys(found))


def region(value: object) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9-]{0,62}", name := str(value).strip()):
        raise ValueError("is not a region such as us-east-1")
    return name


def headers(texts: Iterable[str]) -> tuple[tuple[str, str], ...]:
    found: dict[str, str] = {}
    for text in texts:
        name, colon, value = (part.strip() for part in text.partition(":"))
        name = name.lower()
        if not colon or not re.fullmatch(r"[a-z0-9_-]+", name):
            raise ValueError("is not NAME:VALUE, as in x-amz-server-side-encryption:AES256")
        if value.startswith(_FROM_ENVIRONMENT):
            if (variable := value.removeprefix(_FROM_ENVIRONMENT)) not in os.environ:
                raise ValueError(f"needs the environment variable {variable}, which is not set")
            value = os.environ[variable].strip()
        if not (value.isascii() and value.isprintable()):
            raise ValueError("has a value that is not printable ASCII")
        if _SET_BY_IOBENCH.fullmatch(name):
            raise ValueError(f"cannot set {name}, on which the measurement depends")
        if name in found:
            raise ValueError(f"gives {name} twice")
        found[name] = " ".join(value.split())  # as it is signed
    if len(found) > MAX_HEADERS or sum(map(len, [*found, *found.values()])) > MAX_HEADER_BYTES:
        raise ValueError(f"is past the limit of {MAX_HEADERS} headers and {MAX_HEADER_BYTES} bytes")
    return tuple(found.items())


def is_harmless_header(name: str) -> bool:
    return bool(_HARMLESS.fullmatch(name.lower()))


def customer_key(value: object) -> tuple[tuple[str, str], ...]:
    """Return the headers of SSE-C, for the key in the environment variable that is named."""
    if not (named := _KEY_VARIABLE.fullmatch(str(value))):
        raise ValueError(
            "is not env:VARIABLE: put the key in an environment variable, and name that"
        )
    if named[1] not in os.environ:
        raise ValueError("names a variable that is not set: export it, with the key in base64")
    try:
        key = base64.b64decode(os.environ[named[1]].strip().encode(errors="replace"), validate=True)
    except binascii.Error:
        key = b""
    if len(key) != _CUSTOMER_KEY_BYTES:
        raise ValueError("is not 32 bytes in base64: a key looks like `openssl rand -base64 32`")
    digest = hashlib.md5(key, usedforsecurity=False).digest()
    return (
        (f"{CUSTOMER_KEY_PREFIX}algorithm", "AES256"),
        (f"{CUSTOMER_KEY_PREFIX}key", base64.b64encode(key).decode()),
        (f"{CUSTOMER_KEY_PREFIX}key-md5", base64.b64encode(digest).decode()),
    )


def customer_key_to_show(value: object) -> str:
    return str(value) if _KEY_VARIABLE.fullmatch(str(value)) else "REDACTED"


def header_to_show(text: str) -> str:
    """Return the header with its value redacted, unless that is known not to be a secret."""
    name, value = re.findall(r"(?s)^\s*([\w-]*)\s*:?\s*(.*)", text)[0]
    harmless = is_harmless_header(name)
    return f"{name}:{value if harmless or value.startswith(_FROM_ENVIRONMENT) else 'REDACTED'}"


def endpoint_to_show(text: str) -> str:
    return re.sub(r"(//|^)(?:(?!://).)*@", r"\1REDACTED@", text, flags=re.DOTALL)
