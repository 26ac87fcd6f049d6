"""A real API server on loopback, and stand-ins for the kubelet and for the MPI Operator."""

import base64
import contextlib
import copy
import errno
import json
import os
import re
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import containers, images, seccomp, servers
from support.cli import wait_until
from support.native import ROOT

PACKAGES = ("kubernetes-server=1.34", "kubernetes-client=1.34", "etcd")
# It takes any MPIJob. The pods that are made from one get the server's full checks.
MPIJOB_DEFINITION = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "mpijobs.kubeflow.org"},
    "spec": {
        "group": "kubeflow.org",
        "scope": "Namespaced",
        "names": {"kind": "MPIJob", "plural": "mpijobs"},
        "versions": [
            {
                "name": "v2beta1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}


class ApiServer:
    def __init__(self, folder, kubectl):
        self.folder, self._kubectl = folder, kubectl

    def kubectl(self, *words, given=None):
        given = given and json.dumps(given)
        return subprocess.run([*self._kubectl, *words], input=given, capture_output=True, text=True)

    def __call__(self, *words, given=None):
        done = self.kubectl(*words, given=given)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def admitted(self, *words, given=None):
        """Return what the server would store. An unknown field, or any warning, fails."""
        strictly = ("--dry-run=server", "--validate=strict", "--warnings-as-errors", "-o=json")
        return json.loads(self("create", *strictly, *(words or ["-f=-"]), given=given))

    def pod(self, spec):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "iobench"}, "spec": spec}
        return self.admitted(given=pod)["spec"]

    def workload(self, manifest, *components):
        """Choose the lines of kustomization.yaml as a user would, and submit it."""
        folder = Path(tempfile.mkdtemp(dir=self.folder), "kubernetes")
        path = shutil.copytree(ROOT / "deploy/kubernetes", folder) / "kustomization.yaml"
        text = re.sub(r"(?m)^  - (?!name:)", "  # - ", path.read_text())
        for name in (manifest, *components):
            text, count = re.subn(rf"(?m)^  # - {name}\b", f"  - {name}", text)
            assert count == 1, name
        path.write_text(text)
        return self.admitted("-k", folder)


@contextlib.contextmanager
def api_server(folder):
    """Its namespace `default` enforces the Pod Security Standard `restricted`."""
    programs = images.conda_environment("kubernetes", *PACKAGES) / "bin"
    port, client_port, peer_port = servers.free_ports(3)
    certificate = servers.make_certificate(folder / "certs")
    key, token = certificate.with_name("private.key"), secrets.token_hex()
    (folder / "tokens").write_text(f"{token},lab,lab,system:masters\n")
    store = f"http://127.0.0.1:{client_port}"
    etcd = [programs / "etcd", f"--listen-peer-urls=http://127.0.0.1:{peer_port}"]
    etcd += [f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    server = [
        *(programs / "kube-apiserver", f"--etcd-servers={store}", "--token-auth-file=tokens"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"),
        *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=198.18.1.0/24"),
        *(f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}"),
        f"--service-account-key-file={certificate}",
        f"--service-account-signing-key-file={key}",
        *("--service-account-issuer=lab", "--authorization-mode=RBAC"),
    ]
    kubectl = [
        *(programs / "kubectl", f"--kubeconfig={os.devnull}", f"--cache-dir={folder}/cache"),
        *(f"--server=https://127.0.0.1:{port}", f"--token={token}"),
        f"--certificate-authority={certificate}",
    ]
    api = ApiServer(folder, kubectl)
    with (
        servers.started(folder, etcd, log="etcd.log"),
        servers.started(folder, server) as process,
    ):

        def is_ready():
            return not api.kubectl("create", "serviceaccount", "default").returncode

        servers.wait_for(process, folder / "log", is_ready, 180)
        for mode in ("enforce", "warn"):
            api("label", "namespace", "default", f"pod-security.kubernetes.io/{mode}=restricted")
        api("create", "-f=-", given=MPIJOB_DEFINITION)
        wait_until(lambda: not api.kubectl("get", "mpijobs").returncode, 60)
        yield api


def pods_of(job):
    """Return an MPIJob's launcher and workers, and its hostfile, as the MPI Operator makes them."""
    name, spec = job["metadata"]["name"], job["spec"]
    assert spec["mpiImplementation"] == "MPICH"

    def pod(role, hostname, variables, volumes):
        replica = spec["mpiReplicaSpecs"][role]
        made = copy.deepcopy(replica["template"]["spec"])
        made |= {"hostname": hostname, "subdomain": name, "restartPolicy": replica["restartPolicy"]}
        main = made["containers"][0]
        for key, value in ({"K_MPI_JOB_ROLE": role.lower()} | variables).items():
            main.setdefault("env", []).append({"name": key, "value": value})
        volumes[spec["sshAuthMountPath"]] = {"name": "ssh", "secret": {"secretName": f"{name}-ssh"}}
        for path, volume in volumes.items():
            made["volumes"].append(volume)
            main["volumeMounts"].append({"name": volume["name"], "mountPath": path})
        return made

    variables = {
        "HYDRA_HOST_FILE": "/etc/mpi/hostfile",
        "HYDRA_LAUNCH_EXTRA_ARGS": "-o ConnectionAttempts=10",
        "NVIDIA_VISIBLE_DEVICES": "",
        "NVIDIA_DRIVER_CAPABILITIES": "",
    }
    config = {"/etc/mpi": {"name": "config", "configMap": {"name": f"{name}-config"}}}
    count = spec["mpiReplicaSpecs"]["Worker"]["replicas"]
    workers = [pod("Worker", f"{name}-worker-{index}", {}, {}) for index in range(count)]
    hostfile = "".join(
        f"{worker['hostname']}.{name}.default.svc:{spec['slotsPerWorker']}\n" for worker in workers
    )
    return pod("Launcher", f"{name}-launcher", variables, config), workers, hostfile


def ssh_secret(folder):
    """Return the files of the operator's Secret, whose key is on the curve P-521, in PEM."""
    servers.output_of(folder, "ssh-keygen", "-q", "-tecdsa", "-b521", "-mPEM", "-N", "", "-fkey")
    private, public = ((folder / name).read_text() for name in ("key", "key.pub"))
    return {"id_rsa": private, "id_rsa.pub": public, "authorized_keys": public}


class Kubelet:
    """Runs the containers of pods from an image. It applies no limit on CPU or memory."""

    def __init__(self, image, folder, stack):
        self._image, self._folder, self._stack = image, folder, stack
        self.sources = {}  # the folder of each claim, Secret, ConfigMap and path of the node
        self.hosts_file = folder / "etc-hosts"  # in place of the cluster's DNS
        self.hosts_file.write_text("127.0.0.1 localhost\n")
        self.new_volumes = []

    def _new_folder(self, mode, group=0):
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        os.chown(folder, 0, group)
        folder.chmod(mode)
        return folder

    def provide(self, name, files):
        """Make a Secret or a ConfigMap, with the owner and the modes that the kubelet gives."""
        self.sources[name] = self._new_folder(0o1777)
        for file, text in files.items():
            (self.sources[name] / file).write_text(text)
            (self.sources[name] / file).chmod(0o644)

    def _volume(self, volume, group):
        match volume:
            case {"emptyDir": _}:
                return self._new_folder(0o777), "rw"
            case {"ephemeral": _}:
                self.new_volumes.append(self._new_folder(0o2775 if group else 0o755, group))
                return self.new_volumes[-1], "rw"
            case {"persistentVolumeClaim": {"claimName": name}} | {"hostPath": {"path": name}}:
                assert not group, "fsGroup would change the group of every file on the volume"
                return self.sources[name], "rw"
            case {"secret": {"secretName": name}} | {"configMap": {"name": name}}:
                return self.sources[name], "ro"
        raise AssertionError(volume)

    def start(self, pod, network=None, address=None):
        """Start a pod's containers, and return them by name."""
        group = pod["securityContext"].get("fsGroup", 0)
        volumes = {volume["name"]: self._volume(volume, group) for volume in pod["volumes"]}
        return {
            each["name"]: self._start(each, pod, volumes, network, address)
            for each in (*pod.get("initContainers", ()), *pod["containers"])
        }

    def _start(self, container, pod, volumes, network, address):
        security, variables = pod["securityContext"] | container["securityContext"], {}
        for each in container.get("env", ()):
            value = re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], each.get("value", ""))
            if "valueFrom" in each:
                value = {"status.podIP": address}[each["valueFrom"]["fieldRef"]["fieldPath"]]
            variables[each["name"]] = value
        mounts = {"/etc/hosts": (self.hosts_file, "ro")}
        for mount in container["volumeMounts"]:
            source, mode = volumes[mount["name"]]
            mounts[mount["mountPath"]] = (source, "ro" if mount.get("readOnly") else mode)
        profile = seccomp.default_profile(errno.EPERM)
        if name := security["seccompProfile"].get("localhostProfile"):
            profile = json.loads((ROOT / "deploy/kubernetes/seccomp" / name).read_text())
        running = containers.running(
            self._image,
            self._folder,
            container.get("args", ()),
            command=container.get("command"),
            environment=variables,
            user=(security["runAsUser"], security.get("runAsGroup", 0)),
            mounts=mounts,
            read_only=security["readOnlyRootFilesystem"],
            profile=profile,
            network=network,
            hostname=pod.get("hostname", "iobench"),
        )
        return self._stack.enter_context(running)


def report_of(pod, folder):
    """Stop the sidecar, as the kubelet does once iobench has ended, and unpack its log."""
    pod["report"].await_true(lambda: pod["report"].runs("sleep"))
    pod["report"].signal("TERM")
    archive = base64.b64decode(pod["report"].finish())
    subprocess.run(["tar", "xz"], input=archive, cwd=folder, check=True)
    (report,) = folder.glob("reports/*")
    assert (report / "report.md").exists()
    return json.loads((report / "result.json").read_text())
