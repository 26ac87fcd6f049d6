"""What boto3 sees in a bucket of a real store."""

import hashlib
from typing import NamedTuple

from botocore.exceptions import ClientError

LAKE = {"a": b"a" * 100, "sub/b c+é": b"b" * 5000, "large": bytes(range(256)) * (4 * 5121)}
# Beside what iobench writes under bench/, and named as much like it as they can be.
_FOREIGN_KEYS = (
    "bench/0000000000",
    "bench/hot/theirs",
    "bench/iobench-d2/size-4096/00/0000000000",
    "bench/iobench-tmp-01234567/size-4096/00/0000000000",
    "bench2/iobench-tmp-89abcdef/manifest.json",
)
_FOREIGN_UPLOADS = ("bench/hot/upload", "bench/iobench-d2/size-4096/01/0000000001")


class Item(NamedTuple):
    kind: str  # object, marker or upload
    key: str
    id: str | None  # of the version or the upload
    digest: str = ""
    modified: str = ""


def digest_of(data):
    return hashlib.sha256(data).hexdigest()[:16]


class Witness:
    def __init__(self, server, *, versioned=False, **creation):
        self.client, self.bucket = server.client, server.new_bucket(**creation)
        self.url = f"s3://{self.bucket}"
        self._elsewhere = self._uploads()  # MinIO lists those of other buckets too
        if versioned:
            self.call("put_bucket_versioning", VersioningConfiguration={"Status": "Enabled"})

    def call(self, operation, **arguments):
        return getattr(self.client, operation)(Bucket=self.bucket, **arguments)

    def put(self, key, data=b"theirs"):
        return self.call("put_object", Key=key, Body=data)

    def read(self, key, version=None):
        named = {"VersionId": version} if version else {}
        return self.call("get_object", Key=key, **named)["Body"].read()

    def delete(self, item):
        self.call("delete_object", Key=item.key, **({"VersionId": item.id} if item.id else {}))

    def add_foreign_data(self):
        """With versioning, that includes an old version and a delete marker."""
        for key in _FOREIGN_KEYS:
            self.put(key, key.encode())
        self.put(_FOREIGN_KEYS[0], b"newer")
        self.put("bench/deleted")
        self.call("delete_object", Key="bench/deleted")
        for key in _FOREIGN_UPLOADS:
            upload = self.call("create_multipart_upload", Key=key)["UploadId"]
            self.call("upload_part", Key=key, UploadId=upload, PartNumber=1, Body=b"theirs")

    def _listed(self, operation, *fields):
        pages = self.client.get_paginator(operation).paginate(Bucket=self.bucket)
        return [(name, entry) for page in pages for name in fields for entry in page.get(name, ())]

    def _uploads(self):
        listed = self._listed("list_multipart_uploads", "Uploads")
        return {(entry["Key"], entry["UploadId"]) for _, entry in listed}

    def _versions(self):
        try:
            return self._listed("list_object_versions", "Versions", "DeleteMarkers")
        except ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] != 501:
                raise
            return self._listed("list_objects_v2", "Contents")

    def items(self):
        """Return every version, delete marker and unfinished upload. Each object is read whole."""
        found = set()
        for name, entry in self._versions():
            key, version = entry["Key"], entry.get("VersionId")
            if name == "DeleteMarkers":
                found.add(Item("marker", key, version))
            else:
                digest = digest_of(self.read(key, version))
                found.add(Item("object", key, version, digest, str(entry["LastModified"])))
        for key, upload in self._uploads() - self._elsewhere:
            parts = self.call("list_parts", Key=key, UploadId=upload).get("Parts", ())
            found.add(Item("upload", key, upload, " ".join(part["ETag"] for part in parts)))
        return found
