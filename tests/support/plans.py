"""Plans made by hand, for tests of the engine alone."""

import contextlib
import os
import random
from types import SimpleNamespace
from urllib.parse import urlsplit

from iobench.engine import _core
from iobench.engine.locations import Access, Bucket, Folder, Keys, Route, Server
from iobench.engine.plan import Generated, Listing, ObjectSet, Plan, ThreadPlacement
from iobench.spec.sizes import of_object
from support.servers import ACCESS_KEY, SECRET_KEY

KIB, MS = 1024, 10**6
MARK = ("x-amz-meta-made-by", "this test")


class Place:
    """A folder, or a prefix on a scripted S3, which a test fills and reads back."""

    def __init__(self, stack, path, s3=None):
        self.path, self.s3, self.prefix = path, s3, f"{path.name}/"
        if s3:
            self.location = bucket(s3.endpoint, f"/bucket/{self.prefix}")
        else:
            self.location = Folder(str(path), open_folder(stack, path), 4096, 4096, False, None)

    def store(self, name, data):
        if self.s3:
            self.s3.objects[self.prefix + name] = data
        else:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(data)

    def contents(self):
        if self.s3:
            ours = (key for key in self.s3.objects if key.startswith(self.prefix))
            return {key.removeprefix(self.prefix): self.s3.objects[key] for key in ours}
        files = (path for path in self.path.rglob("*") if path.is_file())
        return {str(path.relative_to(self.path)): path.read_bytes() for path in files}

    def listed(self, sizes, **changes):
        listing = Listing()
        for name, size in sizes.items():
            self.store(name, random.Random(name).randbytes(size))
            listing.add(name.encode(), size)
        return ObjectSet(self.location, listing, len(sizes), len(sizes), **changes)

    def generated(self, count, size, *, stored=True, transfers=None, **changes):
        objects = Generated(size, seed=7, folders=1)
        if not self.s3:
            (self.path / "00").mkdir()
        for index in range(count if stored else 0):
            self.store(objects.name(index).decode(), data_of(objects, index))
        return ObjectSet(self.location, objects, count, transfers or count, **changes)


def data_of(objects, index):
    _core.make_data(data := bytearray(of_object(objects.size_bytes, index)), objects, index, 0)
    return bytes(data)


def open_folder(stack, path):
    path.mkdir(exist_ok=True)
    stack.callback(os.close, fd := os.open(path, os.O_RDONLY | os.O_DIRECTORY))
    return fd


def bucket(endpoint, url_path):
    url = urlsplit(endpoint)
    server = Server(endpoint, url.netloc, url.hostname, url.hostname, url.port)
    route = Route("us-east-1", "s3", "x-amz-security-token", False, None, False, (), (MARK,))
    feed = SimpleNamespace(access=Access(Keys(ACCESS_KEY, SECRET_KEY), (server,)))
    return Bucket(f"s3:/{url_path}", url_path, route, feed)


def plan_of(*sets, threads=2, concurrency=4, **changes):
    fields = {
        "protocol": "s3" if isinstance(sets[0].location, Bucket) else "file",
        "engine": "io_uring",
        "request_bytes": 16 * KIB,
        "slot_bytes": 16 * KIB,
        "slots": concurrency,
        "placements": (ThreadPlacement(None, None, (), b"\1" * len(sets), ()),) * threads,
        "gpu_path": None,
        "timeout_ns": 20_000 * MS,
        "retries": 2,
        "check": "all" if isinstance(sets[0].objects, Generated) else "length",
    }
    fields |= dict.fromkeys(["duration_ns", "ns_per_byte", "ns_per_request"], 0)
    flags = ["write", "consume", "buffered", "random", "keep_open", "durable", "fresh_passes"]
    fields |= dict.fromkeys(flags, False)
    return Plan(sets=sets, threads=threads, concurrency=concurrency, **fields | changes)


@contextlib.contextmanager
def finished(plan, meanwhile=lambda load: None):
    with _core.Load(plan) as load:
        load.start()
        meanwhile(load)
        assert load.wait(20)
        yield load


def run(plan, meanwhile=lambda load: None):
    with finished(plan, meanwhile) as load:
        return load.counts()


def total(counts, field):
    return sum(getattr(share, field) for share in counts.target_totals)
