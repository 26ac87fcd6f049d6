"""Measures what whole commands cost around the data path: starting, saving and listing."""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from support import servers
from tabulate import tabulate

CHECKOUT = Path(__file__).parents[2]
OBJECT = (
    b"<Contents><Key>train/%04d/sample-%09d.jpg</Key>"
    b"<LastModified>2026-01-02T03:04:05.000Z</LastModified>"
    b"<ETag>&quot;%032x&quot;</ETag><ChecksumAlgorithm>CRC64NVME</ChecksumAlgorithm>"
    b"<ChecksumType>FULL_OBJECT</ChecksumType><Size>4096</Size>"
    b"<StorageClass>STANDARD</StorageClass></Contents>"
)
PAGE = (
    b'<?xml version="1.0" encoding="UTF-8"?>\n'
    b'<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'
    b"<EncodingType>url</EncodingType>%s%s</ListBucketResult>"
)
MORE = b"<NextContinuationToken>%d</NextContinuationToken><IsTruncated>true</IsTruncated>"


class Store(BaseHTTPRequestHandler):
    """The bucket keys-N has N objects, and lists them as AWS does."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        url = urlsplit(self.path)
        bucket, _, key = url.path[1:].partition("/")
        body = bytes(4096) if key else self.page(int(bucket.removeprefix("keys-")), url.query)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def page(self, keys, query):
        asked = {name: values[0] for name, values in parse_qs(query).items()}
        first = int(asked.get("continuation-token", 0))
        end = min(first + int(asked.get("max-keys", 1000)), keys)
        objects = b"".join(OBJECT % (n // 1000, n, n) for n in range(first, end))
        return PAGE % (MORE % end if end < keys else b"<IsTruncated>false</IsTruncated>", objects)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # a connection that is dropped tries again only after a second


@contextlib.contextmanager
def store():
    with Server(("127.0.0.1", 0), Store) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def cases(endpoint, keys):
    brief, s3 = "get null: --objects 1000 --size 4KiB", f"--endpoint {endpoint} --anonymous"
    return {
        "start": {
            "a small get": brief,
            "a stage of 4 objects from S3": f"stage s3://keys-4 copy {s3}",
        },
        "save": {f"{runs} runs": f"{brief} --repeat {runs}" for runs in (40, 400)},
        "list": {f"listing {keys:,} keys": f"get s3://keys-{keys} --existing --dry-run {s3}"},
    }


def cost_of(checkout, words):
    """Returns a command's seconds, its CPU-seconds, and the most MiB that it held."""
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as said:
        start, command = time.monotonic(), [sys.executable, "-m", "iobench", *words.split()]
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=said, stderr=said)
        _, child.returncode, used = os.wait4(child.pid, 0)
        if child.returncode:
            said.seek(0)
            sys.exit(f"iobench {words} failed: {said.read()[-500:]}")
        return time.monotonic() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser("overhead", description=__doc__)
    add = parser.add_argument
    add("group", nargs="?", choices=list(cases("", 0)), help="default: all")
    add("--rounds", type=int, default=5, help="default: 5")
    add("--keys", type=int, default=1_000_000, help="in the listing; default: 1000000")
    add("--earlier", type=Path, metavar="DIR", help="a built checkout, to set beside this one")
    options = parser.parse_args()
    servers.isolate_from_aws()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command would compile iobench
    checkouts = {"this": CHECKOUT}
    if options.earlier:
        checkouts["earlier"] = options.earlier.absolute()
    rows = []
    with store() as endpoint:
        groups = cases(endpoint, options.keys)
        for checkout in checkouts.values():
            cost_of(checkout, groups["start"]["a stage of 4 objects from S3"])  # compiles it
        for group in [options.group] if options.group else groups:
            for case, words in groups[group].items():
                rounds = [
                    [cost_of(checkout, words) for checkout in checkouts.values()]
                    for _ in range(options.rounds)
                ]
                for name, costs in zip(checkouts, zip(*rounds, strict=True), strict=True):
                    rows.append([case, name, *map(statistics.median, zip(*costs, strict=True))])
    headers = ["case", "checkout", "seconds", "CPU-seconds", "peak MiB"]
    print(tabulate(rows, headers, "pipe", floatfmt=["", "", ".2f", ".2f", ".0f"]))


if __name__ == "__main__":
    main()
