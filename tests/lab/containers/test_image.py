"""The Containerfile's image, with no capabilities, a read-only root and no network."""

import errno
import json

import pytest
from support import containers, seccomp

pytestmark = pytest.mark.lab("containers")
SMALL = ("--objects=8", "--size=1MiB")
COMPILE = """
from importlib import resources
from iobench.memory import cufile, cupy_arrays
nvrtc = cupy_arrays.require_cupy().cuda.nvrtc
cufile._library()
code = resources.files("iobench.memory").joinpath("kernels.cu").read_text()
program = nvrtc.createProgram(code, "kernels.cu", [], [])
nvrtc.compileProgram(program, ["-arch=sm_90"])
print(nvrtc.getVersion()[0], bool(nvrtc.getCUBIN(program)))
"""


@pytest.fixture
def work(disk):
    (disk / "work").mkdir()
    (disk / "work").chmod(0o777)
    return disk / "work"


@pytest.fixture
def start(image, stack, disk, target, work):
    target.chmod(0o777)
    mounts = {"/data": (target, "rw"), "/work": (work, "rw")}

    def start(*args, image=image, mounts=mounts, **options):
        return stack.enter_context(containers.running(image, disk, args, mounts=mounts, **options))

    return start


def result_in(work):
    (path,) = work.glob("reports/*/result.json")
    return json.loads(path.read_text())


def warnings_in(work):
    return {each["code"]: each for each in result_in(work)["runs"][-1]["warnings"]}


@pytest.mark.parametrize(
    ("profile", "engine"),
    [(seccomp.PODMAN_PROFILE, "aio"), (seccomp.IOBENCH_PROFILE, "io_uring")],
    ids=["default-profile", "iobench-profile"],
)
def test_buildah_builds_the_image_and_runs_it_as_an_ordinary_user(
    buildah, image, target, work, profile, engine
):
    target.chmod(0o777)
    container = buildah.container("iobench", f"--security-opt=seccomp={profile}")
    run = ("run", "--isolation=chroot", f"--volume={target}:/data", f"--volume={work}:/work")
    assert buildah(*run, container, "id", "-u") == "1000"
    assert "GET:" in buildah(*run, container, "iobench", "get", "/data", *SMALL)
    assert result_in(work)["runs"][-1]["engine"] == engine


def test_the_image_holds_no_compiler_and_no_host_keys(start):
    script = "command -v gcc; ls /etc/ssh | grep host"
    assert start("-c", script, command=["sh"]).finish(status=1) == ""


@pytest.mark.parametrize(
    "command",
    [
        "get --objects=8 --size=1MiB --verify --concurrency=1,2,4",
        "put --objects=8 --size=1MiB",
        "mixed --objects=8 --size=1MiB --duration=1s",
        "train --workload=cosmoflow --gpus=1 --working-set=32MiB --duration=2s",
        "checkpoint --size=16MiB",
        "stage /opt/iobench/bin",
    ],
    ids=lambda command: command.split()[0],
)
def test_a_user_with_no_name_no_home_and_no_tmp_measures(start, work, target, command):
    log = start(*command.split(), "/data", user=(54321, 0)).finish()
    result = result_in(work)
    assert result["complete"] and {run["engine"] for run in result["runs"]} == {"io_uring"}
    assert "atplotlib" not in log
    assert command.startswith("stage") or not list(target.iterdir())
    assert not command.startswith("get") or list(work.glob("reports/*/*.svg"))


@pytest.mark.parametrize(("command", "said"), [("doctor", "io_uring"), ("clean", "nothing to")])
def test_a_user_with_no_name_no_home_and_no_tmp_runs(start, command, said):
    assert said in start(command, "/data", user=(54321, 0)).finish()


def test_a_report_with_nowhere_to_go_is_refused_before_measuring(start, target):
    log = start("get", "/data", *SMALL, mounts={"/data": (target, "rw")}).finish(status=2)
    assert "/work is not writable" in log and "--output" in log


def test_a_volume_of_another_user_is_refused_with_this_users_number(start, target):
    target.chmod(0o755)
    log = start("get", "/data", *SMALL).finish(status=2)
    assert "/data" in log and "1000" in log, log


def test_the_containers_own_overlay_filesystem_is_measured_and_named(start, work):
    start("get", "/var/tmp", *SMALL, "--verify", read_only=False).finish()
    assert result_in(work)["system"]["targets"][0]["filesystem"] == "overlay"
    assert "cached" not in warnings_in(work)


def test_sigterm_to_process_1_stops_saves_and_cleans(start, work, target):
    container = start("get", "/data", *SMALL, "--duration=10m", "--rate=20/s")
    container.await_true(lambda: list(work.glob("reports/*/result.json")))
    container.signal("TERM")
    container.finish(status=130)
    assert not result_in(work)["complete"] and not list(target.iterdir())


@pytest.mark.parametrize(
    ("error_number", "cause"),
    [(errno.EPERM, "denies it"), (errno.ENOSYS, "filter hides it")],
    ids=["as-docker-and-containerd", "as-podman"],
)
def test_a_default_seccomp_profile_gives_aio_and_the_cause(start, work, error_number, cause):
    profile = seccomp.default_profile(error_number)
    start("get", "/data", *SMALL, profile=profile).finish()
    assert result_in(work)["runs"][-1]["engine"] == "aio"
    assert cause in warnings_in(work)["fallback-engine"]["message"]
    assert "seccomp/iobench.json" in start("doctor", "/data", profile=profile).finish()


def test_iobenchs_seccomp_profile_refuses_new_namespaces(start):
    log = start("--user", "true", command=["unshare"]).finish(status=1)
    assert "Function not implemented" in log


@pytest.mark.parametrize("memlock_bytes", [64 << 10, 8 << 20], ids=["64KiB", "8MiB"])
def test_a_low_memlock_limit_measures_and_warns(start, work, memlock_bytes):
    start("get", "/data", "--objects=32", "--size=4MiB", memlock_bytes=memlock_bytes).finish()
    assert result_in(work)["runs"][-1]["bytes"] == 128 << 20
    assert "may lock only" in warnings_in(work)["unpinned"]["message"]


def test_four_ranks_run_in_the_usual_64_mib_of_dev_shm(start, work):
    start("get", "/data", *SMALL, "--nodes=4").finish()
    assert result_in(work)["runs"][-1]["nodes"] == 4


@pytest.fixture(params=[12, 13])
def cuda_variant(request, buildah):
    """Return the version of CUDA and its image, which is too large to keep."""
    name, others = f"cuda{request.param}", len(buildah.containers)
    buildah.build(name, f"--build-arg=CUDA={request.param}")
    yield request.param, containers.Image.mounted(buildah, name)
    buildah.remove_containers(keep=others)
    buildah("rmi", name)


def test_the_cuda_variant_has_cupy_and_cufile_and_asks_for_a_gpu(start, cuda_variant):
    version, image = cuda_variant
    assert start("-c", COMPILE, command=["python"], image=image).finish() == f"{version} True\n"
    log = start("get", "/data", *SMALL, "--device=cuda", image=image).finish(status=2)
    assert "NVIDIA GPU" in log
