"""What sets each real store apart. A test first has boto3 show that the store has the trait."""

import contextlib
import json
import re
import secrets

import pytest
from botocore.exceptions import ClientError
from stores.relay import relay_to
from stores.witness import LAKE, Witness
from support import servers
from support.ceph import add_user
from support.native import ROOT

import iobench
from iobench import IobenchError

SMALL = {"objects": 4, "size": 4096, "concurrency": 2}
TINY_BYTES = 1024
LISTING = ["s3:ListBucket", "s3:ListBucketMultipartUploads"]
VERSIONING = ["s3:GetBucketVersioning", "s3:ListBucketVersions"]
WRITING = ["s3:GetObject", "s3:PutObject", "s3:AbortMultipartUpload"]
DELETING = ["s3:DeleteObject", "s3:DeleteObjectVersion"]


def on(*stores):
    in_lab = pytest.param("ceph", marks=pytest.mark.lab("ceph"))
    return pytest.mark.parametrize("store", [in_lab if s == "ceph" else s for s in stores])


def statement(actions, resource="BUCKET", effect="Allow"):
    return {"Effect": effect, "Action": actions, "Resource": f"arn:aws:s3:::{resource}"}


def new_keys():
    return {"AWS_ACCESS_KEY_ID": secrets.token_hex(8), "AWS_SECRET_ACCESS_KEY": "another-secret"}


def policy(witness, statements):
    text = json.dumps({"Version": "2012-10-17", "Statement": statements})
    return text.replace("BUCKET", witness.bucket)


def grant_on_ceph(witness, owner, user, statements):
    """The owner of a bucket needs a grant too, to read what another user has written there."""
    reading = statement(["s3:GetObject", "s3:GetObjectVersion"], "BUCKET/*")
    grants = [(owner, reading), *((user, each) for each in statements)]
    named = [each | {"Principal": {"AWS": [f"arn:aws:iam::{who}"]}} for who, each in grants]
    witness.call("put_bucket_policy", Policy=policy(witness, named))


@pytest.fixture
def restrict(server, store, set_variables):
    """Gives iobench keys with only these rights, and returns a client that has them too."""

    def restrict(witness, *statements):
        if store == "ceph":
            add_user(server.admin, witness.bucket, keys := new_keys())
            grant_on_ceph(witness, ":user/test", f":user/{witness.bucket}", statements)
        else:
            given = servers.client_for(server.endpoint, service="sts").assume_role(
                RoleArn="arn:aws:iam:::role/unused",
                RoleSessionName="test",
                Policy=policy(witness, statements),
            )["Credentials"]
            keys = {
                "AWS_ACCESS_KEY_ID": given["AccessKeyId"],
                "AWS_SECRET_ACCESS_KEY": given["SecretAccessKey"],
                "AWS_SESSION_TOKEN": given["SessionToken"],
            }
        set_variables(keys)
        return servers.client_for(server.endpoint, keys)

    return restrict


@pytest.fixture
def locked(server):
    """A bucket with a default retention, and one foreign object."""
    witness = Witness(server, ObjectLockEnabledForBucket=True)
    rule = {"DefaultRetention": {"Mode": "COMPLIANCE", "Days": 1}}
    lock = {"ObjectLockEnabled": "Enabled", "Rule": rule}
    witness.call("put_object_lock_configuration", ObjectLockConfiguration=lock)
    witness.put("lake/theirs")
    with pytest.raises(ClientError):
        witness.delete(*witness.items())
    return witness


def assert_one_tiny_object_at_most(witness, before):
    after = witness.items()
    objects = [item for item in after - before if item.kind != "marker"]
    assert before <= after and len(objects) <= 1, objects
    assert all(len(witness.read(item.key, item.id)) <= TINY_BYTES for item in objects)


@on("minio", "ceph")
def test_temporary_data_is_refused_before_any_write_to_a_locked_bucket(server, locked):
    before = locked.items()
    with pytest.raises(IobenchError, match="--allow-undeletable"):
        iobench.get(locked.url, **SMALL, **server.options)
    assert locked.items() == before


@on("minio", "ceph")
def test_a_lock_that_the_keys_may_not_read_costs_one_tiny_object(server, locked, restrict):
    before = locked.items()
    client = restrict(
        locked, statement(LISTING + VERSIONING), statement(WRITING + DELETING, "BUCKET/*")
    )
    with pytest.raises(ClientError, match="AccessDenied"):
        client.get_object_lock_configuration(Bucket=locked.bucket)
    with pytest.raises(IobenchError, match="--allow-undeletable"):
        iobench.get(locked.url, **SMALL, **server.options)
    assert_one_tiny_object_at_most(locked, before)


@on("minio", "ceph")
def test_clean_does_not_merely_hide_a_locked_object_of_ours(server, locked, restrict):
    may_list = [action for action in VERSIONING if action != "s3:GetBucketVersioning"]
    restrict(locked, statement(LISTING + may_list), statement(WRITING + DELETING, "BUCKET/*"))
    with pytest.raises(IobenchError, match="--allow-undeletable"):
        iobench.get(locked.url, **SMALL, **server.options)
    before = locked.items()
    assert [each.action for each in iobench.clean(locked.url, **server.options)] == ["failed"]
    assert locked.items() == before


@on("minio", "ceph")
def test_versions_that_cannot_be_listed_are_measured_when_that_is_allowed(server, restrict):
    witness = Witness(server, versioned=True)
    restrict(witness, statement(LISTING), statement(WRITING + DELETING, "BUCKET/*"))
    result = iobench.put(witness.url, allow_undeletable=True, repeat=2, **SMALL, **server.options)
    assert [run.status for run in result.runs] == ["ok", "ok"]


@on("minio", "ceph")
def test_a_locked_bucket_is_measured_when_that_is_allowed(server, locked):
    result = iobench.get(locked.url, allow_undeletable=True, **SMALL, **server.options)
    assert [run.bytes for run in result.runs] == [4 * 4096] * 2


@on("minio", "ceph")
def test_data_that_is_meant_to_stay_goes_into_a_locked_bucket(server, locked):
    iobench.put(locked.url, dataset="d", **SMALL, **server.options)
    (run,) = iobench.get(locked.url, dataset="d", verify=True, **server.options).runs
    assert run.bytes == 4 * 4096
    for copied in (1, 0):
        result = iobench.stage(f"{locked.url}/lake", f"{locked.url}/hot", **server.options)
        assert result.runs[0].objects == copied
    assert locked.read("hot/theirs") == b"theirs"


@on("minio", "ceph")
def test_keys_that_may_put_but_not_delete_cost_one_tiny_object(server, restrict):
    witness = Witness(server)
    witness.put("theirs")
    before = witness.items()
    client = restrict(witness, statement(LISTING), statement(WRITING, "BUCKET/*"))
    with pytest.raises(ClientError, match="AccessDenied"):
        client.delete_object(Bucket=witness.bucket, Key="theirs")
    with pytest.raises(IobenchError, match="--allow-undeletable"):
        iobench.get(witness.url, **SMALL, **server.options)
    assert_one_tiny_object_at_most(witness, before)


@on("minio", "ceph")
@pytest.mark.parametrize("versioned", [False, True], ids=["plain", "versioned"])
def test_the_least_policy_of_the_manual_is_enough(server, restrict, versioned):
    page = (ROOT / "docs/s3.md").read_text().partition("## The least IAM policy")[2]
    on_bucket, on_keys = json.loads(re.search(r"(?s)```json(.*?)```", page)[1])["Statement"]
    row = re.search(r"\| A versioned bucket \|.*", page)[0] if versioned else ""
    for action in re.findall(r"s3:\w+", row):
        (on_bucket if "Bucket" in action else on_keys)["Action"].append(action)
    witness = Witness(server, versioned=versioned)
    witness.add_foreign_data()
    before, target = witness.items(), f"{witness.url}/bench"
    client = restrict(witness, on_bucket, on_keys)
    with pytest.raises(ClientError, match="AccessDenied"):
        client.put_object(Bucket=witness.bucket, Key="bench/outside")
    parts = {"objects": 1, "size": "5121KiB", "request_size": "5MiB"}
    assert iobench.get(target, **parts, **server.options).runs[-1].bytes == 5121 * 1024
    iobench.put(target, dataset="d", **SMALL, **server.options)
    assert iobench.clean(target, dataset="d", **server.options)[0].objects == 4
    assert witness.items() == before


@on("minio", "ceph")
def test_a_key_that_cannot_be_deleted_keeps_only_itself_and_the_manifest(server, restrict):
    witness, stuck = Witness(server), "iobench-d/size-1/00/0000000000"
    iobench.put(witness.url, dataset="d", objects=3, size=[1, 2], **server.options)
    allowed = statement(LISTING + VERSIONING), statement(WRITING + DELETING, "BUCKET/*")
    restrict(witness, *allowed, statement(DELETING, f"BUCKET/{stuck}", "Deny"))
    with pytest.raises(IobenchError, match=stuck):
        iobench.clean(witness.url, dataset="d", **server.options)
    assert {item.key for item in witness.items()} == {stuck, "iobench-d/manifest.json"}


@on("garage", "ceph")
def test_a_bucket_over_its_quota_is_cleaned(server, store):
    witness = Witness(server)
    for key in ("theirs", "theirs-too"):  # so that it is still over when ours have gone
        witness.put(key)
    before = witness.items()
    iobench.put(witness.url, dataset="d", **SMALL, **server.options)
    if store == "garage":
        listed = json.loads(server.admin("json-api", "ListBuckets"))
        (bucket,) = (b["id"] for b in listed if f'"{witness.bucket}"' in json.dumps(b))
        server.admin("bucket", "set-quotas", bucket, "--max-objects=1")
    else:
        bucket = ("--quota-scope=bucket", f"--bucket={witness.bucket}")
        server.admin("quota", "set", *bucket, "--max-objects=1")
        server.admin("quota", "enable", *bucket)
    with pytest.raises(ClientError, match=r"(?i)quota"):
        witness.put("one-more", b"")
    with pytest.raises(IobenchError, match=r"(?i)quota"):  # Garage says so only in its Message
        iobench.put(witness.url, **SMALL, **server.options)
    assert iobench.clean(witness.url, dataset="d", **server.options)[0].objects == 4
    assert witness.items() == before


@on("garage")
def test_all_is_removed_where_writes_have_versions_that_cannot_be_listed(server):
    witness = Witness(server)
    assert witness.put("theirs")["VersionId"]
    with pytest.raises(ClientError, match="NotImplemented"):
        witness.call("list_object_versions")
    iobench.put(witness.url, **SMALL, working_set=4096, **server.options)
    assert server.keys(witness.bucket) == ["theirs"]


def overwrites_despite_if_none_match(witness, in_parts):
    witness.put("taken")
    with contextlib.suppress(ClientError):
        if in_parts:
            upload = {"Key": "taken"}
            upload["UploadId"] = witness.call("create_multipart_upload", **upload)["UploadId"]
            etag = witness.call("upload_part", PartNumber=1, Body=b"new", **upload)["ETag"]
            parts = {"Parts": [{"PartNumber": 1, "ETag": etag}]}
            witness.call(
                "complete_multipart_upload", MultipartUpload=parts, IfNoneMatch="*", **upload
            )
        else:
            witness.call("put_object", Key="taken", Body=b"new", IfNoneMatch="*")
    return witness.read("taken") == b"new"


@on("minio", "garage", "ceph")
@pytest.mark.parametrize("in_parts", [False, True], ids=["whole", "parts"])
def test_stage_spares_an_object_that_appears_meanwhile(server, store, in_parts):
    witness = Witness(server)
    ignores = store == "garage" or (store == "ceph" and in_parts)
    assert overwrites_despite_if_none_match(witness, in_parts) == ignores
    for name in "abcd":
        witness.put(f"lake/{name}", LAKE["large"] if in_parts else b"ours")
    planted = []

    def admits(method, target):
        if method == "GET" and "/lake/" in target and not planted:  # the first copy has begun
            planted.append(witness.put("hot/d"))
        return True

    with relay_to(server) as relay:
        relay.admits = admits
        options = {"endpoint": relay.endpoint, "request_size": "5MiB", "concurrency": 1}
        with pytest.raises(IobenchError, match="hot/d"):
            iobench.stage(f"{witness.url}/lake", f"{witness.url}/hot", **options)
    assert witness.read("hot/d") == b"theirs"
    left = {(item.kind, item.key) for item in witness.items() if item.key.startswith("hot/")}
    assert left == {("object", f"hot/{name}") for name in "abcd"}


@on("garage", "ceph")
def test_a_copy_is_not_current_once_its_original_has_other_bytes_of_the_same_size(server):
    witness = Witness(server)
    ends = f"{witness.url}/lake", f"{witness.url}/hot"
    witness.put("lake/a", b"old")
    assert [iobench.stage(*ends, **server.options).runs[0].objects for _ in "ab"] == [1, 0]
    witness.put("lake/a", b"new")
    with pytest.raises(IobenchError, match="hot/a is in the way"):
        iobench.stage(*ends, **server.options)
    assert witness.read("hot/a") == b"old"


@on("minio", "ceph")
def test_overwriting_a_kept_dataset_leaves_no_old_versions(server):
    witness = Witness(server, versioned=True)
    options = SMALL | {"objects": 12, "working_set": 8192, "dataset": "d"}
    result = iobench.put(witness.url, **options, **server.options)
    assert result.runs[-1].objects == 12 and "version" in " ".join(result.plan)
    assert len([item for item in witness.items() if "/size-" in item.key]) == 2


@on("minio")
def test_connections_that_haproxy_times_out_are_replaced_without_a_retry(server, tmp_path):
    witness, paced = Witness(server), {"objects": 4, "size": 4096, "concurrency": 4, "rate": "5/s"}
    with servers.haproxy(tmp_path, server, request_timeout="250ms") as proxy:
        (put,) = iobench.put(witness.url, dataset="d", **paced, retries=0, **proxy.options).runs
        (get,) = iobench.get(witness.url, dataset="d", **paced, retries=0, **proxy.options).runs
    assert re.search(r"(?m)^408 ", (tmp_path / "haproxy.log").read_text())
    assert put.bytes == get.bytes == 4 * 4096 and put.evidence.resent and get.evidence.resent


@on("ceph")
def test_a_region_that_ceph_does_not_have_works_or_is_named(server):
    options = SMALL | server.options | {"region": "eu-west-1"}
    assert iobench.get(Witness(server).url, **options).runs[-1].bytes == 4 * 4096
    with pytest.raises(ClientError, match="InvalidLocationConstraint"):
        server.new_bucket(CreateBucketConfiguration={"LocationConstraint": "eu-west-1"})
    try:
        iobench.get("s3://elsewhere", create_bucket=True, **options)
    except IobenchError as error:
        assert "--region" in str(error)
    else:
        assert server.keys("elsewhere") == []


@on("ceph")
def test_the_name_of_a_zone_group_serves_as_the_region(server):
    options = SMALL | server.options | {"region": "default"}
    assert iobench.get("s3://in-default", create_bucket=True, **options).runs[-1].objects == 4
    assert server.keys("in-default") == []


@on("ceph")
def test_the_bucket_of_a_tenant_is_measured_staged_and_cleaned(server):
    add_user(server.admin, "owner", keys := new_keys(), "--tenant=acme")
    owner = servers.RealServer(server.endpoint, None, servers.client_for(server.endpoint, keys), {})
    witness = Witness(owner)
    witness.put("lake/theirs")
    rights = [statement("s3:*"), statement("s3:*", "BUCKET/*")]
    grant_on_ceph(witness, "acme:user/owner", ":user/test", rights)
    before, url = witness.items(), f"s3://acme:{witness.bucket}"
    assert iobench.get(url, verify=True, **SMALL, **server.options).runs[-1].objects == 4
    iobench.put(url, dataset="d", **SMALL, **server.options)
    assert iobench.clean(url, dataset="d", **server.options)[0].objects == 4
    assert witness.items() == before
    assert iobench.read_into(bytearray(9), f"{url}/lake/theirs", **server.options) == 6
    iobench.stage(f"{url}/lake", f"{url}/hot", **server.options)
    assert owner.keys(witness.bucket) == ["hot/theirs", "lake/theirs"]
