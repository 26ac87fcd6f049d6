"""Short, seeded runs of the fuzz targets. IOBENCH_FUZZ_SECONDS asks for long ones."""

import os
import subprocess
from pathlib import Path

from support.native import build_sanitized, sources_in
from support.scripted_s3 import Reply, error

SECONDS = os.environ.get("IOBENCH_FUZZ_SECONDS")
REFUSAL = error(503, "SlowDown", Retry_After=60, Connection="keep-alive, close", Date="x")
GZIP = {"x-goog-stored-content-encoding": "gzip", "Content-Encoding": "gzip", "Date": "x"}
FIRST_PAGE = (
    b'<?xml version="1.0"?><s3:ListBucketResult xmlns:s3="a>b"><!-- <Contents> --><IsTruncated>true'
    b"</IsTruncated><NextContinuationToken> a&amp;b&#x2F;&#61; </NextContinuationToken><Contents>"
    b"<Key><![CDATA[<a>]]></Key><Owner/></Contents></s3:ListBucketResult>"
)
LAST_PAGE = b"<R><Contents/><IsTruncated>false</IsTruncated></R>"
KEYS_REFUSED = b"<DeleteResult>%s</DeleteResult>" % b"".join(
    b"<Error><Key>k</Key><Code>%s</Code><Message>No</Message></Error>" % code
    for code in (b"NoSuchKey", b"SlowDown", b"AccessDenied")
)


def ranged(first, size, length=10):
    headers = {
        "Content-Range": f"bytes {first}-{first + length - 1}/{size}",
        "ETag": '"x"',
        "Date": "x",
    }
    return Reply(206, b"0123456789".ljust(length), headers)


def fuzz(folder, target, sources, seeds, runs):
    sources = [Path(__file__).with_name(target), *sources]
    optimise = "-O1" if SECONDS else "-O0"
    program = build_sanitized(folder / "fuzz", sources, "fuzzer,address,undefined", optimise)
    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)
    length = [f"-max_total_time={SECONDS}", "-max_len=32768"] if SECONDS else [f"-runs={runs}"]
    done = subprocess.run(
        [program, f"-seed={0 if SECONDS else 1}", *length, corpus],
        cwd=folder,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, f"the input is in {folder}\n{done.stderr[-5000:]}"
    last = done.stderr.splitlines()[-1]
    print(f"\n{target}: {last}")
    assert last.startswith("Done " if SECONDS else f"Done {runs} runs")


def test_the_reply_parser_survives_fuzzing_under_sanitizers(tmp_path):
    seeds = [ranged(0, 99).wire(), ranged(0, 99).chunked(4), REFUSAL.wire()]
    seeds.append(Reply(headers=GZIP).wire())
    fuzz(tmp_path, "reply.c", sources_in("http"), seeds, 100_000)


def test_the_reader_of_listings_survives_fuzzing_under_sanitizers(tmp_path):
    seeds = [FIRST_PAGE, LAST_PAGE, KEYS_REFUSED, REFUSAL.body]
    seeds.append(b"<R><NextContinuationToken>%s</NextContinuationToken></R>" % (b"&lt;" * 1023))
    sources = [path for path in sources_in("s3") if path.name == "summary.c"]
    fuzz(tmp_path, "summary.c", sources, seeds, 10_000)


def test_the_reader_of_listed_objects_survives_fuzzing_under_sanitizers(tmp_path):
    archived = (
        b"<R><Contents><Key>a%2F+&#x65E5;&lt;\r\n</Key><Size> 12 </Size><ETag>&quot;</ETag>"
        b"<LastModified>x</LastModified><StorageClass>GLACIER</StorageClass><RestoreStatus>"
        b"<IsRestoreInProgress>false</IsRestoreInProgress></RestoreStatus></Contents>"
        b"<EncodingType>url</EncodingType></R>"
    )
    seeds = [FIRST_PAGE, LAST_PAGE, archived, b"<R>%s</R>" % (b"<Contents><Key/></Contents>" * 9)]
    sources = [path for path in sources_in("s3") if path.name == "listing.c"]
    fuzz(tmp_path, "listing.c", sources, seeds, 10_000)


def test_no_reply_makes_the_s3_protocol_miscount_or_overrun(tmp_path):
    whole, stored = Reply(body=b"0123456789").wire(), Reply(headers={"ETag": '"x"'}).wire()
    first, second = ranged(0, 20).wire(), ranged(10, 20).chunked(4)
    begun = Reply(body=b"<R><UploadId>id</UploadId></R>").wire()
    ended = Reply(body=b"  <CompleteMultipartUploadResult></CompleteMultipartUploadResult>").wire()
    ours = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\nx-amz-meta-by: us\r\n\r\n"
    gone, taken = error(404, "NoSuchUpload").wire(), error(412, "PreconditionFailed").wire()
    codes = ["RequestTimeTooSkewed", "RequestTimeout", "ExpiredToken", "ConditionalRequestConflict"]
    idle, stored_bytes = Reply(408, b"<html>").wire(), Reply(200, b"0123456789", GZIP)
    decompressed = stored_bytes.wire(Content_Encoding=None)
    # By the number of the work in exchange.c. An empty reply is a hang-up.
    conversations = [
        (0, [b"HTTP/1.1 100 Continue\r\n\r\n" + whole]),
        (0, [REFUSAL.wire()]),
        (0, [Reply(301, b"<Error><Region>x</Region></Error>").wire()]),
        (0, [Reply(403, b"<Error><Message>%s</Message></Error>" % (b"word " * 99)).wire()]),
        (0, [idle, whole]),
        (0, [decompressed, stored_bytes.wire()]),
        (7, [decompressed, decompressed]),
        (1, [first.replace(b" 206 ", b" 200 "), second]),
        (4, [begun, idle, stored, stored, idle, ended]),
        (1, [first, second]),
        (2, [Reply(body=bytes(16394)).wire()]),
        *[(3, [error(400, code).wire()]) for code in codes],
        (4, [begun, stored, stored, ended]),
        (5, [whole, b"", whole, taken, ours % 10]),
        (6, [begun, first, stored, second, stored, gone, ours % 20]),
        (7, [Reply(body=b"0123456789").chunked(4), ours % 10, whole]),
        (8, [ranged(10, 20).wire()]),
        (9, [error(416, "InvalidRange").wire(), ours % 0]),
        (9, [ranged(0, 4106, 4096).wire(), ranged(4096, 4106).wire()]),
        (10, [Reply(body=bytes(16394)).wire()]),
        (11, [ours % 10]),
        (12, [Reply(body=FIRST_PAGE).chunked(40), Reply(body=LAST_PAGE).wire()]),
        (13, [b"", gone.replace(b"NoSuchUpload", b"NoSuchKey   ")]),
        (13, [Reply(204).wire()]),
        (14, [Reply(body=KEYS_REFUSED).wire()]),
        (14, [Reply(body=b"<DeleteResult/>").wire()]),
    ]
    seeds = [bytes([work]) + b"\xff".join(replies) for work, replies in conversations]
    folders = ("core", "data", "http", "net", "s3", "stats")
    fuzz(tmp_path, "exchange.c", sources_in(*folders, without=("run.c", "slots.c")), seeds, 3000)
