"""A FUSE filesystem in memory that logs every call, and delays or fails the ones a test chooses.

It is served by threads of the test process, so iobench must use it from another process.
"""

import contextlib
import errno
import itertools
import os
import stat
import struct
import threading
from collections import Counter
from dataclasses import dataclass, field

from support import kernel, needs

OPERATIONS = {
    1: "lookup", 3: "getattr", 4: "setattr", 9: "mkdir", 10: "unlink", 11: "rmdir", 14: "open",
    15: "read", 16: "write", 17: "statfs", 18: "release", 20: "fsync", 25: "flush", 26: "init",
    27: "opendir", 28: "readdir", 29: "releasedir", 30: "fsyncdir", 35: "create", 43: "fallocate",
    12: "rename", 45: "rename2",
}  # fmt: skip
UNANSWERED = {2, 36, 42}  # forget, interrupt, batch forget
ASYNC_READ, BIG_WRITES, ASYNC_DIO, PARALLEL_DIROPS, MAX_PAGES = 1, 1 << 5, 1 << 15, 1 << 18, 1 << 22
OPEN_DIRECT_IO, OPEN_PARALLEL_WRITES = 1, 1 << 6
MAX_WRITE = 1 << 20
THREADS = 40


@dataclass
class Node:
    number: int
    mode: int
    path: str
    data: bytearray = field(default_factory=bytearray)
    children: dict = field(default_factory=dict)


@dataclass
class Call:
    name: str
    path: str
    offset: int = 0
    size: int = 0  # a script may lower it, for a short transfer

    @property
    def on_object(self):
        return self.path.rpartition("/")[2].isdigit()


class ScriptedFs:
    def __init__(self, fd, path, synchronous):
        self.fd, self.path, self._synchronous = fd, path, synchronous
        self.script = lambda call: None
        self.calls = []
        self.peak = Counter()  # the most calls of each name that were in the script at once
        self.ending = threading.Event()
        self._active = Counter()
        self._lock = threading.Lock()
        self._numbers = itertools.count(2)
        self.nodes = {1: Node(1, stat.S_IFDIR | 0o755, "")}

    def on_objects(self, name, action):
        self.script = lambda call: action(call) if call.name == name and call.on_object else None

    def object_calls(self, *names):
        return [call for call in self.calls if call.on_object and call.name in names]

    def contents(self, node=None):
        """The data under every path, found without a call."""
        node = node or self.nodes[1]
        below = [self.contents(child) for child in node.children.copy().values()]
        return {node.path: bytes(node.data)} | {p: d for each in below for p, d in each.items()}

    def share_storage(self, other):
        """Become a second client of the other's files, with caches and locks of its own."""
        self.nodes, self._numbers, self._lock = other.nodes, other._numbers, other._lock

    def add_file(self, name, data):
        self._add(self.nodes[1], name.encode(), stat.S_IFREG | 0o644).data[:] = data

    def serve(self):
        while True:
            try:
                message = os.read(self.fd, MAX_WRITE + 4096)
            except OSError:
                return
            _, opcode, unique, number = struct.unpack_from("IIQQ", message)
            if opcode in UNANSWERED:
                continue
            try:
                error, reply = 0, self._answer(opcode, self.nodes.get(number), message[40:])
            except Exception as problem:  # a call with no answer would hang its caller for good
                error, reply = getattr(problem, "errno", errno.EIO), b""
            with contextlib.suppress(OSError):
                os.write(self.fd, struct.pack("IiQ", 16 + len(reply), -error, unique) + reply)

    def _answer(self, opcode, node, body):
        if not (name := OPERATIONS.get(opcode)):
            raise OSError(errno.ENOSYS, "")
        call = Call(name, node.path if node else "")
        if name in ("read", "write", "readdir"):
            call.offset, call.size = struct.unpack_from("8xQI", body)
        if name == "create":
            call.path += "/" + body[16:].split(b"\0")[0].decode()
        with self._lock:
            self.calls.append(call)
            self._active[name] += 1
            self.peak[name] = max(self.peak[name], self._active[name])
        try:
            self.script(call)
        finally:
            with self._lock:
                self._active[name] -= 1
        with self._lock:
            return getattr(self, f"_{name}", lambda *_: b"")(node, body, call) or b""

    def _attributes(self, node):
        fields = (node.number, len(node.data), 0, 0, 0, 0, 0, 0, 0, node.mode, 1, 0, 0, 0, 4096, 0)
        return struct.pack("6Q10I", *fields)

    def _entry(self, node):
        return struct.pack("4Q2I", node.number, 0, 60, 60, 0, 0) + self._attributes(node)

    def _add(self, folder, name, mode):
        node = Node(next(self._numbers), mode, f"{folder.path}/{name.decode()}")
        self.nodes[node.number] = folder.children[name] = node
        return node

    def _resize(self, node, size):
        node.data[:] = node.data[:size].ljust(size, b"\0")

    def _init(self, node, body, call):
        flags = ASYNC_READ | BIG_WRITES | PARALLEL_DIROPS | MAX_PAGES
        flags |= 0 if self._synchronous else ASYNC_DIO
        return struct.pack("4I2H2IH34x", 7, 31, 0, flags, 256, 256, MAX_WRITE, 1, 256)

    def _lookup(self, node, body, call):
        if not (child := node.children.get(body.split(b"\0")[0])):
            raise OSError(errno.ENOENT, "")
        return self._entry(child)

    def _getattr(self, node, body, call):
        return struct.pack("Q2I", 60, 0, 0) + self._attributes(node)

    def _setattr(self, node, body, call):
        valid, size = struct.unpack_from("I12xQ", body)
        if valid & 8:
            self._resize(node, size)
        return self._getattr(node, body, call)

    def _mkdir(self, node, body, call):
        return self._entry(self._add(node, body[8:].split(b"\0")[0], stat.S_IFDIR | 0o755))

    def _create(self, node, body, call):
        child = self._add(node, body[16:].split(b"\0")[0], stat.S_IFREG | 0o644)
        return self._entry(child) + self._open(node, body, call)

    def _unlink(self, node, body, call):
        name = body.split(b"\0")[0]
        if node.children[name].children:
            raise OSError(errno.ENOTEMPTY, "")
        del node.children[name]

    _rmdir = _unlink

    def _rename(self, node, body, call):
        folder, (old, new) = self.nodes[struct.unpack_from("Q", body)[0]], body[8:].split(b"\0")[:2]
        folder.children[new] = moved = node.children.pop(old)
        moved.path = f"{folder.path}/{new.decode()}"

    def _rename2(self, node, body, call):
        self._rename(node, body[:8] + body[16:], call)  # the kernel has checked RENAME_NOREPLACE

    def _open(self, node, body, call):
        return struct.pack("8xI4x", self._synchronous * (OPEN_DIRECT_IO | OPEN_PARALLEL_WRITES))

    def _opendir(self, node, body, call):
        return bytes(16)

    def _read(self, node, body, call):
        return bytes(node.data[call.offset : call.offset + call.size])

    def _write(self, node, body, call):
        if call.offset > len(node.data):
            self._resize(node, call.offset)
        node.data[call.offset : call.offset + call.size] = body[40 : 40 + call.size]
        return struct.pack("2I", call.size, 0)

    def _fallocate(self, node, body, call):
        self._resize(node, max(len(node.data), sum(struct.unpack_from("8x2Q", body))))

    def _statfs(self, node, body, call):
        return struct.pack("5Q3I28x", *[1 << 20] * 5, 4096, 255, 4096)

    def _readdir(self, node, body, call):
        reply = b""
        for name, child in node.children.items():
            entry = struct.pack("2Q2I", child.number, child.number, len(name), child.mode >> 12)
            entry += name + bytes(-len(name) % 8)
            if len(reply + entry) > call.size:
                break
            reply += entry if child.number > call.offset else b""
        return reply


@contextlib.contextmanager
def scripted_fs(folder, *, synchronous=False):
    """If `synchronous`, direct I/O holds the thread that submits it until it ends, as on BeeGFS."""
    needs.require(os.access("/dev/fuse", os.W_OK), needs.FUSE)
    with open("/dev/fuse", "r+b", buffering=0) as device:
        filesystem = ScriptedFs(device.fileno(), folder, synchronous)
        threads = [threading.Thread(target=filesystem.serve, daemon=True) for _ in range(THREADS)]
        options = f"fd={device.fileno()},rootmode=40000,user_id=0,group_id=0"
        with kernel.mounted(folder, "fuse", options):
            for thread in threads:
                thread.start()
            try:
                yield filesystem
            finally:
                filesystem.ending.set()
        for thread in threads:
            thread.join(5)
