"""The manifests before a real API server, which enforces the Pod Security Standard `restricted`."""

import pytest
from support import kubernetes
from support.native import ROOT

pytestmark = pytest.mark.lab("kubernetes")


def test_the_kustomization_is_admitted_as_it_comes(api):
    assert api.admitted("-k", ROOT / "deploy/kubernetes")["kind"] == "Job"


@pytest.mark.parametrize("extras", [(), ("gpu", "io-uring")], ids=["plain", "gpu-and-io-uring"])
@pytest.mark.parametrize("target", ["new-volume", "existing-volume", "s3"])
@pytest.mark.parametrize("manifest", ["job.yaml", "mpijob.yaml"])
def test_every_pod_is_admitted_as_restricted(api, manifest, target, extras):
    job = api.workload(manifest, target, *extras)
    if job["kind"] == "Job":
        commanding = loading = api.pod(job["spec"]["template"]["spec"])
    else:
        launcher, workers, _ = kubernetes.pods_of(job)
        commanding, loading = api.pod(launcher), api.pod(workers[0])
        assert "nvidia.com/gpu" not in commanding["containers"][0]["resources"]["limits"]
    assert ("--device=cuda" in commanding["containers"][0]["args"]) == bool(extras)
    assert ("nvidia.com/gpu" in loading["containers"][0]["resources"]["limits"]) == bool(extras)
    assert ("localhostProfile" in loading["securityContext"]["seccompProfile"]) == bool(extras)
    assert ("fsGroup" in loading["securityContext"]) == (target == "new-volume")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"seccompProfile": {"type": "Unconfined"}}, "violates PodSecurity"),
        ({"runAsUsr": 1}, "unknown field"),
    ],
    ids=["no-seccomp-profile", "a-misspelt-field"],
)
def test_the_server_refuses_a_pod_with(api, change, said):
    pod = api.workload("job.yaml", "s3")["spec"]["template"]["spec"]
    pod["securityContext"] |= change
    with pytest.raises(AssertionError, match=said):
        api.pod(pod)
