"""The real CUDA and cuFile code, on the stand-in, and with `pytest -m gpu` on hardware."""

import base64
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from gpu.programs import SMALL, measured, program
from support import needs
from support.cli import contents, object_files, wait_for_progress
from support.native import ROOT
from support.scripted_s3 import error, scripted_s3

import iobench

MIB = 2**20


@pytest.mark.parametrize("op", ["get", "put"])
def test_every_path_moves_the_right_bytes(cli, target, direct_io, gpu, engine, op):
    sizes = [0, 1, 70_001, 4 * MIB + 4099]
    done = cli(
        *(op, target, "--device=cuda:0", "--memory-path=all", "--verify", "--objects=2"),
        *(
            "--size",
            ",".join(map(str, sizes)),
            "--request-size=16M",
            "--concurrency=2",
            "--engine",
            engine,
        ),
    )
    assert [run["bytes"] for run in done.result["runs"]] == [
        2 * run["size"] for run in done.result["runs"]
    ]
    assert set(measured(done)) >= {"bounce", "pageable", "mapped"}
    assert "direct" in measured(done) or (gpu == "hardware" and "Skipping" in done.err)
    assert "GPU memory, by path" in done.out and "mapped host" in done.out
    assert ("Stand-in" in measured(done)["bounce"]["per_gpu"][0]["name"]) == (gpu == "stand-in")


@pytest.mark.parametrize("op", ["get", "put"])
def test_s3_works_on_every_path_but_direct(cli, gpu, op):
    with scripted_s3() as s3:
        s3.on(op, error(503, "SlowDown"), times=1)
        words = (op, "s3://bucket", "--endpoint", s3.endpoint, "--device=cuda:0", "--objects=2")
        done = cli(*words, "--size=4200001", "--memory-path=all", "--verify", "--concurrency=2")
        assert {run["bytes"] for run in done.result["runs"]} == {8_400_002}
        assert list(measured(done)) == ["bounce", "pageable", "mapped"]
        assert "S3 over RDMA" in cli(*words, "--memory-path=direct", status=2).err
        assert not s3.objects


@pytest.mark.parametrize("path", ["bounce", "pageable", "mapped", "compat"])
def test_verify_finds_a_flipped_bit_in_the_destination(cli, target, direct_io, no_compat, path):
    needs.require(path != "compat" or not no_compat, f"cuFile ({no_compat})")
    iobench.put(target, objects=6, size=20000, dataset="d")
    data = bytearray((victim := object_files(target)[3]).read_bytes())
    data[12345] ^= 1
    victim.write_bytes(data)
    done = cli("get", target, *SMALL, "--dataset=d", "--verify", "--memory-path", path, status=1)
    assert f"wrong bytes in {victim} at offset 12345\n" in done.err


def test_kernels_and_the_cpu_agree_on_data_that_varies(cli, target, direct_io, gpu):
    varied = "--size=1..100KiB", "--objects=30", "--compress-ratio=3", "--dedupe-ratio=2"
    on_gpu = "--dataset=d", "--device=cuda:0", "--concurrency=2", "--request-size=12KiB"
    cli("put", target, *varied, *on_gpu)
    assert iobench.get(target, dataset="d", verify=True).runs[0].objects == 30
    runs = measured(cli("get", target, *on_gpu, "--verify", "--memory-path=all"))
    assert len(runs) >= 3 and all(run["evidence"]["checked_on_gpu"] for run in runs.values())
    victim = max(target.glob("iobench-d/sizes-*/*/*"), key=lambda path: path.stat().st_size)
    data = bytearray(victim.read_bytes())
    assert data[15000] == 0
    data[15000] = 1
    victim.write_bytes(data)
    done = cli("get", target, *on_gpu, "--verify", status=1)
    assert f"wrong bytes in {victim} at offset 15000\n" in done.err


def test_a_checksum_covers_all_the_pieces_that_a_gpu_made(cli, gpu, s3):
    words = "--device=cuda:0", "--objects=1", "--size=4100KiB", "--checksum=crc32c"
    cli("put", "s3://bucket", "--endpoint", s3.endpoint, *words)
    [sent], table, crc = s3.seen("put"), list(range(256)), 0xFFFFFFFF
    for _ in range(8):
        table = [each >> 1 ^ (each & 1) * 0x82F63B78 for each in table]
    for byte in sent.body:
        crc = table[crc & 255 ^ byte] ^ crc >> 8
    expected = base64.b64encode((crc ^ 0xFFFFFFFF).to_bytes(4, "big")).decode()
    assert sent.headers["x-amz-checksum-crc32c"] == expected


def test_the_direct_path_checks_both_ends_on_the_gpu(cli, target, stand_in):
    iobench.put(target, objects=6, size=20000, dataset="d")
    data = bytearray((victim := object_files(target)[3]).read_bytes())
    data[-1] ^= 1
    victim.write_bytes(data)
    done = cli("get", target, *SMALL, "--dataset=d", "--memory-path=direct", status=1)
    assert "at offset 19999\n" in done.err


def test_read_into_fills_a_cupy_array_and_nothing_around_it(target, gpu):
    (target / "data").write_bytes(os.urandom(5 * MIB + 3))
    text = """
import cupy, iobench, numpy, sys
data = open(sys.argv[1], "rb").read()
with cupy.cuda.Device(0):
    array = cupy.empty(len(data) + 20, "uint8")
    array.set(numpy.full(len(data) + 20, 7, "uint8"))
    assert iobench.read_into(array[3:], sys.argv[1]) == len(data)
    print(array.get().tobytes() == b"\\7" * 3 + data + b"\\7" * 17)
"""
    assert program(text, target / "data") == "True\n"


def test_doctor_measures_copies_to_each_gpu(cli, target, gpu):
    found = json.loads(cli("doctor", target, "--json").out)
    assert len(found["ceilings"]["gpu_copy"]) == len(found["system"]["cuda_gpus"]) > 0
    assert all(rate["pinned_bytes_per_second"] > 0 for rate in found["ceilings"]["gpu_copy"])


def test_doctor_tells_unified_memory_and_a_missing_gds(cli, target, stand_in):
    stand_in("integrated=1 coherent=1 cuFileDriverOpen=5001")
    out = " ".join(cli("doctor", target).out.split())
    assert "unified memory (shared)" in out and "cuFile error 5001" in out and "from pinned" in out


def test_the_stand_in_catches_a_slot_that_is_freed_before_its_copy_is_done(cli, target, stand_in):
    stand_in("hasty=1 delay_us=5000")
    cli("get", target, *SMALL)
    assert "a source changed in flight" in stand_in.violations.read_text()
    stand_in.violations.write_text("")


def test_a_request_is_done_when_its_copy_is_and_reads_go_on_meanwhile(cli, target, stand_in):
    stand_in("delay_us=20000")
    run = cli("get", target, *SMALL, "--threads=1").run
    assert run["latency_ns"]["min"] >= 2e7 and run["evidence"]["mean_in_flight"] > 2


@pytest.mark.parametrize(("paths", "times"), [("bounce,pageable,direct", 0), ("all", 4)])
def test_every_path_runs_the_consumer_when_mapped_is_compared(target, stand_in, paths, times):
    text = """
import ctypes, cupy, iobench, sys
iobench.get(sys.argv[1], device="cuda", memory_path=sys.argv[2], objects=3, size=5000)
print(ctypes.c_uint64.in_dll(cupy.kernels, "consume_bytes").value)
"""
    assert int(program(text, target, paths)) == times * 15000


@pytest.mark.parametrize(
    ("paths", "times"), [("bounce,pageable", 0), ("all", 4), ("bounce,compat", 2)]
)
def test_every_path_checks_on_the_gpu_when_cufile_is_compared(target, stand_in, paths, times):
    text = """
import ctypes, cupy, iobench, sys
runs = iobench.get(sys.argv[1], device="cuda", memory_path=sys.argv[2], objects=3, size=5000).runs
print(ctypes.c_uint64.in_dll(cupy.kernels, "check_ends_bytes").value)
print(sum(run.evidence.checked_on_gpu for run in runs))
"""
    assert program(text, target, paths).split() == [str(times * 15000), str(times)]


def test_several_small_copies_are_completed_at_once(stand_in):
    text = """
import ctypes, iobench
iobench.get("null:", device="cuda", objects=256, size=4096, threads=1)
print(ctypes.CDLL("libcuda.so.1").stand_in_copies_per_event())
"""
    assert int(program(text)) >= 4


@pytest.mark.parametrize("op", ["get", "put"])
def test_null_feeds_every_path_that_needs_no_file(cli, gpu, op):
    done = cli(op, "null:", *SMALL, "--memory-path=all")
    assert {path: run["bytes"] for path, run in measured(done).items()} == dict.fromkeys(
        ("bounce", "pageable", "mapped"), 120000
    )
    assert "without storage" in done.out and "driver's spinning" in done.out


@pytest.mark.parametrize(
    ("op", "switches", "proof"),
    [
        ("get", "", "direct"),
        ("put", "p2p=1", "direct"),
        ("get", "version=1150 most=4096", "direct"),
        ("put", "version=1150", "direct"),
        ("get", "version=1990", "unverified"),
        ("get", "most=512", "gpu-bounce"),
    ],
)
def test_direct_is_claimed_only_on_cufiles_own_counts(cli, target, stand_in, op, switches, proof):
    stand_in(switches)
    done = cli(op, target, *SMALL, "--memory-path=bounce,direct")
    assert (done.run["evidence"]["cufile"]["path"], done.run["bytes"]) == (proof, 120_000)
    assert ("unverified-direct" in done.warnings) == (proof != "direct")
    assert ("Here the bounce costs" in done.out) == (proof == "direct")
    assert [path.name for path in cli.folder.iterdir()] == ["reports"]


def test_compatibility_mode_fails_the_run(cli, target, stand_in):
    stand_in("posix=1")
    done = cli("get", target, *SMALL, "--memory-path=direct", status=1)
    assert done.run["status"] == "failed" and "100% of the requests through host memory" in done.err
    assert "GET:" not in done.out


@pytest.mark.parametrize(
    ("switches", "cause"),
    [("cuFileDriverOpen=5001", "error 5001"), ("stubborn=1", "insists on compat")],
)
def test_without_gds_direct_is_refused_by_name_and_skipped_by_all(
    cli, target, stand_in, switches, cause
):
    stand_in(switches)
    assert cause in cli("get", target, *SMALL, "--memory-path=direct", status=2).err
    assert not contents(target)
    done = cli("get", target, *SMALL, "--memory-path=all")
    assert cause in done.err and "direct" not in measured(done)


@pytest.mark.parametrize(
    "switches", ["cuFileHandleRegister=5008", "cuFileBufRegister=5016", "posix=1"]
)
def test_all_skips_a_direct_path_that_fails_only_when_it_is_tried(cli, target, stand_in, switches):
    stand_in(switches)
    done = cli("get", target, *SMALL, "--memory-path=all", "--repeat=2")
    assert [run["memory_path"] for run in done.result["runs"][1:]] == [
        "bounce",
        "pageable",
        "mapped",
    ] * 2
    assert done.result["plan"][-1].startswith("Skipping the memory path direct on cuda")


@pytest.mark.parametrize("coherent", [0, 1])
def test_mapped_stands_in_for_direct_only_on_unified_memory(cli, target, stand_in, coherent):
    stand_in(f"coherent={coherent}")
    out = cli("get", target, *SMALL, "--memory-path=bounce,mapped").out
    assert ("against mapped host memory" in out) == coherent


def test_a_cufile_that_hangs_is_given_up(stand_in):
    stand_in("hang=60")
    text = """
from iobench.memory import cufile
cufile.PROBE_SECONDS = 1
print(cufile.obstacle(compat=False))
"""
    assert "did not open within 1 s" in program(text)


@pytest.mark.parametrize(
    ("switches", "device", "cause"),
    [
        ("cuInit=100", "cuda", "NVIDIA GPU"),
        ("no_cupy", "cuda", "CuPy"),
        ("", "cuda:1", "are cuda:0"),
    ],
)
def test_what_is_missing_is_named_before_anything_is_written(
    cli, target, stand_in, switches, device, cause
):
    stand_in(switches)
    assert cause in cli("get", target, "--device", device, status=2).err
    assert not contents(target) and not contents(cli.folder)


def test_cuda_without_a_gpu_is_refused(cli, target):
    done = cli(
        "get", target, "--device=cuda", status=2, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )
    assert "NVIDIA GPU" in done.err and not contents(target)


@pytest.mark.parametrize(
    ("op", "path", "switches", "cause"),
    [
        ("get", "bounce", "fault_at=9", "CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("put", "bounce", "cuMemcpyDtoHAsync_v2=2 after=3", "(2)"),
        ("get", "pageable", "cuMemcpyHtoD_v2=2 after=3", "(2)"),
        ("get", "mapped", "cuEventRecord=2 after=3", "(2)"),
        ("get", "bounce", "cuEventQuery=2 after=3", "(2)"),
        ("get", "mapped", "cuMemHostRegister_v2=2", "cannot set up the mapped path"),
        ("get", "direct", "cuFileBufRegister=5016", "limit on pinned GPU memory"),
        ("get", "direct", "cuFileHandleRegister=5008 after=2", "filesystem is not supported"),
        ("get", "direct", "cuFileRead=5 after=3", "Input/output error"),
        ("get", "direct", "cuFileRead=5049", "would need compatibility mode"),
    ],
)
def test_a_gpu_fault_fails_the_run_in_good_order(cli, target, stand_in, op, path, switches, cause):
    stand_in(switches)
    assert cause in cli(op, target, *SMALL, "--memory-path", path, status=1).err
    assert not contents(target)


def test_refused_pinning_is_a_warning_and_the_bytes_still_arrive(cli, target, stand_in):
    stand_in("cuMemHostRegister_v2=2")
    done = cli("get", target, *SMALL, "--verify")
    assert "CUDA would not pin" in done.warnings["unpinned"] and done.run["bytes"] == 120_000


def test_a_signal_leaves_nothing_in_flight_on_the_gpu(cli, target, direct_io, gpu):
    process = cli.start("get", target, *SMALL, "--duration=1h")
    wait_for_progress(process, "get")
    process.terminate()
    assert cli.finish(process, status=130).run["bytes"] > 0


def test_each_gpu_serves_the_targets_paired_with_it(cli, target, stand_in):
    stand_in("gpus=3")
    for name in "ab":
        (target / name).mkdir()
    words = ("get", target / "a", target / "b", *SMALL[1:], "--device=cuda:1-2", "--verify")
    done = cli(*words)
    assert f"cuda:2 (Stand-in, not a GPU) is paired with {target}/b." in done.err
    assert [(gpu["device"], gpu["bytes"]) for gpu in done.run["per_gpu"]] == [
        ("cuda:1", 60_000),
        ("cuda:2", 60_000),
    ]
    assert "2 GPUs need" in cli(*words, "--threads=1", status=2).err


@pytest.mark.gpu
@pytest.mark.parametrize(("header", "macro"), [("cuda.h", "OF_CUDA"), ("cufile.h", "OF_CUFILE")])
def test_our_declarations_agree_with_nvidias_headers(header, macro):
    needs.require_programs("cc", package="gcc")
    folders = [
        Path("/usr/local/cuda/include"),
        *(f for p in sys.path for f in Path(p).glob("nvidia/*/include")),
    ]
    for name in (header, "cuda.h"):
        needs.require(any((folder / name).exists() for folder in folders), needs.CUDA_HEADERS)
    flags = ["-fsyntax-only", "-Werror=incompatible-pointer-types", f"-D{macro}", f"-I{ROOT}/csrc"]
    source = Path(__file__).with_name("declarations.c")
    assert subprocess.run(["cc", *flags, *(f"-I{f}" for f in folders), source]).returncode == 0


def test_blank_data_is_found_on_every_path(cli, target, direct_io, gpu):
    (target / "blank").write_bytes(bytes(MIB + 1))
    (target / "real").write_bytes((bytes(4095) + b"\1") * 256)
    (target / "part").write_bytes(b"x" * 2**15 + bytes(7 * 2**15))
    words = ("--device=cuda:0", "--memory-path=all", "--concurrency=3", "--request-size=256K")
    runs = measured(cli("get", target / "blank", target / "real", target / "part", *words))
    assert len(runs) >= 3
    for run in runs.values():
        assert [share["zero_bytes"] for share in run["per_target"]] == [MIB + 1, 0, 7 * 2**15]
