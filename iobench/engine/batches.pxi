# A caller's list of reads, in C's terms. The usual arrays and sources need no Python of their own.

cdef uint64_t LARGEST_OFFSET = 1 << 62


cdef class Batch:
    cdef csrc.item *items
    cdef size_t count, capacity
    cdef list positions  # of each item in the caller's list
    cdef list kept  # what the items point into
    cdef readonly set streams

    def __cinit__(self):
        self.positions, self.kept, self.streams = [], [], set()

    def __dealloc__(self):
        PyMem_Free(self.items)

    cdef add(self, csrc.item *item, Py_ssize_t position, bytes name, owner):
        cdef void *larger
        if self.count == self.capacity:
            larger = PyMem_Realloc(self.items, (2 * self.capacity + 1) * sizeof(csrc.item))
            if not larger:
                raise MemoryError
            self.items, self.capacity = <csrc.item *>larger, 2 * self.capacity + 1
        self.kept += name, owner
        self.positions.append(position)
        item.name = name
        self.items[self.count] = item[0]
        self.count += 1

    def item(self, size_t number):
        if number >= self.count:
            raise IndexError(number)
        cdef csrc.item *item = &self.items[number]
        size = None if item.size_bytes == csrc.TO_THE_END else item.size_bytes
        return Item(item.name, item.capacity_bytes, item.offset, size, item.source_bytes)


cdef plain_view_of(array):
    """Return a memoryview if the array is plainly numbers in host memory, and otherwise None."""
    cdef Py_buffer *buffer
    if not PyObject_CheckBuffer(array):
        return None
    try:
        if hasattr(array, "__cuda_array_interface__"):
            return None
        view = PyMemoryView_FromObject(array)
    except Exception:
        return None
    buffer = PyMemoryView_GET_BUFFER(view)
    if buffer.readonly or not PyBuffer_IsContiguous(buffer, b"C") or strpbrk(buffer.format, "OT"):
        return None
    return view


cdef uint64_t count_of_bytes(value, str what) except? 0:
    try:
        number = PyNumber_Index(value)
    except TypeError:
        number = -1
    if not 0 <= number <= LARGEST_OFFSET:
        raise IobenchError(
            f"the {what} {printable(repr(value))[:40]} is not a number of bytes",
            "Give a whole number that is not negative.",
        )
    return number


cdef tuple plain_bucket_and_name(source):
    """Return the bucket (None for a file) and the name, or None if the source is unusual."""
    cdef bytes text
    cdef const char *start
    cdef const char *slash
    if type(source) is not str and hasattr(source, "__fspath__"):
        source = source.__fspath__()
    if type(source) is not str or not (<str>source).isascii() or not (<str>source).isprintable():
        return None
    start = text = (<str>source).encode("ascii")
    if not text or start[0] == b"~":
        return None
    if not strstr(start, "://"):
        return None, text
    slash = NULL if strncmp(start, "s3://", 5) else strchr(start + 5, b"/")
    if not slash or len(text) > 1024 or text.endswith(b"/"):
        return None
    return (<str>source)[5 : slash - start], text[slash + 1 - start :]


def batches_of(list reads, memory_of, bucket_and_name_of):
    cdef dict batches = {}
    cdef Batch batch
    cdef csrc.item item
    cdef Py_ssize_t position
    memset(&item, 0, sizeof(item))
    for position, read in enumerate(reads):
        if not isinstance(read, (tuple, list)) or not 2 <= len(read) <= 4:
            raise IobenchError(
                f"item {position} of the list is not an array and a source",
                "Give each as (array, source), or as (array, source, offset, size).",
            )
        bucket, name = plain_bucket_and_name(read[1]) or bucket_and_name_of(read[1])
        item.offset = count_of_bytes(read[2], "offset") if len(read) > 2 else 0
        item.size_bytes = csrc.TO_THE_END
        if len(read) > 3 and read[3] is not None:
            item.size_bytes = count_of_bytes(read[3], "size")
        if (owner := plain_view_of(read[0])) is not None:
            gpu, streams = None, ()
            item.destination = <uint8_t *>PyMemoryView_GET_BUFFER(owner).buf
            item.capacity_bytes = PyMemoryView_GET_BUFFER(owner).len
        else:
            address, item.capacity_bytes, owner, gpu, streams = memory_of(read[0], read[1])
            item.destination = <uint8_t *><uintptr_t>address
        if item.size_bytes != csrc.TO_THE_END and item.size_bytes > item.capacity_bytes:
            raise IobenchError(
                f"{item.size_bytes:,} bytes of {printable(read[1])} were asked for, "
                f"and the array has only {item.capacity_bytes:,}",
                "Pass a larger array.",
            )
        if (batch := batches.get((bucket, gpu))) is None:
            batch = batches[bucket, gpu] = Batch()
        batch.add(&item, position, name, owner)
        if streams:
            batch.streams.update(streams)
    return batches
