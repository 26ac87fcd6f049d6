"""The session of a measurement, which also checks the bucket, creates it, and fails over."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from iobench.errors import IobenchError
from iobench.spec.options import ConnectionSpec
from iobench.spec.s3 import CUSTOMER_KEY_PREFIX
from iobench.targets.progress import Progress
from iobench.targets.s3 import clients, listings, remedies
from iobench.targets.s3.errors import Refused, explained_s3
from iobench.targets.s3.session import KEYS_EVERY_SECONDS, BucketSession

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client


class TargetSession(BucketSession):
    """Lists the bucket at once, so that a mistake shows early, and renews keys in a thread."""

    def __init__(
        self,
        connection: ConnectionSpec,
        bucket: str,
        prefix: str,
        progress: Progress,
        *,
        only_read: bool,
    ) -> None:
        self._prefix, self._only_read = prefix, only_read
        super().__init__(connection, bucket, progress=progress)
        self.notices = list(self._describe())
        self._wake, self._closed = threading.Event(), False
        threading.Thread(target=self._keep_fresh, name="iobench-session", daemon=True).start()

    def _find(self, url: str | None, region: str | None) -> clients.Endpoint:
        prefix = self._prefix
        with closing(self._clients.make(url, region, patient=False)) as client:
            first_guess = self._endpoint_of(client)
            try:
                # Unlike HeadBucket, this gets a reason with a refusal, and needs rights only to
                # the prefix.
                with explained_s3(f"list s3://{self.bucket}/{prefix} at {first_guess.url}"):
                    reply = client.list_objects_v2(Bucket=self.bucket, Prefix=prefix, MaxKeys=1)
                self.software = reply["ResponseMetadata"]["HTTPHeaders"].get("server")
            except Refused as refusal:
                if first_guess.service_path and refusal.code == "NoSuchKey":
                    refusal.remedy = remedies.ENDPOINT_PATH_REMEDY
                if refusal.code == "NoSuchBucket" and self._only_read:
                    refusal.remedy = "Check its name."
                if refusal.code != "NoSuchBucket" or not self._connection.create_bucket:
                    raise
                self.missing, self.software = True, None
            except IobenchError as error:
                unknown_host = (remedies.UNREACHABLE_REMEDY, remedies.UNTRUSTED_REMEDY)
                if url and first_guess.bucket_label and error.remedy in unknown_host:
                    error.remedy += f" {remedies.VIRTUAL_HOST_REMEDY}"
                raise
            else:
                self._require_own_listing(first_guess, reply.get("Name"))
            return self._endpoint_of(client)

    def _require_own_listing(self, endpoint: clients.Endpoint, listed: str | None) -> None:
        """Refuse a server that takes another part of the URL for the bucket.

        It would write to that other bucket, where no listing would find the data again.
        """
        # AWS needs no check, and may list an access point under another name.
        is_elsewhere = ".amazonaws.com" not in endpoint.name
        may_mistake = is_elsewhere and (endpoint.service_path or endpoint.bucket_label)
        if may_mistake and listed not in (self.bucket, self.bucket.rpartition(":")[2]):
            raise IobenchError(
                f"{endpoint.url} does not answer with a listing of the bucket {self.bucket}",
                remedies.ENDPOINT_PATH_REMEDY
                if endpoint.service_path
                else remedies.VIRTUAL_HOST_REMEDY,
            )

    def fail_over(self, failed: S3Client) -> bool:
        """Move the control plane on to the next endpoint. Return False if there is none."""
        if failed is self.client:
            if len(self._urls) < 2:
                return False
            del self._urls[0]
            self._connect()
        return True

    def require_everywhere(self, prefix: str) -> None:
        """Check that all endpoints list the prefix: nothing would clean a separate system."""
        for url in self._urls[1:]:
            client = self._clients.make(url, self.endpoint.region, patient=False)
            with closing(client), explained_s3(f"list s3://{self.bucket}/{prefix} at {url}"):
                listed = client.list_objects_v2(Bucket=self.bucket, Prefix=prefix, MaxKeys=1)
            if not listings.objects_in(dict(listed)).keys:
                raise IobenchError(
                    f"{url} does not have what was written to {self._urls[0]}",
                    "Endpoints share one load, so they must be servers of one system. "
                    "Measure separate systems with separate commands.",
                )

    def _describe(self) -> Iterator[str]:
        first, servers = self.endpoint, self.access.servers
        more = f" and {len(self.endpoints) - 1} more" if self.endpoints[1:] else ""
        count = len({replace(server, interface="") for server in servers})
        addresses = f"{count} address{'es' if count > 1 else ''}"
        verb = "will be created" if self.missing else "is"
        yield (
            f"Bucket {self.bucket} {verb} at {first.url}{more} ({addresses}), "
            f"in region {first.region}."
        )
        if self._connection.region and self._connection.region != first.region:
            yield f"The server says that it is not in region {self._connection.region}."
        families = {":" in server.address for server in servers}
        if lost := sorted(
            server.address + (f" by {server.interface}" if server.interface else "")
            for server in self._addresses.unreachable
            if (":" in server.address) in families
        ):
            yield f"Left out, for taking no connection: {', '.join(lost)}."
        if self._connection.requester_pays:
            yield "If the bucket's requester pays, your account is charged (--requester-pays)."
        if first.tls and self._connection.insecure:
            yield "Certificates are not checked (--insecure)."
        if remedies.has_proxy(first.url):
            yield "A proxy is set, but the measured requests do not go through it."

    @property
    def connection(self) -> ConnectionSpec:
        return self._connection

    @property
    def customer_key(self) -> dict[str, str]:
        """Return the --header values with which objects are encrypted, as boto3 takes them."""
        given = dict(self._connection.header)
        names = {"algorithm": "Algorithm", "key": "Key", "key-md5": "KeyMD5"}
        return {
            f"SSECustomer{argument}": value
            for ending, argument in names.items()
            if (value := given.get(CUSTOMER_KEY_PREFIX + ending))
        }

    def create_bucket_if_missing(self) -> None:
        if not self.missing:
            return
        region = self.endpoint.region
        settings: dict[str, Any] = {}
        if self.endpoint.express:
            settings = {
                "Location": {"Type": "AvailabilityZone", "Name": self.bucket.split("--")[-2]},
                "Bucket": {"Type": "Directory", "DataRedundancy": "SingleAvailabilityZone"},
            }
        elif region != "us-east-1":
            settings = {"LocationConstraint": region}
        options: dict[str, Any] = {"CreateBucketConfiguration": settings} if settings else {}
        try:
            with explained_s3(f"create the bucket {self.bucket}"):
                reply = self.client.create_bucket(Bucket=self.bucket, **options)
                self.software = reply["ResponseMetadata"]["HTTPHeaders"].get("server")
        except Refused as refusal:
            # An attempt whose answer was lost may have made it, and not every server says whose
            # it is. If it is another's, the next request is refused.
            may_be_ours = refusal.code == "BucketAlreadyExists" and refusal.was_retried
            if refusal.code != "BucketAlreadyOwnedByYou" and not may_be_ours:
                raise
        self.note_bucket_exists()

    def note_bucket_exists(self) -> None:
        if self.missing:
            self.access = replace(self.access, keys=self._keys())
            self.missing = False

    def renew(self) -> None:
        super().renew()
        self._wake.set()

    def _keep_fresh(self) -> None:
        while True:
            self._wake.wait(KEYS_EVERY_SECONDS)
            self._wake.clear()
            if self._closed:
                return
            self._update()

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        super().close()
