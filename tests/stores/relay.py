"""Passes bytes to a real store unchanged, and lets a test act just before any request."""

import contextlib
import re
import socket
import socketserver
import threading
from urllib.parse import urlsplit

from support.cli import wait_until

# No client pipelines, so a request begins where a read begins.
_REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1\.1\r\n")
_RETRY = re.compile(rb"\namz-sdk-request: [^\r]*attempt=(?!1\b)")
_READ_BYTES = 1 << 20


def _length_of_request(data):
    head = data[: data.index(b"\r\n\r\n") + 4]
    body = re.search(rb"(?i)\ncontent-length: *(\d+)", head)
    return len(head) + (int(body[1]) if body else 0)


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.store) as store:
            for each in (store, self.request):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=self._pass_replies, args=[store], daemon=True)
            replies.start()
            try:
                with contextlib.suppress(ConnectionError):
                    self._pass_requests(store)
            finally:
                with contextlib.suppress(OSError):
                    store.shutdown(socket.SHUT_RDWR)
                replies.join()
                self.server.unanswered.discard(self)

    def _pass_requests(self, store):
        bytes_to_come, damages = 0, False
        while data := self.request.recv(_READ_BYTES):
            with self.server.lock:
                if request := _REQUEST.match(data):
                    self.server.is_retry = bool(_RETRY.search(data.partition(b"\r\n\r\n")[0]))
                    if not self.server.admits(request[1].decode(), request[2].decode()):
                        return
                    bytes_to_come = _length_of_request(data)
                    damages = self.server.damages(request[1].decode(), request[2].decode())
                bytes_to_come -= len(data)
                if not bytes_to_come:
                    self.server.unanswered.add(self)
                    data = data[:-1] + bytes([data[-1] ^ damages])
            store.sendall(data)

    def _pass_replies(self, store):
        with contextlib.suppress(OSError):
            while data := store.recv(_READ_BYTES):
                if re.search(rb"HTTP/1\.1 [2-5]", data[:1024]):
                    self.server.unanswered.discard(self)
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)


class Relay(socketserver.ThreadingTCPServer):
    """`admits(method, target)` sees one request at a time. If it returns false, that is dropped."""

    daemon_threads, request_queue_size = True, 256

    def __init__(self, endpoint):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.store = urlsplit(endpoint).hostname, urlsplit(endpoint).port
        self.endpoint = f"http://127.0.0.1:{self.server_address[1]}"
        self.admits = lambda method, target: True
        self.is_retry = False  # whether botocore has sent the request in `admits` before
        self.damages = lambda method, target: False  # true flips a bit of the request's last byte
        self.lock, self.unanswered = threading.Lock(), set()

    def wait_for_answers(self):
        """Wait, within `admits`, until each request that was passed on whole has taken effect."""
        wait_until(lambda: not self.unanswered)


@contextlib.contextmanager
def relay_to(server):
    with Relay(server.endpoint) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
