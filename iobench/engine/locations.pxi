# Where a target's objects are, in C's terms. A Load keeps these alive for as long as its threads.

cdef dict GUARDS = {
    "honoured": csrc.GUARD_BY_HEADER, "ignored": csrc.GUARD_BY_BOTH, "refused": csrc.GUARD_BY_HEAD
}
cdef dict CHECKSUMS = {None: csrc.CRC_NONE, "crc32c": csrc.CRC_32C, "crc64nvme": csrc.CRC_64NVME}


cdef class Location:
    cdef void *pointer
    cdef set servers  # all that it has had

    def __cinit__(self, *_):
        self.servers = set()

    def refresh(self):
        pass


cdef class FolderLocation(Location):
    cdef csrc.folder folder
    cdef const int64_t[::1] mtimes_ns

    def __cinit__(self, folder, bint buffered):
        self.folder.partial_fd = -1
        # Our own copy: a stuck run outlives its caller, whose number may then be reused.
        self.folder.fd = os.dup(folder.fd)
        self.pointer = &self.folder
        self.folder.block_bytes, self.folder.device_block_bytes = folder.alignment, folder.block_bytes
        self.folder.remote, self.folder.sync_names = folder.remote, folder.sync_names
        self.folder.buffered, self.folder.synchronous = buffered, folder.synchronous
        if buffered:
            self.folder.block_bytes = 1

    cdef receive_copies(self, sink):
        self.folder.partial_fd = os.dup(sink.partial_fd)
        if sink.mtimes_ns:
            self.mtimes_ns = sink.mtimes_ns
            self.folder.mtimes_ns = &self.mtimes_ns[0]

    def __dealloc__(self):
        if self.pointer:
            csrc.close(self.folder.fd)
        if self.pointer and self.folder.partial_fd >= 0:
            csrc.close(self.folder.partial_fd)


cdef next_server_number(dict numbers, server):
    """Past the limit, an address's work is counted with that of the last one on its interface."""
    if len(numbers) < MAX_SERVERS:
        return len(numbers)
    alike = [number for other, number in numbers.items() if other.interface == server.interface]
    return max(alike, default=MAX_SERVERS - 1)


cdef class BucketLocation(Location):
    cdef csrc.bucket *bucket
    cdef object feed, access
    cdef list strings
    cdef dict server_numbers
    cdef const int64_t[::1] marks

    def __cinit__(self, bucket, dict server_numbers):
        self.feed, self.server_numbers, self.strings = bucket.feed, server_numbers, []
        self.pointer = self.bucket = csrc.bucket_create()
        if not self.bucket:
            raise MemoryError
        route = bucket.route
        self.bucket.path = self.keep(bucket.url_path)
        self.bucket.root_path, self.bucket.prefix = self.keep(bucket.root_path), self.keep(bucket.prefix)
        self.bucket.xml_prefix = self.keep(html.escape(bucket.prefix, quote=False))
        self.bucket.region, self.bucket.service = self.keep(route.region), self.keep(route.service)
        self.bucket.token_header = self.keep(route.token_header)
        self.bucket.sign_payload = route.sign_payload
        self.bucket.checksum = CHECKSUMS[route.checksum]
        headers = route.headers_always + route.headers_creating
        if len(headers) > csrc.S3_MAX_USER_HEADERS:
            raise ValueError("too many headers")
        for i, (name, value) in enumerate(headers):
            self.bucket.headers[i].name = self.keep(name)
            self.bucket.headers[i].value = self.keep(value)
        self.bucket.headers_always = len(route.headers_always)
        self.bucket.headers_creating = len(headers)
        if route.tls:
            self.trust(route.ca_file)
        self.refresh()

    cdef receive_copies(self, sink):
        self.bucket.put_guard = GUARDS[sink.if_none_match.whole]
        self.bucket.complete_guard = GUARDS[sink.if_none_match.multipart]
        if sink.marks:
            self.marks = sink.marks
            self.bucket.marks = &self.marks[0]

    def __dealloc__(self):
        csrc.bucket_destroy(self.bucket)

    cdef const char *keep(self, text) except NULL:
        # Names in S3 are UTF-8, whatever the locale.
        cdef bytes encoded = text if isinstance(text, bytes) else text.encode(errors="surrogateescape")
        self.strings.append(encoded)
        return encoded

    cdef trust(self, ca_file):
        cdef const char *path = NULL
        if ca_file is not None:
            path = self.keep(os.fsencode(ca_file))
        self.bucket.tls = csrc.tls_create_context(path)
        if not self.bucket.tls:
            raise OSError(f"there are no certificates in {ca_file}")

    def refresh(self):
        if csrc.bucket_take_expiry(self.bucket):
            self.feed.renew()
        access = self.feed.access
        if access is not self.access:
            self.update(access)
            self.access = access

    cdef update(self, access):
        cdef csrc.credentials credentials
        cdef csrc.server *servers = <csrc.server *>allocate(len(access.servers), sizeof(csrc.server))
        keys, numbers = access.keys, self.server_numbers
        self.servers.update(access.servers)
        try:
            accepted = csrc.credentials_set(
                &credentials, keys.access_key.encode(), keys.secret_key.encode(), keys.token.encode()
            )
            for i, server in enumerate(access.servers):
                if server not in numbers:
                    numbers[server] = next_server_number(numbers, server)
                accepted &= csrc.server_set(
                    &servers[i], numbers[server], server.address.encode(), b"%d" % server.port,
                    server.host.encode(), server.name.encode(), os.fsencode(server.interface),
                )
                servers[i].dropped = server in access.dropped
            if not accepted or not csrc.bucket_update(
                self.bucket, &credentials, servers, len(access.servers)
            ):
                raise OSError("a key or a host name is too long")
        finally:
            PyMem_Free(servers)
