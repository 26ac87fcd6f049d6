"""Stores whose capacity is known by construction, simulated in steps of time. Nothing is measured.

`python -m support.simulated_store` prints the table of docs/method.md.
"""

import heapq
import math
import random
from collections import Counter
from dataclasses import dataclass

from iobench.analysis import gpu_search, knee, steadiness
from iobench.analysis import steps as step_rules
from iobench.results.workloads import GpuProbe, Training

TICK = 0.1
THRESHOLD = 0.9


@dataclass
class Store:
    """It serves `slots` requests at once, in `latency` seconds each."""

    random: random.Random
    slots: int
    latency: float
    noise: float  # the deviation of its speed at any moment
    memory: float  # seconds over which that noise is correlated
    drift: float  # how far its speed swings, over minutes
    seconds_between_holds: float  # a held request takes up to 2 s
    now: float = 0.0
    level: float = 0.0

    @classmethod
    def drawn(cls, seed, *, disturbed=True):
        draw = random.Random(seed)
        slots, latency = round(2 ** draw.uniform(1, 7)), 10 ** draw.uniform(-3, -1.5)
        if not disturbed:
            return cls(draw, slots, latency, 0, 1, 0, math.inf)
        noise, memory, drift = draw.uniform(0.02, 0.15), draw.uniform(0.1, 1), draw.uniform(0, 0.04)
        return cls(draw, slots, latency, noise, memory, drift, draw.uniform(30, 120))

    def __post_init__(self):
        self.phase = self.random.uniform(0, 2 * math.pi)
        self.level = self.random.gauss(0, 1)

    @property
    def capacity(self):
        return self.slots / self.latency

    def tick(self):
        """Return the share of its capacity that it has now, and for how long a request is held."""
        self.now += TICK
        kept = math.exp(-TICK / self.memory)
        self.level = kept * self.level + math.sqrt(1 - kept**2) * self.random.gauss(0, 1)
        drift = self.drift * math.sin(self.phase + 2 * math.pi * self.now / 300)
        holds = self.random.random() < TICK / self.seconds_between_holds
        return max(0.05, 1 + self.noise * self.level + drift), holds * self.random.uniform(0.2, 2)

    def timeline(self, seconds):
        return [self.capacity * TICK * self.tick()[0] for _ in range(round(seconds / TICK))]

    def read(self, concurrency, seconds):
        """Return a timed run's requests per second. It ends with its last held request."""
        done, held_until = 0.0, []
        for tick in range(round(seconds / TICK)):
            speed, hold = self.tick()
            held_until += [tick * TICK + hold] if hold else []
            free = concurrency - sum(until > tick * TICK for until in held_until)
            done += min(max(free, 0), self.slots) / self.latency * speed * TICK
        return done / max([seconds, *held_until])

    def train(self, demand, seconds):
        """Return the utilisation of GPUs that need `demand` requests a second, with 0.3 s ahead."""
        ahead, used, held_for = 0.0, 0.0, 0.0
        for _ in range(round(seconds / TICK)):
            speed, hold = self.tick()
            ahead = min(ahead + self.capacity * speed * TICK, 3 * demand * TICK)
            held_for = max(held_for - TICK, hold - 2 * TICK)
            taken = 0 if held_for > 0 else min(ahead, demand * TICK)
            ahead, used = ahead - taken, used + taken
        return used / (demand * seconds)


def knee_is_found(store):
    probes = knee.search(
        1, lambda depth: (0.0, store.read(depth, knee.TRIAL_SECONDS)), lambda depth: depth <= 1024
    )
    truth = 2 ** math.ceil(math.log2(0.95 * store.slots))
    return not knee.why_none(probes) and truth / 2 <= knee.knee_of(probes) <= 2 * truth


def gpus_are_found(store):
    """Also return whether more were called fed than the store could feed, by over 10%."""
    fully_fed, last = 2 ** store.random.uniform(3.5, 9), None

    def run(gpus, seconds):
        nonlocal last
        busy = store.train(gpus * store.capacity / fully_fed, seconds)
        last = GpuProbe(gpus=gpus, utilization=busy, delivered_bytes_per_second=0)
        return last

    found = gpu_search.search(THRESHOLD, lambda n: run(n, 1), lambda n, *_: run(n, 30))
    error, fed = found / int(fully_fed / THRESHOLD) - 1, last.utilization >= THRESHOLD
    return fed and abs(error) <= 0.1, fed and error > 0.1


def _steps(store, batch, step_seconds, prefetch, steps):
    """Follow each request of a training run, as the engine's step clock does."""
    free_slots, ends, last_read, stall = [0.0] * store.slots, [], 0.0, 0.0
    for step in range(steps):
        sent, arrived = ends[step - prefetch - 1] if step > prefetch else 0.0, 0.0
        for _ in range(batch):
            done = max(sent, free_slots[0]) + store.latency / store.tick()[0]
            heapq.heapreplace(free_slots, done)
            arrived = max(arrived, done)
        stall += max(0.0, arrived - ends[-1]) if ends else 0.0
        ends.append(max([arrived, *ends[-1:]]) + step_seconds)
        last_read = max(last_read, arrived)
    figures = Training(
        workload=None,
        gpu_model=None,
        batch=batch,
        prefetch=prefetch,
        step_seconds=step_seconds,
        estimated_step_range=None,
        threshold=THRESHOLD,
        sample_bytes=1,
        steps=steps,
        samples_read=steps * batch,
        compute_seconds=(steps - 1) * step_seconds,
        stall_seconds=stall,
    )
    return figures, last_read


def starved_gpus_pass(store):
    """Return whether any run, however short, passes GPUs that can be at most 20% to 70% busy."""
    draw = store.random
    batch, prefetch = draw.choice([1, 2, 8]), draw.choice([0, 1, 2, 8, 32])
    supply = min(store.slots, batch * (prefetch + 1)) / store.latency
    step_seconds = batch / supply * draw.uniform(0.2, 0.7)
    for steps in (2, 3, 5, 8, 13, 34, 89):
        figures, seconds = _steps(store, batch, step_seconds, prefetch, steps)
        has_verdict = steps >= step_rules.fewest_steps(prefetch)
        if has_verdict and step_rules.utilization(figures, 1, seconds) >= THRESHOLD:
            return True
    return False


def interval_covers(store):
    """The truth is the store's mean speed without noise, over the time of the run."""
    seconds = store.random.choice([3, 10, 30, 60])
    points = store.timeline(seconds)
    times = [TICK * (index + 1) for index in range(len(points))]
    drift = sum(math.sin(store.phase + 2 * math.pi * at / 300) for at in times) / len(times)
    truth, mean = store.capacity * TICK * (1 + store.drift * drift), sum(points) / len(points)
    return abs(mean - truth) <= (steadiness.relative_margin(points) + 1e-9) * mean


def outcomes(seeds, *, disturbed=True):
    """Count the stores on which each conclusion was right, and those with a false pass."""
    counts = Counter()
    for seed in seeds:
        stores = (Store.drawn(seed, disturbed=disturbed) for _ in range(4))
        counts["knee"] += knee_is_found(next(stores))
        found, too_many = gpus_are_found(next(stores))
        counts["gpus"] += found
        counts["false pass"] += too_many or starved_gpus_pass(next(stores))
        counts["interval"] += interval_covers(next(stores))
    return counts


if __name__ == "__main__":
    for disturbed in (False, True):
        print(
            "disturbed" if disturbed else "quiet", dict(outcomes(range(200), disturbed=disturbed))
        )
