"""The pods that the API server admits, run from the image in network namespaces.

Only the amount of data, the duration and the S3 endpoint differ from the manifests.
"""

import json
import os
import socket
from dataclasses import dataclass

import pytest
from support import containers, hosts, images, kubernetes, needs, seccomp, servers
from support.cli import object_files, wait_until
from support.native import ROOT

pytestmark = pytest.mark.lab("kubernetes")
SMALL = ("--size=1MiB", "--objects=16", "--duration=1s")
ENDLESS = ("--nodes=2", "--duration=10m", "--rate=20/s")


@pytest.fixture(scope="module")
def image():
    with images.buildah() as buildah:
        yield containers.Image.mounted(buildah, buildah.build("iobench"))


@pytest.fixture
def kubelet(image, disk, stack, target):
    made = kubernetes.Kubelet(image, disk, stack)
    made.sources["iobench-data"] = target
    os.chown(target, 1000, 1000)
    return made


@dataclass
class Rehearsal:
    """A job whose pods the server has admitted. The first of them has the command."""

    kubelet: kubernetes.Kubelet
    pods: list
    names: list  # of the workers
    network: hosts.Hosts | None = None

    def start(self, *args, in_dns=True):
        main = self.pods[0]["containers"][0]
        last_of_each = {word.partition("=")[0]: word for word in (*main["args"], *SMALL, *args)}
        main["args"] = list(last_of_each.values())
        started = []
        for index, pod in reversed(list(enumerate(self.pods))):
            address = self.network.addresses[index]
            started.insert(0, self.kubelet.start(pod, self.network.namespace(index), address))
            if probe := pod["containers"][0].get("readinessProbe"):
                wait_until(lambda to=(address, probe["tcpSocket"]["port"]): listens(to), 60)
        if in_dns:
            self.publish_names()
        return started

    def publish_names(self):
        with self.kubelet.hosts_file.open("a") as file:
            for address, name in zip(self.network.addresses[1:], self.names, strict=True):
                file.write(f"{address} {name} {name.partition('.')[0]}\n")

    def use_minio(self, stack, folder):
        server = stack.enter_context(servers.minio(folder, address=hosts.HUB))
        server.client.create_bucket(Bucket="bench")
        keys = "".join(f"{name.lower()} = {key}\n" for name, key in servers.OUR_KEYS.items())
        self.kubelet.provide("iobench-s3", {"credentials": f"[default]\n{keys}"})
        (endpoint,) = (e for e in self.pods[0]["containers"][0]["env"] if "ENDPOINT" in e["name"])
        endpoint["value"] = server.endpoint
        return server


def listens(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


@pytest.fixture
def rehearse(api, kubelet, stack, disk):
    def prepare(manifest, *components):
        job = api.workload(manifest, *components)
        if job["kind"] == "Job":
            pods, names = [job["spec"]["template"]["spec"]], []
        else:
            needs.require_programs("ssh-keygen", package="openssh-client")
            launcher, workers, hostfile = kubernetes.pods_of(job)
            pods, names = [launcher, *workers], [n.split(":")[0] for n in hostfile.split()]
            kubelet.provide("iobench-config", {"hostfile": hostfile})
            kubelet.provide("iobench-ssh", kubernetes.ssh_secret(disk))
        rehearsal = Rehearsal(kubelet, list(map(api.pod, pods)), names)
        rehearsal.network = stack.enter_context(hosts.hosts_on_a_hub(disk / "hosts", len(pods)))
        return rehearsal

    return prepare


def await_reading(launcher):
    launcher.await_true(lambda: "\nget" in launcher.log)


def measured(pod, folder):
    log = pod["iobench"].finish()
    result = kubernetes.report_of(pod, folder)
    assert result["complete"] and "GET" in log and "atplotlib" not in log
    return [run for run in result["runs"] if run["phase"] == "measure"]


@pytest.mark.parametrize("manifest", ["job.yaml", "mpijob.yaml"])
@pytest.mark.parametrize(
    ("components", "engine"),
    [(["new-volume"], "aio"), (["existing-volume", "io-uring"], "io_uring")],
    ids=["a-new-volume-with-aio", "a-claim-with-io-uring"],
)
def test_a_volume_is_measured_and_the_report_comes_out(
    rehearse, kubelet, target, tmp_path, manifest, components, engine
):
    runs = measured(rehearse(manifest, *components).start()[0], tmp_path)
    assert [run["nodes"] for run in runs] == ([1] if manifest == "job.yaml" else [1, 2])
    assert {run["engine"] for run in runs} == {engine}
    assert not any(list(volume.iterdir()) for volume in (target, *kubelet.new_volumes))


@pytest.mark.parametrize("manifest", ["job.yaml", "mpijob.yaml"])
def test_s3_is_measured_with_keys_from_a_secret(rehearse, stack, tmp_path, manifest):
    rehearsal = rehearse(manifest, "s3", "io-uring")
    server = rehearsal.use_minio(stack, tmp_path)
    runs = measured(rehearsal.start()[0], tmp_path)
    assert all(run["bytes"] for run in runs) and not server.keys("bench")


def test_an_mpijob_runs_as_a_user_that_the_image_does_not_know(rehearse, target, tmp_path):
    rehearsal = rehearse("mpijob.yaml", "existing-volume")
    os.chown(target, 54321, 54321)
    for pod in rehearsal.pods:
        pod["securityContext"] |= {"runAsUser": 54321, "runAsGroup": 54321}
    assert measured(rehearsal.start()[0], tmp_path)[-1]["nodes"] == 2


def test_the_launcher_waits_for_the_workers_names(rehearse, tmp_path):
    rehearsal = rehearse("mpijob.yaml", "existing-volume")
    launcher = rehearsal.start(in_dns=False)[0]
    launcher["iobench"].await_true(lambda: launcher["iobench"].runs("sleep"))
    rehearsal.publish_names()
    assert measured(launcher, tmp_path)[-1]["nodes"] == 2


@pytest.mark.parametrize(
    "stopped", [[0], [1], [2], [0, 1, 2]], ids=["launcher", "first-worker", "last-worker", "all"]
)
def test_the_data_is_removed_and_the_report_saved_when_sigterm_stops(
    rehearse, target, tmp_path, stopped
):
    pods = rehearse("mpijob.yaml", "existing-volume", "io-uring").start(*ENDLESS)
    await_reading(pods[0]["iobench"])
    assert object_files(target)
    for index in stopped:
        pods[index]["iobench"].signal("TERM")
    pods[0]["iobench"].finish(status=130)
    for index in filter(None, stopped):
        pods[index]["iobench"].finish()
    assert not kubernetes.report_of(pods[0], tmp_path)["complete"]
    assert not list(target.iterdir())


def test_a_worker_that_is_killed_is_named_and_clean_removes_the_rest(rehearse, kubelet, target):
    rehearsal = rehearse("mpijob.yaml", "existing-volume")
    pods = rehearsal.start(*ENDLESS, "--timeout=10s")
    await_reading(pods[0]["iobench"])
    pods[2]["iobench"].signal("KILL")
    assert "iobench-worker-1" in pods[0]["iobench"].finish(status=1).partition("error:")[2]
    rehearsal.pods[1]["containers"][0] |= {"command": None, "args": ["clean", "/data"]}
    kubelet.start(rehearsal.pods[1])["iobench"].finish()
    assert not list(target.iterdir())


def test_the_installer_is_admitted_and_copies_the_seccomp_profile(api, kubelet, tmp_path):
    text = api("create", "--dry-run=server", "-o=json", "-k", ROOT / "deploy/kubernetes/seccomp")
    config, daemons = json.loads("[" + text.replace("\n}\n{", "},{") + "]")
    kubelet.provide(config["metadata"]["name"], config["data"])
    kubelet.sources["/var/lib/kubelet/seccomp"] = tmp_path
    installer = kubelet.start(daemons["spec"]["template"]["spec"])["install"]
    installer.await_true(lambda: installer.runs("sleep"))
    assert json.loads((tmp_path / "iobench.json").read_text()) == seccomp.iobench_profile()
