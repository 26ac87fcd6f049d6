"""A session with one bucket: its endpoints, and the keys and addresses that requests need."""

from __future__ import annotations

import threading
import time
from contextlib import closing, suppress
from typing import TYPE_CHECKING
from urllib.parse import quote

from iobench.engine.locations import Access, Bucket, Keys, Route
from iobench.errors import IobenchError, printable
from iobench.spec.options import ConnectionSpec
from iobench.spec.s3 import CUSTOMER_KEY_PREFIX
from iobench.system import network
from iobench.targets.progress import Progress
from iobench.targets.s3 import clients
from iobench.targets.s3.addresses import Addresses
from iobench.targets.s3.errors import explained_s3
from iobench.targets.s3.retries import RetryPolicy

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

KEYS_EVERY_SECONDS = 1
_ADDRESSES_EVERY_SECONDS = 10
_SESSION_MARGIN_SECONDS = 90  # of the five minutes that an Express session lasts


class BucketSession:
    """Gives the engine its keys and addresses, as a Feed.

    It asks nothing of the bucket, so it needs no right to list it. It has no thread, so `access`
    stays current only while its users call `refresh`.
    """

    client: S3Client

    def __init__(
        self,
        connection: ConnectionSpec,
        bucket: str,
        region: str | None = None,
        progress: Progress | None = None,
    ) -> None:
        for interface in connection.interfaces:
            network.require_usable(interface)
        self.bucket, self._connection = bucket, connection
        self.missing = False
        self.progress = progress or Progress()
        self.retries = RetryPolicy(connection, self.progress)
        self._clients = clients.ClientFactory(connection, self.retries)
        self._clients.keys()
        self._urls: list[str | None] = [*connection.endpoint] or [None]
        self.endpoints = [self._find(url, region) for url in self._urls]
        self.endpoint = self.endpoints[0]
        self._connect()
        self._addresses = Addresses(self.endpoints, connection.interfaces)
        self.access = Access(Keys() if self.missing else self._keys(), self._addresses.resolve())
        self._expired, self._updating = False, threading.RLock()
        self._updated_at = self._resolved_at = time.monotonic()

    def _find(self, url: str | None, region: str | None) -> clients.Endpoint:
        with closing(self._clients.make(url, region, patient=False)) as client:
            return self._endpoint_of(client)

    def _endpoint_of(self, client: S3Client) -> clients.Endpoint:
        endpoint = clients.endpoint_of(client, self.bucket)
        if self._connection.addressing == "virtual" and not endpoint.bucket_label:
            raise IobenchError(
                f"--addressing virtual cannot put the bucket {self.bucket} in front of "
                f"{endpoint.name}",
                "It needs an endpoint with a name, and a bucket whose name fits in a host's. "
                "Otherwise use --addressing path.",
            )
        return endpoint

    def _connect(self) -> None:
        self.client = self._clients.make(self._urls[0], self.endpoint.region, patient=True)
        self._express_keys: tuple[Keys, float] = Keys(), 0.0

    def _keys(self) -> Keys:
        if not self.endpoint.express or self._connection.anonymous:
            return self._clients.keys()
        if self._express_keys[1] - time.time() < _SESSION_MARGIN_SECONDS:
            with explained_s3(f"start a session with {self.bucket}"):
                given = self.client.create_session(Bucket=self.bucket)["Credentials"]
            keys = given["AccessKeyId"], given["SecretAccessKey"], given["SessionToken"]
            self._express_keys = clients.checked_keys(*keys), given["Expiration"].timestamp()
        return self._express_keys[0]

    def location(self, prefix: str) -> Bucket:
        url_path = self.endpoint.bucket_path + quote(prefix)
        return Bucket(printable(f"s3://{self.bucket}/{prefix}"), url_path, self._route(), self)

    def _route(self) -> Route:
        first, headers = self.endpoint, self._connection.header
        always = tuple(h for h in headers if h[0].startswith(CUSTOMER_KEY_PREFIX))
        if self._connection.requester_pays:
            always += (clients.REQUESTER_PAYS,)
            headers = tuple(h for h in headers if h[0] != clients.REQUESTER_PAYS[0])
        return Route(
            region=first.region,
            service=first.service,
            token_header="x-amz-s3session-token" if first.express else "x-amz-security-token",
            tls=first.tls,
            ca_file=self._clients.ca_file,
            sign_payload=self._connection.sign_payload,
            checksum=self._connection.checksum,
            headers_always=always,
            headers_creating=tuple(header for header in headers if header not in always),
        )

    def renew(self) -> None:
        self._expired = True

    def refresh(self) -> None:
        """Bring `access` up to date if that is due, which may block."""
        if self._expired or time.monotonic() - self._updated_at > KEYS_EVERY_SECONDS:
            with self._updating:
                self._update()

    def _update(self) -> None:
        keys, servers = self.access.keys, self.access.servers
        # What cannot be had now is asked for again; if the old runs out, requests will say so.
        with suppress(IobenchError):
            if self._expired:
                self._expired = False
                self._clients = clients.ClientFactory(self._connection, self.retries)
                self._connect()
            keys = keys if self.missing else self._keys()
        if time.monotonic() - self._resolved_at > _ADDRESSES_EVERY_SECONDS:
            self._resolved_at = time.monotonic()
            with suppress(IobenchError):
                servers = self._addresses.resolve()
        if (
            not self.missing
            and (fresh := Access(keys, servers, self._addresses.dropped)) != self.access
        ):
            self.access = fresh
        self._updated_at = time.monotonic()

    def close(self) -> None:
        self.client.close()
