"""A separate SSE-C key for each side."""

import base64
import os

import pytest
from support import servers
from support.tiers import stage

import iobench
from iobench.spec.parse import make_spec
from iobench.units import MIB

KEYS = {"LAKE_KEY": b"l" * 32, "HOT_KEY": b"h" * 32}
TEXTS = {name: base64.b64encode(key).decode() for name, key in KEYS.items()}
BOTH = {"source_sse_c_key": "env:LAKE_KEY", "dest_sse_c_key": "env:HOT_KEY"}
HEADER = "x-amz-server-side-encryption-customer-key"


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name, text in (TEXTS | {"SHORT": TEXTS["HOT_KEY"][:40]}).items():
        monkeypatch.setenv(name, text)


@pytest.fixture(scope="module")
def minio_tls(tmp_path_factory):
    with servers.minio(tmp_path_factory.mktemp("minio"), tls=True) as server:
        yield server


def test_each_key_goes_only_to_its_side_and_into_no_output(tier, cli):
    lake, hot = tier("s3", "lake").fill({"small": 5, "large": 6 * MIB}), tier("s3", "hot")
    done = cli(
        *("stage", lake.name, hot.name, "--request-size=5MiB", "--compare-tiers"),
        *("--endpoint", lake.s3.endpoint, "--dest-endpoint", hot.s3.endpoint),
        *("--source-sse-c-key", "env:LAKE_KEY", "--dest-sse-c-key", "env:HOT_KEY"),
    )
    assert stage(lake, hot, **BOTH).runs[0].staging.present_objects == 2
    for side, text in (lake, TEXTS["LAKE_KEY"]), (hot, TEXTS["HOT_KEY"]):
        assert {r.headers.get(HEADER) for r in side.s3.requests if r.from_engine} == {text}
        assert {r.headers.get(HEADER) for r in side.s3.requests} == {text, None}
    saved = "".join(p.read_text(errors="replace") for p in cli.folder.glob("reports/*/*.*"))
    shown = saved + done.out + done.err + repr(make_spec("stage", [lake.name, hot.name], BOTH))
    assert "env:HOT_KEY" in saved and not any(text in shown for text in TEXTS.values())


@pytest.mark.parametrize(
    ("places", "options", "words"),
    [
        ("s3://a s3://b", {"dest_sse_c_key": TEXTS["HOT_KEY"]}, "is not env:VARIABLE"),
        ("s3://a s3://b", {"dest_sse_c_key": f"env:{TEXTS['HOT_KEY'][:43]}"}, "is not env:"),
        ("s3://a s3://b", {"source_sse_c_key": "env:NO_SUCH_KEY"}, "is not set"),
        ("s3://a s3://b", {"source_sse_c_key": "env:SHORT"}, "is not 32 bytes"),
        ("a s3://b", BOTH, "is for a source on S3"),
        ("s3://a b", BOTH, "is for a destination on S3"),
        ("s3://a s3://b", BOTH | {"header": f"{HEADER}:env:HOT_KEY"}, "both say how"),
        ("s3://a s3://b", BOTH | {"header": [f"h{n}:x" for n in range(13)]}, "of their own"),
    ],
)
def test_a_mistake_is_explained_without_the_key(places, options, words):
    with pytest.raises(iobench.IobenchError, match=words) as caught:
        make_spec("stage", places.split(), options)
    assert TEXTS["HOT_KEY"][:40] not in str(caught.value)


@pytest.mark.parametrize("source", ["lake", "lake/large"])
def test_a_real_store_decrypts_and_encrypts_with_them(minio_tls, source):
    client, bucket, data = minio_tls.client, minio_tls.new_bucket(), os.urandom(6 * MIB)
    lake, hot = ({"SSECustomerAlgorithm": "AES256", "SSECustomerKey": k} for k in KEYS.values())
    client.put_object(Bucket=bucket, Key="lake/large", Body=data, **lake)
    places, options = (f"s3://{bucket}/{source}", f"s3://{bucket}/hot"), minio_tls.options | BOTH
    runs = [iobench.stage(*places, request_size="5MiB", **options).runs[0] for _ in range(2)]
    assert [run.objects for run in runs] == [1, 0]
    assert client.get_object(Bucket=bucket, Key="hot/large", **hot)["Body"].read() == data


def test_a_missing_key_is_named_as_the_cause(minio_tls, tmp_path):
    url, options = f"s3://{minio_tls.new_bucket()}/hot", minio_tls.options
    (lake := tmp_path / "lake").mkdir()
    (lake / "a").write_bytes(b"x")
    iobench.stage(lake, url, dest_sse_c_key="env:HOT_KEY", **options)
    with pytest.raises(iobench.IobenchError, match=r"(?s)hot/a is in the way.*--dest-sse-c-key"):
        iobench.stage(lake, url, **options)
    for source in (url, f"{url}/a"):
        with pytest.raises(iobench.IobenchError, match="--source-sse-c-key"):
            iobench.stage(source, tmp_path / "back", **options)
