"""boto3 clients set up from the options, and what they know of where requests go."""

from __future__ import annotations

import base64
import functools
import hashlib
import os
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

import botocore.session
import msgspec
from botocore.config import Config
from botocore.handlers import validate_bucket_name
from botocore.httpsession import get_cert_path
from botocore.loaders import JSONFileLoader, Loader, create_loader
from botocore.utils import parse_timestamp

from iobench.engine.locations import Keys
from iobench.errors import IobenchError, printable
from iobench.spec.options import ConnectionSpec
from iobench.spec.s3 import CUSTOMER_KEY_PREFIX, is_harmless_header
from iobench.targets.s3 import listings
from iobench.targets.s3.errors import explained_s3
from iobench.targets.s3.quoting import keep_secret
from iobench.targets.s3.remedies import has_proxy
from iobench.targets.s3.retries import RetryPolicy

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

REQUESTER_PAYS = ("x-amz-request-payer", "requester")
_CONNECT_SECONDS = 5
_DEFAULT_PORTS = {"http": 80, "https": 443}
_LONGEST_KEY, _LONGEST_TOKEN = 255, 8191


@dataclass(frozen=True)
class Endpoint:
    """Where boto3 would send a request for an object, and how it would sign it."""

    tls: bool
    name: str
    port: int
    host: str
    bucket_path: str
    region: str
    service: str
    express: bool
    service_path: str  # what comes before the bucket in the path, as in /storage/v1/s3
    bucket_label: str  # the bucket and a dot, if the host's name begins with them

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{self.host}{self.service_path}"

    @property
    def service_url(self) -> str:
        """Return the URL without the bucket, as --endpoint takes it."""
        return self.url.replace(f"://{self.bucket_label}", "://", 1)


class _Captured(Exception):
    pass


def _capture(params: dict[str, Any], context: dict[str, Any], **_: object) -> None:
    raise _Captured(params["url"], context)


def endpoint_of(client: S3Client, bucket: str) -> Endpoint:
    """Ask boto3 where it would send a GET, and send nothing.

    A first request may teach the client the bucket's region, and so change the answer.
    """
    client.meta.events.register("before-call.s3.GetObject", _capture)
    try:
        with explained_s3(f"address the bucket {bucket}"):
            client.get_object(Bucket=bucket, Key="x")
    except _Captured as captured:
        url, context = urlsplit(captured.args[0]), captured.args[1]
    finally:
        client.meta.events.unregister("before-call.s3.GetObject", _capture)
    name, signing = url.hostname or "", context.get("signing", {})
    port = url.port or _DEFAULT_PORTS[url.scheme]
    host = f"[{name}]" if ":" in name else name
    path, in_path = url.path.removesuffix("/x"), f"/{quote(bucket)}"
    is_virtual = (
        name.startswith(f"{bucket}.") and name != urlsplit(client.meta.endpoint_url).hostname
    )
    return Endpoint(
        tls=url.scheme == "https",
        name=name,
        port=port,
        host=host if port == _DEFAULT_PORTS[url.scheme] else f"{host}:{port}",
        bucket_path=url.path.removesuffix("x"),
        region=signing.get("region") or client.meta.region_name,
        service=signing.get("signing_name") or "s3",
        express=context.get("auth_type") == "v4-s3express",
        service_path=path if is_virtual else path.removesuffix(in_path),
        bucket_label=f"{bucket}." if is_virtual else "",
    )


def checked_keys(access_key: str, secret_key: str, token: str) -> Keys:
    parts = [(access_key, _LONGEST_KEY), (secret_key, _LONGEST_KEY), (token, _LONGEST_TOKEN)]
    if not all(part.isprintable() and len(part.encode()) <= most for part, most in parts):
        raise IobenchError(
            "the credentials are too long, or hold a line break or another control character",
            "If they came from a file saved on Windows, remove its carriage returns.",
        )
    keep_secret(access_key, secret_key, token)
    return Keys(access_key, secret_key, token)


def _add_content_md5(params: dict[str, Any], **_: object) -> None:
    # Servers from before 2025 refuse the checksum that boto3 now sends in its place.
    digest = hashlib.md5(params["body"], usedforsecurity=False).digest()
    params["headers"]["Content-MD5"] = base64.b64encode(digest).decode()


def _add_requester_pays(params: dict[str, Any], **_: object) -> None:
    params["headers"].update([REQUESTER_PAYS])


def _note_proxy(http_response: Any, parsed: dict[str, Any], **_: object) -> None:
    if http_response.status_code >= 300:
        parsed["ResponseMetadata"]["Proxied"] = has_proxy(http_response.url)


def _use_stored_length(http_response: Any, parsed: dict[str, Any], **_: object) -> None:
    # GCS gives no Content-Length for an object that it would decompress.
    if (length := http_response.headers.get("x-goog-stored-content-length", "")).isdecimal():
        parsed["ContentLength"] = int(length)


def _respell_truncation(response_dict: dict[str, Any], **_: object) -> None:
    # boto3 takes any spelling but "true" for false, and so a first page for the whole listing.
    other_spelling = rb"<IsTruncated>\s*(?i:true|1)\s*<"
    response_dict["body"] = re.sub(other_spelling, b"<IsTruncated>true<", response_dict["body"])


def _mark_empty_listing(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object
) -> None:
    # boto3 gives the same for a listing with no elements as for a web page, which is refused.
    empty = rb"(<\?xml[^>]*>)?\s*<(List\w+Result)\b[^>]*(/>|>\s*</\2>)"
    if re.fullmatch(empty, response_dict["body"].strip()):
        customized_response_dict["IsTruncated"] = False


def parse_time(text: str) -> datetime:
    with suppress(ValueError):
        if text.endswith("Z"):
            return datetime.fromisoformat(f"{text[:-1]}+00:00")
    return parse_timestamp(text)


class _ModelFiles(JSONFileLoader):
    """Decodes the megabytes of JSON that a client is made from in a third of botocore's time."""

    def _load_file(self, full_path: str, open_method: Any) -> Any:
        if not os.path.isfile(full_path):
            return None
        with open_method(full_path, "rb") as file:
            return msgspec.json.decode(file.read())


class _Models(Loader):
    def list_available_services(self, type_name: str) -> list[str]:
        """Name the services' folders. botocore would look into all four hundred, twice."""
        places = filter(os.path.isdir, self.search_paths)
        return [name for place in places for name in os.listdir(place)]


@functools.cache
def _model_loader(data_path: str | None) -> Loader:
    search_paths = create_loader(data_path).search_paths
    return _Models(search_paths, _ModelFiles(), include_default_search_paths=False)


def _speed_up(session: botocore.session.Session) -> None:
    """Spare boto3 guessing at dates in each listing, and reading its model for each session."""
    parsers = session.get_component("response_parser_factory")
    parsers.set_parser_defaults(timestamp_parser=parse_time)
    session.register_component(
        "data_loader", _model_loader(session.get_config_variable("data_path"))
    )


class ClientFactory:
    """Makes clients and keys from one reading of the credential chain and the configuration."""

    def __init__(self, connection: ConnectionSpec, retries: RetryPolicy) -> None:
        self._connection, self._retries = connection, retries
        with explained_s3("read the AWS configuration"):
            # boto3 itself ignores AWS_REGION.
            region = connection.region or os.environ.get("AWS_REGION") or None
            # boto3's session only wraps this one, and importing it loads its transfer manager.
            self._session = botocore.session.Session(profile=connection.profile)
            if region:
                self._session.set_config_variable("region", region)
            _speed_up(self._session)
            # It would refuse Ceph's tenant:name, and split_url has checked the name.
            self._session.get_component("event_emitter").unregister(
                "before-parameter-build.s3", validate_bucket_name
            )
            self.ca_file = None if connection.insecure else self._find_ca_file()
        if connection.insecure:
            warnings.filterwarnings("ignore", "Unverified HTTPS request")

    def _find_ca_file(self) -> str:
        path = str(
            self._connection.ca_bundle
            or self._session.get_config_variable("ca_bundle")
            or os.environ.get("REQUESTS_CA_BUNDLE")
            or get_cert_path(True)
        )
        if not os.path.exists(path):
            raise IobenchError(
                f"the CA bundle {printable(path)} does not exist",
                "Check --ca-bundle, AWS_CA_BUNDLE and REQUESTS_CA_BUNDLE.",
            )
        return path

    def keys(self) -> Keys:
        keep_secret(*(v for name, v in self._connection.header if not is_harmless_header(name)))
        if self._connection.anonymous:
            return Keys()
        try:
            with explained_s3("get credentials"):
                if not (credentials := self._session.get_credentials()):
                    raise botocore.exceptions.NoCredentialsError
                frozen = credentials.get_frozen_credentials()
        except IobenchError:
            raise
        except Exception as error:  # each provider fails in its own way, and may quote a secret
            raise IobenchError(
                f"cannot get credentials: their source failed ({type(error).__name__})",
                "Check that they have not expired, and the profile's credential_process.",
            ) from None
        return checked_keys(frozen.access_key or "", frozen.secret_key or "", frozen.token or "")

    def make(self, endpoint: str | None, region: str | None = None, *, patient: bool) -> S3Client:
        """Return a client. First requests use one that is not `patient`, so mistakes show soon."""
        timeout = self._connection.timeout
        style: Any = self._connection.addressing
        create: Callable[..., Any] = self._session.create_client
        config = Config(
            signature_version=botocore.UNSIGNED if self._connection.anonymous else None,
            connect_timeout=_CONNECT_SECONDS,
            read_timeout=max(timeout, 10) if patient else max(timeout / 4, 5),
            retries={"mode": "standard", "total_max_attempts": 1},  # RetryPolicy makes the others
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            s3={"addressing_style": style} if style else None,
        )
        try:
            with explained_s3("set up S3"):
                client: S3Client = create(
                    "s3", region, endpoint_url=endpoint, verify=self.ca_file or False, config=config
                )
        except ValueError:
            raise IobenchError(
                "the endpoint is not a URL such as http://minio1:9000",
                "Check --endpoint, AWS_ENDPOINT_URL and the profile's endpoint_url.",
            ) from None
        on_attempt: Any = functools.partial(self._retries.on_attempt, first_contact=not patient)
        client.meta.events.register("needs-retry.s3", on_attempt)
        client.meta.events.register("before-call.s3.DeleteObjects", _add_content_md5)
        client.meta.events.register("before-call.s3.PutObject", self._add_encryption)
        client.meta.events.register("before-call.s3.CreateMultipartUpload", self._add_encryption)
        # With the wildcard it comes before boto3's check for an error, which parses all the XML.
        client.meta.events.register("before-parse.*.ListObjectsV2", listings.take_objects)
        for listing in ("ListObjectsV2", "ListObjectVersions", "ListMultipartUploads"):
            client.meta.events.register(f"before-parse.s3.{listing}", _respell_truncation)
            client.meta.events.register(f"before-parse.s3.{listing}", _mark_empty_listing)
        client.meta.events.register("after-call.s3", _note_proxy)
        client.meta.events.register("after-call.s3.HeadObject", _use_stored_length)
        if self._connection.requester_pays:
            client.meta.events.register("before-call.s3", _add_requester_pays)
        return client

    def _add_encryption(self, params: dict[str, Any], **_: object) -> None:
        # A policy that demands encryption demands it of the manifest too. A customer's key is left
        # out, so that `clean` works without it.
        for name, value in self._connection.header:
            encrypts = name.startswith("x-amz-server-side-encryption")
            if encrypts and not name.startswith(CUSTOMER_KEY_PREFIX):
                params["headers"][name] = value
