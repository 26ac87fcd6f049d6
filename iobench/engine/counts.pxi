# What a run has counted, in Python's terms.

cdef histogram_of(const csrc.histogram *histogram):
    counts = {}
    for bucket in range(csrc.HISTOGRAM_BUCKETS):
        if histogram.buckets[bucket]:
            counts[csrc.histogram_bucket_middle(bucket)] = histogram.buckets[bucket]
    return LatencyCounts(histogram.min, histogram.max, histogram.sum, counts)


cdef text_of(const char *string):
    return string.decode("ascii", "replace")


cdef message_of(const csrc.failure *failure):
    cdef bytes text = failure.message
    if len(text) == sizeof(failure.message) - 1:  # half of a secret would not be recognised
        text = text.rpartition(b" ")[0] + b" ..."
    return text.decode("utf-8", "replace")


cdef fault_of(const csrc.failure *failure, const csrc.plan *plan, list sets, list servers):
    on_s3 = plan.sets[failure.target].protocol == &csrc.s3_protocol
    return Fault(
        cause=text_of(csrc.failure_name(failure.cause)),
        error_number=failure.error_number,
        target=sets.index(failure.target),
        object=failure.object,
        offset=failure.offset,
        server=servers[failure.server] if on_s3 else None,
        status=failure.status,
        code=text_of(failure.code),
        request_id=text_of(failure.request_id),
        detail=text_of(failure.detail),
        write=failure.write,
        halts=failure.halts,
        message=message_of(failure),
    )


cdef error_kinds_of(const csrc.counters *counters):
    cdef const csrc.error_kind *kind
    found = Counter()
    for i in range(counters.kind_count):
        kind = &counters.by_kind[i].kind
        name = text_of(csrc.failure_name(kind.cause))
        found[ErrorKind(name, kind.error_number, kind.status)] = counters.by_kind[i].count
    return found


cdef open_uploads_of(csrc.run *run, const csrc.plan *plan, list sets):
    cdef csrc.open_upload upload
    cdef unsigned position
    found = []
    for thread in range(plan.threads if plan.servers else 0):
        position = 0
        while csrc.s3_next_open_upload(csrc.run_worker(run, thread), &position, &upload):
            if upload.target in sets:
                found.append(OpenUpload(sets.index(upload.target), upload.object, text_of(upload.id)))
    return found


cdef steps_of(csrc.run *run, const csrc.plan *plan, list target_totals):
    if not plan.training:
        return None
    samples = sum([totals.requests if plan.training.packed else totals.objects for totals in target_totals])
    if plan.training.streams:
        groups = len({plan.placements[i].gpu for i in range(plan.threads)}) if plan.device else 1
        size_bytes = sum([totals.bytes for totals in target_totals])
        samples = size_bytes * plan.training.gpus * plan.training.batch // (groups * plan.training.step_bytes)
    return Steps(**<dict>csrc.run_steps(run), samples_read=samples)


cdef size_totals_of(csrc.run *run, const csrc.plan *plan, list sets, unsigned directions):
    cdef csrc.size_totals totals
    found = []
    for size_class in range(max([plan.sets[i].cycle.class_count for i in sets], default=0)):
        csrc.run_size_totals(run, directions, size_class, &totals)
        found.append(
            SizeTotals(totals.bytes, totals.latency.count, totals.objects, histogram_of(&totals.latency))
        )
    return found


cdef by_reads_of(csrc.run *run, const csrc.plan *plan, list sets):
    cdef const csrc.queue *queue
    cdef const csrc.popularity *popularity
    cdef csrc.rank_draws drawn
    cdef uint64_t counter
    cdef dict counts = {}, sizes = {}
    for i in sets[:1] if plan.kv_cache else sets:  # contexts are drawn over all the targets
        queue = csrc.run_queue(run, i)
        popularity = &csrc.run_sessions(run).popularity if plan.kv_cache else &queue.popularity
        for counter in range(popularity.counters):
            drawn = csrc.popularity_read(popularity, counter)
            if not drawn.draws:
                continue
            if plan.kv_cache:
                size_bytes = plan.kv_cache.chunks * plan.sets[i].size_bytes
            else:
                size_bytes = csrc.queue_bytes_of_rank(queue, drawn.rank)
            counts[drawn.draws] = counts.get(drawn.draws, 0) + drawn.stands_for
            sizes[drawn.draws] = sizes.get(drawn.draws, 0) + drawn.stands_for * size_bytes
    return {reads: EquallyRead(counts[reads], sizes[reads]) for reads in counts}


cdef context_latencies_of(csrc.run *run, const csrc.plan *plan):
    cdef csrc.context_latencies found
    if not plan.kv_cache:
        return None
    csrc.sessions_latencies(csrc.run_sessions(run), &found)
    return ContextLatencies(histogram_of(&found.lookup), histogram_of(&found.restore), histogram_of(&found.store))


cdef counts_of(csrc.run *run, const csrc.plan *plan, list sets, list servers, set reached):
    """Return the counts of `sets`, which must be all the sets of some directions."""
    cdef csrc.counters counters
    cdef unsigned directions = 0
    for i in sets:
        directions |= 1 << <int>plan.sets[i].direction
    csrc.run_counters(run, directions, &counters)
    target_totals = [
        IoTotals(**<dict>csrc.run_target_totals(run, i), passes_claimed=csrc.run_passes_claimed(run, i))
        for i in sets
    ]
    return Counts(
        thread_totals=[
            IoTotals(**<dict>csrc.run_thread_totals(run, directions, i)) for i in range(plan.threads)
        ],
        servers={
            server: IoTotals(**<dict>csrc.run_server_totals(run, directions, i))
            for i, server in enumerate(servers[:MAX_SERVERS])
            if server in reached
        },
        target_totals=target_totals,
        by_reads=by_reads_of(run, plan, sets),
        contexts=context_latencies_of(run, plan),
        by_size=size_totals_of(run, plan, sets, directions),
        training=steps_of(run, plan, target_totals),
        cpu_ns=csrc.run_cpu_ns(run),
        making_ns=counters.making_ns,
        opens=counters.opens,
        throttled=counters.throttled,
        resent=counters.resent,
        unconfirmed_checksums=counters.unconfirmed_checksums,
        abandoned=counters.abandoned,
        errors=counters.errors,
        errors_by_kind=error_kinds_of(&counters),
        skipped=counters.skipped,
        later_pass_bytes=counters.later_pass_bytes,
        faults=[
            fault_of(&counters.failures[i], plan, sets, servers)
            for i in range(counters.failure_count)
        ],
        latency=histogram_of(&counters.latency),
        first_byte=histogram_of(&counters.first_byte),
        open_uploads=open_uploads_of(run, plan, sets),
        interval_ns=csrc.timeline_interval_ns(&counters.timeline),
        interval_bytes=[counters.timeline.points[i].bytes for i in range(counters.timeline.used)],
        interval_requests=[counters.timeline.points[i].requests for i in range(counters.timeline.used)],
        interval_errors=[counters.timeline.points[i].errors for i in range(counters.timeline.used)],
    )


cdef counts_so_far(csrc.run *run, const csrc.plan *plan, unsigned direction):
    """It takes no lock, so it reads only aligned words that never fall, and follows no pointer
    that the threads change."""
    cdef csrc.histogram latency, first_byte
    cdef csrc.io_totals totals
    cdef const csrc.counters *counters
    memset(&latency, 0, sizeof(latency))
    memset(&first_byte, 0, sizeof(first_byte))
    counts = dict.fromkeys(["bytes", "requests", "objects", "errors", "retries"], 0)
    for thread in range(plan.threads):
        counters = &csrc.run_worker(run, thread).counters[direction]
        csrc.histogram_merge(&latency, &counters.latency)
        csrc.histogram_merge(&first_byte, &counters.first_byte)
        totals = csrc.run_thread_totals(run, 1 << direction, thread)
        counts["bytes"] += totals.bytes
        counts["requests"] += totals.requests
        counts["objects"] += totals.objects
        counts["retries"] += totals.retries
        counts["errors"] += counters.errors
    return counts, histogram_of(&latency), histogram_of(&first_byte)


cdef list regrouped(list counts, step, points):
    return [sum(counts[point * step : (point + 1) * step]) for point in range(points)]


cdef counts_of_copy(reads, writes):
    """Count each byte once, as it is written, and the retries and errors of both sides."""
    interval_ns = max(reads.interval_ns, writes.interval_ns)
    points = max([-(-len(side.interval_bytes) * side.interval_ns // interval_ns) for side in (reads, writes)])
    errors = zip(*[regrouped(side.interval_errors, interval_ns // side.interval_ns, points) for side in (reads, writes)])
    return replace(
        writes,
        target_totals=[
            replace(
                sink,
                retries=sink.retries + source.retries,
                sampled_bytes=source.sampled_bytes,
                zero_bytes=source.zero_bytes,
            )
            for sink, source in zip(writes.target_totals, reads.target_totals)
        ],
        opens=writes.opens + reads.opens,
        throttled=writes.throttled + reads.throttled,
        resent=writes.resent + reads.resent,
        errors=writes.errors + reads.errors,
        errors_by_kind=writes.errors_by_kind + reads.errors_by_kind,
        skipped=reads.skipped,
        faults=reads.faults + writes.faults,
        interval_ns=interval_ns,
        interval_bytes=regrouped(writes.interval_bytes, interval_ns // writes.interval_ns, points),
        interval_requests=regrouped(writes.interval_requests, interval_ns // writes.interval_ns, points),
        interval_errors=list(map(sum, errors)),
    )
