"""Stores that lock, refuse to delete, run out of quota, or cut their listings short."""

import re
from dataclasses import replace

import pytest
from support.scripted_s3 import Reply, error, xml

import iobench
from iobench.analysis.warnings import warnings_for
from iobench.reporting.doctor import describe

SMALL = {"objects": 3, "size": 10}
BUCKET = "s3://bucket"
RETENTION = xml("DefaultRetention", Mode="COMPLIANCE", Years=2)
LOCK = xml("ObjectLockConfiguration", ObjectLockEnabled="Enabled", Rule=RETENTION).encode()


def writes(s3):
    return [request for request in s3.requests if request.method == "PUT"]


def data_in(s3):
    return sorted(key for key in s3.objects if "/size-" in key)


def refuse_to_delete(s3, stays, *, whole_batches=False):
    def script(request):
        if request.kind == "delete" and stays(request.key):
            return error(403, "AccessDenied")
        if "delete" not in request.query:
            return None
        keys = re.findall("<Key>(.*?)</Key>", request.read_body().decode())
        if whole_batches and any(map(stays, keys)):
            return error(403, "AccessDenied")
        for key in (key for key in keys if not stays(key)):
            s3.objects.pop(key, None)
        refusal = {"Code": "AccessDenied", "Message": "Not yours"}
        errors = (xml("Error", Key=key, **refusal) for key in keys if stays(key))
        return Reply(body=f"<DeleteResult>{''.join(errors)}</DeleteResult>".encode())

    s3.script = script


@pytest.mark.parametrize(
    ("command", "options"),
    [
        (iobench.get, SMALL),
        (iobench.put, {"dry_run": True}),
        (iobench.put, {"dataset": "d", "repeat": 2, **SMALL}),
        (iobench.mixed, {"dataset": "d", **SMALL}),
        (iobench.train, {"workload": "cosmoflow", "gpu_model": "H100"}),
        (iobench.checkpoint, {"size": "1K"}),
        (iobench.suite, {"quick": True, "device": "cpu"}),
    ],
)
def test_a_default_retention_is_refused_before_any_write(s3, command, options):
    s3.script = lambda request: "object-lock" in request.query and Reply(body=LOCK)
    with pytest.raises(
        iobench.IobenchError, match=r"(?s)2 years, in compliance.*allow-undeletable"
    ):
        command(BUCKET, **options, **s3.options)
    assert not writes(s3)


def test_a_header_that_locks_objects_is_refused_before_any_write(s3):
    with pytest.raises(iobench.IobenchError, match="locks each object"):
        iobench.put(BUCKET, header="x-amz-object-lock-legal-hold:ON", **SMALL, **s3.options)
    assert not writes(s3)


def test_keys_that_may_not_delete_are_found_with_one_tiny_object(s3):
    refuse_to_delete(s3, lambda key: True)
    with pytest.raises(iobench.IobenchError, match=r"(?s)AccessDenied.*allow-undeletable"):
        iobench.get(BUCKET, **SMALL, **s3.options)
    assert [len(request.body) for request in writes(s3)] == [5]
    (cleaned,) = iobench.clean(BUCKET, **s3.options)
    assert cleaned.action == "failed" and writes(s3)[0].key in cleaned.reason
    assert len(writes(s3)) == 1
    s3.script = lambda request: None
    assert iobench.clean(BUCKET, **s3.options)[0].action == "removed" and not s3.objects


def test_a_server_that_only_says_that_it_deletes_is_refused(s3):
    s3.script = lambda request: request.kind == "delete" and Reply(204)
    with pytest.raises(iobench.IobenchError, match="still lists"):
        iobench.put(BUCKET, **SMALL, **s3.options)
    assert len(s3.objects) == 1


def test_undeletable_data_that_is_allowed_is_measured_and_can_be_cleaned_later(s3):
    refuse_to_delete(s3, lambda key: True)
    result = iobench.put(BUCKET, repeat=2, allow_undeletable=True, **SMALL, **s3.options)
    assert [run.status for run in result.runs] == ["ok", "ok"] and len(data_in(s3)) == 3
    s3.script = lambda request: None
    assert iobench.clean(BUCKET, **s3.options)[0].objects == 3 and not s3.objects


def test_kept_data_needs_no_right_to_delete(s3, tmp_path):
    refuse_to_delete(s3, lambda key: True)
    iobench.put(BUCKET, dataset="d", **SMALL, **s3.options)
    with pytest.raises(iobench.IobenchError, match="cannot delete 3 objects"):
        iobench.clean(BUCKET, dataset="d", **s3.options)
    assert [run.op for run in iobench.get(BUCKET, dataset="d", **s3.options).runs] == ["get"]
    for name in "ab":
        (tmp_path / name).write_bytes(b"x")
        assert iobench.stage(tmp_path, f"{BUCKET}/hot", **s3.options).runs[0].objects == 1


def test_a_stage_says_what_an_earlier_one_could_not_remove(s3, tmp_path, cli):
    refuse_to_delete(s3, lambda key: True)
    (lake := tmp_path / "lake").mkdir()
    (lake / "a").write_bytes(b"x")
    iobench.stage(lake, f"{BUCKET}/hot", **s3.options)
    done = cli("stage", lake, f"{BUCKET}/hot", "--endpoint", s3.endpoint)
    assert "after an earlier stage to s3://bucket/hot: cannot delete" in done.err


def test_deletions_that_may_have_happened_leave_no_dataset_to_reuse(s3):
    iobench.put(BUCKET, dataset="d", **SMALL, **s3.options)

    def script(request):
        if "delete" in request.query:
            keys = re.findall("<Key>(.*?)</Key>", request.read_body().decode())
            errors = (xml("Error", Key=key, Code="InternalError", Message="Oh") for key in keys)
            return Reply(body=f"<DeleteResult>{''.join(errors)}</DeleteResult>".encode())

    s3.script = script
    with pytest.raises(iobench.IobenchError, match="InternalError"):
        iobench.clean(BUCKET, dataset="d", **s3.options)
    s3.script = lambda request: None
    assert iobench.get(BUCKET, dataset="d", **SMALL, **s3.options).runs[0].op == "put"


@pytest.mark.parametrize("keeps_versions", [False, True])
def test_version_ids_that_cannot_be_listed_matter_only_if_versions_are_kept(s3, keeps_versions):
    def script(request):
        if "versions" in request.query:
            return error(501, "NotImplemented")
        if request.kind == "head" and "versionId" in request.query and keeps_versions:
            return Reply()
        reply = s3.answer(request)
        return replace(reply, headers=reply.headers | {"x-amz-version-id": "v1"})

    s3.script = script
    if keeps_versions:
        with pytest.raises(iobench.IobenchError, match="keeps deleted objects as versions"):
            iobench.put(BUCKET, **SMALL, **s3.options)
        assert s3.requests[-1].query == {"versionId": "v1"}
    else:
        iobench.get(BUCKET, **SMALL, **s3.options)
        iobench.put(BUCKET, dataset="d", **SMALL, **s3.options)
        assert iobench.clean(BUCKET, dataset="d", **s3.options)[0].objects == 3
    assert not s3.objects


@pytest.mark.parametrize("refusal", [(400, "XMinioAdminBucketQuotaExceeded"), (507, "Full")])
def test_a_bucket_that_takes_no_write_is_read_and_cleaned(s3, refusal):
    iobench.put(BUCKET, dataset="d", **SMALL, **s3.options)
    s3.script = lambda request: request.method == "PUT" and error(*refusal)
    assert iobench.get(BUCKET, dataset="d", **s3.options).runs[0].objects == 3
    assert iobench.clean(BUCKET, dataset="d", **s3.options)[0].objects == 3 and not s3.objects


def test_a_run_that_fills_the_quota_removes_its_data(s3):
    def script(request):
        is_full = request.method == "PUT" and len(s3.seen("put")) > 2
        return is_full and error(403, "QuotaExceeded")

    s3.script = script
    with pytest.raises(iobench.IobenchError, match="QuotaExceeded"):
        iobench.get(BUCKET, concurrency=1, **SMALL, **s3.options)
    assert not s3.objects


def test_a_removal_without_a_lease_gives_way_to_a_run_that_has_begun(s3):
    iobench.put(BUCKET, dataset="d", objects=3, size=[10, 20], **s3.options)

    def script(request):
        if "delete" in request.query:
            s3.objects[key := "iobench-d/holds/change-0123456789ab-1-01234567"] = b""
            s3.written_at[key] = s3.written_at["iobench-d/manifest.json"]
        return request.method == "PUT" and error(403, "QuotaExceeded")

    s3.script = script
    with pytest.raises(iobench.IobenchError, match="in use"):
        iobench.clean(BUCKET, dataset="d", **s3.options)
    assert len(data_in(s3)) == 3 and "iobench-d/manifest.json" in s3.objects


@pytest.mark.parametrize("whole_batches", [False, True])
def test_the_rest_goes_when_some_keys_cannot_be_deleted(s3, whole_batches):
    iobench.put(BUCKET, dataset="d", objects=3, size=[10, 20], **s3.options)
    refuse_to_delete(s3, lambda key: key.endswith("0000000001"), whole_batches=whole_batches)
    left = r"2 objects \(30 B\), such as s3://.*Denied, saying"
    with pytest.raises(iobench.IobenchError, match=left):
        iobench.clean(BUCKET, dataset="d", **s3.options)
    assert len(data_in(s3)) == 2 and len(s3.objects) == 3
    s3.script = lambda request: None
    assert iobench.clean(BUCKET, dataset="d", **s3.options)[0].objects == 2 and not s3.objects


@pytest.mark.parametrize("status", [404, 411, 413])
def test_keys_go_one_by_one_where_a_gateway_refuses_batches(s3, status):
    s3.script = lambda request: "delete" in request.query and Reply(status, b"<html>")
    iobench.put(BUCKET, **SMALL, **s3.options)
    assert not s3.objects


def test_a_manifest_outlives_a_batch_that_is_only_said_to_be_deleted(s3):
    s3.script = lambda request: "delete" in request.query and Reply(body=b"<DeleteResult/>")
    with pytest.raises(iobench.IobenchError, match=r"3 objects \(30 B\).*still lists"):
        iobench.put(BUCKET, **SMALL, **s3.options)
    s3.script = lambda request: None
    assert iobench.clean(BUCKET, **s3.options)[0].objects == 3 and not s3.objects


@pytest.mark.parametrize("command", ["put", "stage"])
def test_an_upload_that_may_not_be_aborted_is_left_for_clean(s3, tmp_path, command):
    def minio(request, denied):
        if request.kind in denied or (denied and not request.key and "uploads" in request.query):
            return error(403, "AccessDenied")
        reply = s3.answer(request)
        return replace(reply, headers=reply.headers | {"Server": "MinIO"})

    s3.script = lambda request: minio(request, ("part", "abort"))
    (tmp_path / "a").write_bytes(bytes(6 << 20))
    options = {"request_size": "5MiB"} | s3.options
    with pytest.raises(iobench.IobenchError):
        if command == "put":
            iobench.put(BUCKET, objects=1, size="6MiB", **options)
        else:
            iobench.stage(tmp_path, BUCKET, **options)
    assert s3.uploads
    s3.script = lambda request: minio(request, ())
    iobench.clean(BUCKET, **s3.options)
    assert not s3.uploads and not s3.objects


@pytest.mark.parametrize("body", [b"", b"<html><body>Maintenance</body></html>"])
def test_an_answer_that_is_no_listing_is_not_taken_for_an_empty_one(s3, tmp_path, body):
    iobench.put(BUCKET, dataset="d", **SMALL, **s3.options)
    cut_listings(s3, honours_start=True)
    first_pages = s3.script
    s3.script = lambda each: Reply(body=body) if "start-after" in each.query else first_pages(each)
    with pytest.raises(iobench.IobenchError, match="not a listing"):
        iobench.stage(f"{BUCKET}/iobench-d", tmp_path / "hot", **s3.options)
    s3.script = lambda each: "/size-" in each.query.get("prefix", "") and Reply(body=body)
    with pytest.raises(iobench.IobenchError, match="not a listing"):
        iobench.clean(BUCKET, dataset="d", **s3.options)
    assert "iobench-d/manifest.json" in s3.objects


def cut_listings(s3, *, honours_start, true="true"):
    """Make each page hold two entries, and give no token."""

    def script(request):
        if "list-type" not in request.query:
            return None
        after = request.query.get("start-after", "") if honours_start else ""
        body = s3.answer(request).body.decode()
        found = re.findall(r"(<(Contents|CommonPrefixes)><\w+>(.*?)<.*?</\2>)", body)
        items = [item for item, _, name in sorted(found) if name > after]
        more = f"<IsTruncated>{true if items[2:] else 'false'}</IsTruncated>"
        return Reply(body=f"<Result>{more}{''.join(items[:2])}</Result>".encode())

    s3.script = script


@pytest.mark.parametrize("true", ["true", "True", "1"])
def test_a_listing_without_a_token_goes_on_after_its_last_key(s3, tmp_path, true):
    s3.objects.update({f"data/{name}": b"x" for name in "abcde"})
    for name in "abc":
        iobench.put(BUCKET, dataset=name, objects=1, size=1, **s3.options)
    cut_listings(s3, honours_start=True, true=true)
    assert iobench.stage(f"{BUCKET}/data", tmp_path / "hot", **s3.options).runs[0].objects == 5
    assert len(iobench.clean(BUCKET, **s3.options)) == 3


def test_a_listing_that_cannot_go_on_is_an_error_but_removal_gets_through(s3, tmp_path):
    iobench.put(BUCKET, dataset="d", objects=5, size=1, **s3.options)
    cut_listings(s3, honours_start=False)
    with pytest.raises(iobench.IobenchError, match="there is more"):
        iobench.stage(f"{BUCKET}/iobench-d", tmp_path / "hot", **s3.options)
    with pytest.raises(iobench.IobenchError, match="there is more"):
        iobench.get(BUCKET, existing=True, **s3.options)
    assert iobench.clean(BUCKET, dataset="d", **s3.options)[0].objects == 5 and not s3.objects


@pytest.mark.parametrize("marker", ["", "<NextKeyMarker>same</NextKeyMarker>"])
@pytest.mark.parametrize("kind", ["versions", "uploads"])
def test_a_manifest_outlives_a_listing_of_versions_or_uploads_that_is_cut_short(s3, kind, marker):
    iobench.put(BUCKET, dataset="d", objects=1, size="6M", **s3.options)
    manifest = "iobench-d/manifest.json"
    s3.objects[manifest] = s3.objects[manifest].replace(b'"complete": true', b'"complete": false')
    answers = {kind: f"<IsTruncated>true</IsTruncated>{marker}"}
    answers |= {"versioning": "<Status>Enabled</Status>"} if kind == "versions" else {}

    def script(request):
        asked = [answers[name] for name in request.query if name in answers]
        is_short = not asked or kind not in request.query or "/size-" in request.query["prefix"]
        return asked and is_short and Reply(body=f"<Result>{asked[0]}</Result>".encode())

    s3.script = script
    with pytest.raises(iobench.IobenchError, match="there is more"):
        iobench.clean(BUCKET, dataset="d", **s3.options)
    assert manifest in s3.objects


@pytest.mark.parametrize("server", ["AmazonS3", "Another"])
def test_restored_objects_are_read_and_other_archived_ones_are_not(s3, tmp_path, server):
    ongoing = {"data/restored": "false", "data/restoring": "true"}
    s3.objects.update(dict.fromkeys([*ongoing, "data/cold"], b"xy"))
    for key, value in ongoing.items():
        s3.metadata[key] = {"x-amz-restore": f'ongoing-request="{value}"'}

    def script(request):
        if "list-type" not in request.query:
            return None
        body = s3.answer(request).body.decode()
        body = body.replace("<Size>", "<StorageClass>GLACIER</StorageClass><Size>")
        for key, value in ongoing.items():
            if "x-amz-optional-object-attributes" in request.headers:
                status = xml("RestoreStatus", IsRestoreInProgress=value)
                body = body.replace(f"{key}</Key>", f"{key}</Key>{status}")
        return Reply(body=body.encode(), headers={"Server": server})

    s3.script = script
    assert iobench.get(f"{BUCKET}/data", existing=True, **s3.options).runs[0].objects == 1
    assert {request.key for request in s3.seen("get")} == {"data/restored"}
    asked = [request for request in s3.requests if request.kind == "head" and "/" in request.key]
    assert bool(asked) == (server != "AmazonS3")
    iobench.stage(f"{BUCKET}/data", tmp_path / "hot", **s3.options)
    assert [path.name for path in (tmp_path / "hot").iterdir()] == ["restored"]


def test_overwriting_few_keys_gets_a_warning_with_the_number_to_use(s3):
    (run,) = iobench.put(BUCKET, objects=2, size=10, duration=0.1, **s3.options).runs

    def remedies(passes, throttled=0):
        evidence = replace(run.evidence, throttled=throttled)
        latency = replace(run.latency_ns, min=10**8)
        figures = {"seconds": 10.0, "working_set": 640, "concurrency": 32, "latency_ns": latency}
        changed = replace(run, passes=passes, evidence=evidence, **figures)
        return [w.remedy.split()[2] for w in warnings_for(changed) if w.code == "few-keys"]

    assert remedies(100) == ["1300"]  # twice the 640 writes of each second
    assert remedies(9) == [] and remedies(1, throttled=5) == []
    assert remedies(9, throttled=5) == ["640"]  # twice what 32 requests of 0.1 s would make


def test_doctor_shows_what_the_store_honours_and_writes_nothing(s3):
    s3.objects["data"] = b"xy"
    answers = {
        "object-lock": Reply(body=LOCK),
        "versioning": Reply(body=xml("VersioningConfiguration", Status="Enabled").encode()),
        "versions": error(501, "NotImplemented"),
        "uploads": error(403, "AccessDenied"),
    }
    s3.script = lambda request: next(filter(None, map(answers.get, request.query)), None)
    diagnosis = iobench.doctor(BUCKET, **s3.options)
    (bucket,) = diagnosis.buckets
    assert (bucket.lists_versions, bucket.lists_uploads) == ("no", "denied")
    assert (bucket.ranges, bucket.if_match, bucket.continues_listings) == ("yes", "no", "unknown")
    codes = {lack.code for lack in diagnosis.lacks}
    assert {"object-lock", "version-listing", "upload-listing"} <= codes
    assert "each new object for 2 years" in describe(diagnosis, 200)
    assert {request.method for request in s3.requests} == {"GET"}
