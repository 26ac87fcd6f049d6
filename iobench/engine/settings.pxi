# Each read from S3 looks at these, and os.environ and os.stat would add a tenth to its time.

def snapshot_of(tuple prefixes, tuple paths):
    cdef char **entry = csrc.environ
    cdef struct_stat facts
    cdef list found = []
    while entry and entry[0]:
        for prefix in prefixes:
            if not strncmp(entry[0], <bytes?>prefix, len(<bytes>prefix)):
                found.append(<bytes>entry[0])
        entry += 1
    for path in paths:
        if stat(<bytes?>path, &facts):
            found.append(None)
        else:
            found.append((facts.st_ino, facts.st_size, facts.st_ctim.tv_sec, facts.st_ctim.tv_nsec))
    return found
