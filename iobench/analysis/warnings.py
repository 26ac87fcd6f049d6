"""The warnings on a run, each drawn from its evidence. docs/warnings.md has the rules."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence

from iobench import units
from iobench.analysis import knee, steadiness, steps
from iobench.analysis.figures import reread_share
from iobench.analysis.stragglers import SHORTEST_LOAD_SECONDS, lagging, lagging_interface
from iobench.results.inference import KvCache
from iobench.results.model import Run, RunWarning
from iobench.results.workloads import Training
from iobench.spec import sizes
from iobench.spec.ops import COLDSTART, DELETE, STAT, op_named

SERVED_SHARE = 0.9
BLANK_SHARE = 2 / 3
SATURATED = 0.9
OUT_OF_QUOTA = 0.5  # of its periods
FILLED_SHARE = 0.5
DEVICE_FILLED_SHARE = 0.1
RESENT_SHARE = 0.02  # a server may close a connection after a hundred requests
TRUSTED_SECONDS = 3.0
TRUSTED_STEPS = 8
TRUSTED_RESTORES = 100  # of fewer, the 99th percentile is simply the slowest
TRUSTED_ROUNDS = 5  # contexts for each session
TRUSTED_DATASET = 5  # times the cache
UNSTEADY = 0.25
STALL_SECONDS = 0.25
KEY_WRITES_PER_SECOND = 1.0  # the limit of Google Cloud Storage and of Cloudflare R2
WINDOW_SECONDS = 0.5
WINDOW_REQUESTS = 32
WINDOW_STEPS = 16  # training reads come in bursts, and the first has the prefetched batches too
WINDOW_CONTEXTS = 4
FEWEST_WINDOWS, MOST_WINDOWS = 4, 12

_LAGGING_REMEDY = "Measure it alone, and check its drives, its link and what else uses it."

Problem = tuple[str, str] | None  # the message and the remedy


def _subject(run: Run) -> str:
    return "client" if run.has_no_storage else "storage"


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _of(run: Run, names: Sequence[str]) -> str:
    """Name some of a run's targets, unless they are all of them."""
    return f" of {_listed(names)}" if len(names) < len(run.targets) else ""


def _cached(run: Run) -> Problem:
    evidence = run.evidence
    if evidence.memory_targets and run.requests:
        return (
            f"{', '.join(evidence.memory_targets)} is a filesystem in memory: no drive took part",
            "Choose a folder on the storage that you want to measure.",
        )
    if run.memory_path == "pageable" and run.fsync is False and run.requests:
        return (
            "buffered writes that are not flushed end in the page cache",
            "Leave out --no-fsync.",
        )
    buffered = run.memory_path == "pageable" and run.tls is None
    counted = {name for device in evidence.per_device for name in device.targets}
    uncounted = [name for name in run.targets if name not in counted]
    if buffered and run.requested.existing and uncounted:
        return (
            f"nothing shows how much of these buffered reads{_of(run, uncounted)} this machine's "
            "page cache served",
            "Leave out --existing: iobench can drop its own files from the cache.",
        )
    counts = [(each.targets, each.bytes, each.bytes_expected) for each in evidence.per_device]
    counts.append((run.targets, evidence.device_bytes or 0, evidence.device_bytes_expected or 0))
    if not (short := [each for each in counts if each[1] < SERVED_SHARE * each[2]]):
        return None
    names, served, expected = short[0]
    device = f"the device{_of(run, names)}"
    # No counter tells this from a cache, so the run stays in doubt.
    if run.ratios and served * run.ratios.compress * run.ratios.dedupe >= SERVED_SHARE * expected:
        return (
            f"{device} moved {units.size(served)} for {units.size(expected)} of data; the "
            "filesystem either reduced the rest or kept it in memory",
            "Measure without --compress-ratio and --dedupe-ratio to look for a cache.",
        )
    if run.writes:
        return (
            f"{device} received {units.size(served)} of the {units.size(expected)} written",
            "The filesystem kept the rest in memory: measure one that honours O_DIRECT.",
        )
    return (
        f"{device} served {units.size(served)} of the {units.size(expected)} read; "
        "the rest came from a cache, or from holes or unwritten extents",
        "Use the direct path, or more data than the page cache holds."
        if run.memory_path == "pageable"
        else "Read data that was really written, on a filesystem that honours O_DIRECT.",
    )


def _blank(run: Run) -> Problem:
    blank = [each for each in run.per_target if (each.zero_bytes or 0) > BLANK_SHARE * each.bytes]
    if not blank:
        return None
    share = sum(each.zero_bytes or 0 for each in blank) / sum(each.bytes for each in blank)
    # A copy's share has the name of its destination.
    where = "the source" if run.writes else _listed([each.target for each in blank])
    return (
        f"{share:.0%} of what was read from {where} is zeros, which drives and thin volumes "
        "return without reading",
        "Read data that was really written. To have some written, name a folder on that storage "
        "and leave out --existing.",
    )


def _reduced(run: Run, size_bytes: int) -> float:
    """Return the room that some of the run's data takes in a cache that reduces it."""
    return size_bytes / run.ratios.compress / run.ratios.dedupe


def _reduces_to(run: Run, size_bytes: int) -> str:
    # A part of a dataset holds fewer of the duplicates than the whole does.
    bound = "as little as " if run.ratios.dedupe > 1 else ""
    reduced = units.size(round(_reduced(run, size_bytes)))
    return f" ({bound}{reduced} once reduced)" if run.ratios else ""


def _hot_set_fits(run: Run) -> Problem:
    """A cache need not hold all the data to serve most of a Zipf order."""
    if not (hot := run.hot_set) or reread_share(run) < 1 - SERVED_SHARE:
        return None
    for percent, size_bytes in (90, hot.bytes_90), (50, hot.bytes_50), (10, hot.bytes_10):
        if _reduced(run, size_bytes := min(size_bytes, run.working_set)) < run.evidence.cache_size:
            return (
                f"{percent}% of the reads went to {units.size(size_bytes)} of data"
                f"{_reduces_to(run, size_bytes)}, which would fit in a "
                f"{units.size(run.evidence.cache_size)} cache on the storage side",
                "Popular contexts are meant to be reused. To measure what lies behind the cache, "
                "give --order random and a larger --working-set."
                if run.kvcache
                else "That is what --order zipf is for. To measure what lies behind the cache, use "
                "--order random.",
            )
    return None


def _for_a_cold_cache(run: Run) -> str:
    first = "Empty" if run.requested.existing else "Keep the model with --dataset, empty"
    return (
        f"{first} the storage's caches, and make one start alone. Or state their size with "
        "--cache-size."
    )


def _reread(run: Run) -> Problem:
    if problem := _hot_set_fits(run):
        return problem
    times, cache = run.evidence.times_read, run.evidence.cache_size
    # To a cache that deduplicates, reading a duplicate is reading its original again.
    if times is None or times * run.ratios.dedupe <= 1 or _reduced(run, run.working_set) >= cache:
        return None
    if run.coldstart:
        return (
            f"this was start {times:,.0f} from the same {units.size(run.working_set)}, which would "
            f"fit in a {units.size(cache)} cache on the storage side, so it may not have been cold",
            _for_a_cold_cache(run),
        )
    return (
        f"{units.size(run.working_set)} of data{_reduces_to(run, run.working_set)} was read "
        f"{units.number(times)} times in all, and would fit in a {units.size(cache)} cache on "
        f"the storage side{', which may serve duplicates too' * (run.ratios.dedupe > 1)}",
        "Use more data than the storage can cache, or state its cache with --cache-size.",
    )


def _just_written(run: Run) -> Problem:
    if not (run.coldstart and run.coldstart.just_written) or _reread(run):
        return None
    # A device's counters cannot clear it: an array or a hypervisor has its cache behind them.
    if _reduced(run, run.working_set) >= run.evidence.cache_size:
        return None
    return (
        f"the model had just been written, and would fit in a "
        f"{units.size(run.evidence.cache_size)} cache on the storage side, so the start may not "
        "have been cold",
        _for_a_cold_cache(run),
    )


def _small_dataset(run: Run) -> Problem:
    least = TRUSTED_DATASET * run.evidence.cache_size / _reduced(run, 1)
    if not run.requested.workload or run.working_set >= least:
        return None
    size = run.object_size or 0
    if run.requested.existing:
        more = f"Read at least {units.size(least)} of existing data"
    elif run.requested.objects and not run.requested.working_set:
        more = f"Raise --objects to {math.ceil(least / (sizes.mean(size) or 1)):,}"
    else:  # only whole objects are stored
        more = f"Give --working-set {math.ceil((least + sizes.largest(size)) / units.GIB)}GiB"
        more += " and no --objects" if run.requested.objects else ""
    return (
        f"the dataset of {units.size(run.working_set)}{_reduces_to(run, run.working_set)} is less "
        f"than {TRUSTED_DATASET} times a {units.size(run.evidence.cache_size)} cache, which could "
        "serve more of it than of a real one",
        f"{more}, or state the storage's cache with --cache-size.",
    )


def _client_bound(run: Run) -> Problem:
    if run.seconds < SHORTEST_LOAD_SECONDS:
        return None
    if (share := run.evidence.quota_exhausted_share) >= OUT_OF_QUOTA:
        return (
            f"a cgroup's CPU quota ran out in {share:.0%} of its periods, so the storage may be "
            "faster than this",
            "Raise the quota (resources.limits.cpu, docker --cpus), or use larger requests.",
        )
    busiest, cpus = max(run.evidence.worker_busy, default=0), run.evidence.cpus
    used = run.cpu_seconds / run.seconds / cpus
    if busiest >= SATURATED:
        cause = f"a worker thread was running or waiting for a CPU {busiest:.0%} of the time"
    elif used >= SATURATED:
        cause = f"iobench used {used:.0%} of its CPUs"
    elif run.threads > math.ceil(cpus):
        return (
            f"{run.threads} threads shared {units.counted(math.ceil(cpus), 'CPU')}, so the storage "
            "may be faster than this",
            "Lower --threads, or allow more CPUs: mpiexec --bind-to none, or srun --cpus-per-task.",
        )
    else:
        return None
    more = "Raise --threads" if run.threads + 1 <= cpus else "Give iobench more idle CPUs"
    more += "." if run.is_metadata else ", or use larger requests."
    return f"{cause}, so the storage may be faster than this", more


def _more_work(run: Run) -> str:
    if run.writes and run.requested.checkpoint_size:
        return "a larger --checkpoint-size"
    if op_named(run.op).checkpoint:
        return "a larger --model, or `iobench checkpoint --size`"
    if run.op == COLDSTART.name:  # one node's share of a run has no `coldstart`
        return "a larger model"
    if run.op == DELETE.name and not run.mix:
        return "a higher --objects" + (" and a longer --duration" if run.planned_seconds else "")
    if run.planned_seconds:
        return "a longer --duration"
    return "a larger source" if run.staging or run.requested.tier else "--objects or --duration"


def _underfilled(run: Run) -> Problem:
    if (
        run.rate or not run.requests or (run.errors and run.max_errors)
    ):  # their time in flight is not known
        return None
    if run.op == STAT.name and run.evidence.client_cache == "answered" and not run.mix:
        return None  # each thread makes such calls one after another, and none has to wait
    if run.kvcache:  # its sessions ask for no more
        return None
    ours, devices = run.evidence.mean_in_flight, run.evidence.device_mean_in_flight
    # GPUs that are fed ask for no more.
    if run.training and (run.per_node[0].gpu_utilization or 1) >= run.training.threshold:
        return None
    if run.training and run.training.saving:  # nor do GPUs that wait for a save
        return None
    if ours < FILLED_SHARE * run.concurrency:
        message = f"on average {units.number(ours)} of {run.concurrency:,} requests were in flight"
        if run.training:
            return message, "The GPUs waited on latency, not on bandwidth: raise --prefetch."
        if not run.asked_for:
            return message, f"To measure this, run `iobench {run.op}` with more objects."
        # Time does not help where too few objects are stored to keep the requests busy.
        more = "more --objects" if run.planned_seconds else _more_work(run)
        return message, f"Give the run more work with {more}, or lower --concurrency."
    # The device's clock ticks in milliseconds, and a cached run does not reach it.
    if devices is None or run.seconds < 1 or run.is_metadata or _cached(run):
        return None
    if devices < min(DEVICE_FILLED_SHARE * run.concurrency, run.concurrency - 8):
        return (
            f"on average {units.number(devices)} of {run.concurrency:,} requests were at the "
            "device; the others waited in the filesystem or the client",
            "To load the drive itself, use larger objects, more of them, or more --threads.",
        )
    return None


def _shared_host(run: Run) -> Problem:
    if run.machines >= len(run.per_node):
        return None
    return (
        f"{len(run.per_node):,} client nodes ran on {units.counted(run.machines, 'machine')}, and "
        "shared its CPUs, memory and network",
        "Give each node a machine of its own with --hosts (in a Slurm allocation, --hosts slurm), "
        "or start one rank on each.",
    )


def _straggler(run: Run) -> Problem:
    return (message, _LAGGING_REMEDY) if (message := lagging(run)) else None


def _slow_interface(run: Run) -> Problem:
    return (message, _LAGGING_REMEDY) if (message := lagging_interface(run)) else None


def _short_run(run: Run) -> Problem:
    # A cold start takes as long as it takes, and claims nothing that is sustained.
    if (run.status != "ok" and not run.requests) or run.coldstart:
        return None
    seconds, count = run.seconds, TRUSTED_STEPS
    if training := run.training:  # its last steps come after the last read
        seconds = max(
            seconds, training.step_seconds + training.compute_seconds + training.stall_seconds
        )
        count = training.steps // len(run.per_node)
    # A paced run ends with its last request, a little before its time is up.
    if seconds * 1.05 >= TRUSTED_SECONDS and count >= TRUSTED_STEPS:
        return None
    took = units.seconds(seconds) + (f" and {units.counted(count, 'step')}" if training else "")
    supporting = run.phase in ("dataset", "read-back")
    lengthen = f"Give the run more work with {_more_work(run)}."
    return (
        f"the run took {took}, too brief to show what the {_subject(run)} sustains",
        f"To measure this, run `iobench {run.op}` for longer." if supporting else lengthen,
    )


def _training_windows(training: Training, nodes: int) -> int:
    burst = 4 * training.shards.steps_ahead if training.shards else 0
    return training.steps // nodes // max(WINDOW_STEPS, burst)


def _context_windows(cache: KvCache, nodes: int) -> int:
    """Hits and misses move bytes at different speeds, so a window needs several of each."""
    if not (cache.hits and cache.misses):
        return MOST_WINDOWS
    return min(cache.hits, cache.misses) // max(WINDOW_CONTEXTS, cache.sessions * nodes)


def _window_rates(run: Run) -> list[float]:
    """Return the rate in equal windows, each long enough that chance does not move it much."""
    timeline = run.timeline
    # The last interval is cut short, and the requests of a timed run drain after its time.
    span = min(run.seconds, run.planned_seconds or math.inf)
    if lost := steadiness.lost_to_tail(run):  # which has a warning of its own
        span = min(span, (1 - lost) * run.seconds)
    if run.nodes > 1:  # a drop after one node has finished is the straggler warning's to report
        span = min(span, *(share.seconds for share in run.per_node))
    points = (timeline.bytes if run.bytes else timeline.requests)[
        : int(span / timeline.interval_seconds)
    ]
    windows = min(
        MOST_WINDOWS,
        len(points),
        int(span / WINDOW_SECONDS),
        run.requests // max(WINDOW_REQUESTS, 2 * run.concurrency * run.nodes),
        _training_windows(run.training, run.nodes) if run.training else MOST_WINDOWS,
        _context_windows(run.kvcache, run.nodes) if run.kvcache else MOST_WINDOWS,
    )
    if windows < FEWEST_WINDOWS:
        return []
    return steadiness.batch_means(points, windows)


def _too_few_steps(run: Run) -> Problem:
    if run.status == "failed" or not run.training or not steps.are_too_few(run):
        return None
    count, ahead = run.training.steps // len(run.per_node), run.training.steps_ahead + 1
    least = max(steps.fewest_steps(run.training.steps_ahead), 2 * count)
    return (
        f"{units.counted(count, 'step')} showed no steady state, since one burst of reading ahead "
        f"feeds the first {ahead:,}",
        f"Run at least {least:,} steps, with "
        f"{_more_work(run)}{', or lower --request-size' if run.training.shards else ''}.",
    )


def _few_contexts(run: Run) -> Problem:
    if not (cache := run.kvcache) or not cache.hits:
        return None
    rounds = cache.contexts / (cache.sessions * run.nodes)
    if (times := max(TRUSTED_RESTORES / cache.hits, TRUSTED_ROUNDS / rounds)) <= 1:
        return None
    return (
        f"with only {units.counted(cache.hits, 'restore')}, p99 is just the slowest of them"
        if cache.hits < TRUSTED_RESTORES
        else f"each session had only about {rounds:.2g} contexts, and its first and last met "
        "another load than a lasting one",
        f"Give --duration {math.ceil(1.1 * times * run.seconds)}s.",
    )


def _slow_tail(run: Run) -> Problem:
    if not (lost := steadiness.lost_to_tail(run)):
        return None
    requests = units.number(steadiness.steady_rate([run], of_requests=True) or 0)
    speed = "" if run.is_metadata else f"{units.throughput(steadiness.steady_rate([run]) or 0)}, "
    return (
        f"the last few requests lowered the mean by {lost:.0%}, and the slowest took "
        f"{units.duration(run.latency_ns.max or 0)}; under the full load it was "
        f"{speed}{requests} requests/s",
        f"Use {_more_work(run)} so that the end matters less, and look for what held those back.",
    )


def _no_knee(run: Run) -> Problem:
    if not run.concurrency_search or not (why := knee.why_none(run.concurrency_search)):
        return None
    most = run.concurrency_search[-1].concurrency
    if why == "noisy":
        return (
            f"throughput varied too much between trials to show a knee, up to {most:,} in flight",
            "Stop other load, or give a list such as --concurrency 8,32,128 with --repeat 3.",
        )
    return (
        f"throughput was still growing at {most:,} in flight, the most that the search could try",
        f"Give --concurrency {2 * most} or more client nodes, with smaller requests if need be.",
    )


def _unsteady(run: Run) -> Problem:
    if (length := run.auto_duration) and not length.steady and run.status == "ok":
        took = units.long_time(length.earlier_seconds + length.seconds)
        return (
            f"throughput had not settled after {took}, the most that --duration auto allows",
            f"Stop other load on the {_subject(run)}, or give a longer --duration.",
        )
    # Saves make the reads swing, and each save has a beginning and an end.
    if run.requested.checkpoint_size or not any(rates := _window_rates(run)):
        return None
    stalled = _client_stall(run) and "The client stalled too, so mend that first."
    mean, third = statistics.fmean(rates), len(rates) // 3
    early, late = statistics.fmean(rates[:third]), statistics.fmean(rates[-third:])
    if abs(late - early) > UNSTEADY * mean:
        remedy = (
            f"Let the {_subject(run)} settle with --warmup, and run for longer."
            if run.is_plain or run.training or run.mix or run.kvcache
            else f"See where it settles with {_more_work(run)}."
        )
        return (
            f"throughput {'rose' if late > early else 'fell'} from {early / mean:.0%} of its mean "
            f"in the first third to {late / mean:.0%} in the last",
            stalled or remedy,
        )
    if statistics.pstdev(rates) > UNSTEADY * mean:
        return (
            f"throughput swung between {min(rates) / mean:.0%} and {max(rates) / mean:.0%} "
            "of its mean",
            stalled
            or f"Stop other load on the {_subject(run)}, and use --repeat to see the spread.",
        )
    return None


def _fallback_engine(run: Run) -> Problem:
    if not (cause := run.evidence.io_uring_refusal):
        return None
    return (
        f"kernel AIO ran in place of io_uring, at more CPU per request: {cause}",
        "Allow io_uring as `iobench doctor` says, or accept AIO with --engine aio.",
    )


def _unverified_direct(run: Run) -> Problem:
    proof = run.evidence.cufile
    if not proof or run.memory_path != "direct" or proof.path in ("direct", "compat"):
        return None  # a direct run that was in compatibility mode has failed
    if proof.path == "gpu-bounce":
        return (
            "cuFile passed unaligned, sparse or routed requests through buffers of its own",
            "Use requests of a multiple of 4 KiB, on fully written files near the GPU.",
        )
    return (
        "cuFile's counters do not show that the bytes went straight to the GPU",
        "Use cuFile 1.15 to 1.20, whose counters iobench can read.",
    )


def _unpinned(run: Run) -> Problem:
    if cause := run.evidence.cuda_pin_refusal:
        return (
            f"CUDA would not pin the buffers, so the copies were blocking and staged: {cause}",
            "Lower --concurrency, or check the GPU with nvidia-smi.",
        )
    if not (cause := run.evidence.pin_refusal):
        return None
    return (
        f"{units.size(run.evidence.buffer_bytes)} of buffers could not all be registered, which "
        f"costs some CPU: {cause}",
        "Raise the limit with `ulimit -l unlimited`, Docker's `--ulimit memlock=-1`, or for a pod "
        "LimitMEMLOCK=infinity on its node's container runtime.",
    )


def _retries(run: Run) -> Problem:
    # A server may close the connections that wait for a save during training.
    idle = run.concurrency * (max(1, run.objects // run.checkpoint.ranks) if run.checkpoint else 1)
    if not run.retries and run.evidence.resent > max(idle, RESENT_SHARE * run.requests):
        return (
            f"the server hung up on {run.evidence.resent:,} requests, which were sent again",
            "Look at the logs of the server, and of any load balancer before it.",
        )
    if not run.retries:
        return None
    throttled = f" ({run.evidence.throttled:,} throttled)" if run.evidence.throttled else ""
    return (
        f"{units.counted(run.retries, 'attempt')} had to be repeated{throttled}, "
        "and the latencies include the waits",
        "Lower --concurrency or set --rate, and look at the storage's logs.",
    )


def _errors(run: Run) -> Problem:
    if not run.errors or not run.max_errors or run.status == "failed":
        return None
    causes = sorted(run.errors_by_cause.items(), key=lambda pair: -pair[1])
    named = ", ".join(f"{count:,} {cause}" for cause, count in causes[:_MOST_NAMED])
    return (
        f"{run.errors:,} of {run.errors + run.requests:,} requests failed "
        f"({named}{' and others' if causes[_MOST_NAMED:] else ''}), within --max-errors "
        f"{run.max_errors}{' for reads and writes together' if run.mix else ''}; "
        "their time counts, but they are in no bytes or latencies",
        "See when they came in the report's timeline, and look at the storage's logs.",
    )


def _client_stall(run: Run) -> Problem:
    if (seconds := run.evidence.stalled_seconds) < STALL_SECONDS:
        return None
    return (
        f"the client itself did not run for {units.seconds(seconds)}, which the latencies and the "
        "throughput include",
        "Check that nothing stops iobench, that the machine does not swap, and its CPU quota.",
    )


def _few_keys(run: Run) -> Problem:
    if not run.writes or run.tls is None or run.staging or run.passes <= 1 or not run.seconds:
        return None
    each_second, throttled = run.passes / run.seconds, run.evidence.throttled
    # A store that has the limit holds the rate just under it.
    if each_second <= KEY_WRITES_PER_SECOND * (0.5 if throttled else 1):
        return None
    size = sizes.mean(run.object_size or 0)
    keys = round(run.working_set / size if size else run.requests / run.passes)
    rate = keys * each_second
    if throttled and not run.rate and run.latency_ns.min and run.objects:
        unhindered = run.concurrency * run.nodes * 1e9 / run.latency_ns.min
        rate = max(rate, unhindered * run.objects / run.requests)
    needed = math.ceil(2 * rate / KEY_WRITES_PER_SECOND)  # twice, as writes do not come evenly
    needed += -needed % 10 ** max(len(str(needed)) - 2, 0)
    needed *= 2 if run.mix else 1  # a timed mix reads half of its objects
    more = f"Give --objects {needed}"
    if run.requested.working_set:
        more += f" and --working-set {math.ceil(needed * (size or 1) / units.MIB)}MiB"
    return (
        f"{units.counted(keys, 'key')} took {units.number(each_second)} writes a second each, and "
        "stores such as GCS and R2 throttle a key above one",
        f"{more} to stay under that.",
    )


def _old_versions(run: Run) -> Problem:
    if (removed := run.evidence.old_versions_removed) is None:
        return None
    return (
        f"to stay near --working-set, iobench listed versions and removed {removed:,} during the "
        "run, which loaded the storage and the first client node",
        "Leave out --working-set to have them removed after the run, or use a bucket without "
        "versioning.",
    )


def _other_interface(run: Run) -> Problem:
    lacking = [
        f"{units.size(share.confirmed_bytes)} of the {units.size(share.bytes)} credited to "
        f"{share.interface}"
        for share in run.per_interface
        if share.confirmed_bytes is not None and share.confirmed_bytes < SERVED_SHARE * share.bytes
    ]
    if not lacking:
        return None
    return (
        f"the kernel counted only {', and '.join(lacking)}, so the rest may have gone another way",
        "Check that the server is on another machine, and that no tc or eBPF rule redirects its "
        "traffic. Some drivers count a second late, which a longer run makes up for.",
    )


_CHECKS: dict[str, Callable[[Run], Problem]] = {
    "cached": _cached,
    "blank": _blank,
    "reread": _reread,
    "just-written": _just_written,
    "small-dataset": _small_dataset,
    "client-bound": _client_bound,
    "underfilled": _underfilled,
    "shared-host": _shared_host,
    "straggler": _straggler,
    "short-run": _short_run,
    "too-few-steps": _too_few_steps,
    "few-contexts": _few_contexts,
    "unsteady": _unsteady,
    "slow-tail": _slow_tail,
    "no-knee": _no_knee,
    "fallback-engine": _fallback_engine,
    "unpinned": _unpinned,
    "unverified-direct": _unverified_direct,
    "retries": _retries,
    "errors": _errors,
    "client-stall": _client_stall,
    "few-keys": _few_keys,
    "old-versions": _old_versions,
    "other-interface": _other_interface,
}
# These rest on one machine's counters, and one node's fault must not vanish in the sum.
_PER_NODE = (
    _cached,
    _blank,
    _client_bound,
    _underfilled,
    _slow_tail,
    _fallback_engine,
    _unpinned,
    _client_stall,
    _other_interface,
)
# These say that the figure may not be the storage's, so `null:` is spared them.
_NEED_STORAGE = (_cached, _reread, _just_written, _small_dataset, _client_bound, _underfilled)
_MOST_NAMED = 3


def _check_nodes(check: Callable[[Run], Problem], nodes: Mapping[str, Run]) -> Problem:
    found = {name: problem for name, run in nodes.items() if (problem := check(run))}
    if not found:
        return None
    names, (message, remedy) = list(found), next(iter(found.values()))
    return f"on {'every node' if len(found) == len(nodes) else _listed(names)}: {message}", remedy


def warnings_for(run: Run, nodes: Mapping[str, Run] | None = None) -> list[RunWarning]:
    """Return a run's warnings. `nodes` holds the runs that it was merged from, by node name."""
    warnings = []
    for code, check in _CHECKS.items():
        if run.has_no_storage and check in _NEED_STORAGE:
            continue
        per_node = nodes and len(nodes) > 1 and check in _PER_NODE
        problem = _check_nodes(check, nodes) if nodes and per_node else check(run)
        if check is _straggler and nodes and len(nodes) > 1:
            # Cards of one name are merged, which hides a single slow one among many nodes.
            problem = _check_nodes(_slow_interface, nodes) or problem
        if problem:
            warnings.append(RunWarning(code=code, message=problem[0], remedy=problem[1]))
    return warnings
