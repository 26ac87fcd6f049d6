"""The steps of `make gpu-check`, with those that say the most first."""

import os
from dataclasses import dataclass


@dataclass
class Step:
    name: str
    purpose: str
    seconds: float  # after which it is ended
    words: list  # for Python


def plan(bundle, data, device, *, rehearse):
    def measuring(name, purpose, seconds, command, target, options):
        words = ["-m", "gpu_check.measure", command, target, f"--device={device}"]
        return Step(name, purpose, seconds, [*words, *options.split(), f"--output={name}"])

    def figures(name, purpose, seconds):
        words = ["-m", "gpu_check.figures", name, data, device, *["small"] * rehearse]
        return Step(name, purpose, seconds, words)

    stored = "--size=1MiB --objects=16" if rehearse else "--size=64MiB --objects=32"
    timed = "--duration=0.1s --repeat=2" if rehearse else "--duration=3s --repeat=3"
    brief = "--duration=0.1s --repeat=2" if rehearse else "--duration=1s --repeat=3"
    few = "--size=1MiB --objects=8" if rehearse else "--size=16MiB --objects=32"
    training = "--size=2MiB --batch=8 --step-time=20ms --objects=128 --duration=" + (
        "0.2s" if rehearse else "3s"
    )
    tests = ["-m", "pytest", bundle / "tests" / "gpu", "-p", "no:cacheprovider", "-v"]
    tests += ["-k", "stand-in"] if rehearse else ["-m", "gpu"]
    tests += ["--numprocesses", min(8, len(os.sched_getaffinity(0)))]
    return [
        Step("doctor", "Describes the machine", 40, ["-m", "iobench", "doctor", data]),
        figures("modes", "Tries cuFile in both of its modes", 60),
        Step("tests", "Runs the hardware tests", 200 if rehearse else 120, tests),
        measuring(
            "get-verified", "Reads on every path, and checks every byte", 60,
            "get", data, f"{few} --verify --repeat=2",
        ),
        measuring(
            "put-verified", "Writes on every path, and checks every byte", 60,
            "put", data, f"{few} --verify --repeat=2",
        ),
        figures("copies", "Sets `bounce` beside the pinned copy rate", 50),
        figures("arrays", "Reads into CuPy and PyTorch arrays, beside KvikIO", 70),
        measuring("null", "Compares the paths with no storage", 40, "get", "null:", brief),
        measuring("get", "Compares the paths on the target", 100, "get", data, f"{stored} {timed}"),
        measuring("train", "Feeds an emulated training on every path", 50, "train", data, training),
        figures("registration", "Times both ways to register buffers with cuFile", 40),
    ]  # fmt: skip
